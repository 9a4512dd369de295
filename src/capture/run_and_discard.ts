/** Runs a function for the GPU work that it causes, not for its results. */
import {engine, Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {isTensor, leavesOf} from './containers';

/** Runs `fn` as tf.tidy would, computes its results, and disposes them. Returns a promise only if `fn` does. */
export function runAndDiscard(backend: WebGPUCustomBackend, fn: () => unknown): Promise<void>|null {
  const firstId = nextTensorId();
  const discard = (result: unknown): void => {
    backend.graph.computeAll();
    backend.graph.runtime.submitWhenCompiled();
    for (const tensor of leavesOf(result, isTensor)) {
      if (tensor.id > firstId && !tensor.kept && !(tensor instanceof Variable)) tensor.dispose();
    }
  };
  let result: unknown;
  engine().startScope('warmUp');
  const scope = engine().state.activeScope;
  try {
    result = fn();
  } finally {
    // An asynchronous function still needs what it has made so far.
    engine().endScope(result instanceof Promise ? [...scope.track] : leavesOf(result, isTensor));
  }
  if (result instanceof Promise) return result.then(discard);
  discard(result);
  return null;
}

function nextTensorId(): number {
  const probe = engine().makeTensor(new Float32Array(0), [0], 'float32');
  probe.dispose();
  return probe.id;
}
