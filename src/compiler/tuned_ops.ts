/** Finds the ops of a list that are large enough to tune, and cuts each out so that it can be timed alone. */
import type {DeviceProfile} from '../device_profile';
import type {Plan, TunedOp} from '../runtime/plan';
import {type Chooser, insistingOn} from '../tuning/choices';
import type {ByteFormat} from '../wgsl/storage';
import {atPresentSizes, Keep, type NodeList, type PlanNode} from './node';
import {unpacks} from './operation';
import type {Selected} from './select';

/** For each thread that fills the device. With fewer multiply-adds, a dispatch takes about as long whatever its variant. */
const LEAST_WORK_PER_THREAD = 1024;

/**
 * The op, with the views and packed weights that it reads through, since they decide how much memory it reads. Work that a rewrite put into
 * its loads comes along, as its sums may reach the result only through that. What the plan stores in a narrow format stays so, or a
 * trial would need larger buffers than there are.
 */
function cutOut(nodes: readonly PlanNode[], root: number, narrowSlots: ReadonlySet<number>): NodeList {
  const kept: PlanNode[] = [];
  const order: number[] = [];
  const roundable: number[] = [];
  const bytes = new Map<number, ByteFormat>();
  const places = new Map<number, number>();
  const add = (slot: number): number => {
    if (places.has(slot)) return places.get(slot) as number;
    const node = nodes[slot];
    const isComputed = slot === root || node.isInLoad || node.operation?.kind === 'view' || unpacks(node.operation);
    const inputs = isComputed ? node.inputs.map(add) : [];
    const operation = isComputed ? node.operation : null;
    kept.push({...node, operation, inputs, keep: slot === root ? Keep.Yes : Keep.No, isForeign: false, updates: []});
    if (isComputed) order.push(kept.length - 1);
    if (narrowSlots.has(slot) && node.dtype === 'float32') roundable.push(kept.length - 1);
    if (narrowSlots.has(slot) && node.dtype === 'int32') bytes.set(kept.length - 1, 'uint8');
    places.set(slot, kept.length - 1);
    return kept.length - 1;
  };
  add(root);
  return atPresentSizes({nodes: kept, order, roundable, bytes}, false);
}

/** `nodes` are those that were selected from. */
export function tunedOpsOf(
    nodes: readonly PlanNode[], selected: Selected, narrowSlots: ReadonlySet<number>, profile: DeviceProfile, chooser: Chooser,
    compile: (list: NodeList, chooser: Chooser) => Plan): TunedOp[] {
  return [...selected.tunable.values()].flatMap(({selection: {tunable, work}, slots}) => {
    if (tunable?.classKey === undefined || work < LEAST_WORK_PER_THREAD * profile.threadsToFill) return [];
    const [key, list] = [tunable.classKey(), cutOut(nodes, slots[0], narrowSlots)];
    const planWith = (config: unknown): Plan => compile(list, insistingOn(tunable, config));
    return [{key, tunable, work, count: slots.length, wasImproved: chooser.improved.has(key), planWith}];
  });
}
