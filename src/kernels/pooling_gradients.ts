/** The gradients of max and average pooling. */
import {
  AvgPool3DGrad, type AvgPool3DGradAttrs, AvgPoolGrad, backend_util, MaxPool3DGrad, MaxPoolGrad, type MaxPoolGradAttrs,
} from '@tensorflow/tfjs-core';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {inputShapeOf, type SlidingWindow} from '../programs/window';
import type {WindowSearch} from '../programs/window_search';
import {type Kernel, kernel} from './kernel';
import {fittedTo, maximumGradient} from './ops/pools';
import {fill} from './ops/views';
import {type Shape4, type Shape5, window2D, window3D} from './ops/windows';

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
