/**
 * The plans of one recording. The first is compiled at once and serves every size. Others are faster near some sizes, or at exactly
 * one that keeps coming. They are compiled between calls, and take over when their shaders are ready, so no call waits for them.
 */
import {interimProfile} from '../device_profile';
import type {Plan} from '../runtime/plan';
import {derive, derivedIn, Guards, now, type Scope, type SizeSymbol, symbolsOf} from '../symbolic/derived';
import {type Dim, type Dims, sumOfAll} from '../symbolic/dim';
import {unlessTooLarge} from './bind';
import {Compiler, type FusionLevel, levelOf} from './compiler';
import {atPresentSizes, dimOf, type NodeList} from './node';
import {type PlanTarget, STEADY_USES, streakAfter} from './plan_cache';
import {Rebinding} from './rebinding';
import {onlyReadRows} from './rewrites/read_rows';

/** A plan suits sizes whose work is within this factor of what it was compiled for. */
const WIDEST_RATIO = 2.5;
/** Without symbols there is nothing to wait and see, but a model that is called once should not pay for a second plan. */
const CALLS_BEFORE_FIXED_PLAN = 2;
/** Compiling a plan takes as long as dozens of small calls, so a busy model puts it off for this many. */
const MOST_UNSUITED_CALLS = 32;
/** With a value of this many elements for each thread that fills the device, a plan has the largest tiles, which are slow to compile. */
const HEAVY_SIZE_PER_THREAD = 256;
const MOST_GENERAL_PLANS = 16;
const MOST_EXACT_PLANS = 16;

/** What it needs of the runtime. */
export interface VariantTarget extends PlanTarget {
  canRun(plan: Plan): boolean;
}

/** A caller that never yields lets no compile end, and so must wait for better plans. A warm-up wants the very best at once. */
export type Patience = 'none'|'waits'|'warming up';

interface GeneralPlan {
  readonly rebinding: Rebinding;
  readonly guards: Guards;
  readonly preferences: Guards;
  /** The work at the sizes that it was compiled for. */
  readonly work: number;
  isReady: boolean;
}

interface ExactPlan {
  calls: number;
  lastCall: number;
  plan: Plan|null;
  /** Made after tuning found faster variants. It takes over when it is ready. */
  retuned?: Plan;
  isReady: boolean;
}

export class PlanVariants {
  private readonly general: GeneralPlan[] = [];
  /** By the values of the symbols. The most recently used comes last. */
  private readonly exact = new Map<string, ExactPlan>();
  private readonly symbols: readonly SizeSymbol<unknown>[];
  /** Stands for how large a call is. */
  private readonly work: Dim;
  /** Whether the first plan only stands in for the exact one. */
  private readonly startsLean: boolean;
  private calls = 0;
  /** Compiles what the last call would have liked, at the scope's version of that call. */
  private wanted: (() => unknown)|null = null;
  private wantedAt = 0;
  /** How many calls have wanted another general plan since one was made. */
  private unsuitedCalls = 0;
  /** From this much work on, a faster plan needs too large a buffer. */
  private excessiveWork = Infinity;

  /** It is made at the sizes of the recording, and throws if they cannot be planned. */
  constructor(
      private readonly list: NodeList, private readonly scope: Scope, private readonly compiler: Compiler,
      private readonly target: VariantTarget) {
    const meanings = list.nodes.filter(({operation}) => operation?.kind === 'meaning' && operation.name !== 'append');
    this.symbols = symbolsOf(derivedIn(list.nodes.map(({dim, operation}) =>
        [dim, operation?.kind === 'view' ? operation.map : operation?.kind === 'meaning' && operation.lifted])));
    this.work = derive((sizes: Dims) => sumOfAll(sizes) as number, [...new Set(meanings.map(dimOf))]);
    const heavySize = HEAVY_SIZE_PER_THREAD * target.profile.threadsToFill;
    this.startsLean = this.symbols.length === 0 && meanings.some(({size}) => size >= heavySize);
    this.addGeneral(true);
  }

  /** The first plan, whose shaders serve every size. */
  get firstPlan(): Plan {
    return this.general[0].rebinding.plan;
  }

  /** When `improve` should be called, if at all. */
  get urgency(): 'next'|'when idle'|null {
    return this.wanted === null ? null : this.unsuitedCalls > 0 && this.unsuitedCalls < MOST_UNSUITED_CALLS ? 'when idle' : 'next';
  }

  /** Whether a call could have its first plan without waiting. Asking starts to compile what is missing. */
  get isFirstReady(): boolean {
    return this.general[0].isReady ||= this.isReady(this.firstPlan);
  }

  /** The best plan for the present sizes that is ready, or that the caller has the patience for. Throws if they cannot be planned. */
  planFor(patience: Patience): Plan {
    const waits = patience !== 'none';
    this.wanted = null;
    this.wantedAt = this.scope.version;
    const exact = this.countCall();
    const isSteady = exact.calls >= (this.symbols.length === 0 ? CALLS_BEFORE_FIXED_PLAN : STEADY_USES);
    if (isSteady || exact.plan !== null || patience === 'warming up') {
      if (exact.plan === null) this.wanted = () => exact.plan = this.compileExact();
      else this.retune(exact, exact.plan);
      this.unsuitedCalls = 0;
      if (waits) this.improve();
      const {plan} = exact;
      if (plan !== null && (exact.isReady ||= this.isReady(plan) || (waits && this.target.canRun(plan)))) return plan;
    }
    const candidates = this.candidates();
    if (this.wanted === null && this.wantsAnother(candidates)) this.unsuitedCalls++;
    if (waits) this.improve();
    const ready = candidates.find(plan => waits || (plan.isReady ||= this.isReady(plan.rebinding.plan)));
    const bound = ready?.rebinding.bind() ?? null;
    if (bound !== null) return bound;
    // If none is ready, the oldest will be soonest.
    for (const {rebinding, guards} of this.general) {
      const other = guards.hold ? rebinding.bind() : null;
      if (other !== null) return other;
    }
    return this.addGeneral(false).rebinding.plan;
  }

  /** Has a plan that suits the present sizes compiled, though no call has come with them. */
  anticipate(): void {
    this.wantedAt = this.scope.version;
    this.wanted = null;
    const candidates = this.candidates();
    if (this.startsLean) this.wanted = () => this.exactPlan().plan ??= this.compileExact();
    else if (candidates.length === 0) this.wanted = () => this.isReady(this.addGeneral(false).rebinding.plan);
    else if (!this.wantsAnother(candidates)) this.isReady(candidates[0].rebinding.plan);
    this.improve();
  }

  /** Compiles the plan that the last call would have liked, and starts on its shaders, unless the sizes have changed since. */
  improve(): void {
    const {wanted} = this;
    this.wanted = null;
    if (wanted === null || this.wantedAt !== this.scope.version || now(this.work) >= this.excessiveWork) return;
    if (unlessTooLarge(wanted) === null) this.excessiveWork = now(this.work);
  }

  private retune(exact: ExactPlan, plan: Plan): void {
    const {retuned} = exact;
    if (retuned !== undefined) {
      if (this.isReady(retuned)) Object.assign(exact, {plan: retuned, retuned: undefined, isReady: true});
    } else if (this.target.choices.outdates(plan.tunedOps)) {
      this.wanted = () => exact.retuned = this.compileExact();
    }
  }

  /** The entry for the present sizes. */
  private exactPlan(): ExactPlan {
    const key = this.symbols.map(({value}) => value).join();
    const exact = this.exact.get(key) ?? {calls: 0, lastCall: 0, plan: null, isReady: false};
    this.exact.delete(key);
    this.exact.set(key, exact);
    if (this.exact.size > MOST_EXACT_PLANS) this.exact.delete(this.exact.keys().next().value as string);
    return exact;
  }

  private countCall(): ExactPlan {
    const exact = this.exactPlan();
    exact.calls = exact.plan !== null ? exact.calls + 1 : streakAfter(exact.calls, ++this.calls - exact.lastCall);
    exact.lastCall = this.calls;
    return exact;
  }

  /** The plans that are right at the present sizes, with the fastest first. */
  private candidates(): GeneralPlan[] {
    return this.general.filter(({guards}) => guards.hold).sort((a, b) => this.distanceOf(a) - this.distanceOf(b));
  }

  private wantsAnother([best]: readonly GeneralPlan[]): boolean {
    if (best === undefined || this.distanceOf(best) <= WIDEST_RATIO) return false;
    this.wanted = () => this.isReady(this.addGeneral(false).rebinding.plan);
    return true;
  }

  private distanceOf({work, preferences, rebinding}: GeneralPlan): number {
    const ratio = (now(this.work) + 1) / (work + 1);
    const isBest = preferences.hold && !this.target.choices.outdates(rebinding.plan.tunedOps);
    return Math.max(ratio, 1 / ratio) * (isBest ? 1 : 2 * WIDEST_RATIO);
  }

  /** Asking starts to compile what is missing. */
  private isReady(plan: Plan): boolean {
    return this.target.isCompiled(plan) && this.target.canRun(plan);
  }

  private listFor(level: FusionLevel, keepsSymbols: boolean, servesAnySize: boolean): NodeList {
    const list = atPresentSizes(this.list, keepsSymbols);
    return level === 'off' ? list : onlyReadRows(list, {profile: this.target.profile, servesAnySize});
  }

  private compileExact(): Plan {
    const level = levelOf('replayed');
    const {plan} = this.compiler.compile(this.listFor(level, false, false), level);
    this.isReady(plan);
    return plan;
  }

  private addGeneral(servesAnySize: boolean): GeneralPlan {
    const {scope, general} = this;
    this.unsuitedCalls = 0;
    const [guards, preferences] = [scope.guards = new Guards(), scope.preferences = new Guards()];
    const level = levelOf('eager');
    const {profile, choices} = this.target;
    const compiler = this.startsLean ? new Compiler(interimProfile(profile), choices) : this.compiler;
    const compiled = compiler.compile(this.listFor(level, true, servesAnySize), level, undefined, servesAnySize ? 'any size' : 'speed');
    const rebinding = new Rebinding(compiled, profile);
    const plan = {rebinding, guards, preferences, work: now(this.work), isReady: false};
    if (general.push(plan) > MOST_GENERAL_PLANS) general.splice(1, 1);
    return plan;
  }
}
