/** Work that was recorded with symbols, and its replay at any sizes that its guards allow. */
import type {Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../backend/backend';
import {dimOf} from '../../compiler/node';
import {PlanVariants} from '../../compiler/plan_variants';
import {Lineage} from '../../graph/lineage';
import {type Operand, operand} from '../../graph/operand';
import {Snapshot} from '../../graph/snapshot';
import type {NumericArray, Value, ValueDType} from '../../graph/value';
import {cacheIn, storeWithRoom, takeRoom} from '../../ops/caches';
import {refreshed} from '../../ops/random';
import type {Plan} from '../../runtime/plan';
import {type Derived, type Guards, now, readerOf, type Scope, type SizeSymbol} from '../../symbolic/derived';
import type {Dim} from '../../symbolic/dim';
import type {StorageFormat} from '../../wgsl/storage';
import {roomFor} from './cache_room';
import {madeUpValue} from './made_up';
import {roundableSlots} from './roundable';

/** An input that the work extends in place. Its sizes count the elements of one row of its store. */
export interface RecordedCache extends Readonly<Record<'rows'|'width'|'dropped'|'start'|'filled'|'shown'|'pitch', Dim>> {
  readonly input: number;
  readonly format: StorageFormat;
  /** The store before and after the append, and the result that shows it. */
  readonly store: Value;
  readonly extended: Value;
  readonly view: Value;
  /** The capacity of the store at hand, or 0. Caches of one length share it, and the first of them sets it. */
  readonly room: SizeSymbol|null;
}

interface CacheSlots extends Omit<RecordedCache, 'store'|'extended'|'view'> {
  readonly store: number;
  readonly extended: number;
  readonly view: number;
}

/** Leaves that the host computes from symbols. They keep their value, and its buffer, until those change. */
interface DerivedLeaf {
  readonly slots: number[];
  readonly dtype: ValueDType;
  value: Value|null;
}

export class SymbolicRecording {
  readonly plans: PlanVariants;
  private readonly guards: Guards;
  private readonly lineage: Lineage|null;
  /** By slot. Only the constants last from one replay to the next. */
  private readonly values: Value[] = [];
  private readonly types: {readonly size: Dim, readonly dtype: ValueDType}[];
  private readonly constants: Value[] = [];
  private readonly draws: [slot: number, constant: Value][] = [];
  private readonly derived = new Map<Derived<NumericArray>, DerivedLeaf>();
  private readonly inputs: [slot: number, place: number][] = [];
  private readonly caches: CacheSlots[];
  private readonly outputs: {readonly slot: number, readonly shape: () => readonly number[]}[];

  constructor(
      private readonly backend: WebGPUCustomBackend, scope: Scope, placeholders: ReadonlyMap<Value, number>,
      caches: readonly RecordedCache[], results: readonly Operand<Dim>[], float16s: ReadonlySet<Value>) {
    const {graph} = backend;
    // A cache is never computed as a tensor. Each replay makes a view of its store.
    const stores = new Map(caches.map(({view, extended}) => [view, extended]));
    const snapshot = new Snapshot(results.map(({value}) => stores.get(value) ?? value), true);
    this.guards = scope.guards;
    this.lineage = Lineage.of(snapshot.values);
    const list = snapshot.describe();
    const roundable = roundableSlots(list, snapshot.values.map(value => float16s.has(value)));
    this.plans = new PlanVariants({...list, roundable}, scope, graph.plans.currentCompiler(), graph.runtime);
    const slots = new Map(snapshot.values.map((value, slot) => [value, slot]));
    const slotOf = (value: Value): number => slots.get(value) ?? slots.set(value, slots.size).size - 1;
    this.caches = caches.map(cache => ({...cache, store: slotOf(cache.store), extended: slotOf(cache.extended), view: slotOf(cache.view)}));
    this.outputs = results.map(({value, shape}) => ({slot: slotOf(value), shape: readerOf<readonly number[]>(shape)}));
    this.types = [...slots.keys()].map(value => ({size: dimOf(value), dtype: value.dtype}));
    for (const [value, slot] of slots) {
      const {operation, derivedHost, dtype} = value;
      if (operation !== null || caches.some(({store}) => store === value)) continue;
      if (placeholders.has(value)) {
        this.inputs.push([slot, placeholders.get(value) as number]);
      } else if (derivedHost !== null) {
        if (!this.derived.has(derivedHost)) this.derived.set(derivedHost, {slots: [], dtype, value: null});
        this.derived.get(derivedHost)?.slots.push(slot);
      } else {
        graph.holdForCapture(this.values[slot] = value);
        this.constants.push(value);
        if (value.redraw !== null) this.draws.push([slot, value]);
      }
    }
  }

  /** At the present sizes. */
  get resultTypes(): {readonly shape: readonly number[], readonly dtype: ValueDType}[] {
    return this.outputs.map(({slot, shape}) => ({shape: shape(), dtype: this.types[slot].dtype}));
  }

  /** Whether it is right for the inputs at its places. The symbols of their sizes must be set. */
  serves(inputAt: (place: number) => Tensor|null): boolean {
    for (const {input, rows, width, start, format, room} of this.caches) {
      if (room === null) continue;
      const tensor = inputAt(input);
      const store = tensor && storeWithRoom(this.backend.operandOf(tensor).value, now(rows), now(start), format);
      const present = store === null ? 0 : Math.floor(store.size / now(rows) / now(width));
      room.set(roomFor(this.backend.graph, present, now(rows), now(width)));
    }
    return this.guards.hold;
  }

  /** To follow `serves`, with a plan from `plans`. */
  replay(plan: Plan, inputAt: (place: number) => Tensor): Tensor[] {
    const {backend, types} = this;
    const {graph} = backend;
    const values = this.values.slice();
    const valueOf = (place: number): Value => backend.operandOf(inputAt(place)).value;
    graph.beginKernel('Concat', false);
    for (const [slot, constant] of this.draws) values[slot] = refreshed(graph, constant);
    for (const [elements, leaf] of this.derived) {
      const value = this.refresh(leaf, elements.value);
      for (const slot of leaf.slots) values[slot] = value;
    }
    for (const [slot, place] of this.inputs) values[slot] = valueOf(place);
    this.compute(this.inputs.map(([slot]) => values[slot]));
    const stores = this.caches.map(({input, store, rows, dropped, start, pitch, format}) =>
        values[store] = takeRoom(graph, valueOf(input), now(rows), now(start), now(pitch), format, now(dropped)));
    for (const store of stores) graph.hold(store);
    this.compute(stores);
    const buffers = graph.run(plan, values, this.lineage);
    graph.runtime.submitWhenCompiled();
    for (const store of stores) graph.release(store);
    for (const slot of plan.outputs) values[slot] = graph.fromBuffer(buffers[slot], now(types[slot].size), types[slot].dtype);
    for (const {extended, view, rows, pitch, filled, shown, format} of this.caches) {
      values[extended].format = format;
      values[view] = cacheIn(graph, operand(values[extended], [now(rows), now(pitch)]), now(filled), now(shown)).value;
    }
    const results = this.outputs.map(({slot, shape}) => backend.tensorOf(operand(values[slot], shape())));
    graph.endKernel();
    return results;
  }

  /** Copies small caches, as a replay does with one that is fed or has no room left, so that the shaders for it are compiled. */
  rehearseCopies(): void {
    const {graph} = this.backend;
    const kinds = new Map(this.caches.map(({width, format}) => [`${now(width)} ${format}`, [now(width), format] as const]));
    for (const [width, format] of kinds.values()) {
      graph.beginKernel('Concat', false);
      const fed = takeRoom(graph, graph.fromHost(new Float32Array(6 * width), 'float32'), 2, 3 * width, 8 * width, format);
      const stores = format === 'word' ? [fed] : [fed, takeRoom(graph, fed, 2, 3 * width, 12 * width, format)];
      for (const store of stores) graph.hold(store);
      this.compute(stores);
      for (const store of stores) graph.release(store);
      graph.endKernel();
    }
  }

  /** Has the shaders compiled that turn its caches into plain tensors, as another recording may need them. */
  anticipateReads(): void {
    const {graph} = this.backend;
    if (this.caches.length === 0) return;
    graph.beginKernel('Concat', false);
    const views = this.caches.map(({width, format}) => {
      const store = Object.assign(madeUpValue(graph, 16 * now(width), 'float32'), {format});
      return cacheIn(graph, operand(store, [2, 8 * now(width)]), 3 * now(width)).value;
    });
    for (const view of views) graph.hold(view);
    graph.runtime.isCompiled(graph.plans.planFor(new Snapshot(views)));
    for (const view of views) graph.release(view);
    graph.endKernel();
  }

  dispose(): void {
    const {graph} = this.backend;
    for (const value of this.constants) graph.releaseFromCapture(value);
    for (const {value} of this.derived.values()) if (value !== null) graph.release(value);
    graph.runtime.pool.trimAfterDisposal();
  }

  private compute(values: readonly Value[]): void {
    if (values.some(({operation}) => operation !== null)) this.backend.graph.computeFrontier(values);
  }

  private refresh(leaf: DerivedLeaf, elements: NumericArray): Value {
    const {graph} = this.backend;
    if (leaf.value?.host === elements) return leaf.value;
    if (leaf.value !== null) graph.release(leaf.value);
    graph.hold(leaf.value = graph.fromHost(elements, leaf.dtype));
    return leaf.value;
  }
}
