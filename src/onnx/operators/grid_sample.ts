/** GridSample, as a weighted sum of gathers, and AffineGrid, which makes its grid. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {derive} from '../../symbolic/derived';
import {type Dim, type Dims, equal, productOf, sameDims, subtract} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {sizesIn} from '../values/host';
import {clipTensor, dimsOf, fillTensor, rangeTensor, reshapeTensor, scalarTensor, sliceTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {scalarLike} from './elementwise';
import type {Operator, Operators} from './operator';
import {channelsLast} from './windows';

/** For every point of the grid, an element that it reads. `weight` is left out if it is 1, and `isInside` if it always holds. */
interface Tap {
  readonly index: tf.Tensor;
  readonly weight?: tf.Tensor;
  readonly isInside?: tf.Tensor;
}

/** Of a cubic, as in PyTorch. */
const SHARPNESS = -0.75;
/** Keeps a position and its neighbours within int32. */
const FARTHEST = 2 ** 30;

function cubicWeight(distance: tf.Tensor, isNeighbour: boolean): tf.Tensor {
  const coefficients = isNeighbour ? [SHARPNESS + 2, -SHARPNESS - 3, 0, 1] : [1, -5, 8, -4].map(factor => factor * SHARPNESS);
  return coefficients.slice(1).reduce<tf.Tensor>((sum, next) => tf.add(tf.mul(sum, distance), next), tf.scalar(coefficients[0]));
}

function tapsAround(position: tf.Tensor, offsets: readonly number[], weightOf: (distance: tf.Tensor, offset: number) => tf.Tensor): Tap[] {
  const floor = tf.floor(position);
  const [first, fraction] = [tf.cast(floor, 'int32'), tf.sub(position, floor)];
  return offsets.map(offset =>
      ({index: tf.add(first, scalarLike(first, offset)), weight: weightOf(tf.abs(tf.sub(fraction, offset)), offset)}));
}

const INTERPOLATIONS = {
  linear: position => tapsAround(position, [0, 1], distance => tf.sub(1, distance)),
  nearest: position => [{index: tf.cast(tf.round(position), 'int32')}],
  cubic: position => tapsAround(position, [-1, 0, 1, 2], (distance, offset) => cubicWeight(distance, offset === 0 || offset === 1)),
} satisfies Record<string, (position: tf.Tensor) => Tap[]>;

function clamped(index: tf.Tensor, size: Dim): tf.Tensor {
  return tf.minimum(tf.maximum(index, scalarLike(index, 0)), scalarLike(index, subtract(size, 1)));
}

/** In elements: how far apart the coordinates -1 and 1 are. */
const spanOf = (size: number, alignsCorners: boolean): number => alignsCorners ? size - 1 : size;
const periodOf = (size: number, alignsCorners: boolean): number => Math.max(2 * spanOf(size, alignsCorners), 1);
const halfSpanOf = (size: number, alignsCorners: boolean): number => spanOf(size, alignsCorners) / 2;
const stepOf = (size: number, alignsCorners: boolean): number => 2 / Math.max(spanOf(size, alignsCorners), 1);
const firstCoordinateOf = (size: number, alignsCorners: boolean): number => alignsCorners ? -1 : 1 / size - 1;

/** The slices along the last axis, without it. */
function unstacked(x: tf.Tensor, count: number): tf.Tensor[] {
  const shape = dimsOf(x).slice(0, -1);
  return range(count).map(i => reshapeTensor(sliceTensor(x, [...shape.map(() => 0), i], [...shape, 1]), shape));
}

const PADDINGS = {
  zeros: (tap, size) => {
    const index = clamped(tap.index, size);
    return {...tap, index, isInside: tf.equal(index, tap.index)};
  },
  border: (tap, size) => ({...tap, index: clamped(tap.index, size)}),
  // The mirrors stand on the outermost elements if the corners are aligned, and otherwise half an element beyond them.
  reflection: (tap, size, alignsCorners) => {
    const period = derive(periodOf, size, alignsCorners);
    const phase = tf.mod(tap.index, scalarLike(tap.index, period));
    return {...tap, index: tf.minimum(phase, tf.sub(scalarLike(phase, alignsCorners ? period : subtract(period, 1)), phase))};
  },
} satisfies Record<string, (tap: Tap, size: Dim, alignsCorners: boolean) => Tap>;

/** A tap over the earlier axes and one along the next, which has this size, as one. */
function joined(outer: Tap, inner: Tap, size: Dim): Tap {
  return {
    index: tf.add(tf.mul(outer.index, scalarLike(outer.index, size)), inner.index),
    weight: outer.weight && inner.weight && tf.mul(outer.weight, inner.weight),
    isInside: outer.isInside && inner.isInside && tf.logicalAnd(outer.isInside, inner.isInside),
  };
}

/** `pixels` is [batch, places, channels]. */
function termOf(pixels: tf.Tensor, {index, weight, isInside}: Tap): tf.Tensor {
  const read = tf.gather(pixels, index, 1, 1);
  const weighted = weight === undefined ? read : tf.mul(read, tf.expandDims(weight, 2));
  return isInside === undefined ? weighted : where(tf.expandDims(isInside, 2), weighted, 0);
}

/** `positions` has a tensor [batch, points] for each axis, in elements. The result is [batch, points, channels]. */
function sampled(pixels: tf.Tensor, sizes: Dims, positions: readonly tf.Tensor[], tapsAt: (at: tf.Tensor, size: Dim) => Tap[]): tf.Tensor {
  const taps = sizes.map((size, axis) => tapsAt(clipTensor(positions[axis], -FARTHEST, FARTHEST), size))
      .reduce((outer, inner, axis) => outer.flatMap(first => inner.map(second => joined(first, second, sizes[axis]))));
  return taps.slice(1).reduce((earlier, tap) => {
    const next = tf.tidy(() => tf.add(earlier, termOf(pixels, tap)));
    earlier.dispose();
    return next;
  }, tf.tidy(() => termOf(pixels, taps[0])));
}

/** With zeros outside. */
export function sampledLinearly(pixels: tf.Tensor, sizes: Dims, positions: readonly tf.Tensor[]): tf.Tensor {
  return sampled(pixels, sizes, positions, (at, size) => INTERPOLATIONS.linear(at).map(tap => PADDINGS.zeros(tap, size)));
}

const GridSample: Operator = node => {
  const mode = node.choice('mode', ['linear', 'bilinear', 'nearest', 'cubic', 'bicubic']);
  const interpolate = INTERPOLATIONS[mode.replace(/^bi/, '') as keyof typeof INTERPOLATIONS];
  const [pad, alignsCorners] = [PADDINGS[node.choice('padding_mode', ['zeros', 'border', 'reflection'])], node.flag('align_corners')];
  return (x, grid) => {
    const [[batch, channels, ...sizes], places] = [x.dims, grid.dims.slice(1, -1)];
    check(x.rank >= 3 && grid.rank === x.rank && sameDims(grid.dims, [batch, ...places, sizes.length]) && !equal(productOf(sizes), 0), () =>
        `a grid of shape ${shapeText(grid.dims)} does not suit an input of shape ${shapeText(x.dims)}`);
    checkSupported(sizes.length <= 3, () => `it has ${sizes.length} spatial axes, and the most that are supported is 3`);
    const [shape, order] = [[batch, ...places, channels], channelsLast(x.rank)];
    assertBuildable(shape);
    if (equal(productOf(shape), 0)) return OnnxValue.of(fillTensor(shape, 0), order);
    // A grid lists the last axis first.
    const coordinates = unstacked(reshapeTensor(grid.tensor(), [batch, productOf(places), sizes.length]), sizes.length).reverse();
    const positions = sizes.map((size, axis) => {
      const span = tf.mul(tf.add(coordinates[axis], 1), scalarTensor(derive(halfSpanOf, size, alignsCorners)));
      return alignsCorners ? span : tf.sub(span, 0.5);
    });
    const pixels = reshapeTensor(x.tensor(order), [batch, productOf(sizes), channels]);
    const sum = sampled(pixels, sizes, positions, (at, size) => interpolate(at).map((tap): Tap => pad(tap, size, alignsCorners)));
    return OnnxValue.of(reshapeTensor(sum, shape), order);
  };
};

const AffineGrid: Operator = node => {
  const alignsCorners = node.flag('align_corners');
  return (theta, sizesInput) => {
    const [batch, , ...sizes] = sizesIn(sizesInput);
    const {length: rank} = sizes;
    check([2, 3].includes(rank) && sameDims(theta.dims, [batch, rank, rank + 1]), () =>
        `a theta of shape ${shapeText(theta.dims)} does not suit the size ${shapeText(sizesIn(sizesInput))}`);
    const shape = [batch, ...sizes, rank];
    assertBuildable(shape);
    if (equal(productOf(shape), 0)) return OnnxValue.of(fillTensor(shape, 0));
    const matrices = reshapeTensor(theta.tensor(), [batch, ...range(rank).fill(1), rank, rank + 1]);
    const [shift, ...factors] = unstacked(matrices, rank + 1).reverse();
    return OnnxValue.of(sizes.reduce<tf.Tensor>((sum, size, axis) => {
      const [step, first] = [stepOf, firstCoordinateOf].map(of => scalarTensor(derive(of, size, alignsCorners)));
      const line = tf.add(tf.mul(rangeTensor(size, 'float32'), step), first);
      return tf.add(sum, tf.mul(reshapeTensor(line, [size, ...range(rank - axis).fill(1)]), factors[axis]));
    }, shift));
  };
};

export const GRID_SAMPLING: Operators = {AffineGrid, GridSample};
