/** One `trainOnBatch` of tfjs-layers with Adam, and the same step captured around `minimize`. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {layers, metrics, sequential} from '@tensorflow/tfjs-layers';
import {capture} from 'tfjs-backend-webgpu-custom';
import {random, randomIndices} from '../seeded.js';
import {CUSTOM} from '../backend_names.js';
import {medianMs} from '../timing.js';

/** The losses after the first depend on the gradients and the updates. */
const CHECKED_STEPS = 3;
const TOLERANCE = 1e-2;

function convnet() {
  const block = (filters, more) => [
    layers.conv2d({filters, kernelSize: 3, padding: 'same', activation: 'relu', ...more}),
    layers.batchNormalization(),
    layers.maxPooling2d({poolSize: 2}),
  ];
  return [...block(32, {inputShape: [28, 28, 1]}), ...block(64), layers.flatten(), layers.dense({units: 128, activation: 'relu'})];
}

function lstm() {
  return [layers.lstm({units: 128, inputShape: [32, 64], recurrentInitializer: 'glorotUniform'})];
}

function prepare(makeLayers, batch) {
  const model = sequential({layers: [...makeLayers(), layers.dense({units: 10, activation: 'softmax'})]});
  // The same starting weights on every backend.
  model.weights.filter(({name}) => name.includes('kernel')).forEach((weight, i) => tf.tidy(() => {
    const fanIn = tf.util.sizeFromShape(weight.shape.slice(0, -1));
    weight.write(tf.mul(random(weight.shape, i), fanIn ** -0.5));
  }));
  const optimizer = tf.train.adam();
  model.compile({optimizer, loss: 'categoricalCrossentropy'});
  const x = random([batch, ...model.inputs[0].shape.slice(1)], 100);
  const y = tf.tidy(() => tf.cast(tf.oneHot(randomIndices([batch], 10), 10), 'float32'));
  return {model, optimizer, x, y};
}

async function losses(step) {
  const values = [];
  while (values.length < CHECKED_STEPS) values.push(await step());
  return values;
}

function trainingSteps(makeLayers, batch) {
  return {
    eager() {
      const {model, x, y} = prepare(makeLayers, batch);
      return () => model.trainOnBatch(x, y);
    },
    captured() {
      const {model, optimizer, x, y} = prepare(makeLayers, batch);
      const variables = model.trainableWeights.map(weight => weight.read());
      const step = capture((inputs, labels) => optimizer.minimize(
          () => tf.mean(metrics.categoricalCrossentropy(labels, model.apply(inputs, {training: true}))), true, variables));
      return async () => {
        const loss = step(x, y);
        const [value] = await loss.data();
        loss.dispose();
        return value;
      };
    },
  };
}

function trainingRow(name, steps) {
  return {
    group: 'training',
    name,
    steps,
    needsOwnProcess: true,
    reference: () => losses(steps.eager()),
    async measure(engine, {budgetMs, reference}) {
      const checked = async step => {
        const error = Math.max(...(await losses(step)).map((loss, i) => Math.abs(loss / reference[i] - 1)));
        if (!(error <= TOLERANCE)) throw new Error(`wrong losses, off by ${error}`);
        return error;
      };
      const step = steps.eager();
      const result = {error: await checked(step), ms: await medianMs(step, budgetMs * 3), peakBytes: engine.memory.peakBytes};
      if (engine.name === CUSTOM) {
        const captured = steps.captured();
        await checked(captured);
        result.capturedMs = await medianMs(captured, budgetMs, {warmUpMs: budgetMs, part: 'captured'});
      }
      return result;
    },
    async rehearse(engine, {heading}) {
      for (const [kind, start] of Object.entries(steps)) {
        const step = start();
        for (let i = 1; i <= CHECKED_STEPS; i++) {
          heading(`${kind} step ${i}`);
          await step();
        }
      }
    },
  };
}

export const TRAINING_ROWS = [
  trainingRow('convnet, batch 128', trainingSteps(convnet, 128)),
  trainingRow('LSTM, batch 64', trainingSteps(lstm, 64)),
];
