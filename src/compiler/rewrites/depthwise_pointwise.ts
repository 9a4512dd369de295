/**
 * depthwise -> elementwise ops -> 1x1 convolution becomes one dispatch, in which the 1x1's loads compute the rest. On an H100
 * that takes up to 20% off a replayed frame, but only 5% off an eager one, and doubles the time spent compiling.
 */
import {DepthwiseFormula} from '../../programs/window/depthwise_formula';
import {Keep, type NodeList, usersOf} from '../node';
import {formulaOperation, isMeaning} from '../operation';
import type {RewriteContext} from './context';

const NONE = -1;
/** The 1x1 computes each element as often as it loads it. Past this many for each thread that fills the device, a dispatch costs less. */
const MOST_COMPUTED_PER_THREAD = 64;

export function depthwiseIntoPointwise(list: NodeList, {profile, selector, isReplayed}: RewriteContext): NodeList {
  if (!isReplayed) return list;
  const {nodes, order} = list;
  const users = usersOf(list);
  // For each slot, the one product that all its uses lead to through elementwise ops.
  const productOf = new Array<number>(nodes.length).fill(NONE);
  const productThrough = (slot: number, user: number): number => {
    const {operation, inputs, size} = nodes[user];
    if (operation?.kind === 'elementwise') return size === nodes[slot].size ? productOf[user] : NONE;
    if (!isMeaning(operation, 'matMul') || inputs.lastIndexOf(slot) !== 0) return NONE;
    const [{operation: selected}] = selector.selectionFor(operation).stages;
    const loads = selected.kind === 'program' ? selected.program.formulaReads ?? Infinity : Infinity;
    return loads * nodes[slot].size <= profile.threadsToFill * MOST_COMPUTED_PER_THREAD ? user : NONE;
  };
  for (const slot of [...order].reverse()) {
    const [first = NONE, ...others] = users[slot].map(user => productThrough(slot, user));
    if (nodes[slot].keep !== Keep.Yes && others.every(other => other === first)) productOf[slot] = first;
  }
  const rewritten = nodes.slice();
  for (const slot of order.filter(each => productOf[each] !== NONE)) {
    const node = nodes[slot];
    const {operation, inputs} = node;
    if (isMeaning(operation, 'depthwise') && DepthwiseFormula.suits(operation.attrs)) {
      rewritten[slot] = {...node, operation: formulaOperation(new DepthwiseFormula(operation.attrs)), isInLoad: true};
    } else if (operation?.kind === 'elementwise' && inputs.some(input => rewritten[input].isInLoad)) {
      rewritten[slot] = {...node, isInLoad: true};
    }
  }
  return {nodes: rewritten, order};
}
