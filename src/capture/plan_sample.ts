/** Makes a small problem of a large one, with the same shaders, by running only a corner of its grid. */
import {ceilDiv, product} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {Plan} from '../runtime/plan';

/** A sample has this part of the work that a dispatch may have. */
const SAMPLE_WORK = 1 / 32;

/** `share` is the part of the heaviest step that the new plan runs. Its results are good for nothing but timing. */
export function sampleOf(plan: Plan, {maxDispatchWork, threadsToFill}: DeviceProfile): {plan: Plan, share: number} {
  const heaviest = plan.steps.reduce((a, b) => b.work > a.work ? b : a);
  const {workgroups, slices, threads, work} = heaviest;
  // Fewer threads than fill the device would take no less time, and so make the whole look slow.
  const wanted = Math.max(maxDispatchWork * SAMPLE_WORK / work, threadsToFill / threads);
  if (wanted >= 1) return {plan, share: 1};
  const total = product(workgroups) * slices;
  const groups = Math.ceil(total * wanted);
  const x = Math.min(workgroups[0], groups);
  const y = Math.min(workgroups[1], ceilDiv(groups, x));
  const z = Math.min(workgroups[2], ceilDiv(groups, x * y));
  const steps = plan.steps.map(step => step === heaviest ? {...step, workgroups: [x, y, z] as const, slices: 1} : step);
  return {plan: {...plan, steps}, share: x * y * z / total};
}
