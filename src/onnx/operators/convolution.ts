/** Conv and ConvTranspose. They work channels last, and their results stay so until something needs another order. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {add, type Dim, type Dims, equal, less, multiply, productOf, subtract} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {dequantize, transposedWeights} from '../values/packed';
import {padOrCrop, reshape, transpose} from '../values/rearrange';
import {dimsOf, fillTensor, padTensor, reshapeTensor} from '../values/tensor_ops';
import {OnnxValue, type Shape} from '../values/value';
import {convolverFor} from './convolvers';
import {batchNormAffine} from './normalization';
import type {Hold, Operator, Operators, Run} from './operator';
import {
  allOnes, channelsLast, extentOf, type Kernel, reachOf, slidingWindow, spatialShape, WindowAttributes, windowKernel,
} from './windows';

interface Convolution {
  readonly attributes: WindowAttributes;
  readonly groups: number;
}

export function convolutionOf(node: GraphNode): Convolution {
  return {attributes: new WindowAttributes(node), groups: node.int('group') ?? 1};
}

export function assertBias(bias: OnnxValue|undefined, channels: number): void {
  if (bias === undefined) return;
  check(bias.rank === 1 && bias.size === channels, () => `its bias has the shape ${shapeText(bias.shape)}, for ${channels} channels`);
}

export function kernelOf({attributes, groups}: Convolution, {shape}: OnnxValue): Kernel {
  check(!shape.includes(0), () => `its weights of shape ${shapeText(shape)} are empty`);
  check(groups > 0 && shape[0] % groups === 0, () => `weights of shape ${shapeText(shape)} do not make ${groups} groups`);
  checkSupported(shape.length <= 5, () => `it has ${shape.length - 2} spatial axes, and the most that are supported is 3`);
  return attributes.kernel(shape.slice(2));
}

/** From [a, b, ...kernel] to [...kernel, b, a]. */
function filterOf(weights: OnnxValue): tf.Tensor {
  return transposedWeights(weights, [...range(weights.rank).slice(2), 1, 0]);
}

/** Completes a function between channels-last tensors. */
function biased(inChannels: number, bias: tf.Tensor|undefined, convolve: (input: tf.Tensor, x: OnnxValue) => tf.Tensor): Run {
  return x => {
    check(x.rank > 1 && equal(x.dims[1], inChannels), () =>
        `it takes ${inChannels} channels, and its input has the shape ${shapeText(x.dims)}`);
    const order = channelsLast(x.rank);
    const result = convolve(x.tensor(order), x);
    return OnnxValue.of(bias === undefined ? result : tf.add(result, bias), order);
  };
}

function forward(convolution: Convolution, kernel: Kernel, filter: tf.Tensor, bias: tf.Tensor|undefined, hold: Hold): Run {
  const {attributes, groups} = convolution;
  const [inChannels, outChannels] = pinned(dimsOf(filter).slice(-2));
  const convolve = convolverFor(filter, groups, kernel, hold);
  return biased(inChannels * groups, bias && hold(bias), (input, x) => {
    const window = attributes.window(x, kernel);
    const shape = [x.dims[0], ...window.output, outChannels];
    assertBuildable(shape);
    return x.isEmpty ? fillTensor(shape, 0) : convolve(input, window);
  });
}

export const normalizedConv: Operator = node => {
  const convolution = convolutionOf(node);
  const affineOf = batchNormAffine(node);
  return {
    weights: [1, 2, 3, 4, 5, 6],
    prepare(hold, weights, bias: OnnxValue|undefined, ...parameters) {
      const kernel = kernelOf(convolution, weights);
      const [gain, shift] = affineOf(...parameters);
      assertBias(bias, weights.shape[0]);
      const channels = productOf(dimsOf(gain));
      check(gain.rank === 1 && equal(channels, weights.shape[0]), () => `it normalizes ${channels} channels of ${weights.shape[0]}`);
      const shifted = bias === undefined ? shift : tf.add(tf.mul(bias.tensor(), gain), shift);
      const filter = dequantize(OnnxValue.of(filterOf(weights)), OnnxValue.of(gain), undefined, -1, 0).tensor();
      return forward(convolution, kernel, filter, shifted, hold);
    },
  };
};

/** Of the positions that a transposed convolution's input reaches, the first `before` are dropped, and the result has `sizes`. */
interface Spread {
  readonly reach: Dims;
  readonly before: Dims;
  readonly sizes: Dims;
}

type Spreader = (x: tf.Tensor, spread: Spread) => tf.Tensor;

/** From every position that the input reaches to those of the result. */
function fitted(whole: tf.Tensor, {reach, before, sizes}: Spread): tf.Tensor {
  const after = sizes.map((size, axis) => subtract(add(before[axis], size), reach[axis]));
  return padOrCrop(OnnxValue.of(whole), [0, ...before.map(amount => subtract(0, amount)), 0], [0, ...after, 0]).tensor();
}

/** On the gradient of a convolution, which multiplies no inserted zero. */
function byGradient(weights: OnnxValue, kernel: Kernel, hold: Hold): Spreader {
  const [isLine, [inChannels, channels]] = [weights.rank === 3, weights.shape];
  const filter = hold(isLine ? tf.expandDims(filterOf(weights)) : filterOf(weights));
  const standard = (x: tf.Tensor, batch: number, reach: Shape): tf.Tensor => {
    const name = reach.length === 3 ? tf.Conv3DBackpropInputV2 : tf.Conv2DBackpropInput;
    const lifted = (sizes: Shape): Shape => isLine ? [1, ...sizes] : sizes;
    const attrs = {strides: lifted(kernel.strides), pad: 'valid', dataFormat: 'NHWC', inputShape: [batch, ...lifted(reach), channels]};
    const result = tf.engine().runKernel(name, {dy: isLine ? tf.expandDims(x, 1) : x, filter}, attrs as tf.NamedAttrMap) as tf.Tensor;
    return isLine ? tf.squeeze(result, [1]) : result;
  };
  return (x, spread) => {
    const {reach, before, sizes} = spread;
    const [batch, ...output] = dimsOf(x).slice(0, -1);
    const window = slidingWindow([batch, ...sizes, channels], {...kernel, before, after: [], output}, inChannels);
    return windowKernel('ConvTranspose', {x, filter}, {window}) ?? fitted(standard(x, pinned(batch), pinned(reach)), spread);
  };
}

/** Puts zeros between the input's elements, and convolves with the mirrored filter. */
function byInsertingZeros(weights: OnnxValue, groups: number, kernel: Kernel, hold: Hold): Spreader {
  const {sizes, strides} = kernel;
  const [inChannels, outChannels] = [weights.shape[0] / groups, weights.shape[1]];
  const swapped = transpose(reshape(weights, [groups, inChannels, outChannels, product(sizes)]), [0, 2, 1, 3]);
  const mirrored = tf.reverse(filterOf(reshape(swapped, [groups * outChannels, inChannels, ...sizes])), range(sizes.length));
  const dense = {...kernel, strides: sizes.map(() => 1)};
  const convolve = convolverFor(mirrored, groups, dense, hold);
  return (x, spread) => {
    const [[batch, ...input], channels] = [dimsOf(x).slice(0, -1), dimsOf(x)[x.rank - 1]];
    const shape = [batch, ...input.map((size, axis) => multiply(size, strides[axis])), channels];
    assertBuildable(shape);
    const gaps = strides.flatMap(stride => [[0, 0], [stride - 1, 0]]);
    const spaced = padTensor(reshapeTensor(x, [batch, ...input.flatMap(size => [size, 1]), channels]), [[0, 0], ...gaps, [0, 0]]);
    const trimmed = padOrCrop(OnnxValue.of(reshapeTensor(spaced, shape)), [0, ...strides.map(stride => 1 - stride), 0], shape.map(() => 0));
    const pads = sizes.map((_, axis) => extentOf(kernel, axis) - 1);
    return fitted(convolve(trimmed.tensor(), {...dense, before: pads, after: pads, output: spread.reach}), spread);
  };
}

const ConvTranspose: Operator = node => {
  const convolution = convolutionOf(node);
  const {attributes, groups} = convolution;
  const [outputPadding, outputShape] = [node.ints('output_padding') ?? [], node.ints('output_shape') ?? []];
  const spreadOf = (input: Dims, kernel: Kernel): Spread => {
    const [reach, before, sizes]: Dim[][] = [[], [], []];
    input.forEach((size, axis) => {
      reach[axis] = reachOf(kernel, axis, size);
      const whole = add(reach[axis], outputPadding[axis] ?? 0);
      const wanted = outputShape.at(axis - input.length) ?? (attributes.keepsSize ? multiply(size, kernel.strides[axis]) : null);
      const pads = attributes.padsOf(axis, wanted === null ? null : subtract(whole, wanted));
      [before[axis], sizes[axis]] = [pads[0], wanted ?? subtract(whole, add(...pads))];
    });
    return {reach, before, sizes};
  };
  const run = ([inChannels, outChannels]: Shape, bias: tf.Tensor|undefined, kernel: Kernel, spreader: Spreader): Run =>
      biased(inChannels, bias, (input, x) => {
        const spread = spreadOf(spatialShape(x, kernel), kernel);
        const [whole, shape] = [spread.reach, spread.sizes].map(sizes => [x.dims[0], ...sizes, outChannels]);
        [whole, shape].forEach(assertBuildable);
        return x.isEmpty || spread.sizes.some(size => less(size, 1)) ? fitted(fillTensor(whole, 0), spread) : spreader(input, spread);
      });
  return {
    weights: [1, 2],
    prepare(hold, weights, bias?: OnnxValue) {
      const kernel = kernelOf(convolution, weights);
      const axes = kernel.sizes.length;
      assertBias(bias, weights.shape[1] * groups);
      check([0, axes].includes(outputPadding.length) && outputPadding.every(pad => pad >= 0), () =>
          `its output_padding ${shapeText(outputPadding)} does not suit ${axes} spatial axes`);
      check([0, axes, axes + 2].includes(outputShape.length) && outputShape.slice(-axes).every(size => size > 0), () =>
          `its output_shape ${shapeText(outputShape)} does not suit ${axes} spatial axes`);
      const hasGradient = groups === 1 && allOnes(kernel.dilations);
      const spread = hasGradient ? byGradient(weights, kernel, hold) : byInsertingZeros(weights, groups, kernel, hold);
      return run([weights.shape[0], weights.shape[1] * groups], bias && hold(bias.tensor()), kernel, spread);
    },
  };
};

export const CONVOLUTIONS: Operators = {
  Conv: node => {
    const convolution = convolutionOf(node);
    return {
      weights: [1, 2],
      prepare(hold, weights, bias?: OnnxValue) {
        const kernel = kernelOf(convolution, weights);
        assertBias(bias, weights.shape[0]);
        return forward(convolution, kernel, filterOf(weights), bias?.tensor(), hold);
      },
    };
  },
  ConvTranspose,
};
