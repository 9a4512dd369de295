/**
 * Cases that train a small model through a captured step, and between the steps do what applications do. The same events
 * with a plain step on the cpu backend give the right answers.
 */
import * as tf from '@tensorflow/tfjs-core';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {random as randomTensor} from '../support/seeded.js';
import {Random} from './random.js';

const TOLERANCE = 2e-4;
const RATE = 0.05;
/** With the usual tiny epsilon, the rounding error of a gradient near zero would decide a whole step. */
const EPSILON = 1e-2;
const WEIGHT_COUNT = 3;

const OPTIMIZERS = {
  sgd: () => tf.train.sgd(RATE),
  momentum: () => tf.train.momentum(RATE, 0.8),
  nesterov: () => tf.train.momentum(RATE, 0.8, true),
  adagrad: () => tf.train.adagrad(RATE),
  adadelta: () => tf.train.adadelta(RATE, 0.9, EPSILON),
  adam: () => tf.train.adam(RATE, 0.8, 0.9, EPSILON),
  adamax: () => tf.train.adamax(RATE, 0.8, 0.9, EPSILON, 0.1),
  rmsprop: () => tf.train.rmsprop(RATE, 0.9, 0.5, EPSILON, true),
};

/** All are smooth, so rounding cannot flip a gradient. */
const ACTIVATIONS = {
  tanh: tf.tanh,
  softmax: x => tf.softmax(x),
  swish: x => tf.mul(x, tf.sigmoid(x)),
  centred: x => tf.tanh(tf.sub(x, tf.mul(tf.mean(x, 1, true), 0.5))),
};

class Trainer {
  results = new Map();

  constructor({optimizer, width, activations, passesWeight, isNested}, isCaptured) {
    Object.assign(this, {width, isCaptured});
    // Core finds an optimizer's slots by position, so freezing a weight works only if all have one shape.
    this.weights = Array.from({length: WEIGHT_COUNT}, (_, i) => tf.variable(this.newWeight(i)));
    this.average = tf.variable(tf.zeros([width, width]), false);
    this.optimizer = OPTIMIZERS[optimizer]();
    const loss = (x, given) => {
      const y = this.weights.reduce((h, weight, i) => ACTIVATIONS[activations[i]](tf.matMul(h, weight)), x);
      return tf.add(tf.mean(tf.squaredDifference(y, x)), tf.mean(tf.square(given)));
    };
    const plain = (x, given) => {
      const cost = this.optimizer.minimize(() => loss(x, given), true);
      this.average.assign(tf.mul(tf.add(this.average, given), 0.5));
      return cost;
    };
    const inner = isCaptured ? capture(plain) : plain;
    const outer = isCaptured && isNested ? capture((x, given) => inner(x, given)) : inner;
    this.captures = isCaptured ? [inner, outer] : [];
    this.step = ({batch, seed}) =>
      tf.tidy(() => outer(randomTensor([batch, width], seed), passesWeight ? this.weights[0] : this.newWeight(seed)));
  }

  newWeight(seed) {
    return tf.mul(randomTensor([this.width, this.width], seed), this.width ** -0.5);
  }

  /** Keeps a tensor's present value, to be read at the end. */
  note(label, tensor) {
    this.results.set(label, tf.clone(tensor));
  }

  noteState(when) {
    [...this.weights, this.average].forEach((variable, i) => this.note(`variable ${i} ${when}`, variable));
    this.note(`iterations ${when}`, tf.scalar(this.optimizer.iterations));
  }
}

const EVENTS = {
  step: {weight: 12, apply: (trainer, event, when) => trainer.note(`the loss ${when}`, trainer.step(event))},
  setRate: {weight: 3, apply: ({optimizer}, {rate}) => {
    if (optimizer.setLearningRate === undefined) optimizer.learningRate = rate;
    else optimizer.setLearningRate(rate);
  }},
  // The first weight stays trainable, because minimize needs one.
  toggleTrainable: {weight: 2, apply: ({weights}, {seed}) => {
    const weight = weights[1 + seed % (WEIGHT_COUNT - 1)];
    weight.trainable = !weight.trainable;
  }},
  assignWeight: {weight: 1, apply: (trainer, {seed}) => trainer.weights[seed % WEIGHT_COUNT].assign(trainer.newWeight(seed))},
  newVariable: {weight: 1, apply: () => void tf.variable(tf.scalar(0), false)},
  warmUp: {weight: 2, apply: (trainer, event) => trainer.isCaptured && warmUp(() => trainer.step(event))},
  restoreCheckpoint: {weight: 1, apply: async ({optimizer}) => {
    // Core cannot save Adamax.
    if (!(optimizer instanceof tf.AdamaxOptimizer) && optimizer.iterations > 0) await optimizer.setWeights(await optimizer.getWeights());
  }},
  read: {weight: 2, apply: (trainer, event, when) => {
    trainer.noteState(when);
    return trainer.average.data();
  }},
};

function generate(seed) {
  const random = new Random(seed);
  const batches = [random.pick([1, 4, 7]), random.int(1, 9)];
  const kinds = Object.entries(EVENTS).map(([kind, {weight}]) => ({kind, weight}));
  const event = kind => ({kind, batch: random.pick(batches), rate: random.pick([0, 0.01, 0.1, 0.2]), seed: random.int(0, 999)});
  return {
    optimizer: random.pick(Object.keys(OPTIMIZERS)),
    width: random.pick([2, 4, 5, 8, 33]),
    activations: Array.from({length: WEIGHT_COUNT}, () => random.pick(Object.keys(ACTIVATIONS))),
    passesWeight: random.chance(0.3),
    isNested: random.chance(0.3),
    events: [...Array.from({length: random.int(6, 16)}, () => event(random.pickByWeight(kinds).kind)), event('step')],
  };
}

async function train(training, isCaptured) {
  let trainer;
  tf.engine().startScope();
  try {
    trainer = new Trainer(training, isCaptured);
    for (const [i, event] of training.events.entries()) await EVENTS[event.kind].apply(trainer, event, `at event ${i}`);
    trainer.noteState('at the end');
    return new Map(await Promise.all([...trainer.results].map(async ([label, tensor]) =>
      [label, {shape: tensor.shape, dtype: tensor.dtype, values: await tensor.data(), tolerance: TOLERANCE}])));
  } finally {
    for (const step of trainer?.captures ?? []) step.dispose();
    trainer?.optimizer.dispose();
    tf.disposeVariables();
    tf.engine().endScope();
  }
}

function* smaller(training) {
  for (const i of training.events.keys()) yield {...training, events: training.events.toSpliced(i, 1)};
  for (const option of ['passesWeight', 'isNested'].filter(name => training[name])) yield {...training, [option]: false};
}

export const training = {
  generate,
  expected: each => train(each, false),
  actual: each => train(each, true),
  smaller,
  print: ({events, ...setup}) => [setup, ...events].map(part => JSON.stringify(part)).join('\n'),
};
