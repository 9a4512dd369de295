/** Scatters slices by index tuples. A tuple that is out of range scatters nothing. */
import {product} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, runProgram} from '../../graph/operand';
import {ScatterAddProgram, type ScatterLayout} from '../../programs/scatter_add';
import {ApplyUpdatesProgram, LastUpdateProgram} from '../../programs/scatter_update';
import {scalarType} from '../../wgsl/syntax';
import {byParts} from './parts';
import {fill, reshape} from './views';

/**
 * The sums have shape [batch, slots, slice], and are int32 for bool updates. With `sources`, update i is row
 * `sources[i]` of `updates`.
 */
export function scatterAdd(graph: Graph, updates: Operand, indices: Operand, layout: ScatterLayout, sources?: Operand): Operand {
  return byParts([updates], ([part]) => {
    const dtype = deviceDType(part) === 'float32' ? 'float32' : 'int32';
    const program = new ScatterAddProgram(layout, scalarType(dtype), sources === undefined ? null : part.shape[0]);
    const zeros = fill(graph, program.outputShape, 0, dtype);
    if (part.value.size === 0 || layout.count === 0) return zeros;
    return runProgram(graph, program, sources === undefined ? [part, indices, zeros] : [part, indices, sources, zeros], dtype);
  });
}

/** How many tuples name each slot, as int32 of shape [batch, slots, 1]. */
export function countTuples(graph: Graph, indices: Operand, layout: Omit<ScatterLayout, 'slice'>): Operand {
  return scatterAdd(graph, fill(graph, [layout.batch, layout.count], 1, 'int32'), indices, {...layout, slice: 1});
}

/** `original` with slices replaced. The last update to a slot wins. */
export function scatterUpdate(
    graph: Graph, original: Operand, updates: Operand, indices: Operand, {limits, count, slice}: Omit<ScatterLayout, 'batch'>): Operand {
  if (count === 0) return original;
  const slots = product(limits);
  const winners = runProgram(graph, new LastUpdateProgram(limits, count), [indices, fill(graph, [slots], -1, 'int32')], 'int32');
  const program = new ApplyUpdatesProgram(slots, slice);
  const updated = byParts([original, updates], parts => runProgram(graph, program, [...parts, winners], deviceDType(parts[0])));
  return reshape(updated, original.shape);
}
