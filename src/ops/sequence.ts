/** Evenly spaced numbers as an operand. */
import type {Graph} from '../graph/graph';
import {addNode, type Operand, operand} from '../graph/operand';
import {allocateHostArray} from '../graph/value';
import type {Dim} from '../symbolic/dim';
import {belongsOnHost, isExactInteger} from './host';

export function sequence<D extends Dim>(graph: Graph, count: D, start: number, step: number, dtype: 'float32'|'int32'): Operand<D> {
  if (typeof count === 'number' && belongsOnHost(count, dtype) &&
      (dtype === 'int32' || [start, step, count * step, start + count * step].every(isExactInteger))) {
    return operand(graph.fromHost(allocateHostArray(dtype, count).map((_, i) => start + i * step), dtype), [count]);
  }
  return addNode(graph, 'sequence', {count, start, step}, [], [count], dtype);
}
