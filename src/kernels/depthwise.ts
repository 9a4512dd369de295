/** Depthwise convolution and its gradients. */
import {
  backend_util, DepthwiseConv2dNative, type DepthwiseConv2dNativeAttrs, DepthwiseConv2dNativeBackpropFilter,
  type DepthwiseConv2dNativeBackpropFilterAttrs, DepthwiseConv2dNativeBackpropInput, type DepthwiseConv2dNativeBackpropInputAttrs,
  FusedDepthwiseConv2D, type FusedDepthwiseConv2DAttrs, util,
} from '@tensorflow/tfjs-core';
import {type Meaning, meaning} from '../compiler/operation';
import type {Graph} from '../graph/graph';
import {addMeaning, addNode, deviceDType, type Operand} from '../graph/operand';
import {memoize} from '../memoize';
import {addBiasAndActivate} from '../ops/activation';
import {cast} from '../ops/elementwise';
import {assertGradientShape} from '../ops/pools';
import {filterGradient, productDType} from '../ops/products';
import {fill, slice} from '../ops/views';
import {fromChannelsLast, type Shape4, toChannelsLast, window2D} from '../ops/windows';
import {inputShapeOf, outputShapeOf, type SlidingWindow} from '../programs/window/window';
import type {DeviceDType} from '../wgsl/syntax';
import {kernel, PRODUCT, STARTS_DISPATCH} from './kernel';

type Attrs = DepthwiseConv2dNativeAttrs;

const describe = memoize((
    x: readonly number[], filter: readonly number[], dtype: DeviceDType, filterDType: DeviceDType, strides: Attrs['strides'],
    pad: Attrs['pad'], dataFormat: Attrs['dataFormat'], dilations: Attrs['dilations'], rounding: Attrs['dimRoundingMode']): Meaning => {
  util.assert(backend_util.eitherStridesOrDilationsAreOne(strides, dilations), () =>
      `Error in depthwiseConv2d: strides or dilations must be 1, but they are ${String(strides)} and ${String(dilations)}.`);
  const format = backend_util.convertConv2DDataFormat(dataFormat ?? 'NHWC');
  const window = window2D(backend_util.computeConv2DInfo(x as Shape4, filter as Shape4, strides, dilations, pad, rounding, true, format));
  const [a, b] = [{shape: inputShapeOf(window), dtype}, {shape: filter, dtype: filterDType}];
  return meaning('depthwise', window, [a, b], {shape: outputShapeOf(window), dtype: productDType(a, b)});
});

function depthwise2d(graph: Graph, x: Operand, filter: Operand, {strides, pad, dataFormat, dilations, dimRoundingMode}: Attrs): Operand {
  const wanted =
      describe(x.shape, filter.shape, deviceDType(x), deviceDType(filter), strides, pad, dataFormat, dilations ?? 1, dimRoundingMode);
  return fromChannelsLast(graph, addMeaning(graph, wanted, [toChannelsLast(graph, x, dataFormat), filter]), dataFormat);
}

export const DEPTHWISE_KERNELS = [
  kernel<DepthwiseConv2dNativeAttrs>(DepthwiseConv2dNative, ({x, filter}, attrs, graph) =>
      depthwise2d(graph, x, filter, attrs), PRODUCT),
  kernel<FusedDepthwiseConv2DAttrs>(FusedDepthwiseConv2D, ({x, filter, bias, preluActivationWeights}, attrs, graph) =>
      addBiasAndActivate(graph, depthwise2d(graph, x, filter, attrs), bias, preluActivationWeights, attrs), PRODUCT),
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
  return addNode(graph, 'depthwise', backwards, [cast(graph, dy, 'float32'), turned], inputShapeOf(window), 'float32');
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
