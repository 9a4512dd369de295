/** Gathers slices by index tuples, and checks tuples that have a host copy. */
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import type {GatherLayout} from '../programs/indexing/gather';
import {type Dim, type Dims, less, type Symbolic} from '../symbolic/dim';
import {byParts} from './complex';
import {concat} from './concat';
import {apply} from './elementwise';
import {isSplit, rowsOfParts} from './split_weights';
import {fill, reshape, scalar} from './views';

/** Each part of a split table has some of the outer places, or if there is only one, some of the slices. */
function fromSplitTable(graph: Graph, x: Operand<Dim>, indices: Operand<Dim>, layout: Symbolic<GatherLayout>): Operand<Dim> {
  const {outer, limits, slice} = layout as GatherLayout;
  if (outer > 1) {
    const parts = rowsOfParts(graph, x, limits[0] * slice);
    return concat(graph, parts.map(({rows, count}) => gather<Dim>(graph, rows, indices, {...layout, outer: count})), 1);
  }
  const column = reshape(indices, [layout.count, 1]);
  return rowsOfParts(graph, x, slice).reduce((earlier: Operand<Dim>|null, {rows, first, count}) => {
    const start = scalar(graph, first, 'int32');
    const own = gather<Dim>(graph, rows, apply(graph, 'Sub', column, start), {...layout, limits: [count]});
    return earlier === null ? own : apply(graph, 'Select', apply(graph, 'GreaterEqual', column, start), own, earlier);
  }, null) as Operand<Dim>;
}

/** The result has shape [batch, outer, count, slice]. */
export function gather<D extends Dim>(graph: Graph, x: Operand<D>, indices: Operand<D>, layout: Symbolic<GatherLayout>): Operand<D> {
  const shape = [layout.batch, layout.outer, layout.count, layout.slice] as D[];
  if (x.value.size === 0) return fill(graph, shape, 0, x.dtype);
  if (isSplit(x) && layout.batch === 1 && layout.limits.length === 1) return fromSplitTable(graph, x, indices, layout) as Operand<D>;
  return byParts([x], ([part]) => addNode(graph, 'gather', layout, [part, indices], shape, deviceDType(part)));
}

/** The first tuple that is out of range, if the indices have a host copy. Others need an assertion. */
export function findBadTuple(indices: Operand<Dim>, limits: Dims): number[]|null {
  const values = indices.value.host as NumericArray|null;
  if (values === null) return null;
  const depth = limits.length;
  for (let i = 0; i < values.length; i++) {
    const axis = i % depth;
    if (!(values[i] >= 0 && less(values[i], limits[axis]))) return Array.from(values.subarray(i - axis, i - axis + depth));
  }
  return null;
}

/** The tuples index the first `depth` axes of `shape`. */
export function assertTuplesInRange(indices: Operand<Dim>, shape: Dims, depth: number): void {
  const bad = findBadTuple(indices, shape.slice(0, depth));
  if (bad !== null) throw new Error(`Invalid indices: ${bad.join()} does not index into ${shape.join()}`);
}
