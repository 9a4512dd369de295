/** Convolution in two and three dimensions, and its gradients. */
import {
  backend_util, Conv2D, type Conv2DAttrs, Conv2DBackpropFilter, type Conv2DBackpropFilterAttrs, Conv2DBackpropInput,
  type Conv2DBackpropInputAttrs, Conv3D, type Conv3DAttrs, Conv3DBackpropFilterV2, type Conv3DBackpropFilterV2Attrs, Conv3DBackpropInputV2,
  type Conv3DBackpropInputV2Attrs, FusedConv2D, type FusedConv2DAttrs, util,
} from '@tensorflow/tfjs-core';
import type {Meaning} from '../compiler/operation';
import type {TensorType} from '../compiler/primitive';
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, typeOf} from '../graph/operand';
import {memoize} from '../memoize';
import {addBiasAndActivate} from '../ops/activation';
import {assertGradientShape, fittedTo} from '../ops/pools';
import {addProduct, productMeaning} from '../ops/products';
import {reshape, slice} from '../ops/views';
import {fromChannelsLast, isChannelsFirst, type Shape4, type Shape5, toChannelsLast, window2D, window3D} from '../ops/windows';
import {inputShapeOf, outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {pinned} from '../symbolic/derived';
import {type Dim, floorDivide, productOf} from '../symbolic/dim';
import type {DeviceDType} from '../wgsl/syntax';
import {kernel, PRODUCT, STARTS_DISPATCH} from './kernel';

type Shape = readonly number[];

const ROW_MAJOR = {a: {along: 'depth', isShared: true}, b: {along: 'outer', isShared: true}} as const;

function windowOf2D(input: Shape, filter: Shape, attrs: Omit<Conv2DAttrs, 'dilations'>,
    dilations: Conv2DAttrs['dilations']): SlidingWindow {
  const format = backend_util.convertConv2DDataFormat(attrs.dataFormat ?? 'NHWC');
  return window2D(backend_util.computeConv2DInfo(
      input as Shape4, filter as Shape4, attrs.strides, dilations, attrs.pad, attrs.dimRoundingMode, false, format));
}

function windowOf3D(input: Shape, filter: Shape, {strides, pad}: Pick<Conv3DAttrs, 'strides'|'pad'>,
    dilations: Conv3DAttrs['dilations']): SlidingWindow {
  return window3D(backend_util.computeConv3DInfo(input as Shape5, filter as Shape5, strides, dilations, pad));
}

function isPointwise({input, output, filter, strides, pads}: SlidingWindow<Dim>): boolean {
  return input.every((size, i) => filter[i] === 1 && strides[i] === 1 && pads[i] === 0 && output[i] === size);
}

/** Of a channels-last input. As in TensorFlow, a filter with a fraction of the input's channels makes groups. */
export function convolution(window: SlidingWindow<Dim>, dtype: DeviceDType, filter: TensorType): Meaning {
  const {batch, input} = window;
  const [inChannels, outChannels] = pinned([window.inChannels, window.outChannels]);
  const groupChannels = filter.shape[filter.shape.length - 2];
  const [x, shape] = [{shape: inputShapeOf(window), dtype}, outputShapeOf(window)];
  if (groupChannels === inChannels) {
    const asMatrices = {batches: 1, rows: productOf([batch, ...input]), columns: outChannels, depth: inChannels, ...ROW_MAJOR};
    if (isPointwise(window)) return productMeaning({name: 'matMul', attrs: asMatrices}, x, filter, shape);
    return productMeaning({name: 'conv', attrs: {window, groups: 1}}, x, filter, shape);
  }
  const groups = inChannels / groupChannels;
  util.assert(Number.isInteger(groups) && outChannels % groups === 0, () =>
      `A filter of shape [${filter.shape.join()}] does not suit an input with ${inChannels} channels.`);
  // Mixed precision learns from the last axes how many elements are adjacent.
  const runsOf = (whole: TensorType<Dim>, length: number): TensorType<Dim> =>
      ({...whole, shape: [floorDivide(productOf(whole.shape), length), length]});
  return productMeaning({name: 'conv', attrs: {window, groups}}, runsOf(x, groupChannels), runsOf(filter, outChannels / groups), shape);
}

const describeConv2D = memoize((
    x: Shape, filter: Shape, dtype: DeviceDType, filterDType: DeviceDType, strides: Conv2DAttrs['strides'], pad: Conv2DAttrs['pad'],
    dataFormat: Conv2DAttrs['dataFormat'], dilations: Conv2DAttrs['dilations'], dimRoundingMode: Conv2DAttrs['dimRoundingMode']) =>
    convolution(windowOf2D(x, filter, {strides, pad, dataFormat, dimRoundingMode}, dilations), dtype, {shape: filter, dtype: filterDType}));

function conv2d(graph: Graph, x: Operand, filter: Operand, {strides, pad, dataFormat, dilations, dimRoundingMode}: Conv2DAttrs): Operand {
  const wanted =
      describeConv2D(x.shape, filter.shape, deviceDType(x), deviceDType(filter), strides, pad, dataFormat, dilations, dimRoundingMode);
  return fromChannelsLast(graph, addProduct(graph, wanted, toChannelsLast(graph, x, dataFormat), filter), dataFormat);
}

function filterGradient(graph: Graph, x: Operand, dy: Operand, window: SlidingWindow): Operand {
  const shape = [...window.filter, window.inChannels, window.outChannels];
  return addProduct(graph, productMeaning({name: 'convFilterGradient', attrs: window}, typeOf(x), typeOf(dy), shape), x, dy);
}

export const CONVOLUTION_KERNELS = [
  kernel<Conv2DAttrs>(Conv2D, ({x, filter}, attrs, graph) => conv2d(graph, x, filter, attrs), PRODUCT),
  kernel<FusedConv2DAttrs>(FusedConv2D, ({x, filter, bias, preluActivationWeights}, attrs, graph) => {
    // A vector is one value for each channel, wherever the channels are.
    const perChannel = (values: Operand|undefined): Operand|undefined =>
        values?.shape.length === 1 && isChannelsFirst(attrs.dataFormat) ? reshape(values, [values.shape[0], 1, 1]) : values;
    return addBiasAndActivate(graph, conv2d(graph, x, filter, attrs), perChannel(bias), perChannel(preluActivationWeights), attrs);
  }, PRODUCT),
  kernel<Conv2DBackpropFilterAttrs>(Conv2DBackpropFilter, ({x, dy}, attrs, graph) => {
    const gradient = toChannelsLast(graph, dy, attrs.dataFormat);
    const window = fittedTo(Conv2DBackpropFilter, gradient, windowOf2D(x.shape, attrs.filterShape, attrs, 1));
    return filterGradient(graph, toChannelsLast(graph, x, attrs.dataFormat), gradient, window);
  }, STARTS_DISPATCH),
  kernel<Conv2DBackpropInputAttrs>(Conv2DBackpropInput, ({dy, filter}, attrs, graph) => {
    const gradient = toChannelsLast(graph, dy, attrs.dataFormat);
    const computed = windowOf2D(attrs.inputShape, filter.shape, attrs, 1);
    // Only numeric padding can have been rounded.
    const window = typeof attrs.pad === 'string' ? computed : fittedTo(Conv2DBackpropInput, gradient, computed);
    return fromChannelsLast(graph, inputGradient(graph, gradient, filter, window), attrs.dataFormat);
  }, STARTS_DISPATCH),
  kernel<Conv3DAttrs>(Conv3D, ({x, filter}, attrs, graph) => {
    const window = windowOf3D(x.shape, filter.shape, attrs, attrs.dilations);
    return addProduct(graph, convolution(window, deviceDType(x), typeOf(filter)), x, filter);
  }, PRODUCT),
  kernel<Conv3DBackpropFilterV2Attrs>(Conv3DBackpropFilterV2, ({x, dy}, attrs, graph) => {
    const window = windowOf3D(x.shape, attrs.filterShape, attrs, 1);
    assertGradientShape(Conv3DBackpropFilterV2, dy, window);
    return filterGradient(graph, x, dy, window);
  }, STARTS_DISPATCH),
  kernel<Conv3DBackpropInputV2Attrs>(Conv3DBackpropInputV2, ({dy, filter}, attrs, graph) =>
      inputGradient(graph, dy, filter, windowOf3D(attrs.inputShape, filter.shape, attrs, 1)), STARTS_DISPATCH),
];

/**
 * A transposed convolution's caller names the output shape, and core does not check it against the input.
 * As on the cpu backend, input that the output shape has no use for is ignored.
 */
function inputGradient(graph: Graph, dy: Operand, filter: Operand, window: SlidingWindow): Operand {
  const expected = outputShapeOf(window);
  if (expected.some((size, axis) => size > dy.shape[axis])) {
    throw new Error(`This transposed convolution needs an input of shape [${expected.join()}], channels last, not [${dy.shape.join()}].`);
  }
  return transposedConvolution(graph, slice(graph, dy, expected.map(() => 0), expected), filter, window);
}

/** From the window's output to its input. */
export function transposedConvolution<D extends Dim>(
    graph: Graph, x: Operand<D>, filter: Operand<D>, window: SlidingWindow<D>): Operand<D> {
  const wanted = productMeaning({name: 'convInputGradient', attrs: window}, typeOf(x), typeOf(filter), inputShapeOf(window));
  return addProduct(graph, wanted, x, filter);
}
