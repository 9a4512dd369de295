/** `capture`: replays a function's GPU work without running its JavaScript. */
import {backend as activeBackend, engine, Tensor, type TensorContainer, tidy} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend';
import {withoutEviction} from '../graph/structural_table';
import type {Recording} from './recording';
import {refuse, rehearse, trace, type Traceable} from './trace';

export interface Captured<Inputs extends Tensor[], Result> {
  (...inputs: Inputs): Result;
  /** Frees the recordings, and the tensors that only they hold. */
  dispose(): void;
}

/** Sets of input shapes that keep their recording. The one unused for longest is made again when it is needed. */
const MAX_RECORDINGS = 64;

function record(backend: WebGPUCustomBackend, fn: Traceable, inputs: readonly Tensor[]): Recording {
  rehearse(backend, fn, inputs);
  const first = trace(backend, fn, inputs);
  try {
    const second = trace(backend, fn, inputs);
    const difference = second.differenceFrom(first);
    if (difference === null) return second;
    second.dispose();
    return refuse(difference);
  } finally {
    first.dispose();
  }
}

function keyOf(inputs: readonly unknown[]): string {
  return inputs.map((input, i) => {
    if (!(input instanceof Tensor)) throw new Error(`A function from capture takes only tensors, but argument ${i} is ${typeof input}.`);
    if (input.dtype === 'string') refuse('it takes a string tensor');
    return `${input.dtype}[${input.shape.join()}]`;
  }).join();
}

/**
 * Returns a function that does what `tf.tidy(() => fn(...inputs))` does. Its first call with each set of input
 * shapes and dtypes runs `fn` three times to record it; later calls run none of `fn`'s JavaScript.
 */
export function capture<Inputs extends Tensor[], Result extends TensorContainer|null>(
    fn: (...inputs: Inputs) => Result): Captured<Inputs, Result> {
  if (typeof fn !== 'function') throw new Error('capture takes a function.');
  const recordings = new Map<string, Recording>();
  let isDisposed = false;
  const forget = (key: string): void => {
    recordings.get(key)?.dispose();
    recordings.delete(key);
  };
  const step = (...inputs: Inputs): Result => {
    if (isDisposed) throw new Error('This function from capture was disposed.');
    const key = keyOf(inputs);
    const backend = activeBackend();
    // A gradient tape, or a capture around this one, must see the ops themselves.
    if (!(backend instanceof WebGPUCustomBackend) || backend.graph.recorder !== null || engine().isTapeOn()) {
      return tidy(() => fn(...inputs) as TensorContainer) as Result;
    }
    const known = recordings.get(key);
    if (known !== undefined && (known.runtime !== backend.graph.runtime || known.mayBeStale || known.hasFailedConstant)) forget(key);
    const recording = recordings.get(key) ?? withoutEviction(() => record(backend, fn as unknown as Traceable, inputs));
    recordings.delete(key);
    recordings.set(key, recording);
    if (recordings.size > MAX_RECORDINGS) forget(recordings.keys().next().value as string);
    return recording.replay(inputs) as Result;
  };
  return Object.assign(step, {
    dispose(): void {
      isDisposed = true;
      [...recordings.keys()].forEach(forget);
    },
  });
}
