/** Greyscale dilation and its gradients. */
import {backend_util, Dilation2D, type Dilation2DAttrs, Dilation2DBackpropFilter, Dilation2DBackpropInput} from '@tensorflow/tfjs-core';
import {addNode, deviceDType, type Operand} from '../graph/operand';
import {cast} from '../ops/elementwise';
import {assertGradientShape, maximumGradient, winningTaps} from '../ops/pools';
import {filterGradient, productDType} from '../ops/products';
import {type Shape4, window2D} from '../ops/windows';
import type {WindowSearch} from '../programs/window/search';
import {outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {kernel} from './kernel';

function windowOf(x: Operand, filter: Operand, {strides, pad, dilations}: Dilation2DAttrs): SlidingWindow {
  return window2D(backend_util.computeDilation2DInfo(
      x.shape as Shape4, filter.shape as [number, number, number], strides, pad, 'NHWC', dilations));
}

function searchOf(x: Operand, filter: Operand): WindowSearch {
  return {kind: 'dilation', dtype: productDType(x, filter), ties: 'first'};
}

export const DILATION_KERNELS = [
  kernel<Dilation2DAttrs>(Dilation2D, ({x, filter}, attrs, graph) => {
    const window = windowOf(x, filter, attrs);
    const dilated = addNode(graph, 'pool', {window, kind: 'dilation'}, [x, filter], outputShapeOf(window), productDType(x, filter));
    return cast(graph, dilated, deviceDType(x));
  }),
  kernel<Dilation2DAttrs>(Dilation2DBackpropInput, ({x, filter, dy}, attrs, graph) => {
    const window = windowOf(x, filter, attrs);
    assertGradientShape(Dilation2DBackpropInput, dy, window);
    return cast(graph, maximumGradient(graph, dy, [x, filter], window, searchOf(x, filter)), deviceDType(x));
  }),
  kernel<Dilation2DAttrs>(Dilation2DBackpropFilter, ({x, filter, dy}, attrs, graph) => {
    const window = windowOf(x, filter, attrs);
    assertGradientShape(Dilation2DBackpropFilter, dy, window);
    const winners = winningTaps(graph, [x, filter], window, searchOf(x, filter));
    return cast(graph, filterGradient(graph, 'dilationFilterGradient', [dy, winners], window, filter.shape), deviceDType(filter));
  }),
];
