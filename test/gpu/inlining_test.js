/** The rewrites of a replayed plan, against the same ops unfused. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {assertSameResults, BACKEND, countWork, describeOnBothDevices, resultsOn} from '../support/backends.js';
import {forAll, random} from '../support/inputs.js';

/** Gives the number of dispatches in a replay. An input is a shape, or a function that makes it. */
async function replayed(inputs, build) {
  const run = fn => () => fn(...inputs.map((input, i) => Array.isArray(input) ? random(input, i) : input()));
  const step = capture(build);
  await warmUp(() => tf.tidy(run(step)));
  let got;
  const {dispatches} = await countWork(async () => got = await resultsOn(BACKEND, run(step)));
  step.dispose();
  assertSameResults(got, await resultsOn('cpu', run(build)), 1e-4);
  return dispatches;
}

const pointwise = (x, filter) => tf.conv2d(x, filter, 1, 'same');
const padChannels = (x, count) => x.pad([[0, 0], [0, 0], [0, 0], [0, count]]);
const integers = (shape, seed) => () => tf.tensor(random(shape, seed).dataSync().map(value => Math.round(value * 9)), shape, 'int32');

const ONE_DISPATCH = {
  'a 5x5 depthwise convolution with bias and activation, and a 1x1': [[[2, 7, 6, 8], [5, 5, 8, 1], [8], [1, 1, 8, 12]], (x, w, bias, v) =>
    pointwise(tf.depthwiseConv2d(x, w, 2, 'same').add(bias).relu6(), v).relu()],
  'a dilated depthwise convolution of a padded input, and a 1x1 to 7 channels': [[[1, 9, 5, 12], [3, 2, 12, 1], [1, 1, 12, 7]], (x, w, v) =>
    pointwise(tf.depthwiseConv2d(x.pad([[0, 0], [1, 2], [0, 1], [0, 0]]), w, 1, 'valid', 'NHWC', 2), v)],
  'a depthwise convolution whose activation reads it three times, and a 1x1': [[[1, 5, 5, 8], [3, 3, 8, 1], [1, 1, 8, 1]], (x, w, v) => {
    const y = tf.depthwiseConv2d(x, w, 1, 'same');
    return pointwise(y.relu().add(y.sub(y.abs()).mul(0.1)), v);
  }],
  'a resize and a 1x1': [[[2, 3, 5, 8], [1, 1, 8, 20]], (x, v) => pointwise(tf.image.resizeBilinear(x, [7, 9], false, true), v)],
  'a resize of three channels and a dense layer': [[[3, 3, 5, 3], [24, 5]], (x, v) =>
    tf.image.resizeNearestNeighbor(x, [2, 4], true).reshape([3, 24]).matMul(v)],
  'an average pool and a 1x1': [[[1, 7, 7, 4], [1, 1, 4, 6]], (x, v) => pointwise(tf.avgPool(x, 3, 2, 'same'), v)],
  'a concat of odd parts and a transposed matrix': [[[9, 5], [9, 1], [9, 6], [10, 12]], (a, b, c, v) =>
    tf.concat([a, b, c], 1).matMul(v, false, true)],
  'a concat of integers and a matrix': [[integers([5, 4], 1), integers([5, 8], 2), integers([12, 3], 3)], (a, b, v) =>
    tf.concat([a, b], 1).matMul(v)],
  'two tiny dense layers': [[[3, 36], [36, 12], [12], [12, 7]], (x, w, bias, v) => x.matMul(w).add(bias).relu().matMul(v).sigmoid()],
  'two tiny dense layers of integers': [[integers([1, 4], 1), integers([4, 8], 2), integers([8, 4], 3)], (x, w, v) =>
    x.matMul(w).matMul(v)],
  'two pools that are added, and a 1x1': [[[1, 6, 6, 8], [1, 1, 8, 8]], (x, v) =>
    pointwise(tf.maxPool(x, 2, 2, 'valid').add(tf.avgPool(x, 2, 2, 'valid')), v)],
  'a block with a pooled and padded shortcut': [[[1, 9, 7, 8], [3, 3, 8, 1], [1, 1, 8, 16]], (x, w, v) =>
    pointwise(tf.depthwiseConv2d(x, w, 2, 'same'), v).add(padChannels(tf.maxPool(x, 2, 2, 'same'), 8)).relu()],
  'a shortcut of four channels padded to seven': [[[1, 6, 6, 4], [3, 3, 4, 7]], (x, w) =>
    padChannels(tf.maxPool(x, 2, 2, 'same'), 3).add(tf.conv2d(x, w, 2, 'same'))],
  'a level of a feature pyramid': [[[1, 3, 2, 5], [1, 5, 3, 6], [1, 1, 6, 5]], (top, side, v) =>
    tf.image.resizeBilinear(top, [5, 3]).add(pointwise(side, v))],
  'a resize of an odd size that is added to elementwise work': [[[1, 2, 2, 3], [1, 3, 3, 3]], (x, y) =>
    tf.image.resizeBilinear(x, [3, 3]).add(y.exp())],
};

const LAYERED = [2, 3, 5, 8];
const channels = (x, first, count) => x.slice([0, 0, 0, first], [-1, -1, -1, count]);
/** Each makes a tensor of that shape from two others. */
const LAYERS = [
  (a, b, {square}) => pointwise(a, square),
  (a, b, {taps}) => tf.depthwiseConv2d(a, taps, 1, 'same'),
  (a, b, {wide}) => pointwise(tf.concat([a, b.tanh()], 3), wide),
  (a, b, {square}) => a.mul(pointwise(pointwise(b.mean([1, 2], true), square).relu(), square).sigmoid()),
  a => tf.avgPool(a, 3, 1, 'same'),
  a => tf.image.resizeBilinear(a.slice([0, 0, 0], [2, 2, 2]), [3, 5]),
  (a, b) => tf.concat([channels(a, 0, 3), channels(b, 3, 5)], 3),
  (a, b) => a.add(tf.maxPool(b, 2, 1, 'valid').pad([[0, 0], [1, 0], [0, 1], [0, 0]], 0.5)),
  (a, b) => a.add(b),
  (a, b) => a.sub(b.mean(-1, true)),
  a => a.transpose([0, 1, 3, 2]).reshape(LAYERED),
];

describeOnBothDevices('a replay', () => {
  for (const [name, [inputs, build]] of Object.entries(ONE_DISPATCH)) {
    it(`makes one dispatch of ${name}`, async () => expect(await replayed(inputs, build)).toBe(1));
  }

  it('makes three dispatches of a squeeze-and-excite block and the 1x1 after it', async () => {
    expect(await replayed([[2, 5, 3, 12], [1, 1, 12, 4], [1, 1, 4, 12], [1, 1, 12, 8]], (x, squeeze, excite, v) =>
      pointwise(x.mul(pointwise(pointwise(x.mean([1, 2], true), squeeze).relu(), excite).sigmoid()), v))).toBe(3);
  });

  it('still gives a depthwise result that is also an output', async () => {
    expect(await replayed([[1, 4, 4, 8], [3, 3, 8, 1], [1, 1, 8, 8]], (x, w, v) => {
      const y = tf.depthwiseConv2d(x, w, 1, 'same');
      return [y, pointwise(y, v)];
    })).toBe(2);
  });

  it('joins more parts than a dispatch can bind beside a matrix', async () => {
    const parts = new Array(tf.backend().graph.profile.maxBindings - 1).fill([3, 4]);
    expect(await replayed([[parts.length * 4, 5], ...parts], (v, ...rest) => tf.concat(rest, 1).matMul(v))).toBe(2);
  });

  it('keeps an infinity within its own pixel', async () => {
    const spoiled = () => tf.tensor(Float32Array.from({length: 5 * 8}, (_, i) => i === 0 ? Infinity : i), [1, 5, 1, 8]);
    expect(await replayed([spoiled, () => tf.ones([1, 3, 8, 1]), () => tf.ones([1, 1, 8, 3])], (x, w, v) =>
      pointwise(tf.depthwiseConv2d(x, w, 1, 'same'), v))).toBe(1);
  });

  it('gives the values of any mix of such layers', () => {
    const line = fc.tuple(fc.constantFrom(...LAYERS), fc.nat(4), fc.nat(7));
    const weights = [[1, 1, 8, 8], [3, 3, 8, 1], [1, 1, 16, 8]].map((shape, i) => () => random(shape, i + 1).mul(0.4));
    return forAll(fc.array(line, {minLength: 3, maxLength: 10, size: 'max'}), async lines => {
      await replayed([LAYERED, ...weights], (x, square, taps, wide) => {
        const made = [x];
        for (const [layer, back] of lines) made.push(layer(made.at(-1), made.at(-1 - back % made.length), {square, taps, wide}));
        return made.slice(1).filter((_, i) => lines[i][2] === 7 || i === lines.length - 1);
      });
    });
  });

  it('multiplies what it has staged at any size', () => {
    const size = (...sizes) => fc.constantFrom(...sizes);
    return forAll(fc.tuple(size(1, 2, 5, 37, 130, 523), size(1, 3, 17, 70), size(1, 4, 13, 96, 258)), ([rows, quads, columns]) =>
      replayed([[rows, quads * 3], [rows, quads], [quads * 4, columns]], (a, b, v) => tf.concat([a, b], 1).matMul(v)).then(() => true));
  });
});
