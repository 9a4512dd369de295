/** The two ways to walk a sliding window: over the taps of one output, and over the outputs that one input feeds. */
import {ceilDiv, product, range} from '../../arithmetic';
import {stridesOf} from '../../symbolic/dim';
import {vectorType, type Width} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram} from '../program';
import {inputShapeOf, pointCode, type SlidingWindow, windowUniforms} from './window';

const MOST_UNROLLED_STEPS = 9;

/** Runs `body` with `name` set to each Point below `counts`, in row-major order. `bound` holds the counts at run time. */
function eachPoint(name: string, counts: readonly number[], bound: string, body: string, mostUnrolled = MOST_UNROLLED_STEPS): string {
  const at = (coords: readonly (number|string)[]): string => `{\n    let ${name} = Point(${coords.join(', ')});\n    ${body}\n  }`;
  if (product(counts) <= mostUnrolled) {
    const strides = stridesOf(counts);
    return range(product(counts)).map(step => at(counts.map((count, i) => Math.floor(step / strides[i]) % count))).join(' ');
  }
  return counts.reduceRight(
      (inner, _, i) => `for (var ${name}${i} = 0; ${name}${i} < ${bound}[${i}]; ${name}${i}++) { ${inner} }`,
      at(counts.map((_, i) => `${name}${i}`)));
}

/**
 * Runs `body` for each `tap` of the window at `outPoint`, in row-major order. `inside` is false in the padding, and
 * `source` is the index of the input at `batch` and `channel`, or 0 in the padding.
 */
export function eachTap({filter}: Pick<SlidingWindow, 'filter'>, body: string, mostUnrolled?: number): string {
  return `let corner = outPoint * uniforms.strides - uniforms.pads;
  ${eachPoint('tap', filter, 'uniforms.filterSize', `let point = corner + tap * uniforms.dilations;
    let inside = contains(uniforms.inSize, point);
    let source = select(0, flatten(batch, point, uniforms.inSize) * uniforms.inChannels + channel, inside);
    ${body}`, mostUnrolled)}`;
}

/** A program with one result for each output of a window. */
export function perOutputCode({filter}: Pick<SlidingWindow, 'filter'>, type: string, functionName: string): string {
  return `${pointCode(filter.length)}
fn element(index: i32) -> ${type} {
  let pixelAndChannel = divMod(index, uniforms.outChannels);
  let at = split(pixelAndChannel.x, uniforms.outSize);
  return ${functionName}(at.rest, at.point, pixelAndChannel.y);
}`;
}

function isDilated({dilations}: SlidingWindow): boolean {
  return dilations.some(dilation => dilation > 1);
}

/** Along each axis, how many windows have to be tried to find all that hold one input. */
export function candidateWindows(window: SlidingWindow): readonly number[] {
  const {filter, strides, output} = window;
  return isDilated(window) ? filter : filter.map((size, i) => Math.min(ceilDiv(size, strides[i]), output[i]));
}

/** The gradient of a window's input: each thread sums over the windows that hold its elements, so it needs no atomics. */
export abstract class InputGradientProgram extends PerElementProgram {
  constructor(protected readonly window: SlidingWindow, width: Width) {
    super(inputShapeOf(window), width);
  }

  get work(): number {
    const {window} = this;
    return product(this.outputShape) * product(candidateWindows(window)) * window.outChannels / window.inChannels * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    return {...windowUniforms(this.window), candidates: int(...candidateWindows(this.window))};
  }

  /**
   * WGSL that defines `fn share(batch: i32, outPoint: Point, tap: i32, channel: i32)`: what the window at `outPoint`
   * hands to the input under its flat `tap`. Its arguments are always in bounds.
   */
  protected abstract getShareCode(): string;

  getElementCode(): string {
    const {window} = this;
    const type = vectorType('f32', this.width);
    const locate = isDilated(window) ? `let tap = candidate;
    let corner = padded - tap * uniforms.dilations;
    let outPoint = corner / uniforms.strides;
    let holds = contains(uniforms.outSize, outPoint) & all(outPoint * uniforms.strides == corner);` :
                                       `let outPoint = last - candidate;
    let tap = padded - outPoint * uniforms.strides;
    let holds = all(outPoint >= Point(0)) & contains(uniforms.filterSize, tap);`;
    return `${pointCode(window.filter.length)}
${this.getShareCode()}
fn element(index: i32) -> ${type} {
  let pixelAndChannel = divMod(index, uniforms.inChannels);
  let at = split(pixelAndChannel.x, uniforms.inSize);
  let padded = at.point + uniforms.pads;
  let last = min(padded / uniforms.strides, uniforms.outSize - 1);
  var sum = ${type}(0);
  ${eachPoint('candidate', candidateWindows(window), 'uniforms.candidates', `${locate}
    let flatTap = select(0, flatten(0, tap, uniforms.filterSize), holds);
    sum += select(${type}(0), share(at.rest, select(Point(0), outPoint, holds), flatTap, pixelAndChannel.y), holds);`)}
  return sum;
}`;
  }
}

/** The index in the window's output for the arguments of `share`. */
export const OUTPUT_INDEX = 'flatten(batch, outPoint, uniforms.outSize) * uniforms.outChannels + channel';
