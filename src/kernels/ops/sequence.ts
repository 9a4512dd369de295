/** Evenly spaced numbers as an operand. */
import type {Graph} from '../../graph/graph';
import {type Operand, operand, runProgram} from '../../graph/operand';
import {allocateHostArray} from '../../graph/value';
import {FloatSequenceProgram, IntSequenceProgram} from '../../programs/sequence';
import {belongsOnHost, isExactInteger} from './host';

export function sequence(graph: Graph, count: number, start: number, step: number, dtype: 'float32'|'int32'): Operand {
  const isExact = dtype === 'int32' || [start, step, count * step, start + count * step].every(isExactInteger);
  if (isExact && belongsOnHost(count, dtype)) {
    return operand(graph.fromHost(allocateHostArray(dtype, count).map((_, i) => start + i * step), dtype), [count]);
  }
  return runProgram(graph, new (dtype === 'int32' ? IntSequenceProgram : FloatSequenceProgram)(count, start, step), [], dtype);
}
