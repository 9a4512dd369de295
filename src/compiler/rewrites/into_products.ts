/**
 * Work that leads only to the left operand of a small product is computed as that product loads it, and so needs no dispatch:
 * a depthwise convolution, pool, resize or concat before a 1x1, or the first layer and the gate of a squeeze-and-excite block.
 */
import {MatMulProblem} from '../../programs/gemm/mat_mul';
import {stagedLayout} from '../../tuning/gemm';
import {Keep, type NodeList, usersOf} from '../node';
import {isMeaning, type Meaning, meaning} from '../operation';
import type {RewriteContext} from './context';
import {inlined} from './formulas';

const NONE = -1;

/** By slot, whether it repeats for each row a value that a dispatch has to finish first. What uses it cannot go into an earlier store. */
function gatesOf({nodes, order}: NodeList): boolean[] {
  const followsMeaning: boolean[] = [];
  for (const slot of order) {
    followsMeaning[slot] = nodes[slot].operation?.kind === 'meaning' || nodes[slot].inputs.some(input => followsMeaning[input]);
  }
  return nodes.map(({operation, inputs, size}, slot) =>
    operation?.kind === 'view' && followsMeaning[slot] && size > nodes[inputs[0]].size &&
        operation.map.axes.at(-2)?.stride === 0);
}

export function intoProducts(list: NodeList, {profile, isReplayed}: RewriteContext): NodeList {
  const {nodes, order} = list;
  // A decoder's token never has steady sizes, but those of its products are fixed.
  if (!isReplayed && !nodes.some(({operation}) => isMeaning(operation, 'append') && operation.lifted !== null)) return list;
  const users = usersOf(list);
  const staged = nodes.map(({operation}): Meaning|null => {
    if (!isMeaning(operation, 'matMul') || operation.lifted !== null) return null;
    const layout = stagedLayout(new MatMulProblem(operation.attrs), profile);
    return layout && meaning('stagedMatMul', {sizes: operation.attrs, layout}, operation.inputs, operation.result);
  });
  // For each slot, the one product that all its uses lead to through elementwise ops.
  const productOf = new Array<number>(nodes.length).fill(NONE);
  const productThrough = (slot: number, user: number): number => {
    const {operation, inputs, size} = nodes[user];
    if (operation?.kind === 'elementwise') return size === nodes[slot].size ? productOf[user] : NONE;
    return staged[user] !== null && inputs.lastIndexOf(slot) === 0 ? user : NONE;
  };
  for (const slot of [...order].reverse()) {
    const [first = NONE, ...others] = users[slot].map(user => productThrough(slot, user));
    if (nodes[slot].keep !== Keep.Yes && others.every(other => other === first)) productOf[slot] = first;
  }
  const isGate = gatesOf(list);
  const rewritten = nodes.slice();
  for (const slot of order.filter(each => productOf[each] !== NONE)) {
    const node = rewritten[slot];
    const follows = node.operation?.kind === 'elementwise' && node.inputs.some(input => rewritten[input].isInLoad || isGate[input]);
    const hasSymbols = node.operation?.kind === 'meaning' && node.operation.lifted !== null;
    const inLoad = follows ? {...node, isInLoad: true} : hasSymbols ? null : inlined(node);
    if (inLoad === null) continue;
    rewritten[slot] = inLoad;
    rewritten[productOf[slot]] = {...nodes[productOf[slot]], operation: staged[productOf[slot]]};
  }
  return {nodes: rewritten, order};
}
