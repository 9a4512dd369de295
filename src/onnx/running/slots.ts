/** The values of one pass over a graph. A tensor is disposed with the last value that holds it, which lets it fuse. */
import {engine, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {Origin} from '../../loader_kernels';
import {check, inContext} from '../errors';
import {assertFitsHeap} from '../limits';
import {asNode} from '../values/assertions';
import {type Item, Sequence} from '../values/sequence';
import type {OnnxValue} from '../values/value';

/** The slot of an input or output that a node leaves out. */
export const NO_SLOT = -1;

export interface Wired {
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
}

/** An optional input that the node leaves out is undefined. */
export type Run = (...inputs: OnnxValue[]) => OnnxValue|OnnxValue[];

/** Of an operator that takes or gives sequences or optionals. Their types are checked at load. */
export type ItemRun = (...inputs: never[]) => Item|Item[];

/** What a proof about a graph needs to know of a node. */
export interface NodeSummary {
  /** The attributes that are integers or lists of them. */
  readonly ints: Readonly<Partial<Record<string, readonly number[]>>>;
  readonly outputCount: number;
  /** Of the weights that it has prepared, and that are no longer among its inputs. */
  readonly weightRanks: readonly number[];
}

export interface Step extends Wired, Origin {
  readonly run: Run|ItemRun;
  /** Picks the inputs whose elements `run` may need in JavaScript. */
  readonly reads?: (inputs: readonly OnnxValue[]) => readonly OnnxValue[];
  /** What it reads is data, of which it makes its results on the host. Any other step reads only sizes. */
  readonly readsData?: boolean;
  /** The axis of its results whose size follows from that data. */
  readonly countedAxis?: number;
  /** It is never recorded, because the host must have its results. */
  readonly isEager?: boolean;
  readonly opType?: string;
  /** Missing where its results do not follow from its inputs alone. */
  readonly summary?: NodeSummary;
}

/** It owns its tensors, whatever scopes of the application begin or end while a pass waits for the GPU. */
export class Slots {
  /** The If, Loop or Scan that is running. What it makes between the steps of its bodies is its own work. */
  control: Origin|null = null;
  private readonly holders = new Map<Tensor, number>();
  /** For the array behind a sequence, how many hold it, and how many of its values it holds so far. */
  private readonly backings = new Map<readonly OnnxValue[], {holders: number, length: number}>();
  private hostElements = 0;

  constructor(readonly values: (Item|undefined)[] = []) {}

  /** For a tensor that someone else disposes. */
  borrow(tensor: Tensor): void {
    this.holders.set(tensor, Infinity);
  }

  set(slot: number, item: Item): void {
    this.hold(item);
    this.values[slot] = item;
  }

  clear(slot: number): void {
    const item = this.values[slot];
    this.values[slot] = undefined;
    if (item !== undefined) this.release(item);
  }

  /** Keeps an item alive outside any slot, until it is released. */
  hold(item: Item): void {
    if (!(item instanceof Sequence)) return this.count(item, 1);
    const held = this.backings.get(item.backing) ?? {holders: 0, length: 0};
    this.backings.set(item.backing, held);
    held.holders++;
    while (held.length < item.length) this.count(item.backing[held.length++], 1);
  }

  release(item: Item): void {
    if (!(item instanceof Sequence)) return this.count(item, -1);
    const held = this.backings.get(item.backing);
    if (held === undefined || --held.holders > 0) return;
    this.backings.delete(item.backing);
    for (let i = 0; i < held.length; i++) this.count(item.backing[i], -1);
  }

  /** Holds what `work` returns, and disposes any other tensor that it makes. */
  holdResults<Result extends Item>(work: () => Result[]): Result[] {
    let results!: Result[];
    tidy(() => (results = this.control === null ? work() : asNode(this.control, work)).forEach(item => this.hold(item)));
    return results;
  }

  read<Kind extends Item = OnnxValue>(slots: readonly number[]): Kind[] {
    return slots.map(slot => (slot === NO_SLOT ? undefined : this.values[slot]) as Kind);
  }

  run(step: Step): void {
    const {label, run, inputs, outputs} = step;
    try {
      tidy(() => {
        const returned = asNode(step, () => run(...this.read<never>(inputs)));
        const results = Array.isArray(returned) ? returned : [returned];
        outputs.forEach((slot, i) => {
          if (slot === NO_SLOT) return;
          check(i < results.length, () => `it has no output ${i}`);
          this.set(slot, results[i]);
        });
      });
    } catch (error) {
      throw inContext(label, error);
    }
  }

  /** Whether nothing but one hold here needs the value's tensor. */
  isSoleOwnerOf({stored}: OnnxValue): boolean {
    return stored !== null && this.holders.get(stored) === 1;
  }

  /** Gives up such a tensor, which then belongs to the caller's scope like any new one. */
  handOver({stored}: OnnxValue): Tensor {
    const tensor = stored as Tensor;
    const {activeScope} = engine().state;
    this.holders.delete(tensor);
    Object.assign(tensor, {kept: false, scopeId: activeScope.id});
    activeScope.track.push(tensor);
    return tensor;
  }

  /** Ends the pass, finished or not. */
  dispose(): void {
    for (const [tensor, holders] of this.holders) {
      if (holders < Infinity) tensor.dispose();
    }
    this.holders.clear();
  }

  private count(value: OnnxValue|null, change: number): void {
    if (value === null) return;
    const {entries, stored} = value;
    if (entries !== null) assertFitsHeap(this.hostElements += change * entries.length);
    if (stored === null) return;
    const before = this.holders.get(stored);
    // The model's own tensors are kept before they come here.
    if (before === undefined && stored.kept) return;
    const holders = (before ?? 0) + change;
    if (holders > 0) {
      this.holders.set(before === undefined ? keep(stored) : stored, holders);
    } else {
      this.holders.delete(stored);
      stored.dispose();
    }
  }
}

/** For each step, the slots that no later step reads and that are not `wanted` at the end. */
export function lastUses(steps: readonly Wired[], wanted: readonly number[]): number[][] {
  const seen = new Set([NO_SLOT, ...wanted]);
  const isNew = (slot: number): boolean => seen.size < seen.add(slot).size;
  return [...steps].reverse().map(({inputs, outputs}) => [...inputs, ...outputs].filter(isNew)).reverse();
}
