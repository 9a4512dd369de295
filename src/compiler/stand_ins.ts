/** What runs a known structure at a new size while its best shaders compile. */
import type {DeviceProfile} from '../device_profile';
import type {Plan} from '../runtime/plan';
import {unlessTooLarge} from './bind';

/** For each structure: its first list, and the latest others that brought new shaders. */
const MOST_LENDERS = 4;

/** What stand-ins need of the runtime. */
export interface ShaderStock {
  readonly profile: DeviceProfile;
  /** Whether nothing is awaited, queued or being compiled. */
  readonly isAtRest: boolean;
  readonly compiles: 'awaited'|'in background'|null;
  readonly expectsOtherSizes: boolean;
  /** False once one of a plan's shaders is known not to compile. */
  canRun(plan: Plan): boolean;
  /** Whether a plan's shaders are compiled. Asking has them compiled in the background. */
  isCompiled(plan: Plan): boolean;
  /** How many of its dispatches would wait for a shader. Asking starts nothing. */
  countUncompiled(plan: Plan): number;
}

export interface StandIn {
  /** A plan for other sizes, with the shaders that this one hopes to use. */
  readonly example: Plan;
  plan(): Plan|null;
}

export function addLender<Lender>(lenders: Lender[], lender: Lender): void {
  if (lenders.push(lender) > MOST_LENDERS) lenders.splice(1, 1);
}

export function countMissing(stock: ShaderStock, plan: Plan|null): number {
  return plan !== null && stock.canRun(plan) ? stock.countUncompiled(plan) : Infinity;
}

/** A plan that lacks the fewest shaders, if that is fewer than `missing`. Each try costs a planning, so the likeliest go first. */
export function readiestOf(stock: ShaderStock, standIns: readonly StandIn[], missing: number): Plan|null {
  if (missing === 0) return null;
  let [readiest, fewest]: [Plan|null, number] = [null, missing];
  const ranked = standIns.map(standIn => ({standIn, lacks: stock.countUncompiled(standIn.example)})).sort((a, b) => a.lacks - b.lacks);
  for (const {standIn, lacks} of ranked) {
    if (fewest === 0) break;
    if (lacks === standIn.example.steps.length) continue;
    const plan = unlessTooLarge(standIn.plan);
    const count = countMissing(stock, plan);
    if (count < fewest) [readiest, fewest] = [plan, count];
  }
  return readiest;
}
