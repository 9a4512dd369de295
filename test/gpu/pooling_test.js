import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, countWork, describeOnBothDevices, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {withGradients} from '../support/gradients.js';
import {forAll, random} from '../support/inputs.js';
import {inputShape, perAxis, windows} from '../support/windows.js';

const PADS_3D = {pads: ['same', 'valid', 'number']};
const [INT_MIN, INT_MAX] = [-(2 ** 31), 2 ** 31 - 1];

/** Small whole numbers, so that windows hold ties and sums are exact. */
function tied(shape, seed = 0) {
  return tf.cast(random(shape, seed, 'int32'), 'float32');
}

function cycle(values, shape, dtype = 'float32') {
  return tf.tensor(Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => values[i % values.length]), shape, dtype);
}

/** The cpu backend misplaces this gradient unless the window is as high as it is wide. */
function maxPool3dGradient(x, dy, info) {
  const dx = tf.buffer(x.shape);
  const {front, top, left} = info.padInfo;
  dy.values.forEach((share, index) => {
    const [batch, depth, row, column, channel] = dy.indexToLoc(index);
    let best = null;
    for (let tap = 0; tap < info.filterDepth * info.filterHeight * info.filterWidth; tap++) {
      const at = [
        batch, depth * info.strideDepth - front + Math.floor(tap / info.filterWidth / info.filterHeight),
        row * info.strideHeight - top + Math.floor(tap / info.filterWidth) % info.filterHeight,
        column * info.strideWidth - left + tap % info.filterWidth, channel,
      ];
      if (at.every((coord, axis) => coord >= 0 && coord < x.shape[axis]) && (best === null || x.get(...at) >= x.get(...best))) best = at;
    }
    if (best !== null) dx.set(dx.get(...best) + share, ...best);
  });
  return dx.values;
}

describeOnBothDevices('pooling', () => {
  it('pools in two dimensions, with gradients', () => forAll(windows(2), window => expectSameAsCpu(() =>
    [tf.maxPool, tf.avgPool].flatMap(pool =>
      withGradients(x => pool(x, window.filter, window.strides, window.pad), [tied(inputShape(window))]))), 8));

  it('pools in three dimensions, with the average\'s gradient', () => forAll(windows(3, PADS_3D), window => expectSameAsCpu(() => {
    const {filter, strides, pad} = window;
    const x = tied(inputShape(window));
    return [tf.maxPool3d(x, filter, strides, pad), ...withGradients(input => tf.avgPool3d(input, filter, strides, pad), [x])];
  }), 4));

  it('gives a volume\'s gradient to the last maximum', () => forAll(windows(3, PADS_3D), async window => {
    const {filter, strides, pad} = window;
    const info = tf.backend_util.computePool3DInfo(inputShape(window), filter, strides, 1, pad);
    const [x, dy] = [tied(info.inShape), random(info.outShape, 1)];
    const dx = tf.grad(input => tf.maxPool3d(input, filter, strides, pad))(x, dy);
    assertValues(await dx.data(), maxPool3dGradient(await x.buffer(), await dy.buffer(), info), 1e-5);
  }, 4));

  it('finds the index of each maximum', () =>
    forAll(fc.tuple(windows(2, {pads: ['same', 'valid']}), fc.constantFrom('float32', 'int32'), fc.boolean()), ([window, dtype, inBatch]) =>
      expectSameAsCpu(() => {
        const x = random(inputShape(window), 0, dtype);
        return Object.values(tf.maxPoolWithArgmax(x, window.filter, window.strides, window.pad, inBatch));
      }), 5));

  it('dilates, with gradients', () => forAll(fc.tuple(windows(2, {pads: ['same', 'valid']}), perAxis(2, 1, 2)), ([window, dilations]) => {
    const {size, filter, strides, pad, channels} = window;
    // Otherwise a window can miss the image, and the cpu backend has no right value for that.
    fc.pre(size.every((length, i) => length > (filter[i] - 1) * dilations[i]));
    return expectSameAsCpu(() =>
      withGradients((x, w) => tf.dilation2d(x, w, strides, pad, dilations), [tied(inputShape(window)), tied([...filter, channels], 1)]));
  }, 6));
});

describeOnGpu('pooling', {}, () => {
  it('handles windows that cover the image, or most of it', () => expectSameAsCpu(() => [
    ...[[11, 1, 'valid'], [9, 1, 'same']].flatMap(args =>
      [tf.maxPool, tf.avgPool].flatMap(pool => withGradients(x => pool(x, ...args), [tied([2, 11, 11, 5])]))),
    ...withGradients(x => tf.maxPool3d(x, 4, 1, 'valid'), [tied([2, 4, 4, 4, 4])]),
  ]));

  it('takes the gradient of a huge global window in linear time', async () => {
    const side = 700;
    const x = tf.reshape(tf.pad(tf.ones([1]), [[12345, side * side - 12346]]), [1, side, side, 1]);
    const [max, average] = [tf.maxPool, tf.avgPool].map(pool => tf.grad(input => pool(input, side, 1, 'valid'))(x));
    assertValues(await max.data(), await x.data());
    assertValues(await tf.mul(average, side * side).data(), new Array(side * side).fill(1), 1e-5);
  });

  it('treats NaN and infinities as the cpu backend does', () => expectSameAsCpu(() =>
    [[-Infinity], [NaN], [-1e30], [1, NaN, -Infinity, 3, Infinity, -0, 0]].flatMap(values => {
      const x = cycle(values, [1, 7, 7, 4]);
      return [
        ...[[3, 2, 'same'], [7, 1, 'valid']].flatMap(args => withGradients(input => tf.maxPool(input, ...args), [x])),
        ...withGradients(input => tf.maxPool3d(input, 2, 2, 'valid'), [cycle(values, [1, 4, 4, 4, 4])]),
        tf.maxPoolWithArgmax(x, 3, 2, 'same').indexes,
        tf.avgPool(x, 3, 2, 'same'),
      ];
    })));

  it('keeps an infinite gradient away from the elements that lost', () =>
    expectSameAsCpu(() => tf.grad(x => tf.maxPool(x, 3, 2, 'same'))(tied([1, 7, 7, 4]), cycle([Infinity, NaN, 1], [1, 4, 4, 4]))));

  it('is exact over the whole int32 range', async () => {
    const x = tf.tensor4d([INT_MIN, INT_MIN, INT_MAX - 1, INT_MAX, 16777217, 16777216], [1, 1, 6, 1], 'int32');
    const {result, indexes} = tf.maxPoolWithArgmax(x, [1, 2], [1, 2], 'valid');
    assertValues(await result.data(), [INT_MIN, INT_MAX, 16777217]);
    assertValues(await indexes.data(), [0, 3, 4]);
    const dilated = tf.dilation2d(x, tf.tensor3d([-1, 0], [1, 2, 1], 'int32'), [1, 2], 'valid');
    assertValues(await dilated.data(), [INT_MIN, INT_MAX, 16777216]);
  });

  it('dilates values of any size', async () => {
    const x = tf.tensor4d([-1e30, -2e30, -Infinity, -Infinity, NaN, 2], [1, 1, 6, 1]);
    assertValues(await tf.dilation2d(x, tf.zeros([1, 2, 1]), [1, 2], 'valid').data(), [Math.fround(-1e30), -Infinity, 2]);
  });

  it('follows dy where a rounding mode added outputs', async () => {
    const [x, dy] = [tf.tensor3d([1, 5, 3, 0, 0, 0, 2, 1, 1], [3, 3, 1]), tf.tensor3d([4, 8, 12, 16], [2, 2, 1])];
    const gradientOf = pool => tf.grad(input => pool(input, 2, 2, 0, 'ceil'))(x, dy).data();
    assertValues(await gradientOf(tf.maxPool), [0, 4, 8, 0, 0, 0, 12, 0, 16]);
    assertValues(await gradientOf(tf.avgPool), [1, 1, 2, 1, 1, 2, 3, 3, 4]);
  });

  it('takes empty tensors', async () => {
    for (const pool of [tf.maxPool, tf.avgPool]) {
      await expectSameAsCpu(() => withGradients(x => pool(x, 2, 2, 'valid'), [tf.zeros([0, 4, 4, 3])]));
      await expectSameAsCpu(() => withGradients(x => pool(x, 2, 2, 'valid'), [tied([2, 1, 4, 3])]));
    }
  });

  it('takes one dispatch for the gradient of a small window', async () => {
    const [x, dy, y] = [random([2, 8, 8, 8]), random([2, 4, 4, 8], 1), random([2, 4, 4, 8], 2)];
    for (const filterSize of [2, 3]) {
      const attrs = {filterSize, strides: 2, pad: 'same'};
      expect((await countWork(() => tf.engine().runKernel(tf.MaxPoolGrad, {dy, input: x, output: y}, attrs))).dispatches).toBe(1);
    }
  });

  it('names a gradient of the wrong shape', () => {
    const inputs = {dy: tf.ones([1, 4, 4, 1]), input: tf.ones([1, 4, 4, 1])};
    expect(() => tf.engine().runKernel(tf.MaxPoolGrad, inputs, {filterSize: 2, strides: 2, pad: 'valid'}))
        .toThrowError(/dy has shape \[1,4,4,1\], not \[1,2,2,1\]/);
  });
});
