/** Concatenation of any number of operands. */
import {product} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {byParts} from './complex';
import {appendToCache} from './growing';
import {reshape} from './views';

const WIDEST_FIRST = ['float32', 'int32'] as const;

export function concat(graph: Graph, operands: readonly Operand[], axis: number): Operand {
  const shape = operands[0].shape.map((size, i) => i === axis ? operands.reduce((sum, each) => sum + each.shape[axis], 0) : size);
  const filled = operands.filter(each => each.value.size > 0);
  if (filled.length <= 1) return reshape(filled[0] ?? operands[0], shape);
  const rows = product(shape.slice(0, axis));
  return reshape(byParts(filled, parts => {
    const joined = (parts.length === 2 ? appendToCache(graph, parts[0], parts[1], rows) : null) ?? joinRows(graph, parts, rows);
    joined.value.joinedRows = rows;
    return joined;
  }), shape);
}

/** More parts than bindings are joined as a tree. */
function joinRows(graph: Graph, parts: readonly Operand[], rows: number): Operand {
  if (parts.length === 1) return parts[0];
  const fanIn = graph.profile.maxBindings - 1;
  if (parts.length > fanIn) {
    const joined: Operand[] = [];
    for (let i = 0; i < parts.length; i += fanIn) joined.push(joinRows(graph, parts.slice(i, i + fanIn), rows));
    return joinRows(graph, joined, rows);
  }
  const dtype = WIDEST_FIRST.find(wide => parts.some(part => part.dtype === wide)) ?? deviceDType(parts[0]);
  const lengths = parts.map(part => part.value.size / rows);
  return addNode(graph, 'concat', {rows, lengths}, parts, [rows, lengths.reduce((a, b) => a + b)], dtype);
}
