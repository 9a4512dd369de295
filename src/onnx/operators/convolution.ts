/** Conv and ConvTranspose. They work channels last, and their results stay so until something needs another order. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {dequantize, transposedWeights} from '../values/packed';
import {padOrCrop, reshape, transpose} from '../values/rearrange';
import {OnnxValue, type Shape} from '../values/value';
import {convolverFor} from './convolvers';
import {batchNormAffine} from './normalization';
import type {Hold, Operator, Operators, Run} from './operator';
import {allOnes, channelsLast, extentOf, type Kernel, spatialShape, WindowAttributes} from './windows';

interface Convolution {
  readonly attributes: WindowAttributes;
  readonly groups: number;
}

function convolutionOf(node: GraphNode): Convolution {
  return {attributes: new WindowAttributes(node), groups: node.int('group') ?? 1};
}

function assertBias(bias: OnnxValue|undefined, channels: number): void {
  if (bias === undefined) return;
  check(bias.rank === 1 && bias.size === channels, () => `its bias has the shape ${shapeText(bias.shape)}, for ${channels} channels`);
}

function kernelOf({attributes, groups}: Convolution, {shape}: OnnxValue): Kernel {
  check(!shape.includes(0), () => `its weights of shape ${shapeText(shape)} are empty`);
  check(groups > 0 && shape[0] % groups === 0, () => `weights of shape ${shapeText(shape)} do not make ${groups} groups`);
  check(shape.length <= 5, () => `it has ${shape.length - 2} spatial axes, and the most that are supported is 3`);
  return attributes.kernel(shape.slice(2));
}

/** From [a, b, ...kernel] to [...kernel, b, a]. */
function filterOf(weights: OnnxValue): tf.Tensor {
  return transposedWeights(weights, [...range(weights.rank).slice(2), 1, 0]);
}

/** Completes a function between channels-last tensors. */
function biased(inChannels: number, bias: tf.Tensor|undefined, convolve: (input: tf.Tensor, x: OnnxValue) => tf.Tensor): Run {
  return x => {
    check(x.shape[1] === inChannels, () => `it takes ${inChannels} channels, and its input has the shape ${shapeText(x.shape)}`);
    const order = channelsLast(x.rank);
    const result = convolve(x.tensor(order), x);
    return OnnxValue.of(bias === undefined ? result : tf.add(result, bias), order);
  };
}

function forward(convolution: Convolution, kernel: Kernel, filter: tf.Tensor, bias: tf.Tensor|undefined, hold: Hold): Run {
  const {attributes, groups} = convolution;
  const [inChannels, outChannels] = filter.shape.slice(-2);
  const convolve = convolverFor(filter, groups, kernel, hold);
  return biased(inChannels * groups, bias && hold(bias), (input, x) => {
    const window = attributes.window(x, kernel);
    const shape = [x.shape[0], ...window.output, outChannels];
    assertBuildable(shape);
    return x.size === 0 ? tf.fill(shape, 0) : convolve(input, window);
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
      check(gain.rank === 1 && gain.size === weights.shape[0], () => `it normalizes ${gain.size} channels of ${weights.shape[0]}`);
      const shifted = bias === undefined ? shift : tf.add(tf.mul(bias.tensor(), gain), shift);
      const filter = dequantize(OnnxValue.of(filterOf(weights)), OnnxValue.of(gain), undefined, -1, 0).tensor();
      return forward(convolution, kernel, filter, shifted, hold);
    },
  };
};

/** Gives every position that the input reaches. */
type Spreader = (x: tf.Tensor, reach: Shape) => tf.Tensor;

/** On the gradient of a convolution, which multiplies no inserted zero. */
function byGradient(weights: OnnxValue, {strides}: Kernel, hold: Hold): Spreader {
  const [isLine, channels] = [weights.rank === 3, weights.shape[1]];
  const filter = hold(isLine ? tf.expandDims(filterOf(weights)) : filterOf(weights));
  return (x, reach) => {
    const name = reach.length === 3 ? tf.Conv3DBackpropInputV2 : tf.Conv2DBackpropInput;
    const lifted = (sizes: Shape): Shape => isLine ? [1, ...sizes] : sizes;
    const attrs = {strides: lifted(strides), pad: 'valid', dataFormat: 'NHWC', inputShape: [x.shape[0], ...lifted(reach), channels]};
    const result = tf.engine().runKernel(name, {dy: isLine ? tf.expandDims(x, 1) : x, filter}, attrs as tf.NamedAttrMap) as tf.Tensor;
    return isLine ? tf.squeeze(result, [1]) : result;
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
  return (x, reach) => {
    const [batch, channels, input] = [x.shape[0], x.shape[x.rank - 1], x.shape.slice(1, -1)];
    assertBuildable([batch, ...input.map((size, axis) => size * strides[axis]), channels]);
    const gaps = strides.flatMap((stride): [number, number][] => [[0, 0], [stride - 1, 0]]);
    const spaced = tf.pad(tf.reshape(x, [batch, ...input.flatMap(size => [size, 1]), channels]), [[0, 0], ...gaps, [0, 0]]);
    const spread = OnnxValue.of(tf.reshape(spaced, [batch, ...input.map((size, axis) => size * strides[axis]), channels]));
    const trimmed = padOrCrop(spread, [0, ...strides.map(stride => 1 - stride), 0], x.shape.map(() => 0));
    const pads = sizes.map((_, axis) => extentOf(kernel, axis) - 1);
    return convolve(trimmed.tensor(), {...dense, before: pads, after: pads, output: reach});
  };
}

const ConvTranspose: Operator = node => {
  const convolution = convolutionOf(node);
  const {attributes, groups} = convolution;
  const [outputPadding, outputShape] = [node.ints('output_padding') ?? [], node.ints('output_shape') ?? []];
  const bounds = (axis: number, reach: number, wanted: number|undefined): [number, number] => {
    const whole = reach + (outputPadding[axis] ?? 0);
    const [before, after] = attributes.padsOf(axis, wanted === undefined ? null : whole - wanted);
    return [-before, (wanted ?? whole - before - after) + before - reach];
  };
  const run = ([inChannels, outChannels]: Shape, bias: tf.Tensor|undefined, kernel: Kernel, spread: Spreader): Run =>
      biased(inChannels, bias, (input, x) => {
        const sizes = spatialShape(x, kernel);
        const reach = sizes.map((size, axis) => (size - 1) * kernel.strides[axis] + extentOf(kernel, axis));
        const wanted = outputShape.length > 0 ? outputShape.slice(-sizes.length) :
            attributes.keepsSize              ? sizes.map((size, axis) => size * kernel.strides[axis]) : [];
        const pads = reach.map((size, axis) => bounds(axis, size, wanted[axis]));
        const [before, after] = [0, 1].map(side => [0, ...pads.map(pair => pair[side]), 0]);
        const shape = [x.shape[0], ...reach, outChannels];
        assertBuildable(shape);
        return padOrCrop(OnnxValue.of(x.size === 0 ? tf.fill(shape, 0) : spread(input, reach)), before, after).tensor();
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
