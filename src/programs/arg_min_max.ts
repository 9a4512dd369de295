/** argMin and argMax as a reducer whose accumulator is a sortable key and the index that holds it. */
import type {DeviceDType} from '../wgsl/syntax';
import {INT_MAX, INT_MIN, type Reducer} from './reducers';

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
