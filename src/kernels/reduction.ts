/** Kernels that work along an axis: reductions, softmax, scans and top-k. */
import {
  All, Any, ArgMax, type ArgMaxAttrs, ArgMin, Cumprod, Cumsum, type CumsumAttrs, Max, type MaxAttrs, Mean, Min, Prod, Softmax,
  type SoftmaxAttrs, Sum, type SumAttrs, TopK, util,
} from '@tensorflow/tfjs-core';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {gather} from '../ops/gather';
import {reduce, scan, softmax} from '../ops/reduce';
import {fill, reshape} from '../ops/views';
import type {ReductionName} from '../programs/reduce/reducers';
import {argReducer} from '../programs/reduce/statistics';
import {now} from '../symbolic/derived';
import {atMost, type Dim, equal, productOf} from '../symbolic/dim';
import {type Kernel, symbolicKernel} from './kernel';

function axesOf(x: Operand<Dim>, axis: number|number[]): number[] {
  return util.parseAxisParam(axis, x.shape as number[]);
}

function reductionKernel(name: string, reduction: ReductionName): Kernel {
  return symbolicKernel<SumAttrs>(name, ({x}, {axis, keepDims}, graph) => reduce(graph, x, reduction, axesOf(x, axis), keepDims));
}

function argKernel(name: string, extreme: 'min'|'max'): Kernel {
  return symbolicKernel<ArgMaxAttrs>(name, ({x}, {axis}, graph) => reduce(graph, x, argReducer(extreme, deviceDType(x)), axesOf(x, axis)));
}

export const REDUCTION_KERNELS = [
  reductionKernel(Sum, 'sum'),
  reductionKernel(Mean, 'mean'),
  reductionKernel(Prod, 'prod'),
  reductionKernel(Min, 'min'),
  reductionKernel(All, 'all'),
  reductionKernel(Any, 'any'),
  symbolicKernel<MaxAttrs>(Max, ({x}, {reductionIndices, keepDims}, graph) =>
      reduce(graph, x, 'max', axesOf(x, reductionIndices), keepDims)),
  argKernel(ArgMax, 'max'),
  argKernel(ArgMin, 'min'),
  symbolicKernel<SoftmaxAttrs>(Softmax, ({logits}, {dim}, graph) => softmax(graph, logits, axesOf(logits, dim)[0] ?? 0)),
];

function scanKernel(name: string, operator: 'sum'|'product'): Kernel {
  return symbolicKernel<CumsumAttrs>(name, ({x}, {axis, exclusive, reverse}, graph) => {
    // A scalar is scanned as a vector of one.
    const [parsed] = util.parseAxisParam(axis, x.shape.length > 0 ? x.shape as number[] : [1]);
    return scan(graph, x, operator, parsed, exclusive, reverse);
  });
}

export const SCAN_KERNELS = [scanKernel(Cumsum, 'sum'), scanKernel(Cumprod, 'product')];

export const TOP_K_KERNELS = [
  symbolicKernel<{k: Dim}>(TopK, ({x}, {k}, graph) => {
    const [outerShape, length] = [x.shape.slice(0, -1), x.shape[x.shape.length - 1]];
    util.assert(Number.isInteger(now(k)) && atMost(0, k) && atMost(k, length), () =>
        `topk: k must be an integer in [0, ${length}] but got ${k}`);
    const [rows, shape] = [productOf(outerShape), [...outerShape, k]];
    if (rows === 0 || equal(k, 0)) return [fill(graph, shape, 0, deviceDType(x)), fill(graph, shape, 0, 'int32')];
    const indices = addNode(graph, 'topIndices', {rows, length, k}, [x], [rows, k], 'int32');
    const values = gather(graph, x, indices, {batch: rows, outer: 1, limits: [length], count: k, slice: 1});
    return [reshape(values, shape), reshape(indices, shape)];
  }),
];
