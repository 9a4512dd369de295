/** The pass that decides which of a group's values go to buffers, and packs small independent groups into one dispatch. */
import type {Group} from './group';
import {Keep, type PlanNode} from './node';

const MAX_SWEEPS_PER_DISPATCH = 8;

/** A group, and which of its values go to buffers. */
export interface WrittenGroup {
  readonly group: Group;
  readonly writes: readonly number[];
}

/** The groups of each dispatch, in the order in which they run. */
export function schedule(groups: readonly Group[], nodes: readonly PlanNode[], maxBindings: number, packs: boolean): WrittenGroup[][] {
  const readSlots = new Set(groups.flatMap(group => [...group.reads]));
  const written = groups.map(group => {
    const slots = [...group.anchors.map(anchor => anchor.slot), ...group.members.keys()];
    return {group, writes: slots.filter(slot => readSlots.has(slot) || nodes[slot].keep === Keep.Yes)};
  });
  return packs ? packSweeps(written, nodes, maxBindings) : written.map(group => [group]);
}

/** Moves each elementwise group up into the last elementwise dispatch, if its inputs are ready by then. */
function packSweeps(groups: readonly WrittenGroup[], nodes: readonly PlanNode[], maxBindings: number): WrittenGroup[][] {
  const dispatches: WrittenGroup[][] = [];
  const writtenBy = new Map<number, number>();
  let lastSweeps = -1;
  const fitsLastSweeps = (next: WrittenGroup): boolean => {
    if (lastSweeps < 0 || dispatches[lastSweeps].length === MAX_SWEEPS_PER_DISPATCH) return false;
    if (next.group.risks !== dispatches[lastSweeps][0].group.risks) return false;
    if ([...next.group.reads].some(slot => (writtenBy.get(slot) ?? -1) >= lastSweeps)) return false;
    const packed = [...dispatches[lastSweeps], next];
    const faultBuffers = Number(packed.some(({group}) => group.hasAssertions));
    return new Set(packed.flatMap(({group, writes}) => [...group.reads, ...writes])).size + faultBuffers <= maxBindings;
  };
  for (const next of groups) {
    const isSweep = next.group.anchors.length === 0 && next.group.transposedShapeIn(nodes) === null;
    const index = isSweep && fitsLastSweeps(next) ? lastSweeps : dispatches.push([]) - 1;
    dispatches[index].push(next);
    if (isSweep) lastSweeps = index;
    for (const slot of next.writes) writtenBy.set(slot, index);
  }
  return dispatches;
}
