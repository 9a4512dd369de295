/** A small network and every optimizer of TF.js, for specs that compare two ways to train. */
import * as tf from '@tensorflow/tfjs-core';
import {random} from './inputs.js';

export const OPTIMIZERS = {
  sgd: () => tf.train.sgd(0.1),
  momentum: () => tf.train.momentum(0.05, 0.9, true),
  adagrad: () => tf.train.adagrad(0.1),
  adadelta: () => tf.train.adadelta(1, 0.9, 1e-3),
  adam: () => tf.train.adam(0.02),
  adamax: () => tf.train.adamax(0.02, 0.9, 0.999, 1e-7, 0.1),
  rmsprop: () => tf.train.rmsprop(0.01, 0.9, 0.5, 1e-3, true),
};

export function learner(optimizer) {
  const variables = [[6, 8], [8], [8, 2]].map((shape, i) => tf.variable(random(shape, i)));
  const [w1, bias, w2] = variables;
  const step = (x, y) => optimizer.minimize(() => x.matMul(w1).add(bias).tanh().matMul(w2).sub(y).square().mean(), true, variables);
  return {variables, step};
}

export async function train({step, variables}, steps) {
  const losses = Array.from({length: steps}, (_, i) => step(random([5, 6], i % 3), random([5, 2], 10 + i % 3)));
  return (await Promise.all([...losses, ...variables].map(tensor => tensor.data()))).flatMap(values => [...values]);
}

export const listOf = async tensor => [...await tensor.data()];
