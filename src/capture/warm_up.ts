/** `warmUp`: compiles what a function needs before its first real call. */
import {backend as activeBackend, engine, Variable} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend';
import type {Pipeline} from '../runtime/pipeline_cache';
import {isTensor, mapLeaves} from './containers';
import {VariableJournal} from './variables';

export interface WarmUpOptions {
  /** Called with the share of the shaders that are compiled, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
}

/** Runs `fn` as tf.tidy would, computes its results, and disposes them. Returns a promise only if `fn` does. */
function runAndDiscard(backend: WebGPUCustomBackend, fn: () => unknown): Promise<void>|null {
  const firstId = nextTensorId();
  const discard = (result: unknown): void => {
    backend.graph.computeAll();
    backend.graph.runtime.submitWhenCompiled();
    mapLeaves(result, isTensor, tensor => tensor.id > firstId && !tensor.kept && !(tensor instanceof Variable) && tensor.dispose());
  };
  let result: unknown;
  engine().startScope('warmUp');
  const scope = engine().state.activeScope;
  try {
    result = fn();
  } finally {
    // An asynchronous function still needs what it has made so far.
    engine().endScope((result instanceof Promise ? [...scope.track] : result) as never);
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

/**
 * Runs `fn`, which may be asynchronous, and compiles its shaders in parallel. What it returns is disposed, and
 * variables end as they began. A function that changes variables runs twice, as its second step differs from its first.
 */
export async function warmUp(fn: () => unknown, {onProgress}: WarmUpOptions = {}): Promise<void> {
  if (typeof fn !== 'function') throw new Error('warmUp takes a function.');
  const backend = activeBackend();
  if (!(backend instanceof WebGPUCustomBackend)) {
    onProgress?.(1);
    return;
  }
  const {runtime} = backend.graph;
  const needed = new Map<Pipeline, string>();
  const observer = (pipeline: Pipeline, label: string): void => void needed.set(pipeline, label);
  backend.graph.computeAll();
  const journal = new VariableJournal(backend);
  runtime.pipelineObservers.add(observer);
  try {
    for (let run = 0; run === 0 || (run === 1 && journal.hasChanges); run++) {
      const running = runAndDiscard(backend, fn);
      if (running !== null) await running;
    }
  } finally {
    runtime.pipelineObservers.delete(observer);
    journal.restore();
  }
  let compiled = 0;
  onProgress?.(needed.size === 0 ? 1 : 0);
  await Promise.all([...needed].map(async ([pipeline, label]) => {
    await pipeline.compile();
    if (pipeline.error !== null) throw new Error(`warmUp could not compile ${label}: ${pipeline.error}`);
    onProgress?.(++compiled / needed.size);
  }));
  await runtime.finished();
}
