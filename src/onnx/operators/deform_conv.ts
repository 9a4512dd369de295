/** DeformConv, as a product of the weights with sampled taps. Those can be many times the input, so they are made in parts. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {decide} from '../../symbolic/derived';
import {type Dim, type Dims, equal, floorDivide, multiply, productOf, sameDims, stridesOf, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable, MOST_TAPS} from '../limits';
import {ownKernel} from '../values/own_kernel';
import {transposedWeights} from '../values/packed';
import {concat, reshape, sliceAxis, transpose} from '../values/rearrange';
import {fillTensor, rangeTensor, reshapeTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {assertBias, convolutionOf, kernelOf} from './convolution';
import {scalarLike} from './elementwise';
import {sampledLinearly} from './grid_sample';
import type {Operator} from './operator';
import {channelsLast, slidingWindow, type Window} from './windows';

/** Of one part. That is half of a binding on default limits. */
const MOST_SAMPLES = 2 ** 24;

interface Sampling {
  readonly x: OnnxValue;
  readonly offsets: OnnxValue;
  readonly mask: OnnxValue|undefined;
  readonly window: Window;
  readonly groups: number;
  readonly offsetGroups: number;
}

/** A power of two, so that a recording serves a wide range of sizes. */
function partsFor(samples: number, places: number): number {
  return 2 ** Math.max(Math.min(Math.ceil(Math.log2(samples / MOST_SAMPLES)), Math.floor(Math.log2(places))), 0);
}

/** [count, taps]: where along an axis the taps of some windows lie before they are moved. */
function startsAlong(axis: number, {sizes, strides, dilations, before, output}: Window, first: Dim, count: Dim): tf.Tensor {
  const coordinates = (flat: tf.Tensor, shape: Dims, step: number): tf.Tensor =>
      tf.mul(tf.mod(tf.floorDiv(flat, scalarLike(flat, stridesOf(shape)[axis])), scalarLike(flat, shape[axis])), scalarLike(flat, step));
  const places = reshapeTensor(rangeTensor(count), [count, 1]);
  const corners = coordinates(tf.add(places, scalarLike(places, first)), output, strides[axis]);
  const taps = coordinates(rangeTensor(product(sizes)), sizes, dilations[axis]);
  return tf.cast(tf.add(tf.sub(corners, scalarLike(corners, before[axis])), taps), 'float32');
}

/** What DeformedTapsProgram computes, of standard ops and over any number of axes. */
function composedTaps({x, offsets, mask, window, groups, offsetGroups}: Sampling, first: Dim, count: Dim): tf.Tensor {
  const [[batch, channels, ...sizes], taps, places] = [x.dims, product(window.sizes), productOf(window.output)];
  const [images, points, width] = [multiply(batch, offsetGroups), multiply(count, taps), floorDivide(channels, offsetGroups)];
  const partOf = (values: OnnxValue, perTap: number, at: number): tf.Tensor => {
    const part = sliceAxis(sliceAxis(reshape(values, [images, taps, perTap, places]), 2, at, 1), 3, first, count);
    return reshape(part, [images, taps, count]).tensor([0, 2, 1]);
  };
  const positions = sizes.map((_, axis) =>
      reshapeTensor(tf.add(partOf(offsets, sizes.length, axis), startsAlong(axis, window, first, count)), [images, points]));
  const sampled = sampledLinearly(reshape(x, [images, width, productOf(sizes)]).tensor([0, 2, 1]), sizes, positions);
  const masked = mask === undefined ? sampled : tf.mul(sampled, reshapeTensor(partOf(mask, 1, 0), [images, points, 1]));
  const byPoint = transpose(reshape(OnnxValue.of(masked), [batch, offsetGroups, points, width]), [0, 2, 1, 3]);
  return reshape(byPoint, [multiply(batch, points), groups, floorDivide(channels, groups)]).tensor([1, 0, 2]);
}

/** Of `count` windows of each image: [groups, batch, count, taps, channels of a group], in any shape. */
function tapsAt(sampling: Sampling, inputs: tf.NamedTensorMap|null, inChannels: number, first: Dim, count: Dim): tf.Tensor {
  const {x, mask, groups, offsetGroups} = sampling;
  const window = slidingWindow([x.dims[0], ...x.dims.slice(2), inChannels], sampling.window, inChannels);
  const deformation = {window, groups, offsetGroups, hasMask: mask !== undefined, first, count};
  return (inputs && ownKernel('DeformedTaps', inputs, {deformation} as unknown as tf.NamedAttrMap)) ?? composedTaps(sampling, first, count);
}

/** `filter` is [groups, taps × input channels of a group, output channels of a group]. The result is [batch, places, channels]. */
function convolved(sampling: Sampling, filter: tf.Tensor, inChannels: number, outChannels: number): OnnxValue {
  const {x, offsets, mask, window, groups} = sampling;
  const [batch, places, depth] = [x.dims[0], productOf(window.output), product(window.sizes) * inChannels];
  const parts = decide(partsFor, productOf([batch, places, depth]), places);
  assertAtMost(parts, MOST_TAPS, 'parts for its samples');
  const order = channelsLast(x.rank);
  const inputs = x.rank !== 4 ? null : {x: x.tensor(order), offsets: offsets.tensor(order), ...mask && {mask: mask.tensor(order)}};
  const firstOf = (part: number): Dim => floorDivide(multiply(places, part), parts);
  return concat(range(parts).map(part => OnnxValue.of(tf.tidy(() => {
    const count = subtract(firstOf(part + 1), firstOf(part));
    const rows = multiply(batch, count);
    const taps = reshapeTensor(tapsAt(sampling, inputs, inChannels, firstOf(part), count), [groups, rows, depth / groups]);
    return reshape(transpose(OnnxValue.of(tf.matMul(taps, filter)), [1, 0, 2]), [batch, count, outChannels]).tensor();
  }))), 1);
}

export const DeformConv: Operator = node => {
  const convolution = convolutionOf(node);
  const [{attributes, groups}, offsetGroups] = [convolution, node.int('offset_group') ?? 1];
  return {
    weights: [1, 3],
    prepare(hold, weights, bias?: OnnxValue) {
      const kernel = kernelOf(convolution, weights);
      const [[outChannels, groupChannels], taps] = [weights.shape, product(kernel.sizes)];
      const inChannels = groupChannels * groups;
      assertBias(bias, outChannels);
      check(offsetGroups > 0 && inChannels % offsetGroups === 0, () => `its offset_group is ${offsetGroups}, for ${inChannels} channels`);
      const byGroup = transposedWeights(reshape(weights, [groups, outChannels / groups, groupChannels, taps]), [0, 3, 2, 1]);
      const filter = hold(reshapeTensor(byGroup, [groups, taps * groupChannels, outChannels / groups]));
      const shift = bias && hold(bias.tensor());
      return (x, offsets, mask?: OnnxValue) => {
        const window = attributes.window(x, kernel);
        check(equal(x.dims[1], inChannels), () => `it takes ${inChannels} channels, and its input has the shape ${shapeText(x.dims)}`);
        for (const [name, given, perTap] of [['offset', offsets, kernel.sizes.length], ['mask', mask, 1]] as const) {
          const needed = [x.dims[0], offsetGroups * taps * perTap, ...window.output];
          check(sameDims(given?.dims ?? needed, needed), () =>
              `its ${name} has the shape ${shapeText(given?.dims ?? [])}, and needs ${shapeText(needed)}`);
        }
        const shape = [x.dims[0], ...window.output, outChannels];
        assertBuildable(shape);
        const sums = x.isEmpty ? fillTensor(shape, 0) :
            reshape(convolved({x, offsets, mask, window, groups, offsetGroups}, filter, inChannels, outChannels), shape).tensor();
        return OnnxValue.of(shift === undefined ? sums : tf.add(sums, shift), channelsLast(x.rank));
      };
    },
  };
};
