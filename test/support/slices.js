/** References for reductions, in float64. */
import * as tf from '@tensorflow/tfjs-core';
import {assertValues} from './backends.js';

/** The elements that each result of a reduction over `axes` comes from. */
export function slicesOf(values, shape, axes) {
  const kept = shape.map((_, axis) => axis).filter(axis => !axes.includes(axis));
  const strides = [...tf.util.computeStrides(shape), 1];
  const slices = Array.from({length: tf.util.sizeFromShape(kept.map(axis => shape[axis]))}, () => []);
  values.forEach((value, i) =>
    slices[kept.reduce((index, axis) => index * shape[axis] + Math.floor(i / strides[axis]) % shape[axis], 0)].push(value));
  return slices;
}

export const sumOf = values => values.reduce((sum, value) => sum + value, 0);
export const numbersIn = values => values.filter(value => !Number.isNaN(value));

export async function expectTensor(got, shape, dtype, values, tolerance = 0, what = undefined) {
  expect([got.shape, got.dtype]).withContext(what ?? 'shape and dtype').toEqual([shape, dtype]);
  assertValues(await got.data(), values, tolerance, what);
}
