/**
 * Checks of what only some devices or browsers do. Beside what programs.js describes, a check may have `read`, which gives a
 * tensor's values, and `tolerance`.
 */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {random, randomIndices} from '../../../bench/seeded.js';
import {PROGRAM_CHECKS} from './programs.js';

export const SUBGROUP_CHECKS = Object.fromEntries(
    ['reductions of rows', 'argMax and argMin', 'softmax and layer norm', 'scans'].map(name => [name, PROGRAM_CHECKS[name]]));

/** Only a product of 2^29 multiplications uses f16 on every GPU. Its input repeats, so the cpu backend needs to do only a part. */
function repeatedProduct(shape, copies, multiply) {
  const repeat = x => tf.concat(Array(copies).fill(x));
  return {run: () => multiply(repeat(random(shape))), reference: () => repeat(multiply(random(shape))), tolerance: 2e-3};
}

export const MIXED_PRECISION_CHECKS = {
  'matrix product': repeatedProduct([13, 520], 79, x => tf.matMul(x, random([520, 1030], 1))),
  'convolution': repeatedProduct([3, 10, 10, 64], 50, x => tf.conv2d(x, random([3, 3, 64, 64], 1), 1, 'same')),
};

const readAtOnce = run => ({run, read: tensor => tensor.dataSync(), tolerance: 0});

/** A browser reads these through a canvas, to which some add noise. Negating is exact, so every bit must arrive. */
export const SYNCHRONOUS_READ_CHECKS = {
  'a few floats': readAtOnce(() => tf.neg(random([3]))),
  'many floats': readAtOnce(() => tf.neg(random([300007]))),
  'integers and booleans': readAtOnce(() => [tf.neg(randomIndices([5003], 2 ** 31)), tf.logicalNot(random([1001], 0, 'bool'))]),
};

const [HEIGHT, WIDTH] = [37, 50];
const colours = () => randomIndices([HEIGHT, WIDTH, 3], 256);

function imageData() {
  const data = new Uint8ClampedArray(HEIGHT * WIDTH * 4).fill(255);
  colours().dataSync().forEach((value, i) => data[Math.floor(i / 3) * 4 + i % 3] = value);
  return new ImageData(data, WIDTH, HEIGHT);
}

function paintedCanvas() {
  const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
  canvas.getContext('2d').putImageData(imageData(), 0, 0);
  return canvas;
}

function drawn() {
  const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
  tf.browser.draw(colours(), canvas);
  const context = new OffscreenCanvas(WIDTH, HEIGHT).getContext('2d');
  context.drawImage(canvas, 0, 0);
  const {data} = context.getImageData(0, 0, WIDTH, HEIGHT);
  return tf.tensor(Int32Array.from(data.filter((_, i) => i % 4 !== 3)), [HEIGHT, WIDTH, 3]);
}

export const PIXEL_CHECKS = {
  'fromPixels of ImageData': {run: () => tf.browser.fromPixels(imageData()), reference: colours},
  'fromPixels of an ImageBitmap': {run: async () => tf.browser.fromPixels(await createImageBitmap(imageData())), reference: colours},
  'fromPixels of a canvas': {run: () => tf.browser.fromPixels(paintedCanvas()), reference: colours},
  'draw': {run: drawn, reference: colours},
};

const replays = (step, shape) => [1, 2, 3].map(seed => step(random(shape, seed)));

/** On the cpu backend a captured function simply runs. */
export const CAPTURE_CHECKS = {
  'replays with new inputs': {run() {
    const filter = random([3, 3, 4, 8]);
    return replays(capture(x => tf.softmax(tf.mean(tf.relu(tf.conv2d(x, filter, 1, 'same')), [1, 2]))), [2, 9, 9, 4]);
  }},
  'training steps': {run() {
    const [weights, optimizer] = [tf.variable(random([12, 4])), tf.train.momentum(0.1, 0.9)];
    const step = capture(x => optimizer.minimize(() => tf.mean(tf.square(tf.matMul(x, weights))), true, [weights]));
    return [...replays(step, [16, 12]), weights];
  }},
};
