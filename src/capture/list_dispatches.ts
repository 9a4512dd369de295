/** `listDispatches`: what a function runs on the GPU. */
import {backend as activeBackend, getBackend} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import type {OnnxNode} from '../runtime/plan';
import {runAndDiscard} from './run_and_discard';

export interface Dispatch {
  /** The TF.js kernels that were fused into it. */
  readonly ops: string[];
  /** The nodes of an ONNX model that it computes, wholly or in part. */
  readonly nodes: OnnxNode[];
  readonly wgsl: string;
  readonly workgroups: [number, number, number];
  /** Null on a device with no timestamp queries. */
  readonly gpuMs: number|null;
}

let isListing = false;

/** Runs `fn`, which may be asynchronous, disposes what it returns, and lists its dispatches in their order. */
export async function listDispatches(fn: () => unknown): Promise<Dispatch[]> {
  if (typeof fn !== 'function') throw new Error('listDispatches takes a function.');
  const backend = activeBackend();
  if (!(backend instanceof WebGPUCustomBackend)) {
    throw new Error(`listDispatches needs the 'webgpu-custom' backend, but the active backend is '${getBackend()}'.`);
  }
  if (isListing) throw new Error('listDispatches is already running. Await it before the next call.');
  backend.flush();
  isListing = true;
  try {
    const timings = await backend.graph.runtime.time(() => runAndDiscard(backend, fn));
    return timings.map(({step: {kernels, code, workgroups}, nodes, ms}) =>
        ({ops: [...kernels], nodes: [...nodes], wgsl: code, workgroups: [...workgroups], gpuMs: Number.isNaN(ms) ? null : ms}));
  } finally {
    isListing = false;
  }
}
