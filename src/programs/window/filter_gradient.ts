/**
 * The gradients of filters that keep channels apart. A filter is far too small to fill a GPU, so the batch's pixels
 * are dealt out to chunks, and the output holds a partial gradient for each.
 */
import {product} from '../../arithmetic';
import {unroll, vectorType, type Width, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, FusingProgram, type Triple} from '../program';
import {outputShapeOf, pointCode, type SlidingWindow, windowUniforms} from './window';

const LONGEST_SHARED_ROW = 7;

/** A thread takes a row of the filter, so that one load of dy serves several taps. */
function tapsPerThread({filter}: SlidingWindow): number {
  return filter[1] <= LONGEST_SHARED_ROW ? filter[1] : 1;
}

export function threadsPerChunk(window: SlidingWindow): number {
  return product(window.filter) / tapsPerThread(window) * window.outChannels / widthFor(window.outChannels);
}

abstract class FilterGradientProgram extends FusingProgram {
  constructor(protected readonly window: SlidingWindow, private readonly chunks: number) {
    super();
  }

  get outputShape(): number[] {
    return [this.chunks, ...this.window.filter, this.window.outChannels];
  }

  get dispatch(): Triple {
    return this.groupsFor(this.chunks * threadsPerChunk(this.window));
  }

  get work(): number {
    return product(outputShapeOf(this.window)) * product(this.window.filter) * ELEMENT_WORK;
  }

  protected get width(): Width {
    return widthFor(this.window.outChannels);
  }

  getUniforms(): Uniforms {
    const {window} = this;
    return {
      ...windowUniforms(window),
      chunks: int(this.chunks),
      pixels: int(window.batch * product(window.output)),
      tapGroups: int(product(window.filter) / tapsPerThread(window)),
    };
  }

  /** WGSL that defines `fn term(dy, outIndex: i32, at: Split, tap: Point, channel: i32)`: what one output adds to one tap. */
  protected abstract getTermCode(): string;

  getUserCode(): string {
    const {width} = this;
    const type = vectorType('f32', width);
    const taps = tapsPerThread(this.window);
    return `${pointCode(2)}
${this.getTermCode()}
fn main(thread: i32) {
  let index = thread * ${width};
  let groupAndChannel = divMod(index, uniforms.outChannels);
  let chunkAndGroup = divMod(groupAndChannel.x, uniforms.tapGroups);
  if (chunkAndGroup.x >= uniforms.chunks) { return; }
  let channel = groupAndChannel.y;
  let firstTap = divMod(chunkAndGroup.y * ${taps}, uniforms.filterSize.y);
  ${unroll(taps, i => `var sum${i} = ${type}(0);`, ' ')}
  for (var pixel = chunkAndGroup.x; pixel < uniforms.pixels; pixel += uniforms.chunks) {
    let at = split(pixel, uniforms.outSize);
    let outIndex = pixel * uniforms.outChannels + channel;
    let dy = ${type}(loadDy${widthSuffix(width)}(outIndex));
    ${unroll(taps, i => `sum${i} += term(dy, outIndex, at, firstTap + Point(0, ${i}), channel);`, '\n    ')}
  }
  ${unroll(taps, i => `store${widthSuffix(width)}((groupAndChannel.x * ${taps} + ${i}) * uniforms.outChannels + channel, sum${i});`)}
}`;
  }
}

export class DepthwiseFilterGradientProgram extends FilterGradientProgram {
  readonly variableNames = ['dy', 'x'];

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), multiplier: int(this.window.outChannels / this.window.inChannels)};
  }

  protected getTermCode(): string {
    const {width, window} = this;
    const type = vectorType('f32', width);
    const x = window.outChannels === window.inChannels ?
        `${type}(loadX${widthSuffix(width)}(first + channel))` :
        `${type}(${unroll(width, i => `f32(loadX(first + divMod(channel + ${i}, uniforms.multiplier).x))`, ', ')})`;
    return `fn term(dy: ${type}, outIndex: i32, at: Split, tap: Point, channel: i32) -> ${type} {
  let point = at.point * uniforms.strides - uniforms.pads + tap * uniforms.dilations;
  let inside = contains(uniforms.inSize, point);
  let first = select(0, flatten(at.rest, point, uniforms.inSize) * uniforms.inChannels, inside);
  return select(${type}(0), dy * ${x}, inside);
}`;
  }
}

export class DilationFilterGradientProgram extends FilterGradientProgram {
  readonly variableNames = ['dy', 'winners'];

  protected getTermCode(): string {
    const {width} = this;
    const type = vectorType('f32', width);
    return `fn term(dy: ${type}, outIndex: i32, at: Split, tap: Point, channel: i32) -> ${type} {
  let flatTap = ${vectorType('i32', width)}(flatten(0, tap, uniforms.filterSize));
  return select(${type}(0), dy, loadWinners${widthSuffix(width)}(outIndex) == flatTap);
}`;
  }
}
