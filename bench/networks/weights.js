import * as tf from '@tensorflow/tfjs-core';
import {hash} from '../seeded.js';

/** Gives `weight(shape, spread, centre)`, whose tensors differ from call to call and are the same on every backend. */
export function weightMaker() {
  let seed = 0;
  return (shape, spread, centre = 0) => {
    const values = new Float32Array(tf.util.sizeFromShape(shape));
    for (let i = 0; i < values.length; i++) values[i] = centre + spread * (hash(i, seed) / 2 ** 31 - 1);
    seed++;
    return tf.tensor(values, shape);
  };
}
