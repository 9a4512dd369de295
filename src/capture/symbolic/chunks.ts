/** What a prompt that runs in chunks needs of the backend. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {WebGPUCustomBackend} from '../../backend/backend';
import type {Graph} from '../../graph/graph';
import {addNode, deviceDType, operand} from '../../graph/operand';
import type {ValueDType} from '../../graph/value';

/** A cache that `work` extends gets room for this many entries at once. */
export function withRoomInCaches<Result>(graph: Graph, length: number, work: () => Result): Result {
  graph.comingCacheLength = length;
  try {
    return work();
  } finally {
    graph.comingCacheLength = 0;
  }
}

/**
 * Writes the result for the tokens from `start` to `end`, which are along axis 1, into that for all `tokens`. It takes over the buffer
 * of `earlier`, which has those before, so that the whole is never there twice.
 */
export function withChunk(
    backend: WebGPUCustomBackend, earlier: Tensor|undefined, chunk: Tensor, start: number, end: number, tokens: number): Tensor {
  const {graph} = backend;
  const part = backend.operandOf(chunk);
  const [rows, length, ...rest] = part.shape;
  const shape = [rows, length / (end - start) * tokens, ...rest];
  const [size, perToken] = [product(shape), product(shape.slice(1)) / tokens];
  graph.beginKernel('Concat', false);
  try {
    graph.assertFits(size);
    if (size === 0) return backend.tensorOf(operand(part.value, shape));
    const whole = earlier === undefined ? graph.fromBuffer(graph.runtime.allocate(size * 4), size, part.dtype as ValueDType) :
                                          backend.operandOf(earlier).value;
    const placement = {rows, length: (end - start) * perToken, start: start * perToken, pitch: tokens * perToken};
    const placed = addNode(graph, 'placeRows', placement, [part, operand(whole, shape)], shape, deviceDType(part));
    const result = backend.tensorOf(placed);
    // The next chunk can then have this one's buffer.
    graph.computeFrontier([placed.value]);
    return result;
  } finally {
    graph.endKernel();
  }
}
