/** Pooling by maximum, average and norm. */
import * as tf from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {derive} from '../../symbolic/derived';
import {type Dims, equal, less, productOf, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {INT64} from '../file/element_types';
import {assertAtMost, MOST_ENTRIES, MOST_TAPS} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {padOrCrop} from '../values/rearrange';
import {dimsOf, type DType, rangeTensor, reshapeTensor, tableTensor, where} from '../values/tensor_ops';
import {INT32_MIN, OnnxValue} from '../values/value';
import {scalarLike} from './elementwise';
import type {Operator, Operators, Run} from './operator';
import {allOnes, channelsLast, covered, reachOf, slidingWindow, tapsOf, type Window, WindowAttributes, windowKernel} from './windows';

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
function keepingNaN<X extends tf.Tensor, Sizes extends number[]>(maxPool: Pooler<X, Sizes>): Pooler<X, Sizes> {
  return (x, filterSize, strides, pad) => {
    const maxima = (of: tf.Tensor): tf.Tensor => maxPool(of as X, filterSize, strides, pad);
    if (x.dtype !== 'float32') return maxima(x);
    return where(tf.greater(maxima(tf.cast(tf.isNaN(x), 'float32')), 0), NaN, maxima(x));
  };
}

const MAX: Pool = {
  planar: keepingNaN<tf.Tensor4D, [number, number]>(tf.maxPool),
  solid: keepingNaN<tf.Tensor5D, Triple>(tf.maxPool3d),
  ofTaps: taps => taps.reduce((a, b) => tf.maximum(a, b)),
};
const AVERAGE: Pool = {planar: tf.avgPool, solid: tf.avgPool3d, ofTaps: taps => tf.div(tf.addN(taps), taps.length)};

function pooledAlong(x: tf.Tensor, window: Window, axis: number, {ofTaps}: Pool): tf.Tensor {
  const only = <D>(list: readonly D[], others: readonly D[]): D[] => others.map((other, i) => i === axis ? list[i] : other);
  const [sizes, strides] = [window.sizes, window.strides].map(list => only(list, list.map(() => 1)));
  const line = {...window, sizes, strides, output: only(window.output, dimsOf(x).slice(1, -1))};
  return tf.tidy(() => ofTaps(tapsOf(x, line)));
}

/** Others are put together from slices. */
function isPlain({sizes, dilations}: Window): boolean {
  return allOnes(dilations) && !allOnes(sizes) && sizes.length <= 3;
}

/** On this backend's own kernel, which leaves the padding out. Undefined where that cannot be used. */
function pooledInside(x: tf.Tensor, window: Window, kind: 'maxOrNan'|'avgOrZero'): tf.Tensor|undefined {
  return isPlain(window) ? windowKernel('Pool', {x}, {window: slidingWindow(dimsOf(x), window, dimsOf(x)[x.rank - 1]), kind}) : undefined;
}

/** `x` is from `covered`. */
function pooled(x: tf.Tensor, window: Window, pool: Pool): tf.Tensor {
  const {sizes, strides} = window;
  const {planar, solid} = pool;
  if (!isPlain(window)) return sizes.reduce((y, _, axis) => pooledAlong(y, window, axis, pool), x);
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
    if (places > MOST_PADDED_PLACES && kernel.sizes.some((size, axis) => less(x.dims[axis + 2], size))) {
      assertAtMost(places, MOST_PADDED_PLACES, 'places in a window that is larger than its input');
    }
    assertAtMost(productOf([places, ...window.output]), MOST_PLACES, 'places in the windows of one channel');
    return window;
  };
}

function hasNoWindows(x: OnnxValue, {output}: Window): boolean {
  return x.isEmpty || equal(productOf(output), 0);
}

function emptyResult({dims}: OnnxValue, {output}: Window, dtype: DType): OnnxValue {
  check(!equal(productOf(dims.slice(2)), 0), () => `the shape ${shapeText(dims)} has nothing to pool`);
  return OnnxValue.onHost([], [...dims.slice(0, 2), ...output], dtype);
}

/** Each element's index in the whole input, with the spatial axes in row-major or column-major order. */
function indicesIn(shape: Dims, isColumnMajor: boolean): OnnxValue {
  const order = isColumnMajor ? [0, 1, ...range(shape.length).slice(2).reverse()] : range(shape.length);
  return OnnxValue.of(reshapeTensor(rangeTensor(productOf(shape)), order.map(axis => shape[axis])), order);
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
    if (hasNoWindows(x, window)) return [x.dtype, 'int32' as const].map(dtype => emptyResult(x, window, dtype));
    const input = x.tensor(order);
    const padded = (): tf.Tensor => covered(input, window, x.dtype === 'float32' ? -Infinity : INT32_MIN);
    const maxima = pooledInside(input, window, 'maxOrNan') ?? pooled(padded(), window, MAX);
    if (!hasIndices) return OnnxValue.of(maxima, order);
    const indices = covered(indicesIn(x.dims, isColumnMajor).tensor(order), window, -1);
    return [maxima, winners(tapsOf(padded(), window), tapsOf(indices, window), maxima)].map(tensor => OnnxValue.of(tensor, order));
  };
};

/** For each window along an axis, the kernel's size over the number of its places that lie in an input of this size. */
function correctionsOf(kernelSize: number, stride: number, dilation: number, before: number, size: number, count: number): Float32Array {
  return new Float32Array(count).map((_, step) => {
    const start = step * stride - before;
    const placesBelow = (limit: number): number => Math.max(0, Math.min(kernelSize, Math.ceil((limit - start) / dilation)));
    return kernelSize / Math.max(placesBelow(size) - placesBelow(0), 1);
  });
}

/** Of the places of each window that lie in `x`. */
function averages(x: tf.Tensor, window: Window): tf.Tensor {
  const {sizes, strides, dilations, before, output} = window;
  return pooledInside(x, window, 'avgOrZero') ?? output.reduce<tf.Tensor>((result, count, axis) => {
    const size = dimsOf(x)[axis + 1];
    const beyond = subtract(reachOf(window, axis, count), size);
    if (before[axis] === 0 && typeof beyond === 'number' && beyond <= 0) return result;
    assertAtMost(count, MOST_ENTRIES, 'padded windows along one axis');
    const factors = derive(correctionsOf, sizes[axis], strides[axis], dilations[axis], before[axis], size, count);
    return tf.mul(result, tableTensor(factors, [count, ...range(x.rank - axis - 2).fill(1)], 'float32'));
  }, pooled(covered(x, window), window, AVERAGE));
}

/** The zeros of the pads count, but not what a last window has beyond them. */
function averagesWithPads(x: tf.Tensor, window: Window): tf.Tensor {
  const {before, after} = window;
  const none = before.map(() => 0);
  return averages(padOrCrop(OnnxValue.of(x), [0, ...before, 0], [0, ...after, 0]).tensor(), {...window, before: none, after: none});
}

const AveragePool: Operator = node => {
  const windowOf = windowReader(node);
  const average = node.flag('count_include_pad') ? averagesWithPads : averages;
  return x => {
    const [window, order] = [windowOf(x), channelsLast(x.rank)];
    return hasNoWindows(x, window) ? emptyResult(x, window, x.dtype) : OnnxValue.of(average(x.tensor(order), window), order);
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
    if (hasNoWindows(x, window)) return emptyResult(x, window, x.dtype);
    const sum = (terms: tf.Tensor): tf.Tensor => {
      const padded = covered(terms, window);
      const means = pooledInside(padded, {...window, before: window.before.map(() => 0)}, 'avgOrZero') ?? pooled(padded, window, AVERAGE);
      return tf.mul(means, product(window.sizes));
    };
    return OnnxValue.of(norm(x.tensor(order), sum), order);
  };
};

function globalPool(reduce: (x: tf.Tensor, positions: number[], keepsAxes: true) => tf.Tensor): Run {
  return x => {
    check(x.rank >= 3 && !equal(productOf(x.dims.slice(2)), 0), () => `the shape ${shapeText(x.dims)} has nothing to pool`);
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
