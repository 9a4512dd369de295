/** Runs a lowered graph on a caller's inputs, with reads that block or reads that are awaited. */
import {backend as activeBackend, clone, dispose, engine, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {check, within} from '../errors';
import {MOST_SYNCHRONOUS_TRIPS} from '../limits';
import type {LoweredGraph} from '../lowering/lower';
import {chunkingOf} from '../prefill/chunking';
import {inChunks} from '../prefill/chunks';
import {asNode} from '../values/assertions';
import {MOST_HOST_ELEMENTS} from '../values/host';
import {isAtHand} from '../values/own_kernel';
import type {NumberArray} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {Slots} from './slots';
import {type AnyStep, Pass, type PassLimits, type Replayer, type Running} from './steps';

/** After this long a loop lets other tasks run, such as the one that aborts it. */
const MILLISECONDS_BETWEEN_PAUSES = 50;

/** Runs `work` with the model's backend active. */
export type Enter = <Result>(work: () => Result) => Result;
export const DIRECTLY: Enter = work => work();

/** One call of a model. With a replayer its steps are recorded and replayed, and without one they run as ops. */
export interface Call {
  readonly graph: LoweredGraph;
  readonly inputs: readonly Tensor[];
  readonly replayer: Replayer|null;
}

/** An input from which a size or a condition is computed, such as a sample rate, mostly comes straight from JavaScript. */
function onHostIfThere(input: Tensor): OnnxValue {
  const [value, backend] = [OnnxValue.of(input), activeBackend()];
  // No gradient passes through plain numbers.
  const needsGradient = input.dtype === 'float32' && engine().isTapeOn();
  if (value.size > MOST_HOST_ELEMENTS || needsGradient || !(backend instanceof WebGPUCustomBackend)) return value;
  // As an operand, so that a capture around the model hears of its use.
  const {host} = backend.operandOf(input).value;
  return host === null ? value : OnnxValue.onHost([...host as NumberArray], value.dims, value.dtype);
}

function* outputsIn(slots: Slots, {graph, inputs, replayer}: Call, limits: PassLimits): Running<Tensor[]> {
  for (const input of inputs) slots.borrow(input);
  const values = inputs.map((input, i) => graph.steeringInputs.includes(i) ? onHostIfThere(input) : OnnxValue.of(input));
  for (const value of values) slots.hold(value);
  const results = (yield* new Pass(slots, limits, replayer).run(replayer === null ? graph.main : graph.arranged, values)) as OnnxValue[];
  // Clones, where an output may be an input, a weight or another output.
  return tidy(() => {
    const copies = results.map((value, i) => {
      if (replayer !== null && slots.isSoleOwnerOf(value)) return null;
      const end = graph.arranged.steps.at(i - results.length) as AnyStep;
      return within(end.label, () => asNode(end, () => copyOf(value.tensor(), replayer !== null)));
    });
    return copies.map((copy, i) => copy ?? slots.handOver(results[i]));
  });
}

/** A caller that leaves it unfinished must call its `return`. */
function* inOnePiece(call: Call, limits: PassLimits): Running<Tensor[]> {
  const slots = new Slots([...call.graph.constants]);
  try {
    return yield* outputsIn(slots, call, limits);
  } finally {
    slots.dispose();
  }
}

function* outputsOf(call: Call, limits: PassLimits): Running<Tensor[]> {
  const backend = activeBackend() as WebGPUCustomBackend;
  const chunking = call.replayer && (yield* chunkingOf(call.graph, call.inputs, onHostIfThere, backend.graph.prefillTokens));
  if (chunking === null) return yield* inOnePiece(call, limits);
  try {
    return yield* inChunks(backend, chunking, call.inputs, inputs => inOnePiece({...call, inputs}, limits));
  } catch (error) {
    if (activeBackend() !== backend) throw error;
    // The proof is of values, so a shape may still fit only the whole prompt.
    try {
      return yield* inOnePiece(call, limits);
    } catch {
      // The second failure may only be for the prompt's size.
      throw error;
    }
  }
}

export function execute(call: Call): Tensor[] {
  const running = outputsOf(call, {trips: MOST_SYNCHRONOUS_TRIPS, stepsInLoops: Infinity});
  for (;;) {
    // Each value is read when its operator asks for it.
    const {done, value} = running.next();
    if (done) return value;
  }
}

/** What a replayer throws to end a rehearsal, since nothing more can be learnt from it. */
export const END_OF_REHEARSAL = new Error('The rehearsal is over.');

/** Runs a call with guessed inputs, up to its first loop or the first value that the GPU would have to give. Returns false if it fails. */
export function rehearse(call: Call): boolean {
  try {
    for (const wanted of inOnePiece(call, {trips: 1, stepsInLoops: 0})) {
      if (wanted.length === 0 || !wanted.every(isAtHand)) break;
    }
    return true;
  } catch (error) {
    // The inputs are only a guess. Any other fault comes again in the first real call, which reports it.
    return error === END_OF_REHEARSAL;
  }
}

/** Also waits for the GPU, so that a loop which reads nothing cannot queue work without bound. */
function pause(): Promise<unknown> {
  const backend = activeBackend();
  const finished = backend instanceof WebGPUCustomBackend ? backend.checkCompileCompletionAsync() : null;
  return Promise.all([finished, new Promise(resolve => setTimeout(resolve))]);
}

/** A decoder has dozens of inputs, and a kernel's call for each would be much of a token's time. */
function copyOf(input: Tensor, isReplayed: boolean): Tensor {
  const backend = activeBackend() as WebGPUCustomBackend;
  return isReplayed ? backend.tensorOf(backend.operandOf(input)) : clone(input);
}

export async function executeAsync(call: Call, enter: Enter, signal?: AbortSignal): Promise<Tensor[]> {
  const {graph, replayer} = call;
  // The caller may dispose its inputs as soon as it has the promise.
  const inputs = call.inputs.map(input => keep(copyOf(input, replayer !== null)));
  const running = outputsOf({graph, inputs, replayer}, {trips: Infinity, stepsInLoops: Infinity});
  try {
    let lastPause = performance.now();
    for (let next = running.next(); ; next = enter(() => running.next())) {
      if (next.done) return next.value;
      const isTimeToPause = next.value.length === 0 && performance.now() - lastPause > MILLISECONDS_BETWEEN_PAUSES;
      const wanted = next.value.filter(value => !enter(() => isAtHand(value)));
      if (wanted.length === 0 && !isTimeToPause) continue;
      await enter(() => isTimeToPause ? pause() : Promise.all(wanted.map(value => value.readAhead())));
      if (isTimeToPause) lastPause = performance.now();
      signal?.throwIfAborted();
      check(!graph.isDisposed, () => 'it is disposed');
    }
  } finally {
    running.return([]);
    dispose(inputs);
  }
}
