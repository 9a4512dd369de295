/** One `trainOnBatch` of tfjs-layers with Adam, plain and accelerated, and the same step captured around `minimize`. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {layers, metrics, sequential} from '@tensorflow/tfjs-layers';
import * as custom from 'tfjs-backend-webgpu-custom';
import {random, randomIndices} from '../seeded.js';
import {CUSTOM} from '../backend_names.js';
import {runUntilReplaying} from '../replaying.js';
import {medianMs} from '../timing.js';

/** The losses after the first depend on the gradients and the updates. */
const CHECKED_STEPS = 3;
const TOLERANCE = 1e-2;
/** How far dropout may move the first loss. */
const DROPOUT_TOLERANCE = 0.1;
/** A batch that repeats these few has their losses, which the cpu backend can afford. */
const DISTINCT_SAMPLES = 4;

function convnet() {
  const block = (filters, more) => [
    layers.conv2d({filters, kernelSize: 3, padding: 'same', activation: 'relu', ...more}),
    layers.batchNormalization(),
    layers.maxPooling2d({poolSize: 2}),
  ];
  return [...block(32, {inputShape: [28, 28, 1]}), ...block(64), layers.flatten(), layers.dense({units: 128, activation: 'relu'})];
}

function dropoutConvnet(hasDropout) {
  const dropout = rate => layers.dropout({rate: hasDropout ? rate : 0});
  return [
    layers.conv2d({filters: 32, kernelSize: 3, activation: 'relu', inputShape: [28, 28, 1]}),
    layers.conv2d({filters: 64, kernelSize: 3, activation: 'relu'}),
    layers.maxPooling2d({poolSize: 2}), dropout(0.25), layers.flatten(), layers.dense({units: 128, activation: 'relu'}), dropout(0.5),
  ];
}

function lstm() {
  return [layers.lstm({units: 128, inputShape: [32, 64], recurrentInitializer: 'glorotUniform'})];
}

function prepare(makeLayers, batch, samples = batch) {
  const model = sequential({layers: [...makeLayers(), layers.dense({units: 10, activation: 'softmax'})]});
  // The same starting weights on every backend.
  model.weights.filter(({name}) => name.includes('kernel')).forEach((weight, i) => tf.tidy(() => {
    const fanIn = tf.util.sizeFromShape(weight.shape.slice(0, -1));
    weight.write(tf.mul(random(weight.shape, i), fanIn ** -0.5));
  }));
  const optimizer = tf.train.adam();
  model.compile({optimizer, loss: 'categoricalCrossentropy'});
  const repeated = make => tf.tidy(() => tf.concat(new Array(batch / samples).fill(make())));
  const x = repeated(() => random([samples, ...model.inputs[0].shape.slice(1)], 100));
  const y = repeated(() => tf.cast(tf.oneHot(randomIndices([samples], 10), 10), 'float32'));
  return {model, optimizer, x, y};
}

async function losses(step) {
  const values = [];
  while (values.length < CHECKED_STEPS) values.push(await step());
  return values;
}

function stepOf({model, x, y}) {
  return Object.assign(() => model.trainOnBatch(x, y), {model});
}

function accelerated(step) {
  custom.accelerate(step.model);
  return step;
}

/** A version that the benchmark is given as `--source` may have no `accelerate`. */
function replaysTraining(engine) {
  return engine.name === CUSTOM && 'accelerate' in custom;
}

async function replayMs(step, budgetMs) {
  await runUntilReplaying([step.model], step);
  return medianMs(step, budgetMs, {warmUpMs: budgetMs, part: 'accelerated'});
}

async function checkedError(step, reference) {
  const error = Math.max(...(await losses(step)).map((loss, i) => Math.abs(loss / reference[i] - 1)));
  if (!(error <= TOLERANCE)) throw new Error(`wrong losses, off by ${error}`);
  return error;
}

async function rehearseSteps(steps, heading) {
  for (const [kind, start] of Object.entries(steps)) {
    const step = start();
    for (let i = 1; i <= CHECKED_STEPS; i++) {
      heading(`${kind} step ${i}`);
      await step();
    }
  }
}

function trainingSteps(makeLayers, batch) {
  return {
    eager: () => stepOf(prepare(makeLayers, batch)),
    captured() {
      const {model, optimizer, x, y} = prepare(makeLayers, batch);
      const variables = model.trainableWeights.map(weight => weight.read());
      const step = custom.capture((inputs, labels) => optimizer.minimize(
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
    tolerance: TOLERANCE,
    reference: () => losses(steps.eager()),
    async measure(engine, {budgetMs, reference}) {
      const step = steps.eager();
      const error = await checkedError(step, reference);
      const result = {error, ms: await medianMs(step, budgetMs * 3), peakBytes: engine.memory.peakBytes};
      if (engine.name === CUSTOM) {
        const captured = steps.captured();
        await checkedError(captured, reference);
        result.capturedMs = await medianMs(captured, budgetMs, {warmUpMs: budgetMs, part: 'captured'});
      }
      if (replaysTraining(engine)) {
        const replayed = accelerated(steps.eager());
        await checkedError(replayed, reference);
        result.acceleratedMs = await replayMs(replayed, budgetMs);
      }
      return result;
    },
    rehearse: (engine, {heading}) => rehearseSteps(steps, heading),
  };
}

/** Masks differ between generators, so the exact losses are checked with a rate of 0. `capture` refuses TF.js's dropout. */
function dropoutRow(name, batch) {
  const start = (hasDropout, size = batch) => stepOf(prepare(() => dropoutConvnet(hasDropout), size, DISTINCT_SAMPLES));
  return {
    group: 'training',
    name,
    needsOwnProcess: true,
    tolerance: TOLERANCE,
    reference: () => losses(start(false, DISTINCT_SAMPLES)),
    async measure(engine, {budgetMs, reference}) {
      const checked = async wrap => {
        const exact = wrap(start(false));
        const error = await checkedError(exact, reference);
        exact.model.optimizer.dispose();
        exact.model.dispose();
        const step = wrap(start(true));
        const noisy = await losses(step);
        const learns = Math.abs(noisy[0] / reference[0] - 1) <= DROPOUT_TOLERANCE && noisy.at(-1) < noisy[0];
        if (!learns) throw new Error(`wrong losses with dropout: ${noisy}`);
        return {error, step};
      };
      const {error, step} = await checked(plain => plain);
      const result = {error, ms: await medianMs(step, budgetMs * 3), peakBytes: engine.memory.peakBytes};
      if (replaysTraining(engine)) result.acceleratedMs = await replayMs((await checked(accelerated)).step, budgetMs);
      return result;
    },
    rehearse: (engine, {heading}) => rehearseSteps({eager: () => start(true), accelerated: () => accelerated(start(true))}, heading),
  };
}

export const TRAINING_ROWS = [
  trainingRow('convnet, batch 128', trainingSteps(convnet, 128)),
  trainingRow('LSTM, batch 64', trainingSteps(lstm, 64)),
  dropoutRow('convnet with dropout, batch 128', 128),
];
