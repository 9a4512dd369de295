/** ScatterND, with each of its reductions. */
import * as tf from '@tensorflow/tfjs-core';
import {product, sameNumbers, stridesOf} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {staysOnHost} from '../host';
import type {Operator} from '../operator';
import {type Element, OnnxValue, type Shape} from '../value';
import {cast, combiner, GREATEST, LEAST, PRODUCT, SUM} from './elementwise';
import {fromStart} from './indexing';

type Combine = (a: tf.Tensor, b: tf.Tensor) => tf.Tensor;

/** `x` is [...limits, slice], `tuples` [count, depth] and `updates` [count, slice]. */
type Scatter = (x: tf.Tensor, tuples: tf.Tensor, updates: tf.Tensor) => tf.Tensor;

/** The last update to a place wins. The cpu backend's kernel writes into its input, so it gets a copy. */
const overwrite: Scatter = (x, tuples, updates) =>
    tf.tensorScatterUpdate(tf.getBackend() === 'cpu' ? tf.tensor(x.dataSync().slice(), x.shape, x.dtype) : x, tuples, updates);

/** Sorts the updates by place, and combines each with all before it in its run. The last of a run then has them all. */
function combining(combine: Combine): Scatter {
  return (x, tuples, updates) => {
    const [count] = tuples.shape;
    const limits = x.shape.slice(0, -1);
    const integers = (numbers: Shape): tf.Tensor => tf.tensor1d(numbers as number[], 'int32');
    // A tuple that is out of range must not share a place with one that is in it.
    const isInside = tf.all(tf.logicalAnd(tf.greaterEqual(tuples, integers([0])), tf.less(tuples, integers(limits))), 1);
    const flat = tf.where(isInside, tf.sum(tf.mul(tuples, integers(stridesOf(limits))), 1), integers([-1]));
    const {values, indices: order} = tf.topk(flat, count, true);
    const places = tf.expandDims(values, 1);
    let combined = tf.gather(updates, order);
    for (let distance = 1; distance < count; distance *= 2) {
      const shifted = (rows: tf.Tensor, padding: number): tf.Tensor =>
          tf.pad(tf.slice(rows, 0, count - distance), [[distance, 0], [0, 0]], padding);
      combined = tf.where(tf.equal(places, shifted(places, -1)), combine(shifted(combined, 0), combined), combined);
    }
    const sorted = tf.gather(tuples, order);
    return overwrite(x, sorted, combine(tf.gatherND(x, sorted), combined));
  };
}

const SCATTERS = {
  none: overwrite,
  add: (x, tuples, updates) => tf.add(x, tf.scatterND(tuples, updates, x.shape)),
  mul: combining(tf.mul),
  max: combining(tf.maximum),
  min: combining(tf.minimum),
} satisfies Record<string, Scatter>;

const FOLDS = {add: SUM, mul: PRODUCT, max: GREATEST, min: LEAST};

/** Exporters assign to an element of a shape with it. */
function scatteredOnHost(x: OnnxValue, tuples: OnnxValue, updates: OnnxValue, reduction: keyof typeof SCATTERS): OnnxValue {
  const combine = reduction === 'none' ? (_: Element, update: Element) => update : combiner(FOLDS[reduction], x.dtype);
  const [numbers, depth] = [[...x.host ?? []], tuples.shape[tuples.rank - 1]];
  const strides = stridesOf(x.shape).slice(0, depth);
  const slice = strides[depth - 1];
  updates.host?.forEach((update, i) => {
    const first = Math.floor(i / slice) * depth;
    const place = strides.reduce((sum, stride, axis) => sum + stride * tuples.numbers()[first + axis], i % slice);
    numbers[place] = combine(numbers[place], update);
  });
  return OnnxValue.onHost(numbers, x.shape, x.dtype);
}

export const ScatterND: Operator = node => {
  const reduction = node.choice('reduction', ['none', 'add', 'mul', 'max', 'min']);
  return (x, indices, updates) => {
    const [places, depth] = [indices.shape.slice(0, -1), indices.shape[indices.rank - 1]];
    const [limits, sliceShape] = [x.shape.slice(0, depth), x.shape.slice(depth)];
    check(depth >= 1 && depth <= x.rank && sameNumbers(updates.shape, [...places, ...sliceShape]), () =>
        `indices ${shapeText(indices.shape)} and updates ${shapeText(updates.shape)} do not suit data of shape ${shapeText(x.shape)}`);
    if (updates.size === 0) return x;
    const tuples = fromStart(indices, limits);
    if (staysOnHost([x, tuples, updates], x.shape)) return scatteredOnHost(x, tuples, updates, reduction);
    // Bools are combined as integers, which become bools again with the result's type.
    const shaped = (value: OnnxValue, shape: Shape): tf.Tensor =>
        tf.reshape(cast(value, value.dtype === 'bool' ? 'int32' : value.dtype).tensor(), shape as number[]);
    const [count, slice] = [product(places), product(sliceShape)];
    const result = SCATTERS[reduction](shaped(x, [...limits, slice]), shaped(tuples, [count, depth]), shaped(updates, [count, slice]));
    return OnnxValue.of(tf.reshape(result, x.shape as number[]));
  };
};
