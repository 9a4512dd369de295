/** Puts integers of 8 bits into words, as a packed weight has them. Whatever computes them goes into its loads. */
import {ceilDiv} from '../../../arithmetic';
import {type LoadFusion, PerElementProgram} from '../../program';

export class PackBytesProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  constructor(count: number) {
    super([ceilDiv(count, 4)]);
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getElementCode(): string {
    return 'fn element(index: i32) -> i32 { return i32(pack4xI8(loadX4(index * 4))); }';
  }
}
