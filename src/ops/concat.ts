/** Concatenation of any number of operands. */
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {now} from '../symbolic/derived';
import {type Dim, floorDivide, productOf, sumOfAll} from '../symbolic/dim';
import {appendToCache} from './caches';
import {byParts} from './complex';
import {reshape} from './views';

const WIDEST_FIRST = ['float32', 'int32'] as const;

export function concat<D extends Dim>(graph: Graph, operands: readonly Operand<D>[], axis: number): Operand<D> {
  const shape = operands[0].shape.map((size, i) => i === axis ? sumOfAll(operands.map(each => each.shape[axis])) : size);
  const filled = operands.filter(each => each.value.size > 0);
  if (filled.length <= 1) return reshape(filled[0] ?? operands[0], shape);
  const rows = productOf(shape.slice(0, axis));
  return reshape(byParts<Dim>(filled, parts => {
    const joined = (parts.length === 2 ? appendToCache(graph, parts[0], parts[1], rows) : null) ?? joinRows(graph, parts, rows);
    joined.value.joinedRows = now(rows);
    return joined;
  }), shape);
}

/** More parts than bindings are joined as a tree. */
function joinRows(graph: Graph, parts: readonly Operand<Dim>[], rows: Dim): Operand<Dim> {
  if (parts.length === 1) return parts[0];
  const fanIn = graph.profile.maxBindings - 1;
  if (parts.length > fanIn) {
    const joined: Operand<Dim>[] = [];
    for (let i = 0; i < parts.length; i += fanIn) joined.push(joinRows(graph, parts.slice(i, i + fanIn), rows));
    return joinRows(graph, joined, rows);
  }
  const dtype = WIDEST_FIRST.find(wide => parts.some(part => part.dtype === wide)) ?? deviceDType(parts[0]);
  const lengths = parts.map(part => floorDivide(productOf(part.shape), rows));
  return addNode(graph, 'concat', {rows, lengths}, parts, [rows, sumOfAll(lengths)], dtype);
}
