/**
 * Reuses whole plans, so that a steady frame compiles nothing. It also remembers the first sizes of each structure. At other
 * sizes the compiler then knows which sizes change, and picks general shaders for those, until the sizes stay the same again.
 */
import type {DeviceProfile} from '../device_profile';
import {flag} from '../flags';
import {Caller} from '../runtime/execute/caller';
import type {Plan} from '../runtime/plan';
import type {Choices} from '../tuning/choices';
import {codeOfName, Compiler, type FusionLevel, levelOf, type SizeHistory} from './compiler';
import type {NodeList} from './node';
import {SignatureCache} from './signature_cache';
import {RestingWork, type ShaderStock, StandIns} from './stand_ins';

/** The cap counts dispatches, because a plan's memory grows with them. */
const MAX_CACHED_STEPS = 16384;
const MAX_REMEMBERED_NODES = 65536;
/** Sizes count as steady after this many uses, with no more than `LONGEST_GAP` uses of their structure between two of them. */
export const STEADY_USES = 8;
const LONGEST_GAP = 4;

/** The count of steady uses after one more, which comes `gap` uses after the last. */
export function streakAfter(uses: number, gap: number): number {
  return gap <= LONGEST_GAP ? uses + 1 : 1;
}

/** A list that is described only if no plan is found for it. */
export interface Signed {
  /** Equal for two lists exactly when one plan serves both. */
  readonly signature: readonly number[];
  describe(): NodeList;
}

/** What the cache needs of the runtime. */
export interface PlanTarget extends ShaderStock {
  readonly profile: DeviceProfile;
  readonly choices: Choices;
  /** How many warm-ups are running their function. */
  readonly warmUps: number;
}

interface History extends SizeHistory {
  uses: number;
  readonly standIns: StandIns;
}

interface Entry {
  plan: Plan;
  /** A slower plan that runs until the shaders of `plan` are compiled. */
  interim?: Plan|null;
  /** Set while the plan is general. */
  general: {readonly history: History, lastUse: number, steadyUses: number, exact: Plan|null, caller?: Caller}|null;
}

/** A rough key for a structure. Two that share one only get general shaders and roomy buffers sooner than they need. */
function outlineOf({nodes, order}: NodeList): number[] {
  const outline: number[] = [];
  for (const slot of order) {
    const {operation, inputs} = nodes[slot];
    outline.push(operation?.kind === 'meaning' ? -1 - codeOfName(operation.name) :
        operation?.kind === 'elementwise' ? operation.id : 0);
    for (let i = 0; i < inputs.length; i++) outline.push(inputs[i]);
  }
  return outline;
}

export class PlanCache {
  plansMade = 0;
  compiler: Compiler;
  private plans = new Map<FusionLevel, SignatureCache<Entry>>();
  private readonly histories = new SignatureCache<History>(MAX_REMEMBERED_NODES);
  private readonly caller = new Caller();
  private readonly atRest: RestingWork;
  private tuningVersion: number;

  constructor(private readonly target: PlanTarget) {
    this.compiler = new Compiler(target.profile, target.choices);
    this.tuningVersion = target.choices.version;
    this.atRest = new RestingWork(target);
  }

  planFor(signed: Signed, wanted: FusionLevel = 'eager'): Plan {
    const level = levelOf(wanted);
    const plans = this.plansAt(level);
    let entry = plans.get(signed.signature);
    if (entry === undefined || (!entry.interim && this.target.choices.outdates(entry.plan.tunedOps))) {
      const outdated = entry?.plan;
      entry = this.compile(signed.describe(), level, wanted === 'replayed');
      entry.interim = outdated ?? entry.interim;
      plans.set(signed.signature, entry, entry.plan.steps.length);
    } else if (entry.general !== null) {
      this.specializeIfSteady(entry, entry.general, signed, level);
    }
    if (entry.interim && this.isTimeFor(entry.plan, this.caller)) entry.interim = null;
    return entry.interim ?? entry.plan;
  }

  /** Of any plan, a replayed one too. */
  noteRun(): void {
    this.atRest.noteCall();
  }

  dispose(): void {
    this.atRest.clear();
  }

  /** For work that keeps its own plans. */
  currentCompiler(): Compiler {
    this.plansAt('eager');
    return this.compiler;
  }

  /** Whether a better plan should take over: it is compiled, or the caller is there to compile, or lets no compile end. */
  private isTimeFor(better: Plan, caller: Caller): boolean {
    const {target} = this;
    return (target.warmUps > 0 || flag('WEBGPU_ENGINE_COMPILE_ONLY') || !caller.yields() || target.isCompiled(better)) &&
        target.canRun(better);
  }

  private plansAt(level: FusionLevel): SignatureCache<Entry> {
    const {profile, choices} = this.target;
    if (choices.version !== this.tuningVersion) {
      this.tuningVersion = choices.version;
      this.compiler = new Compiler(profile, choices);
      this.plans = new Map();
    }
    let plans = this.plans.get(level);
    if (plans === undefined) this.plans.set(level, plans = new SignatureCache(MAX_CACHED_STEPS));
    return plans;
  }

  private compile(list: NodeList, level: FusionLevel, isExact: boolean): Entry {
    this.plansMade++;
    const history = isExact ? null : this.historyOf(list);
    const compiled = this.compiler.compile(list, level, history ?? undefined);
    const {plan, selected: {isGeneral}} = compiled;
    if (history === null) return {plan, general: null};
    const interim = history.standIns.interimFor(compiled, loan => this.compiler.compile(list, level, history, loan).plan);
    return {plan, interim, general: isGeneral ? {history, lastUse: ++history.uses, steadyUses: 1, exact: null} : null};
  }

  private historyOf(list: NodeList): History {
    const outline = outlineOf(list);
    let history = this.histories.get(outline);
    if (history === undefined) {
      history = {first: null, uses: 0, standIns: new StandIns(this.target, this.atRest)};
      this.histories.set(outline, history, list.nodes.length);
    }
    return history;
  }

  /** The general plan goes on running until the exact one has compiled, so nobody waits for it. */
  private specializeIfSteady(entry: Entry, general: NonNullable<Entry['general']>, signed: Signed, level: FusionLevel): void {
    const now = ++general.history.uses;
    general.steadyUses = streakAfter(general.steadyUses, now - general.lastUse);
    general.lastUse = now;
    if (general.steadyUses >= STEADY_USES) general.exact ??= this.compiler.compile(signed.describe(), level).plan;
    // Only this plan's uses count, since one frame may have many plans.
    if (general.exact === null || !this.isTimeFor(general.exact, general.caller ??= new Caller())) return;
    entry.plan = general.exact;
    entry.general = null;
  }
}
