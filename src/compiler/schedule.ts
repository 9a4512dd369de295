/** Makes a plan from a snapshot: a pure function that needs no GPU. */
import {product, range, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {ELEMENT_WORK} from '../programs/program';
import type {Plan, Step} from '../runtime/plan';
import {preprocess} from '../shader_preprocessor';
import type {ScalarPatch} from '../wgsl/uniform_block';
import {fuse} from './fuse';
import type {Group} from './group';
import {type GraphNode, Keep} from '../graph/snapshot';
import {memoize} from '../memoize';
import {type WiredProgram, wireProgram, wireSweeps, type WrittenGroup} from './wire';

const MAX_SWEEPS_PER_DISPATCH = 8;
/** For each thread that fills the device. Past this, computing an element again costs more than a dispatch. */
const FORMULA_READS_PER_THREAD = 64;

/** Plans for different sizes have the same shaders, and a copy for each step would fill 120 MB in a full cache. */
const interned = memoize((code: string) => code);

/**
 * 'replayed' also computes a depthwise convolution inside the 1x1 after it. On an H100 that takes up to 20% off a
 * captured frame, but only 5% off an eager one, and doubles the time that the first spends compiling.
 */
export type FusionLevel = 'off'|'eager'|'replayed';

export function makePlan(nodes: readonly GraphNode[], profile: DeviceProfile, level: FusionLevel): Plan {
  const enabled = level !== 'off';
  const maxFormulaReads = level === 'replayed' ? profile.threadsToFill * FORMULA_READS_PER_THREAD : 0;
  const groups = decideWrites(fuse(nodes, {enabled, maxBindings: profile.maxBindings, maxFormulaReads}), nodes);
  const dispatches = enabled ? packSweeps(groups, profile.maxBindings) : groups.map(group => [group]);
  const programs =
      dispatches.map(packed => packed[0].group.anchors.length > 0 ? wireProgram(packed[0], nodes) : wireSweeps(packed, nodes));
  return assemble(programs, dispatches, nodes, profile);
}

function decideWrites(groups: readonly Group[], nodes: readonly GraphNode[]): WrittenGroup[] {
  const readSlots = new Set(groups.flatMap(group => [...group.reads]));
  return groups.map(group => {
    const slots = [...group.anchors.map(anchor => anchor.slot), ...group.members.keys()];
    return {group, writes: slots.filter(slot => readSlots.has(slot) || nodes[slot].keep === Keep.Yes)};
  });
}

/** Moves each elementwise group up into the last elementwise dispatch, if its inputs are ready by then. */
function packSweeps(groups: readonly WrittenGroup[], maxBindings: number): WrittenGroup[][] {
  const dispatches: WrittenGroup[][] = [];
  const writtenBy = new Map<number, number>();
  let lastSweeps = -1;
  const fitsLastSweeps = (next: WrittenGroup): boolean => {
    if (lastSweeps < 0 || dispatches[lastSweeps].length === MAX_SWEEPS_PER_DISPATCH) return false;
    if (next.group.risks !== dispatches[lastSweeps][0].group.risks) return false;
    if ([...next.group.reads].some(slot => (writtenBy.get(slot) ?? -1) >= lastSweeps)) return false;
    return new Set([...dispatches[lastSweeps], next].flatMap(({group, writes}) => [...group.reads, ...writes])).size <= maxBindings;
  };
  for (const next of groups) {
    const isSweep = next.group.anchors.length === 0 && next.group.transposedShape === null;
    const index = isSweep && fitsLastSweeps(next) ? lastSweeps : dispatches.push([]) - 1;
    dispatches[index].push(next);
    if (isSweep) lastSweeps = index;
    for (const slot of next.writes) writtenBy.set(slot, index);
  }
  return dispatches;
}

function sourcesOf(groups: readonly WrittenGroup[], reads: readonly number[], writes: readonly number[]): Step['sources'] {
  if (writes.length === 1) return null;
  return writes.map(slot => {
    const sources = (groups.find(written => written.writes.includes(slot)) as WrittenGroup).group.sourcesOf(slot);
    return range(reads.length).filter(i => sources.has(reads[i]));
  });
}

/** The program's own estimate, and that of streaming its elements through the fused ops. */
function workOf({program, wiring}: WiredProgram, groups: readonly WrittenGroup[]): number {
  const largestInput = Math.max(0, ...wiring.inputs.map(({shape}) => product(shape)));
  const visits = groups.map(({group: {size, members, reads}}) => Math.max(size, largestInput) * (1 + members.size + reads.size));
  return visits.reduce((work, count) => work + count * ELEMENT_WORK, program.work ?? 0);
}

function assemble(
    programs: readonly WiredProgram[], dispatches: readonly WrittenGroup[][], nodes: readonly GraphNode[], profile: DeviceProfile): Plan {
  const words: number[] = [];
  const scalarPatches: ScalarPatch[] = [];
  const lastUse = new Map<number, number>();
  const kept = new Set<number>();
  const releases = programs.map((): number[] => []);
  const steps = programs.map(({program, wiring, kernels}, index): Step => {
    const work = workOf(programs[index], dispatches[index]);
    const shader = preprocess(program, wiring, profile.maxWorkgroupsPerDimension, Math.max(1, Math.ceil(work / profile.maxDispatchWork)));
    const {code, workgroups, slices, reads, writes} = shader;
    const firstWord = words.length;
    const uniformBytes = roundUp(shader.uniformWords.length * 4, profile.uniformAlignment);
    for (let slice = 0; slice < slices; slice++) {
      const start = words.length;
      for (let i = 0; i < uniformBytes / 4; i++) words.push(shader.uniformWords[i] ?? 0);
      for (const {word, slot} of shader.scalarPatches) scalarPatches.push({word: start + word, slot});
      if (slice > 0) words[start + shader.uniformWords.length - 1] = slice;
    }
    for (const slot of [...reads, ...writes]) lastUse.set(slot, index);
    for (const slot of writes) {
      if (nodes[slot].keep !== Keep.No) kept.add(slot);
    }
    return {
      kernels, label: kernels.join('+'), code: interned(code), workgroups, slots: [...reads, ...writes], readCount: reads.length,
      sources: sourcesOf(dispatches[index], reads, writes), updatesInPlace: program.atomic === true,
      releases: releases[index], uniformOffset: firstWord * 4, uniformBytes,
      slices, work, threads: slices * product(workgroups) * product(program.workgroupSize),
    };
  });
  for (const [slot, index] of lastUse) {
    if (!kept.has(slot)) releases[index].push(slot);
  }
  return {
    steps,
    slotBytes: nodes.map(node => node.size * 4),
    inputs: [...lastUse.keys()].filter(slot => nodes[slot].operation === null),
    outputs: [...kept],
    uniformWords: Int32Array.from(words),
    scalarPatches,
  };
}
