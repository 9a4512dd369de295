/** Seeded values and tensors. */
import * as tf from '@tensorflow/tfjs-core';

export function hash(i, seed) {
  let h = Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(seed + 1, 0x7feb352d);
  h = Math.imul(h ^ (h >>> 15), 0x2c1b3c6d);
  return (h ^ (h >>> 13)) >>> 0;
}

/** Floats in [-1, 1], integers in [-10, 10], or booleans. */
export function randomValues(size, seed = 0, dtype = 'float32') {
  if (dtype === 'bool') return Uint8Array.from({length: size}, (_, i) => (hash(i, seed) >>> 7) & 1);
  if (dtype === 'int32') return Int32Array.from({length: size}, (_, i) => hash(i, seed) % 21 - 10);
  return Float32Array.from({length: size}, (_, i) => (hash(i, seed) % 2001 - 1000) / 1000);
}

export function random(shape, seed = 0, dtype = 'float32') {
  return tf.tensor(randomValues(tf.util.sizeFromShape(shape), seed, dtype), shape, dtype);
}

/** Integers in [0, limit). */
export function randomIndices(shape, limit, seed = 0) {
  return tf.tensor(Int32Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => hash(i, seed) % limit), shape, 'int32');
}
