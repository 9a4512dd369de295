/** Writes the parts of a complex tensor as pairs of floats. */
import {PerElementProgram} from '../program';

export class InterleaveProgram extends PerElementProgram {
  readonly variableNames = ['real', 'imag'];

  constructor(shape: readonly number[]) {
    super([...shape, 2]);
  }

  getElementCode(): string {
    return 'fn element(index: i32) -> f32 { return select(loadReal(index / 2), loadImag(index / 2), index % 2 == 1); }';
  }
}
