/**
 * Reuses whole plans, so that a steady frame compiles nothing. It also remembers the first sizes of each structure. At other
 * sizes the compiler then knows which sizes change, and picks general shaders for those, until the sizes stay the same again.
 */
import {flag} from '../flags';
import {Caller} from '../runtime/execute/caller';
import type {Plan} from '../runtime/plan';
import type {Choices} from '../tuning/choices';
import {codeOfOperation, type Compiled, Compiler, type FusionLevel, levelOf, type SizeHistory} from './compiler';
import type {NodeList} from './node';
import {SignatureCache} from './signature_cache';
import {addLender, countMissing, readiestOf, type ShaderStock, type StandIn} from './stand_ins';
import {type Kin, Universals} from './universals';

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
  readonly choices: Choices;
  /** How many warm-ups are running their function. */
  readonly warmUps: number;
  readonly isTimed: boolean;
}

interface History extends SizeHistory {
  uses: number;
  /** Lists whose variants can stand in at other sizes. */
  readonly lenders: Pick<Compiled, 'rewritten'|'plan'>[];
  readonly kin: Kin;
}

interface Entry {
  plan: Plan;
  readonly kin: Kin|null;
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
    outline.push(codeOfOperation(operation));
    for (let i = 0; i < inputs.length; i++) outline.push(inputs[i]);
  }
  return outline;
}

export class PlanCache {
  plansMade = 0;
  compiler: Compiler;
  readonly universals: Universals;
  private plans = new Map<FusionLevel, SignatureCache<Entry>>();
  private readonly histories = new SignatureCache<History>(MAX_REMEMBERED_NODES);
  private readonly caller = new Caller();
  private tuningVersion: number;

  constructor(private readonly target: PlanTarget) {
    this.compiler = new Compiler(target.profile, target.choices);
    this.tuningVersion = target.choices.version;
    // Their templates are large, and would push out the others.
    const forUniversals = new Compiler(target.profile, target.choices);
    this.universals = new Universals(target, (list, loan) => forUniversals.compile(list, levelOf('eager'), undefined, loan));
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
    if (entry.kin !== null) this.universals.noteUse(entry.kin);
    // A timing or a list of dispatches should be of the plan that will stay.
    if (entry.interim && this.isTimeFor(entry.plan, this.caller, this.target.isTimed)) entry.interim = null;
    return entry.interim ?? entry.plan;
  }

  dispose(): void {
    this.universals.clear();
  }

  /** For work that keeps its own plans. */
  currentCompiler(): Compiler {
    this.plansAt('eager');
    return this.compiler;
  }

  /** Whether a better plan should take over: it is compiled, or the caller is there to compile, or lets no compile end. */
  private isTimeFor(better: Plan, caller: Caller, waits = false): boolean {
    const {target} = this;
    return (waits || target.warmUps > 0 || flag('WEBGPU_ENGINE_COMPILE_ONLY') || !caller.yields() || target.isCompiled(better)) &&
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
    if (history === null) return {plan, kin: null, general: null};
    const interim = this.interimFor(list, level, history, compiled);
    return {plan, kin: history.kin, interim, general: isGeneral ? {history, lastUse: ++history.uses, steadyUses: 1, exact: null} : null};
  }

  /** One with the variants that earlier sizes had, or else with the universal shaders. */
  private interimFor(list: NodeList, level: FusionLevel, history: History, best: Compiled): Plan|null {
    const {target, universals} = this;
    const {lenders, kin} = history;
    const borrowing = lenders.map(({rewritten: lender, plan}): StandIn =>
        ({example: plan, plan: () => this.compiler.compile(list, level, history, {lender, isUniversal: false}).plan}));
    const missing = countMissing(target, best.plan);
    const interim = readiestOf(target, [...borrowing.reverse(), ...universals.standInsFor(kin, list, best.plan)], missing);
    // A list that has to wait may be of a kind that the universal shaders so far do not serve.
    if (!kin.isAnticipated || (missing > 0 && countMissing(target, interim) > 0)) universals.anticipate(kin, list, best);
    if (lenders.length === 0 || missing > 0) addLender(lenders, {rewritten: best.rewritten, plan: best.plan});
    return interim;
  }

  private historyOf(list: NodeList): History {
    const outline = outlineOf(list);
    let history = this.histories.get(outline);
    if (history === undefined) {
      history = {first: null, uses: 0, lenders: [], kin: this.universals.kinOf(list)};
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
