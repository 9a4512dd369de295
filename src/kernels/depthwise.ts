/** Depthwise convolution. */
import {
  backend_util, DepthwiseConv2dNative, type DepthwiseConv2dNativeAttrs, FusedDepthwiseConv2D, type FusedDepthwiseConv2DAttrs, util,
} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {type Operand, runProgram} from '../graph/operand';
import {DepthwiseProgram} from '../programs/depthwise';
import {depthwiseBlock} from '../tuning/depthwise_defaults';
import {kernel, STARTS_DISPATCH} from './kernel';
import {addBiasAndActivate} from './ops/activation';
import {productDType} from './ops/gemm';
import {fromChannelsLast, toChannelsLast, window2D} from './ops/windows';

type Shape4 = [number, number, number, number];

function depthwise(graph: Graph, x: Operand, filter: Operand, attrs: DepthwiseConv2dNativeAttrs): Operand {
  const {strides, pad, dimRoundingMode, dataFormat} = attrs;
  const dilations = attrs.dilations ?? 1;
  util.assert(backend_util.eitherStridesOrDilationsAreOne(strides, dilations), () =>
      `Error in depthwiseConv2d: Either strides or dilations must be 1. Got strides ${String(strides)} and dilations '${String(dilations)}'`);
  const format = backend_util.convertConv2DDataFormat(dataFormat ?? 'NHWC');
  const window = window2D(
      backend_util.computeConv2DInfo(x.shape as Shape4, filter.shape as Shape4, strides, dilations, pad, dimRoundingMode, true, format));
  const program = new DepthwiseProgram(window, depthwiseBlock(window, graph.profile));
  return fromChannelsLast(graph, runProgram(graph, program, [toChannelsLast(graph, x, dataFormat), filter], productDType(x, filter)), dataFormat);
}

export const DEPTHWISE_KERNELS = [
  kernel<DepthwiseConv2dNativeAttrs>(DepthwiseConv2dNative, ({x, filter}, attrs, graph) => depthwise(graph, x, filter, attrs), STARTS_DISPATCH),
  kernel<FusedDepthwiseConv2DAttrs>(FusedDepthwiseConv2D, ({x, filter, bias, preluActivationWeights}, attrs, graph) =>
      addBiasAndActivate(graph, depthwise(graph, x, filter, attrs), bias, preluActivationWeights, attrs), STARTS_DISPATCH),
];
