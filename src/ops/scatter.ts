/** Scatters slices by index tuples. A tuple that is out of range scatters nothing. */
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import type {ScatterLayout} from '../programs/indexing/scatter_add';
import {type Dim, equal, productOf, type Symbolic} from '../symbolic/dim';
import {byParts} from './complex';
import {fill, reshape} from './views';

type Layout = Symbolic<ScatterLayout>;

/**
 * The sums have shape [batch, slots, slice], and are int32 for bool updates. With `sources`, update i is row
 * `sources[i]` of `updates`.
 */
export function scatterAdd<D extends Dim>(
    graph: Graph, updates: Operand<D>, indices: Operand<D>, layout: Layout, sources?: Operand<D>): Operand<D> {
  return byParts([updates], ([part]) => {
    const dtype = deviceDType(part) === 'float32' ? 'float32' : 'int32';
    const zeros = fill(graph, [layout.batch, productOf(layout.limits), layout.slice] as D[], 0, dtype);
    if (equal(productOf(part.shape), 0) || equal(layout.count, 0)) return zeros;
    const inputs = sources === undefined ? [part, indices, zeros] : [part, indices, sources, zeros];
    return addNode(graph, 'scatterAdd', {layout, sourceRows: sources === undefined ? null : part.shape[0]}, inputs, zeros.shape, dtype);
  });
}

/** How many tuples name each slot, as int32 of shape [batch, slots, 1]. */
export function countTuples(graph: Graph, indices: Operand, layout: Omit<ScatterLayout, 'slice'>): Operand {
  return scatterAdd(graph, fill(graph, [layout.batch, layout.count], 1, 'int32'), indices, {...layout, slice: 1});
}

/** `original` with slices replaced. The last update to a slot wins. */
export function scatterUpdate<D extends Dim>(
    graph: Graph, original: Operand<D>, updates: Operand<D>, indices: Operand<D>, {limits, count, slice}: Layout): Operand<D> {
  if (equal(count, 0)) return original;
  const slots = productOf(limits) as D;
  const winners = addNode(graph, 'lastUpdates', {limits, count}, [indices, fill(graph, [slots], -1, 'int32')], [slots], 'int32');
  const updated = byParts([original, updates], parts =>
      addNode(graph, 'applyUpdates', null, [...parts, winners], [slots, slice as D], deviceDType(parts[0])));
  return reshape(updated, original.shape);
}
