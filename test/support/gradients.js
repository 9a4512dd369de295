/** Gradients against a seeded dy. */
import * as tf from '@tensorflow/tfjs-core';
import {random} from './inputs.js';

/** The result of `f`, then its gradient for each input. */
export function withGradients(f, inputs) {
  const y = f(...inputs);
  return [y, ...tf.grads(f)(inputs, random(y.shape, 9))];
}
