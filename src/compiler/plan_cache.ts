/** Reuses plans by graph structure, so that a steady frame builds no WGSL. */
import {sameNumbers} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {flag} from '../flags';
import type {Plan} from '../runtime/plan';
import {type FusionLevel, makePlan} from './schedule';
import type {Snapshot} from '../graph/snapshot';

/** The cap counts dispatches, because a plan's memory grows with them. */
const MAX_CACHED_STEPS = 16384;

interface Entry {
  readonly signature: readonly number[];
  readonly fusion: FusionLevel;
  readonly plan: Plan;
  lastUse: number;
}

export class PlanCache {
  private readonly entries = new Map<number, Entry>();
  private steps = 0;
  private clock = 0;
  plansMade = 0;

  constructor(private readonly profile: DeviceProfile) {}

  planFor(snapshot: Snapshot, level: FusionLevel = 'eager'): Plan {
    const {signature} = snapshot;
    const fusion = flag('WEBGPU_CUSTOM_FUSION') ? level : 'off';
    let hash = 0;
    for (let i = 0; i < signature.length; i++) hash = Math.imul(hash ^ signature[i] ^ (hash >>> 15), 0x2c1b3c6d);
    const entry = this.entries.get(hash);
    if (entry?.fusion === fusion && sameNumbers(entry.signature, signature)) {
      entry.lastUse = ++this.clock;
      return entry.plan;
    }
    const plan = makePlan(snapshot.describe(), this.profile, fusion);
    this.plansMade++;
    this.remove(hash);
    if (this.steps + plan.steps.length > MAX_CACHED_STEPS) this.dropOlderHalf();
    this.entries.set(hash, {signature, fusion, plan, lastUse: ++this.clock});
    this.steps += plan.steps.length;
    return plan;
  }

  private dropOlderHalf(): void {
    for (const [hash] of [...this.entries].sort(([, a], [, b]) => a.lastUse - b.lastUse)) {
      if (this.steps <= MAX_CACHED_STEPS / 2) break;
      this.remove(hash);
    }
  }

  private remove(hash: number): void {
    this.steps -= this.entries.get(hash)?.plan.steps.length ?? 0;
    this.entries.delete(hash);
  }
}
