/** Counts who needs each value, and frees it when nobody does. */
import type {TensorInfo} from '@tensorflow/tfjs-core';
import type {Runtime} from '../runtime/runtime';
import type {Scope} from '../symbolic/derived';
import {NO_INPUTS, type Value} from './value';

/** Watches what a function does while it is recorded. */
export interface Recorder {
  /** Set where sizes may be symbols. */
  readonly scope?: Scope;
  /** Throws: the function did something that a replay cannot repeat. */
  refuse(cause: string): never;
  /** The function uses this data: an op was given the tensor, or, with null, the data was read. */
  notice(dataId: object, tensor: TensorInfo|null): void;
}

export class Liveness {
  /** While set, nothing is computed. */
  recorder: Recorder|null = null;
  /** Held values that a flush left pending. */
  protected readonly recipes = new Set<Value>();
  /** Disposed data that only pending values still read. */
  protected pinnedBytes = 0;
  /** How many recordings hold each value. */
  private readonly captured = new Map<Value, number>();

  /** The runtime is replaced after its device is lost. */
  constructor(public runtime: Runtime) {}

  /** Of the buffers that nothing but recordings hold. */
  get bytesPinnedByCaptures(): number {
    let bytes = 0;
    for (const [{holders, buffer}, count] of this.captured) {
      if (holders === count && buffer?.failure === null && !buffer.isForeign) bytes += buffer.bytes;
    }
    return bytes;
  }

  hold(value: Value): void {
    if (value.holders++ === 0) value.packed?.sources.forEach(source => this.hold(source));
    if (value.isPinned) this.setPinned(value, false);
  }

  release(value: Value): void {
    if (--value.holders > 0) return;
    if (value.users === 0) this.discard(value);
    // The store of a cache has no holder of its own, and computing its view would free nothing.
    else if (value.operation === null && value.freeFrom === null) this.setPinned(value, true);
    value.packed?.sources.forEach(source => this.release(source));
  }

  holdForCapture(value: Value): void {
    this.captured.set(value, (this.captured.get(value) ?? 0) + 1);
    this.hold(value);
  }

  releaseFromCapture(value: Value): void {
    const count = this.captured.get(value) as number;
    if (count > 1) this.captured.set(value, count - 1);
    else this.captured.delete(value);
    this.release(value);
  }

  /** Ends a value's pending state, and adds the inputs that nothing needs any more to `unneeded`. */
  protected detach(value: Value, unneeded: Value[] = []): Value[] {
    if (value.operation === null) return unneeded;
    for (const input of value.inputs) {
      if (--input.users === 0 && input.holders === 0) unneeded.push(input);
    }
    value.operation = null;
    value.inputs = NO_INPUTS;
    if (this.recipes.size > 0) this.recipes.delete(value);
    return unneeded;
  }

  // A loop, because a chain of pending values can be longer than the stack is deep.
  protected discard(first: Value): void {
    const unneeded: Value[] = [];
    for (let value: Value|undefined = first; value !== undefined; value = unneeded.pop()) {
      if (value.buffer !== null) this.runtime.pool.release(value.buffer);
      value.buffer = null;
      this.setPinned(value, false);
      this.detach(value, unneeded);
    }
  }

  private setPinned(value: Value, isPinned: boolean): void {
    if (value.isPinned !== isPinned) this.pinnedBytes += value.size * (isPinned ? 4 : -4);
    value.isPinned = isPinned;
  }
}
