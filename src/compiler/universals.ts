/**
 * The last resort of a known structure at a new size: a dispatch for each op, on shaders that serve every size. With nothing fused,
 * most are tiny, structures share them, and they still serve where a size of 1 has removed views.
 */
import {Chores} from '../chores';
import {lifetimesOf, mostLiveBytes} from '../runtime/memory/layout';
import type {Plan} from '../runtime/plan';
import {indexMap, mapAxis} from '../wgsl/index_map';
import type {DeviceDType} from '../wgsl/syntax';
import {unlessTooLarge} from './bind';
import {codeOfOperation, type Compiled} from './compiler';
import {Keep, type NodeList, type PlanNode, temporary} from './node';
import {viewOperation} from './primitive';
import type {Loan} from './select';
import {SignatureCache} from './signature_cache';
import {addLender, type ShaderStock, type StandIn} from './stand_ins';

/** A large model's call is a few dozen structures. Those from before it were most likely its loading. */
const MOST_ANTICIPATED = 64;
const MOST_SPARES = 64;
const MAX_REMEMBERED_NODES = 65536;
/** It stores what fusion would not, and must not run out of memory for that. So it may hold only this much more than the best plan. */
const MOST_EXTRA_BYTES = 192 * 2 ** 20;

export type Planner = (list: NodeList, loan: Loan) => Compiled;

interface Lender {
  /** After the rewrites, in the order of the skeleton. */
  readonly nodes: readonly PlanNode[];
  readonly plan: Plan;
}

/** The structures that have one skeleton. */
export interface Kin {
  readonly lenders: Lender[];
  isAnticipated: boolean;
  lastTurn: number;
}

interface Job {
  readonly kin: Kin;
  readonly turn: number;
  readonly plan: () => Lender|null;
  planned?: Lender|null;
}

/**
 * The slots that are there at any size: the meanings that work on floats, and what follows them. Views go where a size is 1, and the
 * host may do small work on inputs, or on integers alone.
 */
function skeletonOf({nodes, order}: NodeList): readonly number[] {
  const hasFloatSource = nodes.map(({operation, dtype, isHostScalar}) => operation === null && dtype === 'float32' && !isHostScalar);
  const follows = nodes.map(() => false);
  for (const slot of order) {
    const {operation, inputs} = nodes[slot];
    hasFloatSource[slot] = inputs.some(input => hasFloatSource[input]);
    follows[slot] = (operation?.kind === 'meaning' && hasFloatSource[slot]) || inputs.some(input => follows[input]);
  }
  const computing = order.filter(slot => nodes[slot].operation?.kind !== 'view');
  return follows.includes(true) ? computing.filter(slot => follows[slot]) : computing;
}

/** So that the next flush finds the same values pending, whichever plan ran. */
function keepingOutputsOf({outputs}: Plan, {nodes, order}: NodeList): NodeList {
  const kept = new Set(outputs);
  return {nodes: nodes.map((node, slot) => ({...node, keep: kept.has(slot) ? Keep.Yes : Keep.No})), order};
}

function peakBytesOf(plan: Plan): number {
  return mostLiveBytes(lifetimesOf(plan, plan.slotBytes));
}

function mostBindingsOf({steps}: Plan): number {
  return steps.reduce((most, {slots}) => Math.max(most, slots.length), 0);
}

/** Any structure may have one more view at another size. */
function loneView(dtype: DeviceDType): NodeList {
  const view = temporary(viewOperation(indexMap([mapAxis(2, -1)], 1)), [1], 2, dtype, 'Reverse');
  return {nodes: [{...view, keep: Keep.Yes}, {...view, operation: null, inputs: []}], order: [0]};
}

/**
 * A structure's plan is made while its first call waits for other shaders. Its shaders are compiled once it comes back in a later task,
 * or the application rests. So a script that ends after one call compiles none.
 */
export class Universals {
  private readonly kins = new SignatureCache<Kin>(MAX_REMEMBERED_NODES);
  private readonly waiting: Job[] = [];
  private readonly chores = new Chores(chore => this.stock.expectsOtherSizes ? chore() : this.clear());
  /** Counts the tasks in which a structure with a job was used. */
  private turn = 0;
  /** By kind: the ops that only other sizes will bring, or null once their shaders are asked for. */
  private readonly spares = new Map<string, (() => NodeList)|null>();

  constructor(private readonly stock: ShaderStock, private readonly planner: Planner) {
    for (const dtype of ['float32', 'int32'] as const) this.addSpare(`${dtype} view`, () => loneView(dtype));
  }

  kinOf(list: NodeList): Kin {
    const key = skeletonOf(list).map(slot => codeOfOperation(list.nodes[slot].operation));
    let kin = this.kins.get(key);
    if (kin === undefined) this.kins.set(key, kin = {lenders: [], isAnticipated: false, lastTurn: 0}, list.nodes.length);
    return kin;
  }

  /** The latest first. */
  standInsFor(kin: Kin, list: NodeList, best: Plan): StandIn[] {
    return kin.lenders.map(({nodes, plan}): StandIn => ({example: plan, plan: () => {
      const lent: PlanNode[] = [];
      skeletonOf(list).forEach((slot, i) => lent[slot] = nodes[i]);
      const made = this.planBeside(best, list, {nodes: lent, order: []})?.plan;
      return made !== undefined && peakBytesOf(made) <= peakBytesOf(best) + MOST_EXTRA_BYTES ? made : null;
    }})).reverse();
  }

  /** Has universal shaders compiled with the variants that suit this list. */
  anticipate(kin: Kin, list: NodeList, best: Compiled): void {
    const isAllCustom = list.order.every(slot => list.nodes[slot].operation?.kind === 'program');
    if (isAllCustom || !this.stock.expectsOtherSizes) return;
    const plan = (): Lender|null => {
      const made = this.planBeside(best.plan, list, best.rewritten);
      return made && {nodes: skeletonOf(list).map(slot => made.rewritten.nodes[slot]), plan: made.plan};
    };
    kin.isAnticipated = true;
    if (this.waiting.push({kin, turn: this.turn, plan}) > MOST_ANTICIPATED) (this.waiting.shift() as Job).kin.isAnticipated = false;
    this.chores.noteCall();
    this.chores.add(this, 'when idle', this.planAhead);
    this.chores.addUnhurried(this.compileAtRest);
  }

  /** Its shaders are compiled with those of the next structure. */
  addSpare(kind: string, list: () => NodeList): void {
    if (!this.spares.has(kind) && this.spares.size < MOST_SPARES) this.spares.set(kind, list);
  }

  noteUse(kin: Kin): void {
    kin.lastTurn = this.turn;
    if (this.waiting.some(job => job.kin === kin)) this.chores.add(this, 'next', this.compileInLoop);
  }

  /** Of any plan, a replayed one too. */
  noteCall(): void {
    if (this.waiting.length > 0) this.chores.noteCall();
  }

  clear(): void {
    for (const {kin} of this.waiting.splice(0)) kin.isAnticipated = false;
    this.chores.clear();
  }

  /** Null if the device cannot run it. Views of one tensor, which share a binding in the best plan, have one each here. */
  private planBeside(best: Plan, list: NodeList, lender: NodeList): Compiled|null {
    const made = unlessTooLarge(() => this.planner(keepingOutputsOf(best, list), {lender, isUniversal: true}));
    return made && mostBindingsOf(made.plan) <= Math.max(this.stock.profile.maxBindings, mostBindingsOf(best)) ? made : null;
  }

  private readonly planAhead = (): void => {
    const job = this.waiting.find(({planned}) => planned === undefined);
    if (job === undefined || this.stock.compiles !== 'awaited') return;
    job.planned = job.plan();
    this.chores.add(this, 'when idle', this.planAhead);
  };

  /** One job for each frame, and behind every other compile. */
  private readonly compileInLoop = (): void => {
    this.turn++;
    if (this.stock.compiles === null) this.compile(this.waiting.findIndex(({kin, turn}) => kin.lastTurn > turn));
  };

  private readonly compileAtRest = (): void => {
    // The rest starts only when a long wait for the GPU is over.
    if (this.stock.isAtRest) this.compile(this.waiting.length - 1);
    else this.noteCall();
    if (this.waiting.length > 0) this.chores.addUnhurried(this.compileAtRest);
  };

  private compile(index: number): void {
    if (index < 0) return;
    const [{kin: {lenders}, plan, planned = plan()}] = this.waiting.splice(index, 1);
    if (planned === null) return;
    if (!this.stock.isCompiled(planned.plan) || lenders.length === 0) addLender(lenders, planned);
    for (const [kind, describe] of this.spares) {
      if (describe === null) continue;
      this.spares.set(kind, null);
      const list = describe();
      this.stock.isCompiled(this.planner(list, {lender: list, isUniversal: true}).plan);
    }
  }
}
