/** Reducers whose accumulators are vectors: moments, counts, and the place of an extreme. */
import type {DeviceDType} from '../../wgsl/syntax';
import {customReducer, literal} from './custom_reducer';
import {builtInReducer, floatExtreme, floatProduct, INT_MAX, INT_MIN, type Reducer} from './reducers';

export const NAN_SKIPPING_REDUCERS = {
  sum: {...builtInReducer('sum', 'float32'), map: 'select(x, 0, isNan(x))'},
  prod: floatProduct('select(x, 1, isNan(x))'),
  // Both identities are keys of NaN, so a slice with no number gives NaN.
  min: floatExtreme('min', INT_MAX, INT_MAX),
  max: floatExtreme('max', INT_MIN, INT_MIN),
  mean: customReducer({dtype: 'float32', identity: [0], map: 'x', combine: 'a + b', finish: 'select(a / n, nan(), n == 0)', skipNaN: true}),
} as const satisfies Record<string, Reducer>;

export const VALID_COUNT_REDUCER: Reducer = {...builtInReducer('sum', 'int32'), map: 'i32(!isNan(x))'};

/**
 * The standard deviation from the distances to an estimate of the mean. Their sum, zero if the estimate is exact,
 * corrects for its error. An infinite element makes that sum NaN or infinite, or leaves nothing to count.
 */
export function deviationReducer(ddof: number, skipNaN: boolean): Reducer {
  const freedom = `(n - ${literal(ddof, 'f32')})`;
  const squares = 'select(max(a.y - a.x * (a.x / n), 0), a.y, isInf(a.y))';
  // With no degree of freedom, NumPy's std divides by zero and its nanstd gives NaN.
  const unfree = skipNaN ? 'nan()' : `select(nan(), infinity(), ${squares} > 0)`;
  const deviation = `select(${unfree}, sqrt(${squares} / ${freedom}), ${freedom} > 0)`;
  const finish = `select(nan(), ${deviation}, isFinite(a.x) & (n > 0))`;
  return customReducer({dtype: 'float32', identity: [0, 0], map: 'vec2(x, x * x)', combine: 'a + b', finish, skipNaN});
}

export function argReducer(extreme: 'min'|'max', input: DeviceDType): Reducer {
  const flip = extreme === 'min' ? '~' : '';
  // As on the cpu backend, a NaN in first place is never beaten, and any other NaN never wins.
  const key = input === 'float32' ?
      `select(${flip}orderedBits(x), select(${INT_MIN}, ${INT_MAX}, position == 0), isNan(x))` :
      `${flip}x`;
  return {
    accumulator: 'i32',
    components: 2,
    identity: `${INT_MIN}, ${INT_MAX}`,
    map: `${key}, position`,
    combine: 'select(a, b, (b.x > a.x) | ((b.x == a.x) & (b.y < a.y)))',
    finish: `select(a.y, 0, n == 0)`,
    dtype: 'int32',
  };
}
