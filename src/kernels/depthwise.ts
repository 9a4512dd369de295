/** Depthwise convolution. */
import {
  backend_util, DepthwiseConv2dNative, type DepthwiseConv2dNativeAttrs, FusedDepthwiseConv2D, type FusedDepthwiseConv2DAttrs, util,
} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {kernel, STARTS_DISPATCH} from './kernel';
import {addBiasAndActivate} from './ops/activation';
import {depthwise} from './ops/gemm';
import {fromChannelsLast, type Shape4, toChannelsLast, window2D} from './ops/windows';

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
