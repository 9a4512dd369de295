/** Concatenation of any number of operands. */
import {product} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {complexOperand, deviceDType, type Operand, operand, runProgram} from '../../graph/operand';
import type {Value} from '../../graph/value';
import {ConcatProgram} from '../../programs/concat';
import {reshape} from './views';

export function concat(graph: Graph, parts: readonly Operand[], axis: number): Operand {
  const [first] = parts;
  const shape = first.shape.map((size, i) => i === axis ? parts.reduce((sum, part) => sum + part.shape[axis], 0) : size);
  if (first.imag !== null) {
    const join = (pick: (part: Operand) => Value): Value => concat(graph, parts.map(part => operand(pick(part), part.shape)), axis).value;
    return complexOperand(join(part => part.value), join(part => part.imag as Value), shape);
  }
  const outer = product(shape.slice(0, axis));
  const fanIn = graph.profile.maxBindings - 1;
  const dtype = parts.some(part => part.dtype === 'float32') ? 'float32' : parts.some(part => part.dtype === 'int32') ? 'int32' : deviceDType(first);
  let level = parts.filter(part => part.value.size > 0);
  // More parts than bindings are joined as a tree.
  while (level.length > 1) {
    const next: Operand[] = [];
    for (let i = 0; i < level.length; i += fanIn) {
      const some = level.slice(i, i + fanIn);
      next.push(some.length === 1 ? some[0] : runProgram(graph, new ConcatProgram(outer, some.map(part => part.value.size / outer)), some, dtype));
    }
    level = next;
  }
  return reshape(level[0] ?? first, shape);
}
