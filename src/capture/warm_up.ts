/** `warmUp`: compiles what a function needs before its first real call. */
import {backend as activeBackend} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import type {NodeList} from '../compiler/node';
import type {Meaning} from '../compiler/operation';
import type {Pipeline} from '../runtime/execute/pipeline_cache';
import {meaningsToTune, tune} from '../tuning/measure';
import {Journal} from './journal';
import {runAndDiscard} from './run_and_discard';

type Progress = (fraction: number) => void;

const TUNING_SHARE = 0.9;

export interface WarmUpOptions {
  /** Called with the share of the work that is done, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
  /** First time the variants of each matmul and convolution on this adapter, and keep the fastest. */
  readonly tune?: boolean;
}

/** Warm-ups that overlap share a journal. With one each, the second would save, and later restore, what the first had changed. */
let shared: {readonly journal: Journal, users: number}|null = null;

/** A function that changes variables runs twice, because an optimizer's second step differs from its first. */
async function runAndRestore(backend: WebGPUCustomBackend, fn: () => unknown): Promise<void> {
  const use = shared ??= {journal: new Journal(backend), users: 0};
  use.users++;
  const {runtime} = backend.graph;
  runtime.warmUps++;
  try {
    for (let run = 0; run === 0 || (run === 1 && use.journal.changedVariables); run++) {
      const running = runAndDiscard(backend, fn);
      if (running !== null) await running;
    }
  } finally {
    runtime.warmUps--;
    if (--use.users > 0) {
      use.journal.rollBack();
    } else {
      shared = null;
      use.journal.end();
    }
  }
}

async function observing<Observer>(observers: Set<Observer>, observer: Observer, work: () => Promise<void>): Promise<void> {
  observers.add(observer);
  try {
    await work();
  } finally {
    observers.delete(observer);
  }
}

async function tuneAll(backend: WebGPUCustomBackend, fn: () => unknown, onProgress: Progress): Promise<void> {
  const {graph} = backend;
  const meanings = new Set<Meaning>();
  const note = (list: NodeList): void => meaningsToTune(list, graph.profile).forEach(meaning => meanings.add(meaning));
  await observing(graph.listObservers, note, () => runAndRestore(backend, fn));
  const trials = [...meanings].flatMap(meaning => {
    const {tunable} = graph.plans.compiler.selector.selectionFor(meaning);
    return tunable === null ? [] : [{meaning, tunable}];
  });
  for (const [i, {meaning, tunable}] of trials.entries()) {
    if (!graph.runtime.choices.winners.has(tunable.key())) await tune(graph, meaning, tunable);
    onProgress((i + 1) / trials.length);
  }
}

async function compileAll(backend: WebGPUCustomBackend, fn: () => unknown, onProgress: Progress): Promise<void> {
  const {runtime} = backend.graph;
  const needed = new Map<Pipeline, string>();
  await observing(runtime.pipelineObservers, (pipeline, label) => void needed.set(pipeline, label), () => runAndRestore(backend, fn));
  let compiled = 0;
  await Promise.all([...needed].map(async ([pipeline, label]) => {
    await runtime.lifetime.guard(pipeline.compile());
    if (pipeline.error !== null) throw new Error(`warmUp could not compile ${label}: ${pipeline.error}`);
    if (++compiled < needed.size) onProgress(compiled / needed.size);
  }));
  await runtime.finished();
}

/**
 * Runs `fn`, which may be asynchronous, and compiles its shaders in parallel. What it returns is disposed, and
 * variables end as they began. On another backend it does nothing.
 */
export async function warmUp(fn: () => unknown, {onProgress, tune: tunes = false}: WarmUpOptions = {}): Promise<void> {
  if (typeof fn !== 'function') throw new Error('warmUp takes a function.');
  const backend = activeBackend();
  onProgress?.(0);
  if (backend instanceof WebGPUCustomBackend) {
    const tuningShare = tunes ? TUNING_SHARE : 0;
    backend.graph.computeAll();
    if (tunes) await tuneAll(backend, fn, fraction => onProgress?.(fraction * tuningShare));
    await compileAll(backend, fn, fraction => onProgress?.(tuningShare + fraction * (1 - tuningShare)));
  }
  onProgress?.(1);
}
