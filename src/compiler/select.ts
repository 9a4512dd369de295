/** The pass that replaces each meaning with the programs that suit its sizes and the device. */
import {sameNumbers} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {Derived, derivedIn, now, readerOf, symbolsOf} from '../symbolic/derived';
import {type Dim, divisorOf} from '../symbolic/dim';
import type {Chooser} from '../tuning/choices';
import {chainableRows} from './group';
import {LiveNode} from './live_node';
import {NO_SLOTS, type NodeList, type PlanNode, recomputed, temporary} from './node';
import {isMeaning, isSymbolicView, type Meaning, type Operation, plainMeaning, sizesOf, updatesInputs} from './operation';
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

export class Selector {
  private exact = new WeakMap<Meaning, Selection>();
  private general = new WeakMap<Meaning, Selection>();
  private improvements = 0;

  constructor(private readonly profile: DeviceProfile, private readonly chooser: Chooser) {}

  /**
   * `earlier` are the nodes that a list of the same structure had, after its rewrites, when it was first met. With `standIns`, which
   * are those of any such list, programs keep the variants that they had there, where they can.
   */
  select({nodes, order}: NodeList, earlier: readonly PlanNode[], standIns: readonly PlanNode[]|null = null): Selected {
    const selected = nodes.map(node => node.dim === null && !isSymbolicView(node.operation) ? node : new LiveNode(node, node.dim));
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
        const selection = live?.present ?? this.selectionFor(meaning, earlier[slot]?.operation, standIns?.[slot]?.operation);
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
          if (live !== undefined) stage = new LiveNode(stage, ...live.stages[i]);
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

  selectionFor(meaning: Meaning, earlier: Operation|null = null, standIn: Operation|null = null): Selection {
    if (this.improvements !== this.chooser.improved.size) {
      [this.improvements, this.exact, this.general] = [this.chooser.improved.size, new WeakMap(), new WeakMap()];
    }
    const reference = earlier !== meaning && isMeaning(earlier, meaning.name) ? this.selectionFor(earlier) : null;
    const isExact = reference === null || reference.sizes.length === 0;
    if (standIn !== meaning && isMeaning(standIn, meaning.name)) {
      return this.selectionOf(meaning, 'as earlier', reference, this.selectionFor(standIn, earlier));
    }
    const known = (isExact ? this.exact : this.general).get(meaning);
    if (known !== undefined && (isExact || known.earlier === reference)) return known;
    const selection = this.selectionOf(meaning, 'speed', isExact ? null : reference);
    (isExact ? this.exact : this.general).set(meaning, selection);
    return selection;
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
