/** Convolves a channels-last tensor on the kernel that suits its filter. */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {assertAtMost, MOST_TAPS} from '../limits';
import type {Hold} from './operator';
import {allOnes, covered, type Kernel, type Window} from './windows';

export type Convolver = (x: tf.Tensor, window: Window) => tf.Tensor;
type Convolve = (x: tf.Tensor, filter: tf.Tensor, attrs: object) => tf.Tensor;

/** The kernels themselves take strides together with dilations, which core's functions refuse. Only this backend's take groups. */
function kernelNamed(name: string, groups = 1): Convolve {
  const run: Convolve = (x, filter, attrs) => tf.engine().runKernel(name, {x, filter}, attrs as tf.NamedAttrMap) as tf.Tensor;
  return (x, filter, attrs) => {
    if (groups === 1 || tf.backend() instanceof WebGPUCustomBackend) return run(x, filter, attrs);
    assertAtMost(groups, MOST_TAPS, 'groups one by one');
    const filters = tf.split(filter, groups, -1);
    return tf.concat(tf.split(x, groups, -1).map((part, group) => run(part, filters[group], attrs)), -1);
  };
}

/** A line is a plane of height 1. */
function planar(convolve: Convolve, filter: tf.Tensor, hold: Hold): Convolver {
  const isLine = filter.rank === 3;
  const weights = hold(isLine ? tf.expandDims(filter) : filter);
  return (x, {strides, dilations, before, after}) => {
    const pads = before.map((amount, axis) => [amount, after[axis]]);
    if (!isLine) return convolve(x, weights, {strides, dilations, pad: [[0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'});
    const attrs = {strides: [1, ...strides], dilations: [1, ...dilations], pad: [[0, 0], [0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'};
    return tf.squeeze(convolve(tf.expandDims(x, 1), weights, attrs), [1]);
  };
}

function solid(convolve: Convolve, filter: tf.Tensor, hold: Hold): Convolver {
  const weights = hold(filter);
  return (x, window) => convolve(covered(x, window), weights, {strides: window.strides, dilations: window.dilations, pad: 'valid'});
}

/** `filter` is [...kernel, input channels of a group, output channels]. */
export function convolverFor(filter: tf.Tensor, groups: number, {sizes, strides, dilations}: Kernel, hold: Hold): Convolver {
  if (sizes.length === 3) return solid(kernelNamed(tf.Conv3D, groups), filter, hold);
  const [inChannels, outChannels] = filter.shape.slice(-2);
  if (groups > 1 && inChannels === 1 && (allOnes(strides) || allOnes(dilations))) {
    return planar(kernelNamed(tf.DepthwiseConv2dNative), tf.reshape(filter, [...sizes, groups, outChannels / groups]), hold);
  }
  return planar(kernelNamed(tf.Conv2D, groups), filter, hold);
}
