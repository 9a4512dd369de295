/** For each element, a sum over the channels within a radius of its own. */
import {product} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram} from '../program';

export class ChannelWindowSumProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  constructor(shape: readonly number[], private readonly radius: number, private readonly terms: 'values'|'squares') {
    super(shape);
  }

  get work(): number {
    return product(this.outputShape) * Math.min(2 * this.radius + 1, this.outputShape[this.outputShape.length - 1]) * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    const channels = this.outputShape[this.outputShape.length - 1];
    return {channels: int(channels), radius: int(Math.min(this.radius, channels))};
  }

  getElementCode(): string {
    return `fn element(index: i32) -> f32 {
  let channel = divMod(index, uniforms.channels).y;
  let last = index + min(uniforms.radius, uniforms.channels - 1 - channel);
  var sum = 0.0;
  for (var i = index - min(uniforms.radius, channel); i <= last; i++) {
    let value = f32(loadX(i));
    sum += ${this.terms === 'squares' ? 'value * value' : 'value'};
  }
  return sum;
}`;
  }
}
