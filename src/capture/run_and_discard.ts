/** Runs a function for the GPU work that it causes, not for its results. */
import {engine, tensor_util, type TensorContainer, Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend';

/** Runs `fn` as tf.tidy would, computes its results, and disposes them. Returns a promise only if `fn` does. */
export function runAndDiscard(backend: WebGPUCustomBackend, fn: () => unknown): Promise<void>|null {
  const firstId = nextTensorId();
  const discard = (result: unknown): void => {
    backend.graph.computeAll();
    backend.graph.runtime.submitWhenCompiled();
    for (const tensor of tensor_util.getTensorsInContainer(result as TensorContainer)) {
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
    engine().endScope((result instanceof Promise ? [...scope.track] : result) as TensorContainer);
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
