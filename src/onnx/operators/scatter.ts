/** Operators that write at given indices, with each of their reductions. */
import * as tf from '@tensorflow/tfjs-core';
import {pinned} from '../../symbolic/derived';
import {add, atMost, type Dims, productOf, sameDims, stridesOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import type {GraphNode} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {integers, staysOnHost} from '../values/host';
import {ownKernel} from '../values/own_kernel';
import {assertBroadcastsTo, broadcastTo, concat, reshape, withRank} from '../values/rearrange';
import {dimsOf, type DType, fillTensor, reshapeTensor, shapeOf, where} from '../values/tensor_ops';
import {type Entry, INT32_MAX, OnnxValue, type Shape} from '../values/value';
import {cast, combiner, elementwise, GREATEST, LEAST, PRODUCT, SUM} from './elementwise';
import {fromStart, positionsAlong} from './indexing';
import {dividedSum} from './long_division';
import type {Operator, Operators} from './operator';

type Combine = (a: tf.Tensor, b: tf.Tensor) => tf.Tensor;

/** `x` is [...limits, slice], `tuples` [count, depth] and `updates` [count, slice]. */
type Scatter = (x: tf.Tensor, tuples: tf.Tensor, updates: tf.Tensor) => tf.Tensor;

/** The last update to a place wins. The cpu backend's kernel writes into its input, so it gets a copy. */
const overwrite: Scatter = (x, tuples, updates) =>
    tf.tensorScatterUpdate(tf.getBackend() === 'cpu' ? tf.tensor(x.dataSync().slice(), shapeOf(x), x.dtype) : x, tuples, updates);

/** Sorts the updates by place, and combines each with all before it in its run. The last of a run then has them all. */
function combining(combine: Combine): Scatter {
  return (x, tuples, updates) => {
    const [count] = shapeOf(tuples);
    const limits = shapeOf(x).slice(0, -1);
    const list = (numbers: Shape): tf.Tensor => tf.tensor1d(numbers as number[], 'int32');
    // A tuple that is out of range must not share a place with one that is in it.
    const isInside = tf.all(tf.logicalAnd(tf.greaterEqual(tuples, list([0])), tf.less(tuples, list(limits))), 1);
    const flat = where(isInside, tf.sum(tf.mul(tuples, list(stridesOf(limits))), 1), list([-1]));
    const {values, indices: order} = tf.topk(flat, count, true);
    const places = tf.expandDims(values, 1);
    let combined = tf.gather(updates, order);
    for (let distance = 1; distance < count; distance *= 2) {
      const shifted = (rows: tf.Tensor, padding: number): tf.Tensor =>
          tf.pad(tf.slice(rows, 0, count - distance), [[distance, 0], [0, 0]], padding);
      combined = where(tf.equal(places, shifted(places, -1)), combine(shifted(combined, 0), combined), combined);
    }
    const sorted = tf.gather(tuples, order);
    return overwrite(x, sorted, combine(tf.gatherND(x, sorted), combined));
  };
}

const adding: Scatter = (x, tuples, updates) => tf.add(x, tf.scatterND(tuples, updates, shapeOf(x)));

/** For other backends, and for gradients. */
const COMPOSED = {
  none: overwrite,
  add: adding,
  mul: combining(tf.mul),
  max: combining(tf.maximum),
  min: combining(tf.minimum),
} satisfies Record<string, Scatter>;

type Reduction = keyof typeof COMPOSED|'mean';

/** In a mean, what a place held counts as one of its terms, and that of integers is rounded down. */
function scatter(fold: Reduction, x: tf.Tensor, tuples: tf.Tensor, updates: tf.Tensor): tf.Tensor {
  if (fold !== 'mean') return ownKernel('ScatterDims', {x, tuples, updates}, {fold}) ?? COMPOSED[fold](x, tuples, updates);
  const ones = (rows: tf.Tensor): tf.Tensor => fillTensor([...dimsOf(rows).slice(0, -1), 1], 1, x.dtype as DType);
  const sum: Combine = (held, added) => scatter('add', held, tuples, added);
  const counts = sum(ones(x), ones(updates));
  return x.dtype === 'float32' ? tf.div(sum(x, updates), counts) : dividedSum([x, updates], sum, counts, add(dimsOf(updates)[0], 1))[0];
}

const FOLDS = {add: SUM, mul: PRODUCT, max: GREATEST, min: LEAST};

/** Exporters assign to an element of a shape with it. */
function scatteredOnHost(x: OnnxValue, tuples: OnnxValue, updates: OnnxValue, reduction: Exclude<Reduction, 'mean'>): OnnxValue {
  const combine = reduction === 'none' ? (_: Entry, update: Entry) => update : combiner(FOLDS[reduction], x.dtype);
  const [numbers, depth] = [[...x.entries ?? []], tuples.shape[tuples.rank - 1]];
  const strides = stridesOf(x.shape).slice(0, depth);
  const slice = strides[depth - 1];
  updates.entries?.forEach((update, i) => {
    const first = Math.floor(i / slice) * depth;
    const place = strides.reduce((sum, stride, axis) => sum + stride * tuples.numbers()[first + axis], i % slice);
    numbers[place] = combine(numbers[place], update);
  });
  return OnnxValue.onHost(numbers, x.shape, x.dtype);
}

export function scattered(x: OnnxValue, indices: OnnxValue, updates: OnnxValue, reduction: Reduction): OnnxValue {
  const [places, depth] = [indices.dims.slice(0, -1), pinned(indices.dims[indices.rank - 1])];
  const [limits, sliceShape] = [x.dims.slice(0, depth), x.dims.slice(depth)];
  check(depth <= x.rank && sameDims(updates.dims, [...places, ...sliceShape]), () =>
      `indices ${shapeText(indices.dims)} and updates ${shapeText(updates.dims)} do not suit data of shape ${shapeText(x.dims)}`);
  if (updates.isEmpty) return x;
  // An empty tuple names the whole of the data.
  if (depth === 0) {
    return reshape(scattered(withRank(x, x.rank + 1), broadcastTo(integers([0]), [...places, 1]), updates, reduction), x.dims);
  }
  const tuples = fromStart(indices, limits);
  if (reduction !== 'mean' && staysOnHost([x, tuples, updates], x.dims)) return scatteredOnHost(x, tuples, updates, reduction);
  // Bools are combined as integers, which become bools again with the result's type.
  const shaped = (value: OnnxValue, shape: Dims): tf.Tensor =>
      reshapeTensor(cast(value, value.dtype === 'bool' ? 'int32' : value.dtype).tensor(), shape);
  const [count, slice] = [productOf(places), productOf(sliceShape)];
  const result = scatter(reduction, shaped(x, [...limits, slice]), shaped(tuples, [count, depth]), shaped(updates, [count, slice]));
  return OnnxValue.of(reshapeTensor(result, x.dims));
}

function reductionOf(node: GraphNode): Reduction {
  return node.choice<Reduction>('reduction', ['none', 'add', 'mul', 'max', 'min', ...node.opset >= 29 ? ['mean' as const] : []]);
}

/** A tuple for each place of `shape`: its own coordinates, but the given index along `axis`. */
function tuplesAlong(axis: number, indices: OnnxValue, shape: Dims): OnnxValue {
  const columns = shape.map((size, i) => i === axis ? indices : positionsAlong(i, size, shape.length));
  return concat(columns.map(column => broadcastTo(withRank(column, shape.length + 1, 'after'), [...shape, 1])), -1);
}

const ScatterElements: Operator = node => {
  const [givenAxis, reduction] = [node.int('axis') ?? 0, reductionOf(node)];
  return (x, indices, updates) => {
    const [axis, {dims: shape}] = [x.axis(givenAxis), indices];
    const fits = indices.rank === x.rank && shape.every((size, i) => i === axis || atMost(size, x.dims[i]));
    check(fits && sameDims(updates.dims, shape), () =>
        `indices ${shapeText(shape)} and updates ${shapeText(updates.dims)} do not suit data of shape ${shapeText(x.dims)}`);
    return scattered(x, tuplesAlong(axis, fromStart(indices, [x.dims[axis]]), shape), updates, reduction);
  };
};

/** Writes rows into a cache of fixed size, from a place of its own for each batch. */
const TensorScatter: Operator = node => {
  const [givenAxis, wraps] = [node.int('axis') ?? -2, node.choice('mode', ['linear', 'circular']) === 'circular'];
  return (cache, update, starts = integers([0])) => {
    const axis = cache.axis(givenAxis);
    const [batch, capacity, count] = [cache.dims[0], cache.dims[axis], update.dims[axis]];
    check(axis > 0 && atMost(count, capacity) && sameDims(update.dims, cache.dims.map((size, i) => i === axis ? count : size)), () =>
        `an update of shape ${shapeText(update.dims)} does not suit a cache of shape ${shapeText(cache.dims)} along axis ${axis}`);
    assertBroadcastsTo(starts, [batch], 'write_indices');
    if (update.isEmpty) return cache;
    const checked = inRange(starts, [[0, INT32_MAX]], start => `its write_indices has the negative ${start}`);
    const wrapped = (rows: OnnxValue): OnnxValue => wraps ? elementwise({tensors: tf.mod}, rows, integers([capacity], [])) : rows;
    // The starts wrap too, so that the sum cannot overflow.
    const places = wrapped(elementwise(SUM, withRank(wrapped(checked), axis + 1, 'after'), positionsAlong(axis, count, axis + 1)));
    return scattered(cache, tuplesAlong(axis, places, update.dims.slice(0, axis + 1)), update, 'none');
  };
};

export const SCATTERS: Operators = {
  Scatter: ScatterElements,
  ScatterElements,
  ScatterND: node => {
    const reduction = reductionOf(node);
    return (x, indices, updates) => scattered(x, indices, updates, reduction);
  },
  TensorScatter,
};
