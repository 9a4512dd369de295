/** Max and average pooling and greyscale dilation, four channels at a time where they allow. */
import {product} from '../../arithmetic';
import {memoize} from '../../memoize';
import {LEAST_NUMBER_KEY, NEGATIVE_INFINITY_KEY} from '../../wgsl/scalar_library';
import {type DeviceDType, scalarType, unroll, vectorType, type Width, widthFor, widthSuffix} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram} from '../program';
import {INT_MAX, INT_MIN} from '../reduce/reducers';
import {eachTap, perOutputCode} from './loops';
import {outputShapeOf, type SlidingWindow, windowUniforms} from './window';

/**
 * 'max' passes over NaN, like the cpu backend, and 'maxOrNan' does not. Averages leave out the padding, and 'avgOrZero' gives 0 where a
 * window has nothing else. A dilation is a 'max' with a filter `w` added to the window.
 */
export type PoolKind = 'max'|'maxOrNan'|'avg'|'avgOrZero'|'dilation';

/** Defines `fn tapValue(source: i32, tap: Point, channel: i32)`: what a window of this kind compares or adds. */
export function tapValueCode(kind: PoolKind, dtype: DeviceDType, width: Width): string {
  const type = vectorType(kind.startsWith('avg') ? 'f32' : scalarType(dtype), width);
  const suffix = widthSuffix(width);
  // A sum that wrapped round would win or lose wrongly, so integers saturate.
  const add = dtype === 'float32' ? 'x + w' : `clamp(x, ${INT_MIN} - min(w, ${type}(0)), ${INT_MAX} - max(w, ${type}(0))) + w`;
  return `fn tapValue(source: i32, tap: Point, channel: i32) -> ${type} {
  let x = ${type}(loadX${suffix}(source));
  ${kind === 'dilation' ? `let w = ${type}(loadW${suffix}(flatten(0, tap, uniforms.filterSize) * uniforms.inChannels + channel));
  return ${add};` : 'return x;'}
}`;
}

export function inputsOfWindow(kind: PoolKind): string[] {
  return kind === 'dilation' ? ['x', 'w'] : ['x'];
}

/** Each output comes from every tap of its own window. */
export abstract class PerWindowProgram extends PerElementProgram {
  constructor(protected readonly window: SlidingWindow, protected readonly kind: PoolKind, isRagged = false) {
    super(outputShapeOf(window), isRagged ? 1 : widthFor(window.inChannels));
  }

  get variableNames(): string[] {
    return inputsOfWindow(this.kind);
  }

  get work(): number {
    return product(this.outputShape) * product(this.window.filter) * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    return windowUniforms(this.window);
  }
}

const poolCode = memoize((filter: readonly number[], kind: PoolKind, dtype: DeviceDType, width: Width): string => {
  const isAverage = kind.startsWith('avg');
  const isFloatMax = !isAverage && dtype === 'float32';
  const result = vectorType('Out', width);
  const accumulator = vectorType(isAverage ? 'f32' : 'i32', width);
  // Floats are compared as integer keys, which need no infinity.
  const [leastKey, toKey, ofKey] =
      kind === 'maxOrNan' ? [NEGATIVE_INFINITY_KEY, 'nanLastKey', 'ofOrderKey'] : [LEAST_NUMBER_KEY, 'numberKey', 'ofNumberKey'];
  const identity = isAverage || dtype === 'bool' ? '0' : isFloatMax ? leastKey : INT_MIN;
  const converted = (convert: string, value: string): string =>
      !isFloatMax ? value : width === 1 ? `${convert}(${value})` : `vec4(${unroll(4, i => `${convert}(${value}[${i}])`, ', ')})`;
  // A window that lies wholly in the padding has no average. The cpu backend gives NaN in two dimensions and 0 in three.
  const average = kind === 'avg' && dtype === 'float32' && filter.length === 2 ?
      `select(acc / f32(max(count, 1)), ${result}(nan()), count == 0)` :
      `${result}(acc / f32(max(count, 1)))`;
  return `${perOutputCode({filter}, result, 'pool')}
${tapValueCode(kind, dtype, width)}
fn pool(batch: i32, outPoint: Point, channel: i32) -> ${result} {
  let identity = ${accumulator}(${identity});
  var acc = identity;
  var count = 0;
  ${eachTap({filter}, `let tapped = tapValue(source, tap, channel);
    let value = select(identity, ${converted(toKey, 'tapped')}, inside);
    ${isAverage ? 'acc += value; count += i32(inside);' : 'acc = max(acc, value);'}`)}
  return ${isAverage ? average : converted(ofKey, 'acc')};
}`;
});

export class PoolProgram extends PerWindowProgram {
  /** `isRagged` says that the channels change, and are not always a multiple of four. */
  constructor(window: SlidingWindow, kind: PoolKind, private readonly dtype: DeviceDType, isRagged = false) {
    super(window, kind, isRagged);
  }

  getElementCode(): string {
    return poolCode(this.window.filter, this.kind, this.dtype, this.width);
  }
}
