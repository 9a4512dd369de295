/** Where the rows to be rounded are attention's result, and nothing else reads that, attention rounds them itself. */
import {ROUNDED_BLOCK} from '../../programs/packed/rounded_rows';
import {isAlwaysMultiple} from '../../symbolic/dim';
import {Keep, neededOf, type NodeList, recomputed, redirect, usersOf} from '../node';
import {isMeaning, sizesOf} from '../operation';
import {changedAttention, decoderAttentionOf} from './attention_layouts';

export function roundInAttention(list: NodeList): NodeList {
  const [nodes, users] = [list.nodes.slice(), usersOf(list)];
  for (const slot of list.order) {
    const {operation, inputs: [rows]} = nodes[slot];
    if (!isMeaning(operation, 'roundedRows') || nodes[rows].keep !== Keep.No || users[rows].length > 1) continue;
    const attention = decoderAttentionOf(nodes[rows].operation)?.attention;
    // A token's attention has no tiles to round in.
    if (attention === undefined || attention.token !== undefined || !isAlwaysMultiple(attention.valueSize, ROUNDED_BLOCK)) continue;
    const [{attrs: {splitsOctets}, result}, {inputs, kernel}] = [sizesOf(operation), nodes[rows]];
    // It keeps its slot, and so the name of its ONNX node.
    nodes[rows] = recomputed(nodes[slot], changedAttention(nodes, rows, {rounding: {splitsOctets}}, inputs, result), inputs, kernel);
    redirect(nodes, users[slot], slot, rows);
  }
  return neededOf(nodes, list.order);
}
