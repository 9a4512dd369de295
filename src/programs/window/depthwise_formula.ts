/** A depthwise convolution at one index, for the load of the 1x1 convolution that follows it. */
import {product} from '../../arithmetic';
import type {Formula} from '../../wgsl/formula';
import type {Uniforms} from '../../wgsl/uniform_block';
import {eachTap, perOutputCode} from './loops';
import {outputShapeOf, type SlidingWindow, windowUniforms} from './window';

const MOST_TAPS = 25;

export class DepthwiseFormula implements Formula {
  readonly variableNames = ['x', 'w'];
  readonly width = 4;

  constructor(private readonly window: SlidingWindow) {}

  static suits({filter, inChannels, outChannels}: SlidingWindow): boolean {
    return inChannels === outChannels && inChannels % 4 === 0 && product(filter) <= MOST_TAPS;
  }

  get outputShape(): number[] {
    return outputShapeOf(this.window);
  }

  getUniforms(): Uniforms {
    return windowUniforms(this.window);
  }

  getElementCode(): string {
    return `${perOutputCode(this.window, 'vec4<Out>', 'convolve')}
fn convolve(batch: i32, outPoint: Point, channel: i32) -> vec4<Out> {
  var sum: vec4<Out>;
  ${eachTap(this.window, `let weight = loadW4(flatten(0, tap, uniforms.filterSize) * uniforms.inChannels + channel);
    sum += select(vec4<Out>(), vec4<Out>(loadX4(source)), inside) * vec4<Out>(weight);`, MOST_TAPS)}
  return sum;
}`;
  }
}
