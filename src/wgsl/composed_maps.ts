/** Makes one index map of a view of a view, where that holds at every size. */
import {add, type Dim, exactQuotient, multiply, subtract} from '../symbolic/dim';
import {type IndexMap, indexMap, isPadded, mapAxis} from './index_map';

/** An axis of the outer view. Its step is `stride` in the source, plus `left` along those of the inner view's axes that are yet to come. */
interface Term {
  readonly size: Dim;
  readonly left: Dim;
  readonly stride: Dim;
}

/** An axis that runs through an inner one several times becomes two. */
function cutAt(length: Dim, term: Term): Term[] {
  const {size, left, stride} = term;
  const inner = typeof left === 'number' && left > 0 ? exactQuotient(length, left) : null;
  const outer = inner === null ? null : exactQuotient(size, inner);
  if (inner === null || outer === null || inner === 1 || outer === 1) return [term];
  return [{size: outer, left: length, stride: multiply(stride, inner)}, {size: inner, left, stride}];
}

/** Of a step along the flat index: how far it goes along an axis of this length, and how far along those before. */
function partsOf(left: Dim, length: Dim): [within: number, before: Dim]|null {
  const quotient = exactQuotient(left, length);
  if (quotient !== null) return [0, quotient];
  if (typeof left !== 'number' || left < 0) return null;
  return typeof length === 'number' ? [left % length, Math.floor(left / length)] : [left, 0];
}

/** Null if either is padded, or a step of `outer` may carry from one axis of `inner` into the next. */
export function composedMap(outer: IndexMap, inner: IndexMap): IndexMap|null {
  if (isPadded(outer) || isPadded(inner)) return null;
  let terms = outer.axes.map(({size, stride}): Term => ({size, left: stride, stride: 0}));
  // The offset is like one more axis, at its second coordinate.
  let start: Term = {size: 2, left: outer.offset, stride: inner.offset};
  for (const {size: length, stride: step} of inner.axes.slice(1).reverse()) {
    let room = subtract(length, 1);
    const next: Term[] = [];
    for (const {size, left, stride} of [start, ...terms.flatMap(term => cutAt(length, term))]) {
      const parts = partsOf(left, length);
      if (parts === null) return null;
      room = subtract(room, multiply(subtract(size, 1), parts[0]));
      next.push({size, left: parts[1], stride: add(stride, multiply(parts[0], step))});
    }
    if (typeof room !== 'number' || room < 0) return null;
    [start, ...terms] = next;
  }
  const strideOf = ({left, stride}: Term): Dim => add(stride, multiply(left, inner.axes[0].stride));
  return indexMap(terms.map(term => mapAxis(term.size, strideOf(term))), strideOf(start));
}
