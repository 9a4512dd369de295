/**
 * An input from which a size or a condition is computed, such as a sample rate, mostly comes straight from JavaScript.
 * It is then passed on as plain numbers. That costs no read, and a replay, which tells calls apart by their plain
 * arguments, has a recording for each value.
 */
import {backend as activeBackend, engine, type Tensor} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../api';
import {MOST_HOST_ELEMENTS} from './host';
import type {DType, NumberArray, Shape} from './value';

export interface HostInput {
  readonly shape: Shape;
  readonly dtype: DType;
  readonly elements: NumberArray;
}

export type ModelInput = Tensor|HostInput;

export function isHostInput(input: ModelInput): input is HostInput {
  return 'elements' in input;
}

/** Whether reading it would not wait for the GPU. This backend must be the active one. */
export function isAtHand(input: ModelInput): boolean {
  return isHostInput(input) || input.size === 0 || (activeBackend() as WebGPUCustomBackend).hostCopyOf(input) !== null;
}

export function onHostIfThere(tensor: Tensor): ModelInput {
  const backend = activeBackend();
  // No gradient passes through plain numbers.
  const needsGradient = tensor.dtype === 'float32' && engine().isTapeOn();
  if (tensor.size > MOST_HOST_ELEMENTS || needsGradient || !(backend instanceof WebGPUCustomBackend)) return tensor;
  const elements = backend.hostCopyOf(tensor) as NumberArray|null;
  // In a replay's key, -0 reads as 0.
  if (elements === null || elements.some(element => Object.is(element, -0))) return tensor;
  return {shape: tensor.shape, dtype: tensor.dtype as DType, elements};
}
