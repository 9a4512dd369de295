/** From the tensors that `run` is given to those of the engine. They may be of any copy of onnxruntime-common. */
import {reshape, type Tensor, tensor, util} from '@tensorflow/tfjs-core';
import type {InferenceSession, Tensor as OrtTensor} from 'onnxruntime-common';
import {check, shapeText} from '../onnx/errors';
import {type ElementType, FLOAT16} from '../onnx/file/element_types';
import {hostTensor} from '../onnx/values/host_ranking';
import type {NumberArray} from '../onnx/values/tensor_ops';
import {needsRangeCheck, unpacked, wordsFor, wordsIn} from './buffers';
import {widened} from './elements';
import type {Engine} from './engine';
import {unreadContentsOf} from './resident';

/** From here on the host takes longer to widen float16s than to ask the GPU for that, which also halves the upload. */
const LEAST_UNPACKED = 2 ** 16;

export interface Port {
  readonly metadata: InferenceSession.TensorValueMetadata;
  readonly type: ElementType;
}

/** A tensor that needs a read first. */
export type LateFeed = () => Promise<Tensor>;

function checkFeed(feed: OrtTensor, {metadata: {type, shape}}: Port): void {
  check(Array.isArray(feed?.dims) && typeof feed.type === 'string', () => 'it is not a Tensor');
  check(feed.location !== 'none', () => 'it is disposed');
  check(feed.type === type, () => `it must be ${type}, not ${feed.type}`);
  // The model checks the rank, and the sizes that its file declares. This adds those of freeDimensionOverrides.
  check(shape.length !== feed.dims.length || shape.every((size, axis) => typeof size === 'string' || size === feed.dims[axis]), () =>
      `it must have the shape [${shape.join(', ')}], not ${shapeText(feed.dims)}`);
}

function fromHalves(engine: Engine, {buffer, byteOffset}: ArrayBufferView, dims: number[]): Tensor {
  const size = util.sizeFromShape(dims);
  const isInWords = byteOffset % 4 === 0 && size % 2 === 0;
  const words = isInWords ? new Int32Array(buffer, byteOffset, size / 2) : new Int32Array(wordsFor(FLOAT16, size));
  if (!isInWords) new Uint16Array(words.buffer).set(new Uint16Array(buffer, byteOffset, size));
  // A decoder's first states are all zeros. One word alone would be a scalar, which has a shader of its own.
  let end = words.length;
  while (end > 2 && words[end - 1] === 0) end--;
  return engine.make(() => reshape(unpacked(engine, tensor(words.subarray(0, end)), FLOAT16, size), dims));
}

/** Compiles the shader that unpacks float16s, so that no run waits for it. */
export async function prepareHalfFeeds(engine: Engine): Promise<void> {
  const x = fromHalves(engine, new Uint16Array(LEAST_UNPACKED), [LEAST_UNPACKED]);
  const reading = engine.backend.read(x.dataId);
  x.dispose();
  await reading;
}

function fromBytes(engine: Engine, bytes: ArrayBufferView, {type}: Port, dims: number[], borrows = false): Tensor {
  const size = util.sizeFromShape(dims);
  check(bytes?.byteLength >= size * type.bits / 8, () => `it has too little data for the shape ${shapeText(dims)}`);
  if (type === FLOAT16 && size >= LEAST_UNPACKED && !borrows) return fromHalves(engine, bytes, dims);
  // The backend copies an array at the call.
  return (borrows ? hostTensor : tensor)(widened(bytes, type, size, !borrows), dims, type.dtype);
}

/** Infinity if the host does not have its elements. */
export function sizeOnHost(feed: OrtTensor|undefined): number {
  const isOnHost = Array.isArray(feed?.dims) && (feed.location ?? 'cpu').startsWith('cpu');
  return isOnHost && !unreadContentsOf(feed as OrtTensor) ? util.sizeFromShape(feed.dims as number[]) : Infinity;
}

/**
 * To be called inside the engine. What the feed holds now is what counts, unless the tensor `borrows` its array.
 * `made` gains what the caller must dispose.
 */
export function tensorFor(engine: Engine, feed: OrtTensor, port: Port, made: Tensor[], borrows: boolean): Tensor|LateFeed {
  checkFeed(feed, port);
  const own = unreadContentsOf(feed)?.tensorOn(engine) ?? null;
  // transformers.js reshapes a tensor by assigning its dims.
  if (own !== null && util.arraysEqual(own.shape, feed.dims as number[])) return own;
  const input = own === null ? copyOf(engine, feed, port, borrows) : reshape(own, [...feed.dims]);
  if (typeof input !== 'function') made.push(input);
  return input;
}

function copyOf(engine: Engine, feed: OrtTensor, port: Port, borrows: boolean): Tensor|LateFeed {
  const dims = [...feed.dims];
  if (feed.location !== 'gpu-buffer') return fromBytes(engine, feed.data as ArrayBufferView, port, dims, borrows);
  const size = util.sizeFromShape(dims);
  const words = (): Tensor => wordsIn(feed.gpuBuffer as GPUBuffer, port.type, size);
  if (!needsRangeCheck(port.type)) return engine.make(() => reshape(unpacked(engine, words(), port.type, size), dims));
  const copy = words();
  const reading = engine.backend.read(copy.dataId);
  copy.dispose();
  // If another feed is refused, nobody awaits this.
  reading.catch(() => undefined);
  return async () => {
    const bytes = await reading as NumberArray;
    return engine.make(() => fromBytes(engine, bytes, port, dims));
  };
}
