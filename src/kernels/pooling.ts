/** Max and average pooling. */
import {
  AvgPool, AvgPool3D, type AvgPool3DAttrs, type AvgPoolAttrs, backend_util, MaxPool, MaxPool3D, MaxPoolWithArgmax,
  type MaxPoolWithArgmaxAttrs, util,
} from '@tensorflow/tfjs-core';
import {addNode, deviceDType} from '../graph/operand';
import {outputShapeOf} from '../programs/window';
import {type Kernel, kernel} from './kernel';
import {pool} from './ops/pools';
import {fromChannelsLast, type Shape4, type Shape5, toChannelsLast, window2D, window3D} from './ops/windows';

function pool2DKernel(name: string, kind: 'max'|'avg'): Kernel {
  return kernel<AvgPoolAttrs>(name, ({x}, {filterSize, strides, pad, dimRoundingMode}, graph) => {
    const info = backend_util.computePool2DInfo(x.shape as Shape4, filterSize, strides, 1, pad, dimRoundingMode);
    // Core's specs ask for this even where padding and strides would pick other elements.
    if (info.filterHeight * info.filterWidth === 1 && util.arraysEqual(info.inShape, info.outShape)) return x;
    return pool(graph, x, window2D(info), kind);
  });
}

function pool3DKernel(name: string, kind: 'max'|'avg'): Kernel {
  return kernel<AvgPool3DAttrs>(name, ({x}, {filterSize, strides, pad, dimRoundingMode, dataFormat}, graph) => {
    const shape = x.shape as Shape5;
    const info = backend_util.computePool3DInfo(shape, filterSize, strides, 1, pad, dimRoundingMode, dataFormat);
    return fromChannelsLast(graph, pool(graph, toChannelsLast(graph, x, dataFormat), window3D(info), kind), dataFormat);
  });
}

export const POOLING_KERNELS = [
  pool2DKernel(MaxPool, 'max'),
  pool2DKernel(AvgPool, 'avg'),
  pool3DKernel(MaxPool3D, 'max'),
  pool3DKernel(AvgPool3D, 'avg'),
  kernel<MaxPoolWithArgmaxAttrs>(MaxPoolWithArgmax, ({x}, {filterSize, strides, pad, includeBatchInIndex}, graph) => {
    util.assert(x.shape.length === 4, () => `Error in maxPoolWithArgmax: input must be rank 4 but got rank ${x.shape.length}.`);
    const window = window2D(backend_util.computePool2DInfo(x.shape as Shape4, filterSize, strides, 1, pad));
    const label = includeBatchInIndex ? 'indexInBatch' : 'indexInImage';
    const search = {kind: 'max', dtype: deviceDType(x), ties: 'first'} as const;
    return [pool(graph, x, window, 'max'), addNode(graph, 'windowWinners', {window, search, label}, [x], outputShapeOf(window), 'int32')];
  }),
];
