/** `capture`: replays a function's GPU work without running its JavaScript. */
import {Tensor, type TensorContainer} from '@tensorflow/tfjs-core';
import {leavesOf, tidyAnyContainer} from './containers';
import {record} from './record';
import {backendForReplay, callOf, Recordings} from './recordings';
import {RealCall} from './rehearsal';
import {refuse} from './trace';

type Returnable = TensorContainer|object|null;

export interface Captured<Inputs extends object[], Result> {
  (...inputs: Inputs): Result;
  /** Frees the recordings, and the tensors that only they hold. */
  dispose(): void;
}

/** Tensors, and what would be frozen into the recording: a number, say, or a typed array. */
function isData(item: unknown): item is unknown {
  return item instanceof Tensor || (item != null && (typeof item !== 'object' || ArrayBuffer.isView(item)));
}

function checkArguments(args: readonly unknown[]): void {
  args.forEach((arg, i) => {
    const leaves = arg instanceof Tensor || arg == null ? [arg] : leavesOf(arg, isData);
    for (const leaf of leaves) {
      if (!(leaf instanceof Tensor)) {
        throw new Error(`A function from capture takes only tensors, but argument ${i} ${leaf === arg ? 'is' : 'holds a'} ${typeof leaf}.`);
      }
      if (leaf.dtype === 'string') refuse('it takes a string tensor');
      if (leaf.isDisposed) refuse('one of its inputs is disposed');
    }
  });
}

/**
 * Returns a function that does what `tf.tidy(() => fn(...inputs))` does. Its first call with each set of input
 * shapes and dtypes runs `fn` three times to record it; later calls run none of `fn`'s JavaScript.
 */
export function capture<Inputs extends Tensor[], Result extends Returnable>(fn: (...inputs: Inputs) => Result): Captured<Inputs, Result>;
/** An argument may also be an array, an object or a map of tensors. The first signature types a parameter that has no annotation. */
export function capture<Inputs extends object[], Result extends Returnable>(fn: (...inputs: Inputs) => Result): Captured<Inputs, Result>;
export function capture<Inputs extends object[], Result>(fn: (...inputs: Inputs) => Result): Captured<Inputs, Result> {
  if (typeof fn !== 'function') throw new Error('capture takes a function.');
  const recordings = new Recordings();
  let isDisposed = false;
  let hasHiddenOptimizer = false;
  const step = (...inputs: Inputs): Result => {
    if (isDisposed) throw new Error('This function from capture was disposed.');
    checkArguments(inputs);
    const backend = backendForReplay();
    if (backend === null || hasHiddenOptimizer) return tidyAnyContainer(() => fn(...inputs));
    // It is not even started, since nothing could stop it.
    if (fn.constructor.name === 'AsyncFunction') refuse('it is asynchronous');
    const call = callOf(fn, inputs);
    let recording = recordings.find(call.key, backend);
    if (recording === null || recording.assumptions.lostATensor) {
      // The others hold the same old tensor.
      if (recording !== null) recordings.clear();
      const outcome = record(backend, call, true);
      if (outcome instanceof RealCall) {
        hasHiddenOptimizer = true;
        return outcome.result as Result;
      }
      recording = recordings.add(call.key, outcome);
    }
    return recording.replay(call.inputs) as Result;
  };
  return Object.assign(step, {
    dispose(): void {
      isDisposed = true;
      recordings.clear();
    },
  });
}
