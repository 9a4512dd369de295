/** The gradient of a depthwise convolution's input, for any stride and channel multiplier. */
import {unroll, vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {InputGradientProgram} from './loops';
import type {SlidingWindow} from './window';

export class DepthwiseInputGradientProgram extends InputGradientProgram {
  readonly variableNames = ['dy', 'w'];

  constructor(window: SlidingWindow) {
    super(window, widthFor(window.inChannels));
  }

  private get multiplier(): number {
    return this.window.outChannels / this.window.inChannels;
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), multiplier: int(this.multiplier)};
  }

  protected getShareCode(): string {
    const {width} = this;
    const type = vectorType('f32', width);
    const suffix = widthSuffix(width);
    const sumOverMultiplier = `var sum = ${type}(0);
  for (var copy = 0; copy < uniforms.multiplier; copy++) {
    ${unroll(width, i => `let offset${i} = (channel + ${i}) * uniforms.multiplier + copy;`, ' ')}
    sum += ${type}(${unroll(width, i => `f32(loadDy(pixel + offset${i})) * f32(loadW(weights + offset${i}))`, ', ')});
  }
  return sum;`;
    return `fn share(batch: i32, outPoint: Point, tap: i32, channel: i32) -> ${type} {
  let pixel = flatten(batch, outPoint, uniforms.outSize) * uniforms.outChannels;
  let weights = tap * uniforms.outChannels;
  ${this.multiplier === 1 ? `return ${type}(loadDy${suffix}(pixel + channel)) * ${type}(loadW${suffix}(weights + channel));` :
                            sumOverMultiplier}
}`;
  }
}
