/** What a reduction computes, as WGSL expressions that the row and column programs share. */
import {INFINITY_KEY, NEGATIVE_INFINITY_KEY} from '../../wgsl/scalar_library';
import {type DeviceDType, type ScalarType, scalarType, unroll, vectorType, type Width} from '../../wgsl/syntax';

export interface Reducer {
  /** The accumulator is a scalar, or a vector of up to four. */
  readonly accumulator: ScalarType;
  readonly components: number;
  readonly identity: string;
  /** An accumulator from the element `x` and its `position` along the reduced axes. */
  readonly map: string;
  /** An accumulator from the accumulators `a` and `b`, in any order and grouping. */
  readonly combine: string;
  /** A cheaper `combine` among the accumulators of four elements, whose total then goes through `combine`. */
  readonly combineFew?: string;
  /** The result from the accumulator `a` and the count `n`. */
  readonly finish: string;
  readonly dtype: DeviceDType;
  /** The size of the vector that `finish` gives, if it gives one. Its components are stored adjacent. */
  readonly results?: number;
  /** WGSL functions that the expressions call. Their names end in `$`, which becomes the id of the pass. */
  readonly functions?: string;
  readonly holdsUserCode?: boolean;
  readonly picksElements?: boolean;
}

export const INT_MIN = 'i32(-2147483648)';
export const INT_MAX = 'i32(2147483647)';

/** 'maxOfNumbers' passes over NaN, as pooling does. */
export type ReductionName = 'sum'|'mean'|'prod'|'max'|'min'|'maxOfNumbers'|'all'|'any';

/** Compares floats as integer keys, so that no identity is an infinite float. A NaN gets `nanKey`. */
export function floatExtreme(extreme: 'min'|'max', identity: string, nanKey: string): Reducer {
  return {
    accumulator: 'i32',
    components: 1,
    identity,
    map: `select(orderKey(bitcast<i32>(x)), ${nanKey}, isNan(x))`,
    combine: `${extreme}(a, b)`,
    finish: 'bitcast<f32>(orderKey(a))',
    dtype: 'float32',
  };
}

/** Keeps the exponent apart, because a partial product may overflow where the whole does not. */
export function floatProduct(factor: string): Reducer {
  return {
    accumulator: 'f32',
    components: 2,
    identity: '1, 0',
    map: `normalizeScaled(vec2(${factor}, 0))`,
    combine: 'multiplyScaled(a, b)',
    combineFew: 'vec2(a.x * b.x, a.y + b.y)',
    finish: 'floatOfScaled(a)',
    dtype: 'float32',
  };
}

export function builtInReducer(name: ReductionName, input: DeviceDType): Reducer {
  const isFloat = input === 'float32';
  const counted = isFloat ? 'float32' : 'int32';
  const simple = (dtype: DeviceDType, identity: string, combine: string): Reducer =>
      ({accumulator: scalarType(dtype), components: 1, identity, map: 'x', combine, finish: 'a', dtype});
  switch (name) {
    case 'sum':
      return simple(counted, '0', 'a + b');
    case 'mean':
      return {...simple('float32', '0', 'a + b'), map: 'f32(x)', finish: 'select(a / f32(n), nan(), n == 0)'};
    case 'prod':
      return isFloat ? floatProduct('x') : simple(counted, '1', 'a * b');
    case 'max':
      return isFloat ? {...floatExtreme('max', NEGATIVE_INFINITY_KEY, INT_MAX), picksElements: true} :
                       simple(input, input === 'bool' ? '0' : INT_MIN, 'max(a, b)');
    case 'min':
      return isFloat ? {...floatExtreme('min', INFINITY_KEY, INT_MIN), picksElements: true} :
                       simple(input, input === 'bool' ? '1' : INT_MAX, 'min(a, b)');
    case 'maxOfNumbers':
      return isFloat ? floatExtreme('max', NEGATIVE_INFINITY_KEY, NEGATIVE_INFINITY_KEY) : builtInReducer('max', input);
    case 'all':
      return {...simple('bool', '1', 'a & b'), map: 'i32(x != 0)'};
    case 'any':
      return {...simple('bool', '0', 'a | b'), map: 'i32(x != 0)'};
  }
}

/**
 * One pass of a reduction. A long axis takes two: the first writes an accumulator for each chunk, with its
 * components adjacent, and the second reads those.
 */
export interface ReducePass {
  readonly reducer: Reducer;
  readonly readsPartials: boolean;
  readonly writesPartials: boolean;
  /** The `n` of `finish`. */
  readonly count: number;
}

/**
 * Declares, each name ending in `id`: the types Acc and Result, and the functions identity, lift (an element to an
 * accumulator), combine, combineFew, finish, and at width 1 fetch (an index in the input `X<id>` to an accumulator).
 */
export function reducerCode({reducer, readsPartials}: ReducePass, id: string, width: Width): string {
  const {accumulator, components, identity, map, combine, combineFew, finish, dtype, results = 1, functions = ''} = reducer;
  const acc = `Acc${id}`;
  const fetch = readsPartials ? `${acc}(${unroll(components, i => `loadX${id}(index * ${components} + ${i})`, ', ')})` :
                                `lift${id}(loadX${id}(index), position)`;
  return `${functions}
alias ${acc} = ${vectorType(accumulator, components)};
alias Result${id} = ${vectorType(scalarType(dtype), results)};
fn identity${id}() -> ${acc} { return ${acc}(${identity}); }
fn lift${id}(x: X${id}Type, position: i32) -> ${acc} { return ${acc}(${readsPartials ? 'x' : map}); }
fn combine${id}(a: ${acc}, b: ${acc}) -> ${acc} { return ${combine}; }
fn combineFew${id}(a: ${acc}, b: ${acc}) -> ${acc} { return ${combineFew ?? `combine${id}(a, b)`}; }
fn finish${id}(a: ${acc}, n: i32) -> Result${id} { return Result${id}(${finish}); }
${width === 1 ? `fn fetch${id}(index: i32, position: i32) -> ${acc} { return ${fetch}; }` : ''}`.replaceAll('$', id);
}

/** Whether the pass ends with one finished value, which other work in its dispatch may use. */
export function isChainable({reducer, readsPartials, writesPartials}: ReducePass): boolean {
  return !readsPartials && !writesPartials && (reducer.results ?? 1) === 1;
}

/** Whether the input can be loaded four accumulators at a time. */
export function readsScalars({reducer, readsPartials}: ReducePass): boolean {
  return !readsPartials || reducer.components === 1;
}

/** How many output elements one accumulator becomes. */
export function outputComponents({reducer, writesPartials}: ReducePass): number {
  return writesPartials ? reducer.components : reducer.results ?? 1;
}

/** Statements that store an accumulator, finished or as a partial. */
export function storeAccumulator(pass: ReducePass, id: string, index: string, acc: string): string {
  const value = pass.writesPartials ? acc : `finish${id}(${acc}, uniforms.count${id})`;
  const components = outputComponents(pass);
  if (components === 1) return `store(${index}, ${value});`;
  return `{ let stored = ${value}; ${unroll(components, i => `store((${index}) * ${components} + ${i}, stored[${i}]);`, ' ')} }`;
}
