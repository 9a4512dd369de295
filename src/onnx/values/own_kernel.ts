/** The kernels that only this backend has, and the seeds that only it takes. */
import {backend, engine, type NamedAttrMap, type NamedTensorMap, type Tensor} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {SeedSeries, wordOfSeed} from '../../loader_kernels';
import type {OnnxValue} from './value';

/** Gives the seed for each draw in turn. This backend's random ops take the series itself, so that a replay can advance it. */
export function seedsFrom(seed: number): () => number {
  const series = new SeedSeries(wordOfSeed(seed));
  // TF.js takes a seed of 0 for none.
  return () => backend() instanceof WebGPUCustomBackend ? series as unknown as number : series.next() + 0.5;
}

/** Whether the value can be read without waiting for the GPU. */
export function isAtHand({stored}: OnnxValue): boolean {
  const active = backend();
  return stored === null || (active instanceof WebGPUCustomBackend && active.hostCopyOf(stored) !== null);
}

/** Undefined where the caller must compose the kernel of standard ones: on other backends, and under a gradient tape. */
export function ownKernel(name: string, inputs: NamedTensorMap, attrs: NamedAttrMap = {}): Tensor|undefined {
  return backend() instanceof WebGPUCustomBackend && !engine().isTapeOn() ? engine().runKernel(name, inputs, attrs) as Tensor : undefined;
}
