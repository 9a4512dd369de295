/** Where each output row and column of a resize lies in its input, as an exact fraction. */
import {floatBits, int, type Uniforms} from '../../wgsl/uniform_block';

export type Interpolation = 'bilinear'|'nearest';

/** Output `i` lies at `(i * step + offset) / denominator`. For nearest neighbours, the floor of that is the source. */
export interface ResizeLine {
  readonly step: number;
  readonly offset: number;
  readonly denominator: number;
}

/** As TF.js describes it. */
export interface CoreResize {
  readonly interpolation: Interpolation;
  /** Heights and widths. */
  readonly from: readonly number[];
  readonly to: readonly number[];
  readonly alignCorners: boolean;
  readonly halfPixelCenters: boolean;
}

/** Or with a line for the rows and one for the columns, which can express any of ONNX's transforms. */
export type Resize = CoreResize|(Pick<CoreResize, 'interpolation'|'from'|'to'>&{readonly lines: readonly ResizeLine[]});

/** `divide` is exact while the product of an axis's two sizes is at most this. */
export const MOST_SIZE_PRODUCT = 2 ** 50;

interface Axis extends ResizeLine {
  readonly shortFrom: number;
}

const MANTISSA = 0x7fffff;

/**
 * The cpu backend multiplies by a rounded ratio, so at some exact boundaries it falls just short and takes the pixel
 * before. The ratio's relative error is fixed, so it does that at just those boundaries whose mantissa is at least
 * the one returned here, a power of two counting as the largest.
 */
function shortestMantissa({step, offset, denominator}: ResizeLine, size: number, resize: CoreResize): number {
  const ratio = step / denominator;
  let shortest = MANTISSA + 1;
  for (let i = 0; i < size; i++) {
    const source = Math.floor((i * step + offset) / denominator);
    const boundary = resize.alignCorners ? source - 0.5 : source;
    const reached = ratio * (resize.halfPixelCenters ? i + 0.5 : i);
    if (reached < boundary) shortest = Math.min(shortest, (floatBits(boundary) - 1) & MANTISSA);
  }
  return shortest;
}

function axisOf(resize: Resize, axis: number): Axis {
  if ('lines' in resize) return {...resize.lines[axis], shortFrom: MANTISSA + 1};
  const {interpolation, alignCorners, halfPixelCenters} = resize;
  const inset = alignCorners && resize.to[axis] > 1 ? 1 : 0;
  const [from, to] = [resize.from[axis] - inset, resize.to[axis] - inset];
  const scale = {step: 2 * from, denominator: 2 * to};
  if (interpolation === 'bilinear') return {...scale, offset: halfPixelCenters ? from - to : 0, shortFrom: 0};
  const line = {...scale, offset: (halfPixelCenters ? from : 0) + (alignCorners ? to : 0)};
  return {...line, shortFrom: shortestMantissa(line, resize.to[axis], resize)};
}

export function resizeUniforms(resize: Resize): Uniforms {
  const [rows, columns] = [axisOf(resize, 0), axisOf(resize, 1)];
  return {
    fromSize: int(...resize.from),
    toSize: int(...resize.to),
    steps: int(rows.step, columns.step),
    offsets: int(rows.offset, columns.offset),
    denominators: int(rows.denominator, columns.denominator),
    shortFrom: int(rows.shortFrom, columns.shortFrom),
    rounds: int(Number('alignCorners' in resize && resize.alignCorners)),
  };
}

/**
 * Defines `divide`, and `fn locate(point: vec2<i32>) -> Sources`: the input rows and columns that an output mixes, and
 * the share of the `high` ones. A nearest neighbour is `low` alone.
 */
export function locateCode(interpolation: Interpolation): string {
  const nearest = `let boundary = vec2<f32>(2 * at.whole - uniforms.rounds);
  let mantissa = (bitcast<vec2<i32>>(boundary) - 1) & vec2(${MANTISSA});
  let fallsShort = (at.rest == vec2(0)) & (mantissa >= uniforms.shortFrom);
  let source = clamp(at.whole - vec2<i32>(fallsShort), vec2(0), last);
  return Sources(source, source, vec2(0.0));`;
  const bilinear = `let high = at.whole + vec2<i32>(at.rest > vec2(0));
  return Sources(clamp(at.whole, vec2(0), last), clamp(high, vec2(0), last), vec2<f32>(at.rest) / vec2<f32>(uniforms.denominators));`;
  return `struct Quotient { whole: vec2<i32>, rest: vec2<i32> }
// The floor of (a * b + c) / d. The products may wrap round, but what is left after a float estimate does not.
fn divide(a: vec2<i32>, b: vec2<i32>, c: vec2<i32>, d: vec2<i32>) -> Quotient {
  let estimate = vec2<i32>((vec2<f32>(a) * vec2<f32>(b) + vec2<f32>(c)) / vec2<f32>(d));
  let excess = a * b + c - estimate * d;
  let correction = select(excess, excess - d + 1, excess < vec2(0)) / d;
  return Quotient(estimate + correction, excess - correction * d);
}
struct Sources { low: vec2<i32>, high: vec2<i32>, fraction: vec2<f32> }
fn locate(point: vec2<i32>) -> Sources {
  let at = divide(point, uniforms.steps, uniforms.offsets, uniforms.denominators);
  let last = uniforms.fromSize - 1;
  ${interpolation === 'nearest' ? nearest : bilinear}
}`;
}
