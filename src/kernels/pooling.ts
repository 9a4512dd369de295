/** Max and average pooling, and their gradients. */
import {
  AvgPool, AvgPool3D, type AvgPool3DAttrs, AvgPool3DGrad, type AvgPool3DGradAttrs, type AvgPoolAttrs, AvgPoolGrad, backend_util, MaxPool,
  MaxPool3D, MaxPool3DGrad, MaxPoolGrad, type MaxPoolGradAttrs, MaxPoolWithArgmax, type MaxPoolWithArgmaxAttrs, util,
} from '@tensorflow/tfjs-core';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {fittedTo, maximumGradient, pool} from '../ops/pools';
import {fill} from '../ops/views';
import {fromChannelsLast, type Shape4, type Shape5, toChannelsLast, window2D, window3D} from '../ops/windows';
import type {WindowSearch} from '../programs/window/search';
import {inputShapeOf, outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {type Kernel, kernel} from './kernel';

function pool2DKernel(name: string, kind: Parameters<typeof pool>[3]): Kernel {
  return kernel<AvgPoolAttrs>(name, ({x}, {filterSize, strides, pad, dimRoundingMode}, graph) => {
    const info = backend_util.computePool2DInfo(x.shape as Shape4, filterSize, strides, 1, pad, dimRoundingMode);
    // Core's specs ask for this even where padding and strides would pick other elements.
    if (info.filterHeight * info.filterWidth === 1 && util.arraysEqual(info.inShape, info.outShape)) return x;
    return pool(graph, x, window2D(info), kind);
  });
}

function pool3DKernel(name: string, kind: Parameters<typeof pool>[3]): Kernel {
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

type WindowMaker<Attrs> = (input: Operand, attrs: Attrs) => SlidingWindow;

const planarWindow: WindowMaker<MaxPoolGradAttrs> = ({shape}, {filterSize, strides, pad, dimRoundingMode}) =>
    window2D(backend_util.computePool2DInfo(shape as Shape4, filterSize, strides, 1, pad, dimRoundingMode));

const volumeWindow: WindowMaker<AvgPool3DGradAttrs> = ({shape}, {filterSize, strides, pad, dimRoundingMode}) => window3D(
    backend_util.computePool3DInfo(shape as Shape5, filterSize, strides, 1, pad, dimRoundingMode));

function maxGradientKernel<Attrs>(name: string, windowOf: WindowMaker<Attrs>, ties: WindowSearch['ties']): Kernel {
  return kernel<Attrs>(name, ({dy, input}, attrs, graph) =>
      maximumGradient(graph, dy, [input], fittedTo(name, dy, windowOf(input, attrs)), {kind: 'max', dtype: deviceDType(input), ties}));
}

function averageGradientKernel<Attrs>(name: string, windowOf: WindowMaker<Attrs>): Kernel {
  return kernel<Attrs>(name, ({dy, input}, attrs, graph) => {
    const window = fittedTo(name, dy, windowOf(input, attrs));
    if (dy.value.size === 0) return fill(graph, input.shape, 0, 'float32');
    return addNode(graph, 'averagePoolGradient', window, [dy], inputShapeOf(window), 'float32');
  });
}

export const POOLING_GRADIENTS_KERNELS = [
  // Core's specs give a tie to the first element in two dimensions, and to the last in three.
  maxGradientKernel(MaxPoolGrad, planarWindow, 'first'),
  maxGradientKernel(MaxPool3DGrad, volumeWindow, 'last'),
  averageGradientKernel(AvgPoolGrad, planarWindow),
  averageGradientKernel(AvgPool3DGrad, volumeWindow),
];
