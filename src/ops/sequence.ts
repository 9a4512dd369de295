/** Evenly spaced numbers as an operand. */
import type {Graph} from '../graph/graph';
import {addNode, type Operand, operand} from '../graph/operand';
import {allocateHostArray} from '../graph/value';
import {belongsOnHost, isExactInteger} from './host';

export function sequence(graph: Graph, count: number, start: number, step: number, dtype: 'float32'|'int32'): Operand {
  const isExact = dtype === 'int32' || [start, step, count * step, start + count * step].every(isExactInteger);
  if (isExact && belongsOnHost(count, dtype)) {
    return operand(graph.fromHost(allocateHostArray(dtype, count).map((_, i) => start + i * step), dtype), [count]);
  }
  return addNode(graph, 'sequence', {count, start, step}, [], [count], dtype);
}
