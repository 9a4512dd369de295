/** Runs a function for the GPU work that it causes, not for its results. */
import {engine, type Tensor, Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend/backend';
import {isTensor, leavesOf} from './containers';

/** Runs `fn` as tf.tidy would, computes its results, and disposes them. Returns a promise only if `fn` does. */
export function runAndDiscard(backend: WebGPUCustomBackend, fn: () => unknown): Promise<void>|null {
  const firstId = nextTensorId();
  const discard = (result: unknown): void => {
    backend.graph.computeAll();
    backend.graph.runtime.submitWhenCompiled();
    for (const tensor of tensorsIn(result)) {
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
    engine().endScope(result instanceof Promise ? [...scope.track] : tensorsIn(result));
  }
  if (result instanceof Promise) return result.then(discard);
  discard(result);
  return null;
}

/** A tensor of onnxruntime is left alone: `isTensor` would read its `data`, and one of `/ort` leads to its whole engine. */
function tensorsIn(result: unknown): Tensor[] {
  const isOfOnnxRuntime = (item: unknown): boolean => typeof (item as {getData?: unknown}|null)?.getData === 'function';
  return leavesOf(result, (item): item is object => isOfOnnxRuntime(item) || isTensor(item))
      .filter((item): item is Tensor => !isOfOnnxRuntime(item));
}

function nextTensorId(): number {
  const probe = engine().makeTensor(new Float32Array(0), [0], 'float32');
  probe.dispose();
  return probe.id;
}
