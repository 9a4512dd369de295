/** GridSample, as a weighted sum of gathers, and AffineGrid, which makes its grid. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {sizesIn} from '../values/host';
import {where} from '../values/tensor_ops';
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

function clamped(index: tf.Tensor, size: number): tf.Tensor {
  return tf.minimum(tf.maximum(index, scalarLike(index, 0)), scalarLike(index, size - 1));
}

const PADDINGS = {
  zeros: (tap, size) => {
    const index = clamped(tap.index, size);
    return {...tap, index, isInside: tf.equal(index, tap.index)};
  },
  border: (tap, size) => ({...tap, index: clamped(tap.index, size)}),
  // The mirrors stand on the outermost elements if the corners are aligned, and otherwise half an element beyond them.
  reflection: (tap, size, alignsCorners) => {
    const period = Math.max(alignsCorners ? 2 * size - 2 : 2 * size, 1);
    const phase = tf.mod(tap.index, scalarLike(tap.index, period));
    return {...tap, index: tf.minimum(phase, tf.sub(scalarLike(phase, alignsCorners ? period : period - 1), phase))};
  },
} satisfies Record<string, (tap: Tap, size: number, alignsCorners: boolean) => Tap>;

/** A tap over the earlier axes and one along the next, which has this size, as one. */
function joined(outer: Tap, inner: Tap, size: number): Tap {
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

const GridSample: Operator = node => {
  const mode = node.choice('mode', ['linear', 'bilinear', 'nearest', 'cubic', 'bicubic']);
  const interpolate = INTERPOLATIONS[mode.replace(/^bi/, '') as keyof typeof INTERPOLATIONS];
  const [pad, alignsCorners] = [PADDINGS[node.choice('padding_mode', ['zeros', 'border', 'reflection'])], node.flag('align_corners')];
  return (x, grid) => {
    const [[batch, channels, ...sizes], places] = [x.shape, grid.shape.slice(1, -1)];
    check(x.rank >= 3 && sameNumbers(grid.shape, [batch, ...places, sizes.length]) && grid.rank === x.rank && !sizes.includes(0), () =>
        `a grid of shape ${shapeText(grid.shape)} does not suit an input of shape ${shapeText(x.shape)}`);
    check(sizes.length <= 3, () => `it has ${sizes.length} spatial axes, and the most that are supported is 3`);
    const [shape, order] = [[batch, ...places, channels], channelsLast(x.rank)];
    assertBuildable(shape);
    if (shape.includes(0)) return OnnxValue.of(tf.zeros(shape), order);
    // A grid lists the last axis first.
    const coordinates = tf.unstack(tf.reshape(grid.tensor(), [batch, product(places), sizes.length]), 2).reverse();
    const taps = sizes.map((size, axis) => {
      const span = tf.mul(tf.add(coordinates[axis], 1), (alignsCorners ? size - 1 : size) / 2);
      const position = tf.clipByValue(alignsCorners ? span : tf.sub(span, 0.5), -FARTHEST, FARTHEST);
      return interpolate(position).map((tap): Tap => pad(tap, size, alignsCorners));
    }).reduce((outer, inner, axis) => outer.flatMap(first => inner.map(second => joined(first, second, sizes[axis]))));
    const pixels = tf.reshape(x.tensor(order), [batch, product(sizes), channels]);
    const sum = taps.slice(1).reduce((earlier, tap) => {
      const next = tf.tidy(() => tf.add(earlier, termOf(pixels, tap)));
      earlier.dispose();
      return next;
    }, tf.tidy(() => termOf(pixels, taps[0])));
    return OnnxValue.of(tf.reshape(sum, shape), order);
  };
};

const AffineGrid: Operator = node => {
  const alignsCorners = node.flag('align_corners');
  return (theta, sizesInput) => {
    const [batch, , ...sizes] = pinned(sizesIn(sizesInput));
    const {length: rank} = sizes;
    check([2, 3].includes(rank) && sameNumbers(theta.shape, [batch, rank, rank + 1]), () =>
        `a theta of shape ${shapeText(theta.shape)} does not suit the size ${shapeText(sizesInput.numbers())}`);
    const shape = [batch, ...sizes, rank];
    assertBuildable(shape);
    if (shape.includes(0)) return OnnxValue.of(tf.zeros(shape));
    const [shift, ...factors] = tf.unstack(tf.reshape(theta.tensor(), [batch, ...range(rank).fill(1), rank, rank + 1]), rank + 2).reverse();
    return OnnxValue.of(sizes.reduce((sum, size, axis) => {
      const step = 2 / (alignsCorners ? Math.max(size - 1, 1) : size);
      const line = tf.add(tf.mul(tf.range(0, size), step), alignsCorners ? -1 : step / 2 - 1);
      return tf.add(sum, tf.mul(tf.reshape(line, [size, ...range(rank - axis).fill(1)]), factors[axis]));
    }, shift));
  };
};

export const GRID_SAMPLING: Operators = {AffineGrid, GridSample};
