/** Evenly spaced numbers. */
import {clamp} from '../arithmetic';
import {float, int, type Uniforms} from '../wgsl/uniform_block';
import {PerElementProgram} from './program';

export class IntSequenceProgram extends PerElementProgram {
  readonly variableNames = [];

  constructor(count: number, private readonly start: number, private readonly step: number) {
    super([count]);
  }

  getUniforms(): Uniforms {
    return {start: int(this.start), stride: int(this.step)};
  }

  getElementCode(): string {
    return 'fn element(index: i32) -> i32 { return uniforms.start + index * uniforms.stride; }';
  }
}

/** Counts from the element nearest zero, so that nothing cancels. The two ends are exact. */
export class FloatSequenceProgram extends PerElementProgram {
  readonly variableNames = [];

  constructor(count: number, private readonly start: number, private readonly step: number) {
    super([count]);
  }

  getUniforms(): Uniforms {
    const {start, step} = this;
    const last = this.outputShape[0] - 1;
    const anchor = clamp(Math.round(-start / step) || 0, 0, last);
    return {anchor: int(anchor), atAnchor: float(start + anchor * step), stride: float(step), ends: float(start, start + last * step)};
  }

  getElementCode(): string {
    return `fn element(index: i32) -> f32 {
  let inner = uniforms.atAnchor + f32(index - uniforms.anchor) * uniforms.stride;
  return select(select(inner, uniforms.ends.y, index == uniforms.size - 1), uniforms.ends.x, index == 0);
}`;
  }
}
