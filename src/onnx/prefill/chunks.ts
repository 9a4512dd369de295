/** Runs a long prompt chunk by chunk, so that its temporaries are those of one chunk. */
import {backend as activeBackend, dispose, keep, type Tensor, tensor, tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {product, range} from '../../arithmetic';
import {withChunk, withRoomInCaches} from '../../loader_kernels';
import {check} from '../errors';
import type {Running} from '../running/steps';
import {sliceAxis} from '../values/rearrange';
import type {NumberArray} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import type {Chunking} from './chunking';

/** Other work may run while it waits, and must not get that room. */
function* withRoom<Result>(backend: WebGPUCustomBackend, length: number, running: Running<Result>): Running<Result> {
  try {
    for (;;) {
      const next = withRoomInCaches(backend.graph, length, () => running.next());
      if (next.done) return next.value;
      yield next.value;
    }
  } finally {
    running.return(undefined as Result);
  }
}

/** Ids that the host has stay there, and so need no shader. */
function tokensOf(backend: WebGPUCustomBackend, input: Tensor, axis: number, start: number, end: number): Tensor {
  const [value, host] = [OnnxValue.of(input), backend.hostCopyOf(input) as NumberArray|null];
  if (host === null || value.rank > axis + 1) return sliceAxis(value, axis, start, end - start).tensor();
  const [rows, tokens] = [value.shape.slice(0, axis), value.shape[axis]];
  const elements = range(product(rows)).flatMap(row => [...host.subarray(row * tokens + start, row * tokens + end)]);
  return tensor(elements, [...rows, end - start], input.dtype);
}

/** Places a tiny chunk, so that the shader for it is compiled. */
export function rehearseChunks(backend: WebGPUCustomBackend): void {
  tidy(() => void withChunk(backend, undefined, tensor([0, 0, 0, 0], [1, 1, 4]), 0, 1, 2));
}

/** `run` is one whole call of the model. Both give tensors that belong to the caller's scope. */
export function* inChunks(
    backend: WebGPUCustomBackend, {inputs: roles, outputs: facts, batch, past, ends}: Chunking, prompt: readonly Tensor[],
    run: (inputs: readonly Tensor[]) => Running<Tensor[]>): Running<Tensor[]> {
  const tokens = ends[ends.length - 1];
  // They are kept, as scopes may end while a chunk waits.
  let [inputs, results, outputs]: Tensor[][] = [[], [], []];
  const copyOf = (original: Tensor): Tensor => backend.tensorOf(backend.operandOf(original));
  try {
    for (const [i, end] of ends.entries()) {
      check(activeBackend() === backend, () => 'another backend became the active one during a long prompt');
      const start = ends[i - 1] ?? 0;
      inputs = tidy(() => roles.map((role, place) => {
        const given = prompt[place];
        if (role.kind === 'mask') return tensor(new Uint8Array(batch * (past + end)).fill(1), [batch, past + end], given.dtype);
        if (role.kind === 'per token') return tokensOf(backend, given, 1, start, end);
        if (role.kind === 'streams') return tokensOf(backend, given, 2, start, end);
        return copyOf(outputs[facts.findIndex(fact => fact.kind === 'present' && fact.input === place)] ?? given);
      })).map(keep);
      results = yield* withRoom(backend, past + tokens, run(inputs));
      const earlier = outputs;
      outputs = tidy(() => results.map((result, j) =>
          facts[j].kind === 'per token' ? withChunk(backend, earlier[j], result, start, end, tokens) : copyOf(result))).map(keep);
      dispose([inputs, results, earlier]);
      if (end < tokens) yield [];
    }
    return tidy(() => outputs.map(copyOf));
  } finally {
    dispose([inputs, results, outputs]);
  }
}
