/** Inputs and checks for the specs of kernels that move, pick or order elements. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, BACKEND, resultsOn} from './backends.js';

/** None of these fits a float32. */
export const LARGE_INTEGERS = [16777217, -16777219, 123456789, 2147483647, -2147483647, 1000000007, 33554433];

export function sequence(length, valueAt) {
  return Array.from({length}, (_, i) => valueAt(i));
}

/** A tensor that repeats a pattern. */
export function cycled(pattern, shape, dtype = 'float32') {
  return tf.tensor(sequence(tf.util.sizeFromShape(shape), i => pattern[i % pattern.length]), shape, dtype);
}

/** The same values, with no host copy. */
export function onGpuOnly(tensor) {
  return tf.maximum(tensor, tensor);
}

/** `wanted` has a [dtype, shape, values] for each tensor that `build` returns. */
export async function expectResults(build, wanted, tolerance = 0) {
  assertSameResults(await resultsOn(BACKEND, build), wanted.map(([dtype, shape, values]) => ({dtype, shape, values})), tolerance);
}
