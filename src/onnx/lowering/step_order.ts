/** Puts a routine's steps in the order that replays best, which is the one with the fewest reads between its recordings. */
import {MOST_ELEMENTS_BEHIND_SIZES} from '../limits';
import {NO_SLOT, type Step} from '../running/slots';
import type {AnyStep} from '../running/steps';
import {forSizes} from '../values/host';
import type {Item} from '../values/sequence';
import type {OnnxValue} from '../values/value';

/** The position of seqlens_k among the inputs of GroupQueryAttention. */
const SEQUENCE_LENGTHS = 5;
const NEED_ONLY_SHAPES = ['Shape', 'Size'];

/** Asks a scatter's input for the shape of its result. In PyTorch's `y[a] = ...; y[b] = ...`, the mask b is then read along with a. */
export function withShapesEarly(steps: readonly AnyStep[]): AnyStep[] {
  const originals = new Map<number, number>();
  return steps.map(step => {
    const [opType, original] = ['run' in step ? step.opType : undefined, originals.get(step.inputs[0])];
    if (opType === 'ScatterND') originals.set(step.outputs[0], original ?? step.inputs[0]);
    return original !== undefined && NEED_ONLY_SHAPES.includes(opType as string) ? {...step, inputs: [original]} : step;
  });
}

/**
 * Each step that must wait for a read comes after all that need not. Those that read data come first after the wait, so that they share
 * it and cut no recording in two. `isRead` tells the sizes that come from data.
 */
export function withReadsLast(steps: readonly AnyStep[], isRead: (slot: number) => boolean): AnyStep[] {
  const stageOf = new Map<number, number>();
  const stages: [readers: AnyStep[], others: AnyStep[]][] = [];
  const readsData = (step: AnyStep): boolean => 'run' in step && step.readsData === true;
  const data = new Set(steps.filter(readsData).flatMap(({inputs}) => inputs));
  for (const step of steps) {
    // A size that was read stays on the host for all that use it, and data stays on the GPU.
    const waitsFor = (slot: number): boolean => isRead(slot) && (readsData(step) || !data.has(slot));
    const stage = step.inputs.reduce((latest, slot) => Math.max(latest, (stageOf.get(slot) ?? 0) + Number(waitsFor(slot))), 0);
    const goesFirst = readsData(step) && step.inputs.every(slot => (stageOf.get(slot) ?? 0) < stage);
    (stages[stage] ??= [[], []])[goesFirst ? 0 : 1].push(step);
    for (const slot of step.outputs) stageOf.set(slot, slot === NO_SLOT ? 0 : stage);
  }
  return stages.flat(2);
}

/** The slots that give GroupQueryAttention the lengths of its sequences. */
export function sequenceLengthsIn(steps: readonly AnyStep[]): number[] {
  const layers = steps.filter(step => 'opType' in step && step.opType === 'com.microsoft.GroupQueryAttention');
  return [...new Set(layers.map(({inputs}) => inputs[SEQUENCE_LENGTHS]))];
}

/**
 * A cache can grow in place only if the host knows that all its sequences have one length. Exporters compute the lengths from the
 * mask, which mostly comes straight from JavaScript. So those few steps go first, and run on the host.
 */
export function withLengthsFirst(steps: readonly AnyStep[], constants: readonly (OnnxValue|undefined)[]): readonly AnyStep[] {
  const wanted = new Set(sequenceLengthsIn(steps));
  const needed = [...steps].reverse().filter(({inputs, outputs}) => {
    const isNeeded = outputs.some(slot => slot !== NO_SLOT && wanted.has(slot));
    if (isNeeded) inputs.forEach(slot => wanted.add(slot));
    return isNeeded;
  }).reverse();
  const isLight = needed.every(step =>
      'run' in step && step.opType !== undefined && step.inputs.every(slot => constants[slot]?.isOnHost ?? true));
  if (!isLight) return steps;
  return [...(needed as Step[]).map(onHost), ...steps.filter(step => !needed.includes(step))];
}

function onHost(step: Step): Step {
  if (NEED_ONLY_SHAPES.includes(step.opType as string)) return {...step, isEager: true};
  const fits = (value?: OnnxValue): boolean => value !== undefined && value.size <= MOST_ELEMENTS_BEHIND_SIZES;
  const run = (...inputs: OnnxValue[]): Item|Item[] =>
      forSizes(() => step.run(...inputs.map(input => fits(input) ? input.readToHost() : input) as never[]));
  return {...step, run, reads: inputs => inputs.filter(fits), readsData: true, isEager: true};
}
