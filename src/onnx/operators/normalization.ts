/** Normalizations: by stored statistics, by those of the input, by a norm, and by neighbouring channels. */
import * as tf from '@tensorflow/tfjs-core';
import {range, sameNumbers} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {equal, floorDivide, isMultiple} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {elementType, FLOAT} from '../file/element_types';
import {assertAtMost, MOST_TAPS} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {assertBroadcastsTo, padOrCrop, reshape, sliceAxis, withRank} from '../values/rearrange';
import {clipTensor} from '../values/tensor_ops';
import {checkedAxes, OnnxValue} from '../values/value';
import {elementwise} from './elementwise';
import type {Operators} from './operator';
import {mean} from './reduction';

type Affine = readonly [gain: tf.Tensor, shift: tf.Tensor];

function assertOneShape(parameters: readonly OnnxValue[]): void {
  check(parameters.every(({shape}) => sameNumbers(shape, parameters[0].shape)), () =>
      `its parameters differ in shape: ${parameters.map(({shape}) => shapeText(shape)).join(', ')}`);
}

/** Batch normalization as one product and one sum, from its scale, offset, mean and variance. */
export function batchNormAffine(node: GraphNode): (...parameters: OnnxValue[]) => Affine {
  node.ignore('is_test', 'momentum', 'spatial');
  checkSupported(!node.flag('training_mode') && !node.hasOutput(1), () =>
      'its training_mode and the outputs of training mode are not supported');
  const epsilon = node.float('epsilon') ?? 1e-5;
  return (...parameters) => {
    assertOneShape(parameters);
    const [scale, offset, average, variance] = parameters.map(parameter => parameter.tensor());
    const gain = tf.div(scale, tf.sqrt(tf.add(variance, epsilon)));
    return [gain, tf.sub(offset, tf.mul(average, gain))];
  };
}

export function scaledAndShifted(x: OnnxValue, gain: OnnxValue, shift?: OnnxValue): OnnxValue {
  assertBroadcastsTo(gain, x.dims, 'scale');
  if (shift !== undefined) assertBroadcastsTo(shift, x.dims, 'bias');
  const scaled = elementwise({tensors: tf.mul}, x, gain);
  return shift === undefined ? scaled : elementwise({tensors: tf.add}, scaled, shift);
}

export function byChannel(x: OnnxValue, gain: OnnxValue, shift: OnnxValue): OnnxValue {
  const channels = x.dims[1] ?? 1;
  assertOneShape([gain, shift]);
  check(equal(gain.dims[0], channels), () => `it has parameters for ${gain.shape[0]} channels, and its input has ${channels}`);
  return scaledAndShifted(x, withRank(gain, x.rank - 1, 'after'), withRank(shift, x.rank - 1, 'after'));
}

/** Over every axis from `first` on. Returns the result, the mean and the inverse of the deviation. */
export function standardized(x: OnnxValue, first: number, epsilon: number): OnnxValue[] {
  const positions = range(x.rank).slice(first).map(axis => x.positionOf(axis));
  const stored = x.tensor(x.order);
  const average = mean(stored, positions);
  const centred = tf.sub(stored, average);
  const inverseDeviation = tf.rsqrt(tf.add(mean(tf.square(centred), positions), epsilon));
  return [tf.mul(centred, inverseDeviation), average, inverseDeviation].map(tensor => OnnxValue.of(tensor, x.order));
}

function inGroups(x: OnnxValue, groups: number): OnnxValue {
  const [batch, channels, ...sizes] = x.dims;
  check(x.rank >= 2 && groups > 0 && isMultiple(channels, groups), () =>
      `the shape ${shapeText(x.dims)} does not split into ${groups} groups`);
  return reshape(x, [batch, groups, floorDivide(channels, groups), ...sizes]);
}

/** Over the channels of each group, and every later axis. */
export function standardizedInGroups(x: OnnxValue, groups: number, epsilon: number): OnnxValue {
  return reshape(standardized(inGroups(x, groups), 2, epsilon)[0], x.dims);
}

const LEAST_DIVISOR = 2 ** -100;

/** It divides by the largest magnitude first, so that no square overflows or vanishes. Zeros stay zeros. */
function normalizedByNorm(x: tf.Tensor, position: number, p: 1|2): tf.Tensor {
  const scaled = tf.div(x, clipTensor(tf.max(tf.abs(x), position, true), LEAST_DIVISOR, 1 / LEAST_DIVISOR));
  const norm = p === 1 ? tf.sum(tf.abs(scaled), position, true) : tf.sqrt(tf.sum(tf.square(scaled), position, true));
  return tf.div(scaled, tf.maximum(norm, LEAST_DIVISOR));
}

export const NORMALIZATIONS: Operators = {
  BatchNormalization: node => {
    const affineOf = batchNormAffine(node);
    return {
      weights: [1, 2, 3, 4],
      prepare(hold, ...parameters) {
        const [gain, shift] = affineOf(...parameters).map(tensor => OnnxValue.of(hold(tensor)));
        return x => byChannel(x, gain, shift);
      },
    };
  },
  GroupNormalization: node => {
    node.ignore('stash_type');
    const [groups, epsilon] = [required(node.int('num_groups'), 'num_groups'), node.float('epsilon') ?? 1e-5];
    const scalesGroups = node.opset < 21;
    return (x, gain, shift) => {
      const result = standardizedInGroups(x, groups, epsilon);
      return scalesGroups ? reshape(byChannel(inGroups(result, groups), gain, shift), x.dims) : byChannel(result, gain, shift);
    };
  },
  InstanceNormalization: node => {
    const epsilon = node.float('epsilon') ?? 1e-5;
    return (x, gain, shift) => byChannel(standardized(x, 2, epsilon)[0], gain, shift);
  },
  LayerNormalization: node => {
    const stashType = node.int('stash_type');
    node.laterResultType = stashType && node.outputs.length > 1 ? elementType(stashType) : FLOAT;
    const [axis, epsilon] = [node.int('axis') ?? -1, node.float('epsilon') ?? 1e-5];
    return (x, gain, shift?: OnnxValue) => {
      const [result, ...statistics] = standardized(x, x.axis(axis), epsilon);
      return [scaledAndShifted(result, gain, shift), ...statistics];
    };
  },
  LpNormalization: node => {
    const [axis, p] = [node.int('axis') ?? -1, node.int('p') ?? 2];
    check(p === 1 || p === 2, () => `its p is ${p}, not 1 or 2`);
    return x => x.isEmpty ? x : x.map(stored => normalizedByNorm(stored, x.positionOf(axis), p));
  },
  MeanVarianceNormalization: node => {
    const [givenAxes, epsilon] = [node.ints('axes') ?? [0, 2, 3], node.float('epsilon') ?? 1e-9];
    return x => {
      const positions = (givenAxes.length > 0 ? checkedAxes(givenAxes, x.rank) : range(x.rank)).map(axis => x.positionOf(axis));
      return x.map(stored => {
        const centred = tf.sub(stored, mean(stored, positions));
        return tf.div(centred, tf.add(tf.sqrt(mean(tf.square(centred), positions)), epsilon));
      });
    };
  },
  LRN: node => {
    const [alpha, beta, bias] = [node.float('alpha') ?? 1e-4, node.float('beta') ?? 0.75, node.float('bias') ?? 1];
    const size = required(node.int('size'), 'size');
    check(size > 0, () => `its size is ${size}`);
    return x => {
      const channels = pinned(x.dims[x.axis(1)]);
      const [before, after] = [Math.floor, Math.ceil].map(round => Math.min(round((size - 1) / 2), channels));
      assertAtMost(before + 1 + after, MOST_TAPS, 'channels in a window');
      const onChannels = (amount: number): number[] => x.dims.map((_, axis) => axis === 1 ? amount : 0);
      const padded = padOrCrop(x, onChannels(before), onChannels(after));
      const squares = tf.addN(range(before + 1 + after).map(start => tf.square(sliceAxis(padded, 1, start, channels).tensor(x.order))));
      return x.map(stored => tf.mul(stored, tf.pow(tf.add(tf.mul(squares, alpha / size), bias), -beta)));
    };
  },
};
