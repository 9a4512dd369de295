/** A depthwise convolution at one index, for the load of the 1x1 convolution that follows it. */
import type {Formula} from '../wgsl/expression';
import {type ScalarType, unroll, vectorType, type Width} from '../wgsl/syntax';
import {int, type UniformBlock} from '../wgsl/uniform_block';
import type {SlidingWindow} from './window';

export class DepthwiseFormula implements Formula {
  /** The channel multiplier must be 1. */
  constructor(private readonly window: SlidingWindow) {}

  getBody(scalar: ScalarType, width: Width, load: (input: number, index: string) => string, block: UniformBlock): string {
    const {input, output, filter, strides, dilations, pads, inChannels} = this.window;
    const type = vectorType(scalar, width);
    const [inSize, outSize, stride, dilation, pad] = [input, output, strides, dilations, pads].map(pair => block.add(int(...pair)));
    const channels = block.add(int(inChannels));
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
