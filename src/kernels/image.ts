/** Kernels that resample images. */
import {
  backend_util, CropAndResize, type CropAndResizeAttrs, ResizeBilinear, type ResizeBilinearAttrs, ResizeBilinearGrad, ResizeNearestNeighbor,
  ResizeNearestNeighborGrad, RotateWithOffset, type RotateWithOffsetAttrs, Transform, type TransformAttrs, util,
} from '@tensorflow/tfjs-core';
import {product, sameNumbers} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, deviceDType, type Operand, operand} from '../graph/operand';
import {cast} from '../ops/elementwise';
import {fill, scalar} from '../ops/views';
import {type Interpolation, MOST_SIZE_PRODUCT, type Resize} from '../programs/image/resize_axes';
import {rotationLines} from '../programs/image/rotate';
import {isFillMode} from '../programs/image/transform';
import {type Kernel, kernel} from './kernel';

/** Past this many outputs for each input, the gradient sums one axis at a time, which spreads it over more threads. */
const MOST_GROWTH_IN_ONE_PASS = 16;
const OPAQUE = 255;

function sizeOf(images: Operand): number[] {
  return images.shape.slice(1, 3);
}

function assertCanSample(name: string, images: Operand, outputShape: readonly number[]): void {
  util.assertNonNegativeIntegerDimensions([...outputShape]);
  util.assert(product(sizeOf(images)) > 0 || product(outputShape) === 0, () =>
      `Error in ${name}: an image of size [${sizeOf(images).join()}] has no pixels to sample.`);
}

function resizeOf(name: string, interpolation: Interpolation, images: Operand, to: readonly number[], attrs: ResizeBilinearAttrs): Resize {
  const from = sizeOf(images);
  util.assert(from.every((size, i) => size * to[i] <= MOST_SIZE_PRODUCT), () =>
      `Error in ${name}: [${from.join()}] to [${to.join()}] is too large. The sizes of an axis may multiply to at most 2^50.`);
  return {interpolation, from, to: [...to], alignCorners: Boolean(attrs.alignCorners), halfPixelCenters: Boolean(attrs.halfPixelCenters)};
}

function resizeKernel(name: string, interpolation: Interpolation): Kernel {
  return kernel<ResizeBilinearAttrs>(name, ({images}, attrs, graph) => {
    const [batch, , , channels] = images.shape;
    const shape = [batch, ...attrs.size, channels];
    assertCanSample(name, images, shape);
    const dtype = interpolation === 'bilinear' ? 'float32' : deviceDType(images);
    if (sameNumbers(sizeOf(images), attrs.size)) return cast(graph, images, dtype);
    return addNode(graph, 'resize', resizeOf(name, interpolation, images, attrs.size, attrs), [images], shape, dtype);
  });
}

function resizeGradient(graph: Graph, dy: Operand, resize: Resize): Operand {
  const {from, to} = resize;
  const pass = (gradient: Operand, part: Resize): Operand =>
      addNode(graph, 'resizeGradient', part, [gradient], [dy.shape[0], ...part.from, dy.shape[3]], 'float32');
  if (to.some((size, i) => size <= from[i]) || product(to) <= product(from) * MOST_GROWTH_IN_ONE_PASS) return pass(dy, resize);
  const between = [from[0], to[1]];
  return pass(pass(dy, {...resize, from: between}), {...resize, to: between});
}

function resizeGradientKernel(name: string, interpolation: Interpolation): Kernel {
  return kernel<ResizeBilinearAttrs>(name, ({images, dy}, attrs, graph) => {
    util.assert(sameNumbers(dy.shape, [images.shape[0], ...sizeOf(dy), images.shape[3]]), () =>
        `Error in ${name}: dy of shape [${dy.shape.join()}] does not match images of shape [${images.shape.join()}].`);
    const gradient = dy.value.size === 0 ? fill(graph, images.shape, 0, 'float32') :
                                           resizeGradient(graph, dy, resizeOf(name, interpolation, images, sizeOf(dy), attrs));
    return interpolation === 'nearest' ? cast(graph, gradient, deviceDType(images)) : gradient;
  });
}

/** A colour gives red, green and blue, and is opaque. */
function fillOfChannels(graph: Graph, fillValue: RotateWithOffsetAttrs['fillValue'], channels: number): Operand {
  if (typeof fillValue === 'number') return fill(graph, [channels], fillValue, 'float32');
  const colour = Float32Array.from({length: channels}, (_, channel) => channel === 3 ? OPAQUE : fillValue[channel]);
  return operand(graph.fromHost(colour, 'float32'), [channels]);
}

export const IMAGE_KERNELS = [
  resizeKernel(ResizeBilinear, 'bilinear'),
  resizeKernel(ResizeNearestNeighbor, 'nearest'),
  resizeGradientKernel(ResizeBilinearGrad, 'bilinear'),
  resizeGradientKernel(ResizeNearestNeighborGrad, 'nearest'),
  kernel<CropAndResizeAttrs>(CropAndResize, ({image, boxes, boxInd}, {cropSize, method, extrapolationValue}, graph) => {
    const shape = [boxes.shape[0], ...cropSize, image.shape[3]];
    assertCanSample(CropAndResize, image, shape);
    if (image.shape[0] === 0) return fill(graph, shape, 0, 'float32');
    return addNode(graph, 'cropAndResize', method, [image, boxes, boxInd, scalar(graph, extrapolationValue)], shape, 'float32');
  }),
  kernel<RotateWithOffsetAttrs>(RotateWithOffset, ({image}, {radians, fillValue, center}, graph) => {
    const [, height, width, channels] = image.shape;
    // As an input, a new angle needs no new plan.
    const lines = rotationLines(radians, ...backend_util.getImageCenter(center, height, width));
    const inputs = [image, operand(graph.fromHost(lines, 'int32'), [lines.length]), fillOfChannels(graph, fillValue, channels)];
    return addNode(graph, 'rotate', null, inputs, image.shape, deviceDType(image));
  }),
  kernel<TransformAttrs>(Transform, ({image, transforms}, {interpolation, fillMode, fillValue, outputShape}, graph) => {
    util.assert(['nearest', 'bilinear'].includes(interpolation), () =>
        `Error in Transform: Expect 'nearest' or 'bilinear', but got ${interpolation}`);
    util.assert(isFillMode(fillMode), () => `Error in Transform: Expect 'constant', 'reflect', 'wrap' or 'nearest', but got ${fillMode}`);
    const shape = [image.shape[0], ...outputShape ?? sizeOf(image), image.shape[3]];
    util.assertNonNegativeIntegerDimensions(shape);
    const dtype = deviceDType(image);
    if (image.value.size === 0) return fill(graph, shape, fillValue, dtype);
    return addNode(graph, 'transform', {interpolation, fillMode}, [image, transforms, scalar(graph, fillValue, dtype)], shape, dtype);
  }),
];
