/** Convolves a channels-last tensor on the kernel that suits its filter. */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {isSymbolic, pinned} from '../../symbolic/derived';
import {assertAtMost, MOST_TAPS} from '../limits';
import {dimsOf, reshapeTensor} from '../values/tensor_ops';
import type {Hold} from './operator';
import {allOnes, covered, type Kernel, slidingWindow, type Window, windowKernel} from './windows';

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
function planar(convolve: Convolve, filter: tf.Tensor): Convolver {
  return (x, {strides, dilations, before, after}) => {
    const pads = pinned(before.map((amount, axis) => [amount, after[axis]]));
    if (x.rank === 4) return convolve(x, filter, {strides, dilations, pad: [[0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'});
    const attrs = {strides: [1, ...strides], dilations: [1, ...dilations], pad: [[0, 0], [0, 0], ...pads, [0, 0]], dataFormat: 'NHWC'};
    return tf.squeeze(convolve(tf.expandDims(x, 1), filter, attrs), [1]);
  };
}

function solid(convolve: Convolve, filter: tf.Tensor): Convolver {
  return (x, window) => convolve(covered(x, window), filter, {strides: window.strides, dilations: window.dilations, pad: 'valid'});
}

/** `given` is [...kernel, input channels of a group, output channels]. */
export function convolverFor(given: tf.Tensor, groups: number, {sizes, strides, dilations}: Kernel, hold: Hold): Convolver {
  const [inChannels, outChannels] = pinned(dimsOf(given).slice(-2));
  const isDepthwise = sizes.length < 3 && groups > 1 && inChannels === 1 && (allOnes(strides) || allOnes(dilations));
  const shaped = isDepthwise ? reshapeTensor(given, [...sizes, groups, outChannels / groups]) : given;
  const filter = hold(sizes.length === 1 ? tf.expandDims(shaped) : shaped);
  const standard = sizes.length === 3 ? solid(kernelNamed(tf.Conv3D, groups), filter) :
      planar(isDepthwise ? kernelNamed(tf.DepthwiseConv2dNative) : kernelNamed(tf.Conv2D, groups), filter);
  return (x, window) => {
    // A volume that was padded first could not be multiplied as bytes.
    if (!isSymbolic(dimsOf(x)) && !(sizes.length === 3 && x.dtype === 'int32')) return standard(x, window);
    const sliding = slidingWindow([...dimsOf(x).slice(0, -1), inChannels * groups], window, outChannels);
    return windowKernel(isDepthwise ? 'DepthwiseConvDims' : 'ConvDims', {x, filter}, {window: sliding}) ?? standard(x, window);
  };
}
