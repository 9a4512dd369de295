/** The last pass: a template and the sizes of one list make a plan, with its uniforms, grids and the lifetimes of its buffers. */
import {ceilPowerOfTwo, roundUp} from '../arithmetic';
import {describeExcess, type DeviceProfile} from '../device_profile';
import {MOST_ROOMY_BYTES} from '../runtime/memory/layout';
import type {Plan, PlanStep} from '../runtime/plan';
import {storedBytes} from '../wgsl/storage';
import type {ScalarPatch} from '../wgsl/uniform_block';
import {Keep} from './node';
import type {Selected} from './select';
import type {BoundStep, StepTemplate} from './step_template';

/** Says that a plan would need a buffer that the device cannot bind. */
class TooLarge extends Error {}

/** Null in place of that error, for a plan that can be done without. */
export function unlessTooLarge<T>(plan: () => T): T|null {
  try {
    return plan();
  } catch (error) {
    if (error instanceof TooLarge) return null;
    throw error;
  }
}

export function outputBytesOf(outputs: readonly number[], nodes: Selected['nodes']): number[] {
  return outputs.map(slot => storedBytes(nodes[slot]));
}

export function roomyBytes(bytes: number): number {
  return bytes < MOST_ROOMY_BYTES ? ceilPowerOfTwo(bytes) : bytes;
}

/** Null if the template does not fit these sizes. */
export function bindSteps(template: readonly StepTemplate[], {nodes}: Selected, profile: DeviceProfile): BoundStep[]|null {
  const bound: BoundStep[] = [];
  for (const step of template) {
    const next = step.bind(nodes, profile);
    if (next === null) return null;
    bound.push(next);
  }
  return bound;
}

export function planOf(
    template: readonly StepTemplate[], bound: readonly BoundStep[], selected: Selected, profile: DeviceProfile,
    tunedOps: Plan['tunedOps']): Plan {
  const {nodes, changing} = selected;
  const bytesOf = ({uniformWords}: BoundStep): number => roundUp(uniformWords.length * 4, profile.uniformAlignment);
  const words = new Int32Array(bound.reduce((bytes, step) => bytes + bytesOf(step) * step.slices, 0) / 4);
  const scalarPatches: ScalarPatch[] = [];
  const lastUse = new Array<number>(nodes.length).fill(-1);
  const releases = bound.map((): number[] => []);
  let nextWord = 0;
  const steps = bound.map((step, index): PlanStep => {
    const {code, slots, reads, sources, assertions} = step.shader;
    const {uniformWords, workgroups, slices, rounds, threads, work, isAtomic, sharedBuffers} = step;
    const uniformOffset = nextWord * 4;
    const uniformBytes = bytesOf(step);
    for (let slice = 0; slice < slices; slice++, nextWord += uniformBytes / 4) {
      for (let i = 0; i < uniformWords.length; i++) words[nextWord + i] = uniformWords[i];
      for (const {word, slot} of step.shader.scalarPatches) scalarPatches.push({word: nextWord + word, slot});
      if (slice > 0) words[nextWord + uniformWords.length - 1] = slice;
    }
    for (const slot of slots) lastUse[slot] = index;
    for (const [, from] of sharedBuffers) lastUse[from] = index;
    const {kernels, label, computed} = template[index];
    return {
      kernels, label, code, workgroups, slices, rounds, threads, work, slots, readCount: reads.length, isAtomic, sharedBuffers, sources,
      assertions, releases: releases[index], uniformOffset, uniformBytes, computed,
    };
  });
  const inputs: number[] = [];
  const outputs: number[] = [];
  const slotBytes: number[] = [];
  for (let slot = 0; slot < nodes.length; slot++) {
    const {operation, keep, size} = nodes[slot];
    slotBytes.push(storedBytes(nodes[slot]));
    if (lastUse[slot] < 0) continue;
    if (size * 4 > profile.maxBindingBytes) throw new TooLarge(describeExcess(size, profile));
    if (operation === null) inputs.push(slot);
    if (keep === Keep.No) releases[lastUse[slot]].push(slot);
    else outputs.push(slot);
  }
  for (const slot of changing) slotBytes[slot] = roomyBytes(slotBytes[slot]);
  const outputBytes = outputBytesOf(outputs, nodes);
  return {structure: {}, steps, slotBytes, inputs, outputs, outputBytes, tunedOps, uniformWords: words, scalarPatches};
}
