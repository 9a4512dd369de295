/** Depthwise convolution and its gradients. */
import {
  backend_util, DepthwiseConv2dNative, type DepthwiseConv2dNativeAttrs, DepthwiseConv2dNativeBackpropFilter,
  type DepthwiseConv2dNativeBackpropFilterAttrs, DepthwiseConv2dNativeBackpropInput, type DepthwiseConv2dNativeBackpropInputAttrs,
  FusedDepthwiseConv2D, type FusedDepthwiseConv2DAttrs, util,
} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {addNode, type Operand} from '../graph/operand';
import {addBiasAndActivate} from '../ops/activation';
import {cast} from '../ops/elementwise';
import {assertGradientShape} from '../ops/pools';
import {depthwise, filterGradient} from '../ops/products';
import {fill, slice} from '../ops/views';
import {fromChannelsLast, type Shape4, toChannelsLast, window2D} from '../ops/windows';
import {inputShapeOf, type SlidingWindow} from '../programs/window/window';
import {kernel, STARTS_DISPATCH} from './kernel';

function depthwise2d(graph: Graph, x: Operand, filter: Operand, attrs: DepthwiseConv2dNativeAttrs): Operand {
  const {strides, pad, dimRoundingMode, dataFormat} = attrs;
  const dilations = attrs.dilations ?? 1;
  util.assert(backend_util.eitherStridesOrDilationsAreOne(strides, dilations), () =>
      `Error in depthwiseConv2d: strides or dilations must be 1, but they are ${String(strides)} and ${String(dilations)}.`);
  const format = backend_util.convertConv2DDataFormat(dataFormat ?? 'NHWC');
  const window = window2D(
      backend_util.computeConv2DInfo(x.shape as Shape4, filter.shape as Shape4, strides, dilations, pad, dimRoundingMode, true, format));
  return fromChannelsLast(graph, depthwise(graph, toChannelsLast(graph, x, dataFormat), filter, window), dataFormat);
}

export const DEPTHWISE_KERNELS = [
  kernel<DepthwiseConv2dNativeAttrs>(DepthwiseConv2dNative, ({x, filter}, attrs, graph) =>
      depthwise2d(graph, x, filter, attrs), STARTS_DISPATCH),
  kernel<FusedDepthwiseConv2DAttrs>(FusedDepthwiseConv2D, ({x, filter, bias, preluActivationWeights}, attrs, graph) =>
      addBiasAndActivate(graph, depthwise2d(graph, x, filter, attrs), bias, preluActivationWeights, attrs), STARTS_DISPATCH),
];

type Geometry = Omit<DepthwiseConv2dNativeBackpropInputAttrs, 'inputShape'>;

function windowOf(input: readonly number[], filter: readonly number[], geometry: Geometry): SlidingWindow {
  const {strides, dilations, pad, dimRoundingMode} = geometry;
  return window2D(backend_util.computeConv2DInfo(input as Shape4, filter as Shape4, strides, dilations ?? 1, pad, dimRoundingMode, true));
}

function inputGradient(graph: Graph, dy: Operand, filter: Operand, window: SlidingWindow): Operand {
  if (dy.value.size === 0 || filter.value.size === 0) return fill(graph, inputShapeOf(window), 0, 'float32');
  if (window.inChannels !== window.outChannels || window.strides.some(stride => stride > 1)) {
    return addNode(graph, 'depthwiseInputGradient', window, [dy, filter], inputShapeOf(window), 'float32');
  }
  // This is the convolution of dy with the filter turned round, and the forward program shares loads between pixels.
  const turned = slice(graph, filter, [window.filter[0] - 1, window.filter[1] - 1, 0, 0], filter.shape, [-1, -1, 1, 1]);
  const pads = window.pads.map((pad, i) => (window.filter[i] - 1) * window.dilations[i] - pad);
  const backwards = {...window, input: window.output, output: window.input, pads};
  return depthwise(graph, cast(graph, dy, 'float32'), turned, backwards);
}

export const DEPTHWISE_GRADIENTS_KERNELS = [
  kernel<DepthwiseConv2dNativeBackpropInputAttrs>(DepthwiseConv2dNativeBackpropInput, ({dy, filter}, attrs, graph) => {
    const window = windowOf(attrs.inputShape, filter.shape, attrs);
    assertGradientShape(DepthwiseConv2dNativeBackpropInput, dy, window);
    return inputGradient(graph, dy, filter, window);
  }, STARTS_DISPATCH),
  kernel<DepthwiseConv2dNativeBackpropFilterAttrs>(DepthwiseConv2dNativeBackpropFilter, ({x, dy}, attrs, graph) => {
    const window = windowOf(x.shape, attrs.filterShape, attrs);
    assertGradientShape(DepthwiseConv2dNativeBackpropFilter, dy, window);
    return filterGradient(graph, 'depthwiseFilterGradient', [dy, x], window, attrs.filterShape);
  }, STARTS_DISPATCH),
];
