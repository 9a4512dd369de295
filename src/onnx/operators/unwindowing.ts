/** Col2Im and MaxUnpool, which put what windows took from an image back into one. */
import * as tf from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import {
  add, atMost, type Dim, equal, floorDivide, isMultiple, multiply, productOf, sameDims, stridesOf, subtract,
} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {required} from '../lowering/graph_node';
import {sizesIn} from '../values/host';
import {gather, reshape} from '../values/rearrange';
import {dimsOf, fillTensor, rangeTensor, reshapeTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {elementwise, scalarLike} from './elementwise';
import {checkedForAxis} from './indexing';
import type {Operator, Operators} from './operator';
import {summed} from './reduction';
import {scattered} from './scatter';
import {extentOf, reachOf, spatialShape, type Window, WindowAttributes} from './windows';

/** Both are [candidates, pixels]: the elements of a channel's columns that may fall on each pixel, and whether they do. */
interface Sources {
  readonly index: tf.Tensor;
  readonly falls: tf.Tensor;
}

/** The windows or the taps along an axis: how many there are, and how far apart they are in the image and in the columns. */
interface Series {
  readonly count: Dim;
  readonly step: number;
  readonly stride: Dim;
}

/** A pixel is at a window's start plus a tap's place. It tries the windows that can reach it, or each tap if those are fewer. */
function sourcesAlong(axis: number, size: Dim, window: Window): Sources {
  const {sizes, strides, dilations, before, output} = window;
  const windows: Series = {count: output[axis], step: strides[axis], stride: stridesOf(output)[axis]};
  const taps: Series = {count: sizes[axis], step: dilations[axis], stride: multiply(stridesOf(sizes)[axis], productOf(output))};
  const reaching = Math.min(Math.ceil(extentOf(window, axis) / windows.step), typeof windows.count === 'number' ? windows.count : Infinity);
  const [tried, other] = reaching <= sizes[axis] ? [windows, taps] : [taps, windows];
  const candidates = Math.min(reaching, sizes[axis]);
  assertBuildable([candidates, size]);
  const pixels = rangeTensor(size);
  const int = (number: Dim): tf.Tensor => scalarLike(pixels, number);
  const places = tf.add(pixels, int(before[axis]));
  const last = tf.minimum(tf.floorDiv(places, int(tried.step)), int(subtract(tried.count, 1)));
  const own = tf.sub(last, reshapeTensor(rangeTensor(candidates), [candidates, 1]));
  const rest = tf.sub(places, tf.mul(own, int(tried.step)));
  const partner = tf.floorDiv(rest, int(other.step));
  const areInside = tf.logicalAnd(tf.greaterEqual(own, int(0)), tf.less(partner, int(other.count)));
  const falls = tf.logicalAnd(areInside, tf.equal(tf.mul(partner, int(other.step)), rest));
  return {index: where(falls, tf.add(tf.mul(own, int(tried.stride)), tf.mul(partner, int(other.stride))), int(0)), falls};
}

function joined(outer: Sources, inner: Sources): Sources {
  const [[a, b], [c, d]] = [outer, inner].map(({index}) => dimsOf(index));
  const shape = [multiply(a, c), multiply(b, d)];
  assertBuildable(shape);
  const combined = (key: keyof Sources, combine: (first: tf.Tensor, second: tf.Tensor) => tf.Tensor): tf.Tensor =>
      reshapeTensor(combine(reshapeTensor(outer[key], [a, 1, b, 1]), reshapeTensor(inner[key], [1, c, 1, d])), shape);
  return {index: combined('index', tf.add), falls: combined('falls', tf.logicalAnd)};
}

/** Each pixel gathers its terms, which are about as many as the input has. Unlike a scatter's, their sum has a fixed order. */
const Col2Im: Operator = node => {
  const attributes = new WindowAttributes(node);
  return (columns, imageShape, blockShape) => {
    const [sizes, kernel] = [sizesIn(imageShape), attributes.kernel(blockShape.numbers())];
    check(sizes.length === kernel.sizes.length, () =>
        `its image_shape ${shapeText(sizes)} does not suit its block_shape ${shapeText(kernel.sizes)}`);
    const [window, taps] = [attributes.windowOver(sizes, kernel), product(kernel.sizes)];
    const [[batch, depth, count], places] = [columns.dims, productOf(window.output)];
    check(columns.rank === 3 && isMultiple(depth, taps) && equal(count, places), () =>
        `its input of shape ${shapeText(columns.dims)} does not hold ${places} blocks of ${shapeText(kernel.sizes)}`);
    const channels = floorDivide(depth, taps);
    const shape = [batch, channels, ...sizes];
    assertBuildable(shape);
    if (equal(productOf(shape), 0)) return OnnxValue.of(fillTensor(shape, 0, columns.dtype));
    const {index, falls} = sizes.map((size, axis) => sourcesAlong(axis, size, window)).reduce(joined);
    const read = gather(reshape(columns, [batch, channels, multiply(taps, places)]), OnnxValue.of(index), 2);
    const terms = elementwise({tensors: where}, OnnxValue.of(falls), read, OnnxValue.onHost([0], [], columns.dtype));
    return reshape(summed(terms, [2]), shape);
  };
};

/** As in onnxruntime and PyTorch, the indices count the elements of the result, also where its shape is given. */
const MaxUnpool: Operator = node => {
  const attributes = new WindowAttributes(node);
  const kernel = attributes.kernel(required(attributes.kernelShape, 'kernel_shape'));
  return (x, indices, outputShape?: OnnxValue) => {
    const reached = spatialShape(x, kernel).map((count, axis) =>
        subtract(reachOf(kernel, axis, count), add(...attributes.padsOf(axis, null))));
    const shape = outputShape === undefined ? [...x.dims.slice(0, 2), ...reached] : sizesIn(outputShape);
    check(shape.length === x.rank && shape.every(size => atMost(0, size)) && sameDims(indices.dims, x.dims), () =>
        `an input of shape ${shapeText(x.dims)} and indices ${shapeText(indices.dims)} do not unpool to ${shapeText(shape)}`);
    assertBuildable(shape);
    const size = productOf(shape);
    const places = reshape(checkedForAxis(indices, size), [x.count, 1]);
    return reshape(scattered(OnnxValue.of(fillTensor([size], 0)), places, reshape(x, [x.count]), 'none'), shape);
  };
};

export const UNWINDOWING: Operators = {Col2Im, MaxUnpool};
