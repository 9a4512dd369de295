/** A depthwise convolution at one index, for the load of the 1x1 convolution that follows it. */
import type {Formula} from '../../wgsl/expression';
import {type ScalarType, unroll, vectorType, type Width} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {type SlidingWindow, windowUniforms} from './window';

const MOST_TAPS = 9;

export class DepthwiseFormula implements Formula {
  constructor(private readonly window: SlidingWindow) {}

  static suits({filter, inChannels, outChannels}: SlidingWindow): boolean {
    return inChannels === outChannels && inChannels % 4 === 0 && filter[0] * filter[1] <= MOST_TAPS;
  }

  getUniforms(): Uniforms {
    return windowUniforms(this.window);
  }

  getBody(scalar: ScalarType, width: Width, load: (input: number, index: string) => string, field: (name: string) => string): string {
    const {filter} = this.window;
    const type = vectorType(scalar, width);
    const [inSize, outSize, stride, dilation, pad, channels] =
        ['inSize', 'outSize', 'strides', 'dilations', 'pads', 'inChannels'].map(field);
    const tap = (i: number): string => `{
    let point = corner + vec2(${Math.floor(i / filter[1])}, ${i % filter[1]}) * ${dilation};
    let inside = all(vec2<u32>(point) < vec2<u32>(${inSize}));
    let at = select(0, base + (point.x * ${inSize}.y + point.y) * ${channels}, inside);
    sum += select(${type}(0), ${type}(${load(0, 'at')}), inside) * ${type}(${load(1, `${i} * ${channels} + pixelAndChannel.y`)});
  }`;
    return `let pixelAndChannel = divMod(index, ${channels});
  let lineAndColumn = divMod(pixelAndChannel.x, ${outSize}.y);
  let imageAndRow = divMod(lineAndColumn.x, ${outSize}.x);
  let corner = vec2(imageAndRow.y, lineAndColumn.y) * ${stride} - ${pad};
  let base = imageAndRow.x * ${inSize}.x * ${inSize}.y * ${channels} + pixelAndChannel.y;
  var sum: ${type};
  ${unroll(filter[0] * filter[1], tap, ' ')}
  return sum;`;
  }
}
