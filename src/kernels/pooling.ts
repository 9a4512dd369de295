/** Max and average pooling. */
import {
  AvgPool, AvgPool3D, type AvgPool3DAttrs, type AvgPoolAttrs, backend_util, MaxPool, MaxPool3D, util,
} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, runProgram} from '../graph/operand';
import {PoolProgram} from '../programs/pool';
import {reachesPadding, type SlidingWindow} from '../programs/window';
import {type Kernel, kernel} from './kernel';
import {cast} from './ops/elementwise';
import {reduce} from './ops/reduce';
import {fromChannelsLast, toChannelsLast, window2D, window3D} from './ops/windows';

type PoolKind = 'max'|'avg';

function pool(graph: Graph, x: Operand, window: SlidingWindow, kind: PoolKind): Operand {
  const dtype = deviceDType(x);
  const isGlobal = !reachesPadding(window) && window.filter.every((size, i) => size === window.input[i] && window.output[i] === 1);
  if (!isGlobal) return runProgram(graph, new PoolProgram(window, kind, dtype), [x], dtype);
  // One thread for each output would leave the GPU idle.
  return cast(graph, reduce(graph, x, kind === 'avg' ? 'mean' : 'maxOfNumbers', window.input.map((_, i) => i + 1), true), dtype);
}

function pool2DKernel(name: string, kind: PoolKind): Kernel {
  return kernel<AvgPoolAttrs>(name, ({x}, {filterSize, strides, pad, dimRoundingMode}, graph) => {
    const info = backend_util.computePool2DInfo(x.shape as [number, number, number, number], filterSize, strides, 1, pad, dimRoundingMode);
    // Core's specs ask for this even where padding and strides would pick other elements.
    if (info.filterHeight * info.filterWidth === 1 && util.arraysEqual(info.inShape, info.outShape)) return x;
    return pool(graph, x, window2D(info), kind);
  });
}

function pool3DKernel(name: string, kind: PoolKind): Kernel {
  return kernel<AvgPool3DAttrs>(name, ({x}, {filterSize, strides, pad, dimRoundingMode, dataFormat}, graph) => {
    const shape = x.shape as [number, number, number, number, number];
    const info = backend_util.computePool3DInfo(shape, filterSize, strides, 1, pad, dimRoundingMode, dataFormat);
    return fromChannelsLast(graph, pool(graph, toChannelsLast(graph, x, dataFormat), window3D(info), kind), dataFormat);
  });
}

export const POOLING_KERNELS =
    [pool2DKernel(MaxPool, 'max'), pool2DKernel(AvgPool, 'avg'), pool3DKernel(MaxPool3D, 'max'), pool3DKernel(AvgPool3D, 'avg')];
