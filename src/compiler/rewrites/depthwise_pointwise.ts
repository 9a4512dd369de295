/** Finds the programs that are better computed inside their only consumer's load: depthwise before a small 1x1. */
import {type GraphNode, Keep} from '../../graph/snapshot';

const NONE = -1;

/**
 * The slots of such programs, and of the elementwise values between them and the consumer. `maxReads` bounds the
 * elements computed in all, because the consumer computes each as often as it loads it.
 */
export function slotsComputedInLoads(nodes: readonly GraphNode[], users: readonly (readonly number[])[], maxReads: number): Set<number> {
  const consumerOf = new Array<number>(nodes.length).fill(NONE);
  const consumerThrough = (slot: number, user: number): number => {
    const {operation, inputs, size} = nodes[user];
    if (operation?.kind === 'elementwise') return size === nodes[slot].size ? consumerOf[user] : NONE;
    if (operation?.kind !== 'program' || inputs.lastIndexOf(slot) !== 0) return NONE;
    return (operation.program.formulaReads ?? Infinity) * nodes[slot].size <= maxReads ? user : NONE;
  };
  for (let slot = nodes.length - 1; slot >= 0; slot--) {
    if (nodes[slot].operation === null || nodes[slot].keep === Keep.Yes) continue;
    const [first = NONE, ...others] = users[slot].map(user => consumerThrough(slot, user));
    if (others.every(other => other === first)) consumerOf[slot] = first;
  }
  const slots = new Set<number>();
  nodes.forEach(({operation, inputs}, slot) => {
    if (consumerOf[slot] === NONE) return;
    if (operation?.kind === 'program' ? operation.program.formula : inputs.some(input => slots.has(input))) slots.add(slot);
  });
  return slots;
}
