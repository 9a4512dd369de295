/** Tells a recording where a model extends a KV cache, so that its replays append in place. */
import {range, sameNumbers} from '../../arithmetic';
import {SymbolicRecorder} from '../../loader_kernels';
import {add, type Dim, equal} from '../../symbolic/dim';
import {type ElementType, FLOAT16} from '../file/element_types';
import {OnnxValue} from './value';

/**
 * The `kept` entries of `past` along an axis that follow any `dropped`, and then `added`, and the same with zeros up to `length`. Null
 * unless a recording is being made, and `past` is one of its inputs whose length is a symbol. The caller then joins the two itself.
 * `type` is the one that the model gives them.
 */
export function extendedCache(
    past: OnnxValue, added: OnnxValue, givenAxis: number, type: ElementType|undefined, kept?: Dim, length?: Dim,
    dropped?: Dim): OnnxValue[]|null {
  const {rank, dims, stored} = past;
  const axis = givenAxis < 0 ? givenAxis + rank : givenAxis;
  const start = kept ?? dims[axis];
  const looksLikeCache = typeof start === 'object' && rank >= 3 && axis > 0 && stored !== null && past.dtype === 'float32' &&
      sameNumbers(past.order, range(rank)) && added.rank === rank && !added.isEmpty;
  if (!looksLikeCache || !dims.every((size, i) => i === axis || equal(size, added.dims[i]))) return null;
  const shown = length ?? add(start, added.dims[axis]);
  const results = SymbolicRecorder.active()?.extendCache(stored, added.tensor(), axis, start, shown, type === FLOAT16, dropped);
  return results?.map(tensor => OnnxValue.of(tensor)) ?? null;
}

/** The first `rows` of a [batch, heads, rows, size]. Null unless those are all that `extendedCache` has put into it in this recording. */
export function filledCache({stored, order, dims: [batch, heads, , size]}: OnnxValue, rows: Dim): OnnxValue|null {
  const filled = stored && sameNumbers(order, range(4)) && SymbolicRecorder.active()?.filledPartOf(stored, [batch, heads, rows, size]);
  return filled ? OnnxValue.of(filled) : null;
}
