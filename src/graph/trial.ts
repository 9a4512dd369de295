/** Runs a plan only to time it: a part of it, or several times over. Its results are good for nothing. */
import {ceilDiv, product, range} from '../arithmetic';
import type {DeviceBuffer} from '../runtime/memory/device_buffer';
import type {Plan, PlanStep} from '../runtime/plan';
import type {Runtime} from '../runtime/runtime';

/** The first workgroups of a step: at least the wanted share of them. */
export function partOf(step: PlanStep, wanted: number): {step: PlanStep, share: number} {
  if (wanted >= 1) return {step, share: 1};
  const {workgroups, slices} = step;
  const total = product(workgroups) * slices;
  const groups = Math.ceil(total * wanted);
  const x = Math.min(workgroups[0], groups);
  const y = Math.min(workgroups[1], ceilDiv(groups, x));
  const z = Math.min(workgroups[2], ceilDiv(groups, x * y));
  return {step: {...step, workgroups: [x, y, z], slices: 1}, share: x * y * z / total};
}

/** Every run writes the same buffers, so none overlaps the next. The last gives up the outputs too. */
export function repeated(plan: Plan, repeats: number): Plan {
  const again = plan.steps.map(step => ({...step, releases: []}));
  const last = plan.steps.map((step, i, {length}) => i < length - 1 ? step : {...step, releases: [...step.releases, ...plan.outputs]});
  return {...plan, structure: {}, steps: [...range(repeats - 1).flatMap(() => again), ...last], outputs: [], outputBytes: [], tunedOps: []};
}

export interface TrialTime {
  /** Of one whole run. NaN if it did not run. */
  readonly ms: number;
  /** What the trial took of the GPU's time. */
  readonly spentMs: number;
}

/** `amount` is the number of runs, or below 1 the share of one. Nothing may be queued. All its inputs are any one buffer. */
export async function timeTrial(runtime: Runtime, plan: Plan, amount: number): Promise<TrialTime> {
  const parts = plan.steps.map(step => partOf(step, amount));
  const repeats = Math.max(Math.round(amount), 1);
  const trial = repeated({...plan, steps: parts.map(({step}) => step)}, repeats);
  // An op on fills has no inputs.
  const input = runtime.pool.anyToRead(Math.max(4, ...plan.inputs.map(slot => plan.slotBytes[slot])));
  const buffers = new Array<DeviceBuffer>(plan.slotBytes.length);
  for (const slot of plan.inputs) (buffers[slot] = input).references++;
  runtime.pool.release(input);
  const timings = await runtime.time(() => runtime.run(trial, buffers, [], null));
  const hasRun = timings.length >= trial.steps.length && !buffers.some(buffer => buffer.whole.hasFailed);
  const shareOf = ({uniformOffset}: PlanStep): number => parts.find(({step}) => step.uniformOffset === uniformOffset)?.share ?? 1;
  return {
    ms: hasRun ? timings.reduce((sum, {step, ms}) => sum + ms / shareOf(step), 0) / repeats : NaN,
    spentMs: timings.reduce((sum, {ms}) => sum + ms, 0),
  };
}
