/** Runs a lowered graph on a caller's inputs, with reads that block or reads that are awaited. */
import {backend as activeBackend, clone, dispose, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../api';
import {check, within} from './errors';
import {isAtHand, isHostInput, type ModelInput} from './host_inputs';
import {MOST_RECORDED_STEPS_IN_LOOPS, MOST_SYNCHRONOUS_TRIPS} from './limits';
import type {LoweredGraph} from './lower';
import {Slots} from './slots';
import {Pass, type PassLimits, type Running} from './steps';
import {OnnxValue} from './value';

/** After this long a loop lets other tasks run, such as the one that aborts it. */
const MILLISECONDS_BETWEEN_PAUSES = 50;
const SHORT_LOOPS: PassLimits = {trips: MOST_SYNCHRONOUS_TRIPS, stepsInLoops: MOST_RECORDED_STEPS_IN_LOOPS};

/** Runs `work` with the model's backend active. */
export type Enter = <Result>(work: () => Result) => Result;
export const DIRECTLY: Enter = work => work();

function* outputsOf(graph: LoweredGraph, inputs: readonly ModelInput[], pass: Pass): Running<Tensor[]> {
  const values = inputs.map(input => {
    if (isHostInput(input)) return OnnxValue.onHost([...input.elements], input.shape, input.dtype);
    pass.slots.borrow(input);
    return OnnxValue.of(input);
  });
  for (const value of values) pass.slots.hold(value);
  const results = (yield* pass.run(graph.main, values)) as OnnxValue[];
  // Clones, because an output may be an input, a weight or another output.
  return tidy(() => results.map((value, i) => within(`output '${graph.outputNames[i]}'`, () => clone(value.tensor()))));
}

function executeWithin(limits: PassLimits, graph: LoweredGraph, inputs: readonly ModelInput[], mayWait = true): Tensor[] {
  const slots = new Slots([...graph.constants]);
  try {
    const running = outputsOf(graph, inputs, new Pass(slots, limits, graph.adapted));
    for (;;) {
      // Each value is read when its operator asks for it.
      const {done, value} = running.next();
      if (done) return value;
      check(mayWait || value.every(({stored}) => isAtHand(stored as Tensor)), () => 'it would have to wait for the GPU');
    }
  } finally {
    slots.dispose();
  }
}

export function execute(graph: LoweredGraph, inputs: readonly ModelInput[]): Tensor[] {
  return executeWithin({trips: MOST_SYNCHRONOUS_TRIPS, stepsInLoops: Infinity}, graph, inputs);
}

/** A recording holds every op of every trip, so it gives up on a long loop. */
export function executeToRecord(graph: LoweredGraph, inputs: readonly ModelInput[]): Tensor[] {
  return executeWithin(SHORT_LOOPS, graph, inputs);
}

/** For a caller that must not block. It gives up on a read, and on a long loop. */
export function executeAtOnce(graph: LoweredGraph, inputs: readonly ModelInput[]): Tensor[] {
  return executeWithin(SHORT_LOOPS, graph, inputs, false);
}

/** Also waits for the GPU, so that a loop which reads nothing cannot queue work without bound. */
function pause(): Promise<unknown> {
  const backend = activeBackend();
  const finished = backend instanceof WebGPUCustomBackend ? backend.checkCompileCompletionAsync() : null;
  return Promise.all([finished, new Promise(resolve => setTimeout(resolve))]);
}

export async function executeAsync(
    graph: LoweredGraph&{enter?: Enter}, inputs: readonly ModelInput[], signal?: AbortSignal): Promise<Tensor[]> {
  const {enter = DIRECTLY} = graph;
  // The caller may dispose its inputs as soon as it has the promise.
  const own = inputs.map(input => isHostInput(input) ? input : keep(clone(input)));
  const slots = new Slots([...graph.constants]);
  try {
    const running = outputsOf(graph, own, new Pass(slots, {trips: Infinity, stepsInLoops: Infinity}, graph.adapted));
    let lastPause = performance.now();
    for (let next = running.next(); ; next = enter(() => running.next())) {
      if (next.done) return next.value;
      const isTimeToPause = next.value.length === 0 && performance.now() - lastPause > MILLISECONDS_BETWEEN_PAUSES;
      if (next.value.length === 0 && !isTimeToPause) continue;
      const wanted = next.value;
      await enter(() => isTimeToPause ? pause() : Promise.all(wanted.map(value => value.readAhead())));
      if (isTimeToPause) lastPause = performance.now();
      signal?.throwIfAborted();
      check(!graph.isDisposed, () => 'it is disposed');
    }
  } finally {
    slots.dispose();
    dispose(own.filter(input => !isHostInput(input)) as Tensor[]);
  }
}
