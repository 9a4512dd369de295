/** Pooling by maximum, average and norm. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {stridesOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {INT64} from '../file/element_types';
import {assertAtMost, MOST_ENTRIES, MOST_TAPS} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {ownKernel} from '../values/own_kernel';
import {type DType, where} from '../values/tensor_ops';
import {INT32_MIN, OnnxValue, type Shape} from '../values/value';
import {scalarLike} from './elementwise';
import type {Operator, Operators, Run} from './operator';
import {allOnes, channelsLast, covered, extentOf, tapsOf, type Window, WindowAttributes} from './windows';

type Triple = [number, number, number];
type Pooler<X, Sizes> = (x: X, filterSize: Sizes, strides: Sizes, pad: 'valid') => tf.Tensor;

/** Of a window that is larger than the input, and so mostly padding. */
const MOST_PADDED_PLACES = 2 ** 16;
/** Of all the windows of one channel together. */
const MOST_PLACES = 2 ** 34;

interface Pool {
  readonly planar: Pooler<tf.Tensor4D, [number, number]>;
  readonly solid: Pooler<tf.Tensor5D, Triple>;
  readonly ofTaps: (taps: tf.Tensor[]) => tf.Tensor;
}

/** TF.js's pools pass over NaN, and would give -Infinity for a window of nothing else. */
function keepingNaN<X extends tf.Tensor, Sizes extends number[]>(kernel: string, maxPool: Pooler<X, Sizes>): Pooler<X, Sizes> {
  return (x, filterSize, strides, pad) => {
    const maxima = (of: tf.Tensor): tf.Tensor => maxPool(of as X, filterSize, strides, pad);
    if (x.dtype !== 'float32') return maxima(x);
    return ownKernel(kernel, {x}, {filterSize, strides, pad}) ??
        where(tf.greater(maxima(tf.cast(tf.isNaN(x), 'float32')), 0), NaN, maxima(x));
  };
}

const MAX: Pool = {
  planar: keepingNaN<tf.Tensor4D, [number, number]>('MaxPoolOrNan', tf.maxPool),
  solid: keepingNaN<tf.Tensor5D, Triple>('MaxPool3DOrNan', tf.maxPool3d),
  ofTaps: taps => taps.reduce((a, b) => tf.maximum(a, b)),
};
const AVERAGE: Pool = {planar: tf.avgPool, solid: tf.avgPool3d, ofTaps: taps => tf.div(tf.addN(taps), taps.length)};

function pooledAlong(x: tf.Tensor, window: Window, axis: number, {ofTaps}: Pool): tf.Tensor {
  const only = (list: Shape, others = list.map(() => 1)): Shape => others.map((other, i) => i === axis ? list[i] : other);
  const line = {...window, sizes: only(window.sizes), strides: only(window.strides), output: only(window.output, x.shape.slice(1, -1))};
  return tf.tidy(() => ofTaps(tapsOf(x, line)));
}

/** `x` is from `covered`. */
function pooled(x: tf.Tensor, window: Window, pool: Pool): tf.Tensor {
  const {sizes, strides, dilations} = window;
  const {planar, solid} = pool;
  if (!allOnes(dilations) || allOnes(sizes) || sizes.length > 3) return sizes.reduce((y, _, axis) => pooledAlong(y, window, axis, pool), x);
  if (sizes.length === 3) return solid(x as tf.Tensor5D, sizes as Triple, strides as Triple, 'valid');
  if (sizes.length === 2) return planar(x as tf.Tensor4D, sizes as [number, number], strides as [number, number], 'valid');
  return tf.squeeze(planar(tf.expandDims<tf.Tensor4D>(x, 1), [1, sizes[0]], [1, strides[0]], 'valid'), [1]);
}

function windowReader(node: GraphNode): (x: OnnxValue) => Window {
  const attributes = new WindowAttributes(node);
  const kernel = attributes.kernel(required(attributes.kernelShape, 'kernel_shape'));
  const roundsUp = node.flag('ceil_mode');
  const places = product(kernel.sizes);
  if (node.hasOutput(1)) assertAtMost(places, MOST_TAPS, 'places in a window, with Indices');
  return x => {
    const window = attributes.window(x, kernel, {roundsUp});
    if (kernel.sizes.some((size, axis) => size > x.shape[axis + 2])) {
      assertAtMost(places, MOST_PADDED_PLACES, 'places in a window that is larger than its input');
    }
    assertAtMost(places * product(window.output), MOST_PLACES, 'places in the windows of one channel');
    return window;
  };
}

function emptyResult({shape}: OnnxValue, {output}: Window, dtype: DType): OnnxValue {
  check(!shape.slice(2).includes(0), () => `the shape ${shapeText(shape)} has nothing to pool`);
  return OnnxValue.onHost([], [...shape.slice(0, 2), ...output], dtype);
}

/** Each element's index in the whole input, with the spatial axes in row-major or column-major order. */
function indicesIn(shape: Shape, isColumnMajor: boolean): OnnxValue {
  const spatial = shape.slice(2);
  const strides = [...stridesOf(shape).slice(0, 2), ...isColumnMajor ? stridesOf([...spatial].reverse()).reverse() : stridesOf(spatial)];
  const terms = shape.map((size, axis) =>
      tf.reshape(tf.range(0, size * strides[axis], strides[axis], 'int32'), shape.map((_, i) => i === axis ? size : 1)));
  return OnnxValue.of(terms.reduce((a, b) => tf.add(a, b)));
}

/** The first index in each window that holds its maximum. */
function winners(values: tf.Tensor[], indices: tf.Tensor[], maxima: tf.Tensor): tf.Tensor {
  return values.reduceRight((later, value, tap) => {
    const isInside = tf.greaterEqual(indices[tap], scalarLike(later, 0));
    const wins = value.dtype === 'float32' ? tf.logicalOr(tf.equal(value, maxima), tf.isNaN(value)) : tf.equal(value, maxima);
    return where(tf.logicalAnd(isInside, wins), indices[tap], later);
  }, indices[0]);
}

const MaxPool: Operator = node => {
  const windowOf = windowReader(node);
  node.laterResultType = INT64;
  const [hasIndices, isColumnMajor] = [node.hasOutput(1), node.flag('storage_order')];
  return x => {
    const [window, order] = [windowOf(x), channelsLast(x.rank)];
    if (x.size === 0 || window.output.includes(0)) return [x.dtype, 'int32' as const].map(dtype => emptyResult(x, window, dtype));
    const padded = covered(x.tensor(order), window, x.dtype === 'float32' ? -Infinity : INT32_MIN);
    const maxima = pooled(padded, window, MAX);
    if (!hasIndices) return OnnxValue.of(maxima, order);
    const indices = covered(indicesIn(x.shape, isColumnMajor).tensor(order), window, -1);
    return [maxima, winners(tapsOf(padded, window), tapsOf(indices, window), maxima)].map(tensor => OnnxValue.of(tensor, order));
  };
};

/** For each window along an axis, the kernel's size over the number of its places that count. None if all count. */
function corrections(window: Window, axis: number, size: number, countsPads: boolean): number[] {
  const {sizes, strides, dilations, before, after, output} = window;
  const [first, end] = countsPads ? [-before[axis], size + after[axis]] : [0, size];
  const reach = (output[axis] - 1) * strides[axis] - before[axis] + extentOf(window, axis);
  if (first <= -before[axis] && reach <= end) return [];
  assertAtMost(output[axis], MOST_ENTRIES, 'padded windows along one axis');
  return range(output[axis]).map(step => {
    const start = step * strides[axis] - before[axis];
    const placesBelow = (limit: number): number => Math.max(0, Math.min(sizes[axis], Math.ceil((limit - start) / dilations[axis])));
    return sizes[axis] / Math.max(placesBelow(end) - placesBelow(first), 1);
  });
}

const AveragePool: Operator = node => {
  const windowOf = windowReader(node);
  const countsPads = node.flag('count_include_pad');
  return x => {
    const [window, order] = [windowOf(x), channelsLast(x.rank)];
    if (x.size === 0 || window.output.includes(0)) return emptyResult(x, window, x.dtype);
    const averages = window.output.reduce((result, count, axis) => {
      const factors = corrections(window, axis, x.shape[axis + 2], countsPads);
      return allOnes(factors) ? result : tf.mul(result, tf.tensor(factors, [count, ...range(x.rank - axis - 2).fill(1)]));
    }, pooled(covered(x.tensor(order), window), window, AVERAGE));
    return OnnxValue.of(averages, order);
  };
};

/** The norm that a node asks for, of the terms that `sum` adds up. */
function normOf(node: GraphNode): (x: tf.Tensor, sum: (terms: tf.Tensor) => tf.Tensor) => tf.Tensor {
  const p = (node.opset < 2 ? node.float('p') : node.int('p')) ?? 2;
  check(p > 0, () => `its p is ${p}`);
  return (x, sum) => p === 2 ? tf.sqrt(sum(tf.square(x))) : tf.pow(sum(tf.pow(tf.abs(x), p)), 1 / p);
}

const LpPool: Operator = node => {
  const [windowOf, norm] = [windowReader(node), normOf(node)];
  return x => {
    const [window, order] = [windowOf(x), channelsLast(x.rank)];
    if (x.size === 0 || window.output.includes(0)) return emptyResult(x, window, x.dtype);
    const sum = (terms: tf.Tensor): tf.Tensor => tf.mul(pooled(covered(terms, window), window, AVERAGE), product(window.sizes));
    return OnnxValue.of(norm(x.tensor(order), sum), order);
  };
};

function globalPool(reduce: (x: tf.Tensor, positions: number[], keepsAxes: true) => tf.Tensor): Run {
  return x => {
    check(x.rank >= 3 && product(x.shape.slice(2)) > 0, () => `the shape ${shapeText(x.shape)} has nothing to pool`);
    return x.map(stored => reduce(stored, range(x.rank).slice(2).map(axis => x.positionOf(axis)), true));
  };
}

export const POOLS: Operators = {
  AveragePool,
  GlobalAveragePool: () => globalPool(tf.mean),
  GlobalLpPool: node => {
    const norm = normOf(node);
    return globalPool((x, positions) => norm(x, terms => tf.sum(terms, positions, true)));
  },
  GlobalMaxPool: () => globalPool(tf.max),
  LpPool,
  MaxPool,
};
