/** The ways to convolve a channels-last tensor, and the choice among them for a filter. */
import * as tf from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {Hold} from '../graph_node';
import {allOnes, covered, type Kernel, tapsOf, type Window} from './windows';

export type Convolver = (x: tf.Tensor, window: Window) => tf.Tensor;

/** The kernels themselves take strides together with dilations, which core's functions refuse. */
function runKernel(name: string, x: tf.Tensor, filter: tf.Tensor, attrs: object): tf.Tensor {
  return tf.engine().runKernel(name, {x, filter}, attrs as tf.NamedAttrMap) as tf.Tensor;
}

/** A line is a plane of height 1. */
function planar(name: string, filter: tf.Tensor, hold: Hold): Convolver {
  const isLine = filter.rank === 3;
  const weights = hold(isLine ? tf.expandDims(filter) : filter);
  return (x, {strides, dilations, before, after}) => {
    const pads = before.map((amount, axis) => [amount, after[axis]]);
    if (!isLine) return runKernel(name, x, weights, {strides, dilations, pad: [[0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'});
    const attrs = {strides: [1, ...strides], dilations: [1, ...dilations], pad: [[0, 0], [0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'};
    return tf.squeeze(runKernel(name, tf.expandDims(x, 1), weights, attrs), [1]);
  };
}

function solid(filter: tf.Tensor, hold: Hold): Convolver {
  const weights = hold(filter);
  return (x, window) =>
      runKernel(tf.Conv3D, covered(x, window), weights, {strides: window.strides, dilations: window.dilations, pad: 'valid'});
}

/** Copies out every window, and multiplies all groups as one batch of matrices. */
function byPatches(filter: tf.Tensor, groups: number, hold: Hold): Convolver {
  const [inChannels, outChannels] = filter.shape.slice(-2);
  const groupsFirst = (x: tf.Tensor, width: number): tf.Tensor => tf.transpose(tf.reshape(x, [-1, groups, width]), [1, 0, 2]);
  const matrices = hold(groupsFirst(filter, outChannels / groups));
  return (x, window) => {
    const patches = tf.concat(tapsOf(covered(x, window), window).map(tap => groupsFirst(tap, inChannels)), 2);
    return tf.reshape(tf.transpose(tf.matMul(patches, matrices), [1, 0, 2]), [x.shape[0], ...window.output, outChannels]);
  };
}

function groupByGroup(filter: tf.Tensor, groups: number, kernel: Kernel, hold: Hold): Convolver {
  const convolvers = tf.split(filter, groups, -1).map(part => convolverFor(part, 1, kernel, hold));
  return (x, window) => tf.concat(tf.split(x, groups, -1).map((part, group) => convolvers[group](part, window)), -1);
}

/** `filter` is [...kernel, input channels of a group, output channels]. */
export function convolverFor(filter: tf.Tensor, groups: number, kernel: Kernel, hold: Hold): Convolver {
  const {sizes, strides, dilations} = kernel;
  const [inChannels, outChannels] = filter.shape.slice(-2);
  if (groups === 1 && sizes.length <= 3) return sizes.length === 3 ? solid(filter, hold) : planar(tf.Conv2D, filter, hold);
  if (inChannels === 1 && sizes.length <= 2 && (allOnes(strides) || allOnes(dilations))) {
    return planar(tf.DepthwiseConv2dNative, tf.reshape(filter, [...sizes, groups, outChannels / groups]), hold);
  }
  // One costs a copy of the input for each tap, and the other a dispatch for each group.
  return product(sizes) <= 2 * groups || sizes.length > 3 ? byPatches(filter, groups, hold) : groupByGroup(filter, groups, kernel, hold);
}
