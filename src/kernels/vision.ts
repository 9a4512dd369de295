/** The kernels of ONNX's vision operators, channels last. The loader works out and checks their geometry, whose sizes may be symbols. */
import {addNode, deviceDType, typeOf} from '../graph/operand';
import {pool} from '../ops/pools';
import {addProduct, productDType} from '../ops/products';
import {reshape} from '../ops/views';
import type {Resize} from '../programs/image/resize_axes';
import type {RoiSampling} from '../programs/image/roi_align';
import type {Deformation} from '../programs/window/deformed_taps';
import {inputShapeOf, outputShapeOf, type SlidingWindow} from '../programs/window/window';
import {pinned} from '../symbolic/derived';
import {type Dim, type Dims, productOf, type Symbolic} from '../symbolic/dim';
import {convolution, transposedConvolution} from './convolution';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

interface WindowAttrs {
  readonly window: SlidingWindow<Dim>;
}

export const VISION_KERNELS = [
  symbolicKernel<WindowAttrs>('ConvDims', ({x, filter}, {window}, graph) =>
      addProduct(graph, convolution(window, deviceDType(x), pinned(typeOf(filter))), x, filter), STARTS_DISPATCH),
  symbolicKernel<WindowAttrs>('DepthwiseConvDims', ({x, filter}, {window}, graph) =>
      addNode(graph, 'depthwise', window, [x, filter], outputShapeOf(window), productDType(x, filter)), STARTS_DISPATCH),
  /** The window is that of the convolution which it transposes. */
  symbolicKernel<WindowAttrs>('ConvTranspose', ({x, filter}, {window}, graph) =>
      transposedConvolution(graph, x, filter, window), STARTS_DISPATCH),
  symbolicKernel<{deformation: Symbolic<Deformation>}>('DeformedTaps', ({x, offsets, mask}, {deformation}, graph) => {
    const {window: {batch, filter, inChannels}, count} = deformation;
    const shape = [productOf([batch, count, ...filter, inChannels])];
    return addNode(graph, 'deformedTaps', deformation, [x, offsets, ...mask === undefined ? [] : [mask]], shape, 'float32');
  }),
  symbolicKernel<WindowAttrs&{kind: 'maxOrNan'|'avgOrZero'}>('Pool', ({x}, {window, kind}, graph) =>
      pool(graph, reshape(x, inputShapeOf(window)), window, kind)),
  symbolicKernel<{resize: Symbolic<Resize>}>('Resize', ({x}, {resize}, graph) =>
      addNode(graph, 'resize', resize, [x], [x.shape[0], ...resize.to, x.shape[3]], deviceDType(x))),
  symbolicKernel<{shape: Dims, sampling: RoiSampling}>('RoiAlign', ({x, boxes, owners}, {shape, sampling}, graph) =>
      addNode(graph, 'roiAlign', sampling, [x, boxes, owners], shape, 'float32')),
];
