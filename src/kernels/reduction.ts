/** Reductions, and softmax, which fusion turns into one pass over each row. */
import {
  All, Any, ArgMax, type ArgMaxAttrs, ArgMin, Max, type MaxAttrs, Mean, Min, Prod, Softmax, type SoftmaxAttrs, Sum, type SumAttrs, util,
} from '@tensorflow/tfjs-core';
import {deviceDType, type Operand} from '../graph/operand';
import {argReducer} from '../programs/arg_min_max';
import type {ReductionName} from '../programs/reducers';
import {type Kernel, kernel} from './kernel';
import {reduce, softmax} from './ops/reduce';

function axesOf(x: Operand, axis: number|number[]): number[] {
  return util.parseAxisParam(axis, x.shape as number[]);
}

function reductionKernel(name: string, reduction: ReductionName): Kernel {
  return kernel<SumAttrs>(name, ({x}, {axis, keepDims}, graph) => reduce(graph, x, reduction, axesOf(x, axis), keepDims));
}

function argKernel(name: string, extreme: 'min'|'max'): Kernel {
  return kernel<ArgMaxAttrs>(name, ({x}, {axis}, graph) => reduce(graph, x, argReducer(extreme, deviceDType(x)), axesOf(x, axis)));
}

export const REDUCTION_KERNELS = [
  reductionKernel(Sum, 'sum'),
  reductionKernel(Mean, 'mean'),
  reductionKernel(Prod, 'prod'),
  reductionKernel(Min, 'min'),
  reductionKernel(All, 'all'),
  reductionKernel(Any, 'any'),
  kernel<MaxAttrs>(Max, ({x}, {reductionIndices, keepDims}, graph) => reduce(graph, x, 'max', axesOf(x, reductionIndices), keepDims)),
  argKernel(ArgMax, 'max'),
  argKernel(ArgMin, 'min'),
  kernel<SoftmaxAttrs>(Softmax, ({logits}, {dim}, graph) => softmax(graph, logits, axesOf(logits, dim)[0] ?? 0)),
];
