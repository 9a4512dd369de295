/** The pass that replaces each meaning with the programs that suit its sizes and the device. */
import {sameNumbers} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {interned} from '../memoize';
import {Derived, derivedIn, now, readerOf, symbolsOf} from '../symbolic/derived';
import {type Dim, divisorOf} from '../symbolic/dim';
import type {Chooser} from '../tuning/choices';
import {universalMap} from '../wgsl/index_map';
import {chainableRows} from './group';
import {LiveNode} from './live_node';
import {NO_SLOTS, type NodeList, type PlanNode, recomputed, temporary} from './node';
import {isMeaning, isSymbolicView, type Meaning, type Operation, plainMeaning, sizesOf, updatesInputs} from './operation';
import {viewOperation} from './primitive';
import {MEANINGS, type Meanings} from './select/meanings';
import {type Purpose, Selection} from './select/selection';

export interface Selected extends NodeList {
  /** Whether any program was chosen for a class of sizes, and so may be slower than the best for these. */
  readonly isGeneral: boolean;
  /** The slots whose sizes change from call to call. */
  readonly changing: readonly number[];
  /** For each meaning that has variants to tune, its selection and its slots. */
  readonly tunable: ReadonlyMap<Meaning, {selection: Selection, slots: number[]}>;
}

/** Whose shaders a plan should run on: those that a list of the same structure had after its rewrites, or its universal ones. */
export interface Loan {
  readonly lender: NodeList;
  readonly isUniversal: boolean;
}

/** A selection that follows symbols: as it is now, and the size and the operation of each stage at any size. */
interface LiveSelection {
  readonly present: Selection;
  readonly stages: readonly (readonly [size: Derived<number>, operation: Derived<Operation>])[];
}

/** Whether fusion would treat the two alike, or at least not wrongly. */
function haveSameStages(a: Selection, b: Selection): boolean {
  return a.stages.length === b.stages.length && a.stages.every(({operation, inputs}, i) => {
    const other = b.stages[i].operation;
    if (!sameNumbers(inputs, b.stages[i].inputs)) return false;
    if (operation.kind !== 'program' || other.kind !== 'program') return operation.kind === other.kind;
    return operation.program.constructor === other.program.constructor &&
        !chainableRows(operation.program) === !chainableRows(other.program);
  });
}

/** With the code that serves every size and any grid. A custom program keeps the shader that it has. */
function universalNode(node: PlanNode): PlanNode {
  const {operation} = node;
  if (operation?.kind === 'program') return node;
  return new LiveNode(node, null, operation?.kind === 'view' ? viewOperation(universalMap(operation.map)) : operation);
}

export class Selector {
  private readonly universal = new WeakMap<Meaning, Selection>();
  private exact = new WeakMap<Meaning, Selection>();
  private general = new WeakMap<Meaning, Selection>();
  private improvements = 0;

  constructor(private readonly profile: DeviceProfile, private readonly chooser: Chooser) {}

  /** `earlier` are the nodes that a list of the same structure had, after its rewrites, when it was first met. */
  select(list: NodeList, earlier: readonly PlanNode[], loan: Loan|null = null): Selected {
    const {nodes, order} = list;
    const isUniversal = loan?.isUniversal === true;
    const selected = nodes.map(node => isUniversal ? universalNode(node) :
        node.dim === null && !isSymbolicView(node.operation) ? node : new LiveNode(node, node.dim));
    const symbolic = new Map<Meaning, LiveSelection>();
    const tunable = new Map<Meaning, {selection: Selection, slots: number[]}>();
    const newOrder: number[] = [];
    const changing: number[] = [];
    let isGeneral = false;
    for (const slot of order) {
      const node = nodes[slot];
      const {operation: meaning} = node;
      const changes = node.size !== earlier[slot]?.size;
      if (changes) changing.push(slot);
      if (meaning?.kind === 'meaning') {
        if (meaning.lifted !== null && !symbolic.has(meaning)) symbolic.set(meaning, this.followingSymbols(meaning));
        const live = symbolic.get(meaning);
        const lent = loan?.lender.nodes[slot]?.operation ?? null;
        const selection = live?.present ??
            (isUniversal ? this.universalFor(meaning, lent) : this.borrowing(meaning, earlier[slot]?.operation, lent));
        if (selection.tunable !== null && !tunable.has(meaning)) tunable.set(meaning, {selection, slots: []});
        tunable.get(meaning)?.slots.push(slot);
        const slots = node.inputs.slice();
        isGeneral ||= selection.isGeneral;
        const updater = node.updates.length === 0 ? -1 : selection.stages.findIndex(({operation}) => updatesInputs(operation));
        selection.stages.forEach(({operation, inputs, size, dtype}, i, {length}) => {
          const inputSlots = inputs.map(index => slots[index]);
          const isLast = i === length - 1;
          let stage = isLast ? recomputed(node, operation, inputSlots) : temporary(operation, inputSlots, size, dtype, node.kernel);
          if (updater >= 0) stage = {...stage, updates: i === updater ? node.updates : NO_SLOTS};
          // A live node's shader serves any grid.
          if (live !== undefined) stage = new LiveNode(stage, ...live.stages[i]);
          else if (isUniversal) stage = new LiveNode(stage, null);
          if (isLast) return void (selected[slot] = stage);
          if (changes || selection.isGeneral) changing.push(selected.length);
          slots.push(selected.length);
          newOrder.push(selected.length);
          selected.push(stage);
        });
      }
      newOrder.push(slot);
    }
    return {nodes: selected, order: newOrder, isGeneral, changing, tunable};
  }

  selectionFor(meaning: Meaning, earlier: Operation|null = null): Selection {
    if (this.improvements !== this.chooser.improved.size) {
      [this.improvements, this.exact, this.general] = [this.chooser.improved.size, new WeakMap(), new WeakMap()];
    }
    const reference = earlier !== meaning && isMeaning(earlier, meaning.name) ? this.selectionFor(earlier) : null;
    const isExact = reference === null || reference.sizes.length === 0;
    const known = (isExact ? this.exact : this.general).get(meaning);
    if (known !== undefined && (isExact || known.earlier === reference)) return known;
    const selection = this.selectionOf(meaning, 'speed', isExact ? null : reference);
    (isExact ? this.exact : this.general).set(meaning, selection);
    return selection;
  }

  /** With the variants of `lent`, where they can stand in. */
  private borrowing(meaning: Meaning, earlier: Operation|null, lent: Operation|null): Selection {
    const best = this.selectionFor(meaning, earlier);
    if (lent === meaning || !isMeaning(lent, meaning.name)) return best;
    const lending = this.selectionFor(lent, earlier);
    // The programs of the best are bound already.
    return interned(lending.variants) === interned(best.variants) ? best : this.selectionOf(meaning, 'as earlier', best.earlier, lending);
  }

  private universalFor(meaning: Meaning, lent: Operation|null): Selection {
    const borrows = lent !== meaning && isMeaning(lent, meaning.name);
    if (borrows) return this.selectionOf(meaning, 'universal', null, this.universalFor(lent, null));
    if (!this.universal.has(meaning)) this.universal.set(meaning, this.selectionOf(meaning, 'universal', null));
    return this.universal.get(meaning) as Selection;
  }

  private selectionOf(
      meaning: Meaning, purpose: Purpose, earlier: Selection|null, settled: Selection|null = null,
      lifted = sizesOf(meaning).attrs): Selection {
    const selection = new Selection(meaning.inputs, meaning.result, this.profile, this.chooser, purpose, earlier, settled);
    (MEANINGS as Meanings)[meaning.name](meaning.attrs as never, selection, lifted as never);
    return selection;
  }

  /** The variants are chosen now, and are only given new sizes later. It leaves a guard that their stages stay the same. */
  private followingSymbols(meaning: Meaning): LiveSelection {
    const {attrs} = sizesOf(meaning);
    const select = (sizes: Meaning, earlier: Selection|null, settled: Selection|null): Selection =>
        this.selectionOf(sizes, 'symbolic', earlier, settled, attrs);
    // Each size moves by the least step that it can take, which shows what changes and what stays a multiple of four.
    const moved = readerOf<Meaning>(meaning.lifted as never, part => now(part as Dim) + divisorOf(part as Dim))();
    const first = select(meaning, select(plainMeaning(meaning.name, moved), null, null), null);
    const parts = derivedIn(meaning.lifted);
    const live = new Derived(parts[0].scope, symbolsOf(parts), () => select(meaning, null, first));
    // Not with `derive`, which would keep them as long as the recording, when their plan is long gone.
    const partOf = <T>(read: (present: Selection) => T): Derived<T> => new Derived(live.scope, live.symbols, () => read(live.value));
    live.scope.guards.add(partOf(present => haveSameStages(first, present)), true);
    return {
      present: first,
      stages: first.stages.map((_, i) => [partOf(({stages}) => stages[i].size), partOf(({stages}) => stages[i].operation)]),
    };
  }
}
