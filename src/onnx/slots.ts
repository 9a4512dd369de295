/** The values of one pass over a graph. A tensor is disposed with the last value that holds it, which lets it fuse. */
import {type Tensor, tidy} from '@tensorflow/tfjs-core';
import {check, inContext} from './errors';
import {assertFitsHeap} from './limits';
import type {Run} from './operator';
import type {OnnxValue} from './value';

/** The slot of an input or output that a node leaves out. */
export const NO_SLOT = -1;

export interface Step {
  readonly label: string;
  readonly run: Run;
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
}

export class Slots {
  private readonly holders = new Map<Tensor, number>();
  private hostElements = 0;

  constructor(readonly values: (OnnxValue|undefined)[] = []) {}

  /** For a tensor that someone else disposes. */
  borrow(slot: number, value: OnnxValue): void {
    this.values[slot] = value;
    if (value.stored !== null) this.holders.set(value.stored, Infinity);
  }

  set(slot: number, value: OnnxValue): void {
    this.values[slot] = value;
    this.count(value, 1);
  }

  clear(slot: number): void {
    const value = this.values[slot];
    this.values[slot] = undefined;
    if (value !== undefined) this.count(value, -1);
  }

  read(slots: readonly number[]): OnnxValue[] {
    return slots.map(slot => (slot === NO_SLOT ? undefined : this.values[slot]) as OnnxValue);
  }

  run({label, run, inputs, outputs}: Step): void {
    try {
      tidy(() => {
        const returned = run(...this.read(inputs));
        const results = Array.isArray(returned) ? returned : [returned];
        const tensors: Tensor[] = [];
        outputs.forEach((slot, i) => {
          if (slot === NO_SLOT) return;
          check(i < results.length, () => `it has no output ${i}`);
          this.set(slot, results[i]);
          if (results[i].stored !== null) tensors.push(results[i].stored);
        });
        return tensors;
      });
    } catch (error) {
      throw inContext(label, error);
    }
  }

  private count({host, stored}: OnnxValue, change: number): void {
    if (host !== null) assertFitsHeap(this.hostElements += change * host.length);
    if (stored === null || stored.kept) return;
    const holders = (this.holders.get(stored) ?? 0) + change;
    if (holders > 0) {
      this.holders.set(stored, holders);
    } else {
      this.holders.delete(stored);
      stored.dispose();
    }
  }
}

/** For each step, the slots that no later step reads and that are not `wanted` at the end. */
export function lastUses(steps: readonly Pick<Step, 'inputs'|'outputs'>[], wanted: readonly number[]): number[][] {
  const seen = new Set([NO_SLOT, ...wanted]);
  const isNew = (slot: number): boolean => seen.size < seen.add(slot).size;
  return [...steps].reverse().map(({inputs, outputs}) => [...inputs, ...outputs].filter(isNew)).reverse();
}
