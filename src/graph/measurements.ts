/** What `tf.memory` and `tf.time` report. */
import {type BackendTimingInfo, type MemoryInfo, util} from '@tensorflow/tfjs-core';
import type {Runtime} from '../runtime/runtime';
import type {Graph} from './graph';

export interface WebGPUMemoryInfo extends Partial<MemoryInfo> {
  unreliable: boolean;
  /** Bytes of the buffers that hold tensors. */
  numBytesInGPU: number;
  /** Those and the free buffers in the pool. */
  numBytesAllocatedInGPU: number;
  /** The free buffers alone. */
  numBytesPooledInGPU: number;
  /** The part of `numBytesInGPU` that only captured functions hold. */
  numBytesPinnedInGPU: number;
}

export function memoryOf(graph: Graph): WebGPUMemoryInfo {
  const {pool} = graph.runtime;
  const {bytesInUse} = pool;
  const bytesPooled = pool.bytesPooled + pool.bytesReturned;
  return {
    unreliable: false,
    numBytesInGPU: bytesInUse,
    numBytesAllocatedInGPU: bytesInUse + bytesPooled,
    numBytesPooledInGPU: bytesPooled,
    numBytesPinnedInGPU: graph.bytesPinnedByCaptures,
  };
}

/** GPU time from timestamp queries; on a device without them, the time until the GPU is done. */
export function timeOf(runtime: Runtime, submitWork: () => void): Promise<BackendTimingInfo> {
  if (!runtime.hasTimestamps) {
    const start = util.now();
    submitWork();
    return runtime.finished().then(() => ({kernelMs: util.now() - start}));
  }
  return runtime.time(submitWork).then(dispatches => ({
    kernelMs: dispatches.reduce((sum, {ms}) => sum + ms, 0),
    getExtraProfileInfo: () => dispatches.map(({step, ms}) => `${step.label}: ${ms}`).join(', '),
  }));
}
