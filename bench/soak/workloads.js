/**
 * The work of a soak. `start` computes the right answers on the cpu backend, and returns:
 * - `frame(i)`, which resolves to its results and the right ones;
 * - `period`, the frames after which the same work comes round, and `settle`, the frames before caches are full.
 */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {capture} from 'tfjs-backend-webgpu-custom/node';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {modelBytes, node, noise} from '../onnx/model_writer.js';
import {random, randomValues} from '../seeded.js';
import {runFrame} from '../frames.js';
import {CUSTOM} from '../engines.js';

const CLASSES = 10;
const CONVNET = [[3, 3, 3, 8], [8], [3, 3, 8, 1], [1, 1, 8, 16], [16, CLASSES]];
const PERCEPTRON = [[8, 16], ...Array(6).fill([16, 16]), [16, 4]];
/** A prime, and several times as many batch sizes as the plan cache holds plans for. */
const MOST_ROWS = 8191;
const FRAMES_TO_FILL_CACHES = 2500;

const weightsOf = shapes => shapes.map((shape, i) => tf.tidy(() => tf.mul(random(shape, i), 0.5)));

/** Its activations are smooth, so that rounding does not steer two backends' training apart. */
function convnet([filter, bias, depthwise, pointwise, dense], images) {
  const stem = tf.tanh(tf.add(tf.conv2d(images, filter, 2, 'same'), bias));
  const block = tf.add(stem, tf.sigmoid(tf.depthwiseConv2d(stem, depthwise, 1, 'same')));
  const features = tf.tanh(tf.conv2d(tf.avgPool(block, 2, 2, 'valid'), pointwise, 1, 'same'));
  return tf.matMul(tf.mean(features, [1, 2]), dense);
}

/** Each shape twice, for a plain and a captured frame, with other values so that a stale result shows. */
function imageMakers(shapeCount) {
  return Array.from({length: 2 * shapeCount}, (_, i) => {
    const n = i >> 1;
    const shape = [1 + n % 4, 12 + n % 7 * 4, 12 + n % 11 * 3, 3];
    const values = randomValues(tf.util.sizeFromShape(shape), i);
    return () => tf.tensor(values, shape);
  });
}

/** `build` makes a model on the active backend, and returns its frame function. Runs a period on the cpu backend first. */
async function checkedAgainstCpu(period, build) {
  await tf.setBackend('cpu');
  const onCpu = build();
  const references = [];
  for (let i = 0; i < period; i++) references.push(await onCpu(i));
  tf.disposeVariables();
  await tf.setBackend(CUSTOM);
  const onGpu = build();
  return {period, settle: period, frame: async i => [await onGpu(i % period), references[i % period]]};
}

function plainAndCaptured(fn) {
  return [input => tf.tidy(() => fn(input)), capture(fn)];
}

export function startInference(shapeCount) {
  const inputs = imageMakers(shapeCount);
  return checkedAgainstCpu(inputs.length, () => {
    const weights = weightsOf(CONVNET);
    const ways = plainAndCaptured(images => tf.softmax(convnet(weights, images)));
    return i => runFrame(ways[i % 2], inputs[i]);
  });
}

/** Each period starts from the same weights and optimizer state, so that every loss is known. */
export function startTraining(shapeCount) {
  const inputs = imageMakers(shapeCount);
  return checkedAgainstCpu(inputs.length, () => {
    const weights = weightsOf(CONVNET).map(weight => tf.variable(weight));
    const optimizer = tf.train.adam(0.01);
    const loss = images => {
      const labels = tf.oneHot(tf.range(0, images.shape[0], 1, 'int32'), CLASSES);
      return tf.losses.softmaxCrossEntropy(labels, convnet(weights, images));
    };
    const ways = plainAndCaptured(images => optimizer.minimize(() => loss(images), true, weights));
    // The first step makes the optimizer's variables.
    tf.tidy(() => void ways[0](inputs[0]()));
    const start = Object.values(tf.engine().registeredVariables).map(variable => [variable, tf.clone(variable)]);
    return i => {
      if (i === 0) for (const [variable, value] of start) variable.assign(value);
      return runFrame(ways[i % 2], inputs[i]);
    };
  });
}

/** Every frame has a batch size whose plan is not cached. Rows are independent, so one reference serves them all. */
export async function startNewShapes() {
  const [[features], [, outputs]] = [PERCEPTRON[0], PERCEPTRON.at(-1)];
  const table = randomValues(MOST_ROWS * features);
  const build = () => {
    const weights = weightsOf(PERCEPTRON);
    const predict = input => tf.tidy(() => weights.reduce((x, weight) => tf.tanh(tf.matMul(x, weight)), input));
    return rows => runFrame(predict, () => tf.tensor(table.subarray(0, rows * features), [rows, features]));
  };
  await tf.setBackend('cpu');
  const [reference] = await build()(MOST_ROWS);
  await tf.setBackend(CUSTOM);
  const onGpu = build();
  return {
    period: 1,
    settle: FRAMES_TO_FILL_CACHES,
    async frame(i) {
      // A step near the golden ratio spreads any run of frames evenly over the sizes.
      const rows = 1 + i * 5062 % MOST_ROWS;
      return [await onGpu(rows), [reference.subarray(0, rows * outputs)]];
    },
  };
}

/** An ONNX model whose every frame has a shape that it has not seen. Positions are independent, so one reference serves them all. */
export async function startNewOnnxShapes() {
  const [[features], [, outputs]] = [PERCEPTRON[0], PERCEPTRON.at(-1)];
  const [batches, lengths] = [149, 151];
  const table = randomValues(batches * lengths * features);
  const bytes = modelBytes({
    inputs: {x0: {type: 'float32', shape: ['batch', 'length', features]}},
    weights: Object.fromEntries(PERCEPTRON.map((shape, i) => [`w${i}`, noise(shape, i)])),
    nodes: PERCEPTRON.flatMap((_, i) => [node('MatMul', [`x${i}`, `w${i}`], `p${i}`), node('Softmax', [`p${i}`], `x${i + 1}`)]),
    outputs: {[`x${PERCEPTRON.length}`]: 'float32'},
  });
  const build = async backend => {
    await tf.setBackend(backend);
    const model = await loadOnnxModel(bytes);
    return (batch, length) => runFrame(x0 => Object.values(model.execute({x0})),
        () => tf.tensor(table.subarray(0, batch * length * features), [batch, length, features]));
  };
  const [reference] = await (await build('cpu'))(batches, lengths);
  const onGpu = await build(CUSTOM);
  return {
    period: 1,
    settle: FRAMES_TO_FILL_CACHES,
    async frame(i) {
      // The two primes give every pair once.
      const [batch, length] = [1 + i * 92 % batches, 1 + i * 93 % lengths];
      return [await onGpu(batch, length), [reference.subarray(0, batch * length * outputs)]];
    },
  };
}
