import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {
  assertSameResults, assertValues, BACKEND, describeOnBothDevices, describeOnGpu, expectSameAsCpu, resultsOn,
} from '../support/backends.js';
import {withGradients} from '../support/gradients.js';
import {groupedConv} from '../support/grouped_conv.js';
import {forAll, random} from '../support/inputs.js';
import {channelCounts, inputShape, windows} from '../support/windows.js';

const PADS_3D = ['same', 'valid'];
const formats = fc.constantFrom('NHWC', 'NCHW');
const multipliers = fc.constantFrom(1, 1, 2, 3, 4);
const activations = fc.constantFrom('linear', 'relu', 'relu6', 'elu', 'prelu', 'leakyrelu', 'sigmoid');

function operands(window, outputs, format = 'NHWC') {
  const {batch, size, filter, channels} = window;
  return [random(format === 'NCHW' ? [batch, channels, ...size] : inputShape(window)), random([...filter, channels, outputs], 1)];
}

function padFor(format, pad) {
  return format === 'NCHW' && Array.isArray(pad) ? [pad[0], pad[3], pad[1], pad[2]] : pad;
}

function fusedOptions(activation, channels) {
  const preluActivationWeights = activation === 'prelu' ? random([channels], 3) : undefined;
  return {bias: random([channels], 2), activation, preluActivationWeights, leakyreluAlpha: 0.1};
}

describeOnBothDevices('convolution', () => {
  it('convolves and activates in two dimensions', () => forAll(
      fc.tuple(windows(2, {dilated: true}), channelCounts, formats, activations), ([window, outputs, dataFormat, activation]) =>
        expectSameAsCpu(() => {
          const {strides, dilations} = window;
          const [x, filter] = operands(window, outputs, dataFormat);
          const pad = padFor(dataFormat, window.pad);
          return [
            tf.conv2d(x, filter, strides, pad, dataFormat, dilations),
            tf.fused.conv2d({x, filter, strides, pad, dataFormat, dilations, ...fusedOptions(activation, outputs)}),
          ];
        }), 6));

  it('has the gradients of conv2d', () => forAll(fc.tuple(windows(2), channelCounts, formats), ([window, outputs, format]) =>
    expectSameAsCpu(() =>
      withGradients((x, w) => tf.conv2d(x, w, window.strides, padFor(format, window.pad), format), operands(window, outputs, format))), 5));

  it('convolves volumes', () => forAll(fc.tuple(windows(3, {pads: PADS_3D, dilated: true}), channelCounts), ([window, outputs]) =>
    expectSameAsCpu(() => tf.conv3d(...operands(window, outputs), window.strides, window.pad, 'NDHWC', window.dilations)), 3));

  it('has the gradients of conv3d', () => forAll(fc.tuple(windows(3, {pads: PADS_3D}), channelCounts), ([window, outputs]) =>
    expectSameAsCpu(() => withGradients((x, w) => tf.conv3d(x, w, window.strides, window.pad), operands(window, outputs))), 2));

  it('transposes', () => forAll(fc.tuple(fc.oneof(windows(2), windows(3, {pads: PADS_3D})), channelCounts), ([window, outputs]) =>
    expectSameAsCpu(() => {
      const {size, strides, pad} = window;
      const [x, filter] = operands(window, outputs);
      const [infoOf, transposed] = size.length === 2 ? [tf.backend_util.computeConv2DInfo, tf.conv2dTranspose] :
                                                       [tf.backend_util.computeConv3DInfo, tf.conv3dTranspose];
      return transposed(random(infoOf(x.shape, filter.shape, strides, 1, pad).outShape), filter, x.shape, strides, pad);
    }), 4));

  it('convolves and activates depthwise', () => forAll(
      fc.tuple(windows(2, {dilated: true, maxFilter: 6}), multipliers, activations), ([window, multiplier, activation]) =>
        expectSameAsCpu(() => {
          const {strides, dilations, pad, channels} = window;
          const [x, filter] = operands(window, multiplier);
          return [
            tf.depthwiseConv2d(x, filter, strides, pad, 'NHWC', dilations),
            tf.fused.depthwiseConv2d({x, filter, strides, pad, dilations, ...fusedOptions(activation, channels * multiplier)}),
          ];
        }), 5));

  it('has the depthwise gradients', () => forAll(fc.tuple(windows(2), multipliers), ([window, multiplier]) =>
    expectSameAsCpu(() => withGradients((x, w) => tf.depthwiseConv2d(x, w, window.strides, window.pad), operands(window, multiplier))), 6));
});

describeOnGpu('convolution', {}, () => {
  it('has the gradients of layers that are large enough to be tiled and split', () => expectSameAsCpu(() => [
    ...withGradients((x, w) => tf.conv2d(x, w, 1, 'same'), [random([2, 13, 13, 16]), random([3, 3, 16, 64], 1)]),
    ...withGradients((x, w) => tf.conv2d(x, w, 2, 'same'), [random([3, 31, 29, 3]), random([3, 3, 3, 33], 1)]),
    ...withGradients((x, w) => tf.depthwiseConv2d(x, w, 1, 'same'), [random([4, 40, 40, 8]), random([3, 3, 8, 1], 1)]),
    ...withGradients((x, w) => tf.depthwiseConv2d(x, w, 1, 'valid'), [random([1, 12, 12, 4]), random([4, 9, 4, 1], 1)]),
  ]));

  // Core's gradient refuses dilations, and the cpu backend's kernels ignore them. A dilated filter is one with holes.
  it('honours dilations in the depthwise gradient kernels', async () => {
    for (const multiplier of [1, 2]) {
      const [x, filter, dy] = [random([2, 7, 7, 4]), random([2, 2, 4, multiplier], 1), random([2, 7, 7, 4 * multiplier], 2)];
      const withHoles = w => tf.slice(tf.reshape(tf.pad(tf.reshape(w, [2, 1, 2, 1, -1]), [[0, 0], [0, 1], [0, 0], [0, 1], [0, 0]]),
          [4, 4, 4, multiplier]), [0, 0], [3, 3]);
      const [dx, dFilter] = tf.grads((input, w) => tf.depthwiseConv2d(input, withHoles(w), 1, 'same'))([x, filter], dy);
      const attrs = {strides: 1, dilations: 2, pad: 'same', inputShape: x.shape, filterShape: filter.shape};
      const run = (name, inputs) => tf.engine().runKernel(name, inputs, attrs).data();
      assertValues(await run(tf.DepthwiseConv2dNativeBackpropInput, {dy, filter}), await dx.data(), 1e-5);
      assertValues(await run(tf.DepthwiseConv2dNativeBackpropFilter, {x, dy}), await dFilter.data(), 1e-5);
    }
  });

  it('has the gradients of the windows that rounding up adds', async () => {
    const gradients = tf.grads((x, w) => tf.conv2d(x, w, 2, 0, 'NHWC', 1, 'ceil'));
    const [dx, dw] = gradients([tf.ones([1, 5, 5, 1]), tf.ones([2, 2, 1, 1])], tf.range(1, 10).reshape([1, 3, 3, 1]));
    assertValues(await dw.data(), [45, 27, 21, 12]);
    assertValues((await dx.data()).slice(15), [4, 4, 5, 5, 6, 7, 7, 8, 8, 9]);
  });

  it('has the gradients of a padded convolution in each rounding mode', async () => {
    const gradients = (pad, mode) => () =>
      withGradients((x, w) => tf.conv2d(x, w, 2, pad, 'NHWC', 1, mode), [random([1, 6, 6, 3]), random([3, 3, 3, 2], 1)]);
    // The cpu backend leaves out the windows that 'ceil' adds, so it is given the padding that has the same effect.
    for (const [mode, after] of [['floor', 1], ['ceil', 2]]) {
      const wanted = await resultsOn('cpu', gradients([[0, 0], [1, after], [1, after], [0, 0]]));
      assertSameResults(await resultsOn(BACKEND, gradients(1, mode)), wanted, 1e-4);
    }
  });

  it('rounds the size of the output as it is told', () => expectSameAsCpu(() => ['floor', 'ceil'].flatMap(mode => [
    tf.conv2d(random([1, 6, 6, 3]), random([3, 3, 3, 2], 1), 2, 1, 'NHWC', 1, mode),
    ...withGradients((x, w) => tf.depthwiseConv2d(x, w, 2, 1, 'NHWC', 1, mode), [random([1, 6, 6, 3]), random([3, 3, 3, 1], 1)]),
  ])));

  it('convolves groups, small and large enough for tiles and splits', async () => {
    await expectSameAsCpu(() => [
      groupedConv(random([2, 7, 6, 9]), random([3, 2, 3, 6], 1), 2),
      groupedConv(random([1, 5, 5, 16]), random([1, 1, 4, 32], 1)),
      groupedConv(random([1, 26, 26, 80]), random([3, 3, 40, 72], 1)),
      groupedConv(random([1, 2, 2, 1024]), random([3, 3, 512, 8], 1)),
    ]);
    expect(() => groupedConv(random([1, 2, 2, 5]), random([1, 1, 2, 4]))).toThrowError(/does not suit an input with 5 channels/);
  });

  it('spreads a NaN or an infinity in the input only over its own windows', () => expectSameAsCpu(() => {
    const x = tf.tensor4d(Array.from({length: 9 * 9 * 4}, (_, i) => ({0: NaN, 322: Infinity})[i] ?? 1), [1, 9, 9, 4]);
    return [tf.conv2d(x, tf.ones([3, 3, 4, 5]), 1, 'same'), tf.depthwiseConv2d(x, tf.ones([3, 3, 4, 1]), 1, 'same')];
  }));

  for (const [name, convolve] of [['conv2d', tf.conv2d], ['depthwiseConv2d', tf.depthwiseConv2d]]) {
    for (const [what, input, filter] of [
      ['batch', [0, 4, 4, 3], [2, 2, 3, 2]], ['image', [2, 0, 4, 3], [1, 2, 3, 2]], ['result', [2, 1, 4, 3], [2, 2, 3, 2]],
      ['set of input channels', [2, 4, 4, 0], [2, 2, 0, 2]], ['set of output channels', [2, 4, 4, 3], [2, 2, 3, 0]],
    ]) {
      it(`gives zeros for ${name} and its gradients with an empty ${what}`, async () => {
        // Leaves other values in the buffers that come next.
        const litter = tf.add(random([64]), 7);
        await litter.data();
        litter.dispose();
        const results = withGradients((x, w) => convolve(x, w, 1, 'valid'), [random(input), random(filter, 1)]);
        expect(results.slice(1).map(({shape}) => shape)).toEqual([input, filter]);
        for (const result of results) assertValues(await result.data(), new Array(result.size).fill(0));
      });
    }
  }
});
