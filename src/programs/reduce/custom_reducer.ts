/** Makes reducers of the expressions that `reduce` takes. */
import {expressionSize} from '../../wgsl/expression_size';
import {scalarType, type ScalarType, unroll, vectorType} from '../../wgsl/syntax';
import {floatBits} from '../../wgsl/uniform_block';
import {PerElementProgram} from '../program';
import type {Reducer} from './reducers';

export interface CustomReduction {
  /** Of the elements, the accumulator and the result. */
  readonly dtype: 'float32'|'int32';
  /** One number for each component of the accumulator. */
  readonly identity: readonly number[];
  readonly map: string;
  readonly combine: string;
  readonly finish: string;
  /** Only for float32. */
  readonly skipNaN: boolean;
}

export const MAX_COMPONENTS = 4;

export function literal(value: number, type: ScalarType): string {
  if (type === 'i32') return `i32(${value})`;
  const rounded = Math.fround(value);
  if (Number.isFinite(rounded)) return `bitcast<f32>(${floatBits(rounded) >>> 0}u)`;
  return Number.isNaN(rounded) ? 'nan()' : rounded < 0 ? 'negativeInfinity()' : 'infinity()';
}

export function resultSize({identity, finish}: CustomReduction): number {
  return expressionSize(finish, new Map([['a', identity.length]]));
}

/** Whether `finish` needs a count that only the GPU can make. */
export function countsValues({skipNaN, finish}: CustomReduction): boolean {
  return skipNaN && /\bn\b/.test(finish);
}

/** The expression has a line of its own, which an error quotes. An int32 result is not converted, so that no float is truncated unseen. */
function returning(type: ScalarType, size: number, expression: string): string {
  const result = vectorType(type, size);
  return `-> ${result} { return ${type === 'f32' ? result : ''}(\n${expression}\n); }`;
}

function finishFunction(reduction: CustomReduction, name: string): string {
  const type = scalarType(reduction.dtype);
  const finish = reduction.finish.replace(/\b([iu]32)\s*\(\s*n\s*\)/g, '$1(exactCount)');
  return `fn ${name}(a: ${vectorType(type, reduction.identity.length)}, n: ${type}, exactCount: i32) ${
      returning(type, resultSize(reduction), finish)}`;
}

/**
 * WGSL lets arithmetic with an infinity or NaN give anything. So an identity that has one is recognized by its bits, and
 * `customCombine` decides only where neither side is the identity, or the other side has a NaN.
 */
function combineAroundIdentity(size: number): string {
  const value = vectorType('f32', size);
  const part = (name: string, i: number): string => size === 1 ? name : `${name}[${i}]`;
  return `fn isIdentity$(a: ${value}) -> bool {
  let empty = customIdentity$();
  return ${unroll(size, i => `(bitcast<u32>(${part('a', i)}) == bitcast<u32>(${part('empty', i)}))`, ' & ')};
}
fn combineAroundIdentity$(a: ${value}, b: ${value}) -> ${value} {
  let other = select(a, b, isIdentity$(a));
  let hasNan = ${unroll(size, i => `isNan(${part('other', i)})`, ' | ')};
  return select(customCombine$(a, b), other, (isIdentity$(a) | isIdentity$(b)) & (!hasNan | isIdentity$(other)));
}`;
}

/** A count of the valid values takes a component of the accumulator, so one must be free where `finish` needs it. */
export function customReducer(reduction: CustomReduction): Reducer {
  const {dtype, identity, map, combine, skipNaN} = reduction;
  const type = scalarType(dtype);
  const size = identity.length;
  const value = vectorType(type, size);
  const avoidsIdentity = type === 'f32' && !identity.every(each => Number.isFinite(Math.fround(each)));
  const combiner = avoidsIdentity ? 'combineAroundIdentity$' : 'customCombine$';
  const functions = `fn customIdentity$() -> ${value} { return ${value}(${identity.map(each => literal(each, type)).join(', ')}); }
fn customMap$(x: ${type}) ${returning(type, expressionSize(map, new Map()), map)}
fn customCombine$(a: ${value}, b: ${value}) -> ${value} { return (\n${combine}\n); }
${avoidsIdentity ? combineAroundIdentity(size) : ''}
${finishFunction(reduction, 'customFinish$')}`;
  const mapped = skipNaN ? `select(${value}(customMap$(x)), customIdentity$(), isNan(x))` : 'customMap$(x)';
  const common = {dtype, functions, results: resultSize(reduction)};
  if (!countsValues(reduction)) {
    return {
      ...common,
      accumulator: type,
      components: size,
      identity: 'customIdentity$()',
      map: mapped,
      combine: `${combiner}(a, b)`,
      finish: `customFinish$(a, ${type}(n), n)`,
    };
  }
  // The floats travel as bits beside the integer count. The other way round, a small count would be a subnormal, which a GPU may flush.
  const packed = (floats: string, count: string): string =>
      `${vectorType('i32', size + 1)}(bitcast<${vectorType('i32', size)}>(${floats}), ${count})`;
  const floatsOf = (acc: string): string => `bitcast<${value}>(${acc}.${'xyz'.slice(0, size)})`;
  return {
    ...common,
    accumulator: 'i32',
    components: size + 1,
    identity: packed('customIdentity$()', '0'),
    map: packed(mapped, 'i32(!isNan(x))'),
    combine: packed(`${combiner}(${floatsOf('a')}, ${floatsOf('b')})`, `a[${size}] + b[${size}]`),
    finish: `customFinish$(${floatsOf('a')}, f32(a[${size}]), a[${size}])`,
  };
}

/** Finishes accumulators of four floats, whose counts were made apart. */
export class FinishWithCountsProgram extends PerElementProgram {
  readonly variableNames = ['totals', 'counts'];
  readonly holdsUserCode = true;

  constructor(shape: readonly number[], private readonly reduction: CustomReduction) {
    super(resultSize(reduction) > 1 ? [...shape, resultSize(reduction)] : shape);
  }

  getElementCode(): string {
    const size = resultSize(this.reduction);
    return `${finishFunction(this.reduction, 'customFinish')}
fn element(index: i32) -> f32 {
  let item = index / ${size};
  let count = loadCounts(item);
  return customFinish(loadTotals4(item * 4), f32(count), count)${size > 1 ? `[index % ${size}]` : ''};
}`;
  }
}
