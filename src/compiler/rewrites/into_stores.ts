/**
 * A pool, resize or concat whose one use is to be combined with another computed value, as a shortcut or a level of a feature
 * pyramid is, goes into the store of that value. It is still computed once for each element, or twice at most with padding.
 */
import {isPadded} from '../../wgsl/index_map';
import {Keep, type NodeList, usersOf} from '../node';
import {isMeaning} from '../operation';
import type {RewriteContext} from './context';
import {inlined} from './formulas';

const MOVED = ['pool', 'resize', 'concat'] as const;
/** Past this many elements for each thread that fills the device, the time that a dispatch takes to start no longer matters. */
const MOST_ELEMENTS_PER_THREAD = 16;

export function intoStores(list: NodeList, {profile, isReplayed}: RewriteContext): NodeList {
  if (!isReplayed) return list;
  const {nodes, order} = list;
  const users = usersOf(list);
  const rewritten = nodes.slice();
  const largest = profile.threadsToFill * MOST_ELEMENTS_PER_THREAD;
  const hasOneUse = (slot: number): boolean => users[slot].length === 1 && nodes[slot].keep !== Keep.Yes;
  const isPadding = (slot: number): boolean => {
    const {operation, inputs, size} = nodes[slot];
    return operation?.kind === 'view' && isPadded(operation.map) && size <= 2 * nodes[inputs[0]].size && hasOneUse(slot);
  };
  const isStored = (slot: number): boolean =>
    ['meaning', 'elementwise'].includes(nodes[slot].operation?.kind as string) && !rewritten[slot].isInLoad;
  for (const slot of order) {
    const node = nodes[slot];
    if (!hasOneUse(slot) || !MOVED.some(name => isMeaning(node.operation, name)) || node.size > largest) continue;
    const last = isPadding(users[slot][0]) ? users[slot][0] : slot;
    const {operation, inputs, size, isInLoad} = nodes[users[last][0]];
    if (operation?.kind !== 'elementwise' || isInLoad || size !== nodes[last].size) continue;
    const formula = inputs.some(input => input !== last && isStored(input)) ? inlined(node) : null;
    if (formula === null) continue;
    rewritten[last] = {...nodes[last], isInLoad: true};
    rewritten[slot] = formula;
  }
  return {nodes: rewritten, order};
}
