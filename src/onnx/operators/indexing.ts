/** Operators that pick elements by index, or find indices. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp, range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {add, atMost, clamped, type Dim, type Dims, equal, less, productOf, sameDims, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {elementType, INT64} from '../file/element_types';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {entryAt, integers, mapGroups, numberAt, staysOnHost, tabulate} from '../values/host';
import {best, extreme, rankedOnHost} from '../values/host_ranking';
import {broadcastTo, concat, gather, reshape, slice, sliceAxis, withoutAxes} from '../values/rearrange';
import {fillTensor, rangeTensor, reshapeTensor, topK, where} from '../values/tensor_ops';
import {checkedAxis, type Element, INT32_MAX, OnnxValue, type Order} from '../values/value';
import {cast, type Elementwise, elementwise, scalarLike} from './elementwise';
import type {Operator, Operators, Run} from './operator';

function fromEnd(index: tf.Tensor, size: tf.Tensor): tf.Tensor {
  return tf.add(index, tf.mul(tf.cast(tf.less(index, scalarLike(index, 0)), 'int32'), size));
}

const FROM_START: Elementwise = {
  tensors: fromEnd,
  numbers: (index, size) => index < 0 ? index + size : index,
  dims: (index, size) => less(index, 0) ? add(index, size) : index,
};

function outOfRange(index: number, _: number, last: number): string {
  return `the index ${index} is out of range for an axis of ${last + 1}`;
}

function assertHasElements(indices: OnnxValue, sizes: Dims): void {
  check(indices.isEmpty || !equal(productOf(sizes), 0), () => 'it has indices into an empty axis');
}

/** Indices that may not count from the end. */
export function checkedForAxis(indices: OnnxValue, size: Dim): OnnxValue {
  assertHasElements(indices, [size]);
  return inRange(indices, [[0, subtract(size, 1)]], outOfRange);
}

/** Indices that may count from the end, as ones that do not. `sizes` has one entry, or one for each index of a tuple. */
export function fromStart(indices: OnnxValue, sizes: Dims): OnnxValue {
  assertHasElements(indices, sizes);
  return elementwise(
      FROM_START,
      inRange(indices, sizes.map(size => [subtract(0, size), subtract(size, 1)]), outOfRange),
      integers(sizes, sizes.length === 1 ? [] : [sizes.length]));
}

/** The sequence_lens of an input that has this many time steps. */
export function checkedLengths(lengths: OnnxValue, steps: Dim): OnnxValue {
  return inRange(lengths, [[0, steps]], (length, _, most) => `its sequence_lens has ${length}, and its input has ${most} time steps`);
}

/** 0 to size - 1, along `axis` of a value of this rank. */
export function positionsAlong(axis: number, size: Dim, rank: number): OnnxValue {
  const shape = range(rank).map(i => i === axis ? size : 1);
  assertBuildable(shape);
  return staysOnHost([], shape) ? integers(range(pinned(size)), pinned(shape)) : OnnxValue.of(reshapeTensor(rangeTensor(size), shape));
}

function orderEndingWith(x: OnnxValue, axis: number): Order {
  return [...x.order.filter(other => other !== axis), axis];
}

function gatherElements(x: OnnxValue, indices: OnnxValue, axis: number): OnnxValue {
  check(indices.rank === x.rank && indices.dims.every((size, i) => i === axis || atMost(size, x.dims[i])), () =>
      `indices of shape ${shapeText(indices.dims)} do not suit data of shape ${shapeText(x.dims)}`);
  const given = fromStart(indices, [x.dims[axis]]);
  if (given.isEmpty) return OnnxValue.of(fillTensor(given.dims, 0, x.dtype));
  if (staysOnHost([x, given], given.dims)) {
    return tabulate(given.dims, x.dtype, coords => entryAt(x, coords.map((i, other) => other === axis ? numberAt(given, coords) : i)));
  }
  const used = slice(x, x.dims.map(() => 0), indices.dims.map((size, i) => i === axis ? x.dims[i] : size));
  const order = orderEndingWith(used, axis);
  return OnnxValue.of(tf.gather(used.tensor(order), given.tensor(order), x.rank - 1, x.rank - 1), order);
}

function gatherTuples(x: OnnxValue, indices: OnnxValue, batchRank: number): OnnxValue {
  const [batchShape, depth] = [x.dims.slice(0, batchRank), pinned(indices.dims[indices.rank - 1])];
  check(batchRank >= 0 && batchRank < indices.rank && depth >= 1 && batchRank + depth <= x.rank &&
      sameDims(batchShape, indices.dims.slice(0, batchRank)), () =>
      `indices of shape ${shapeText(indices.dims)} do not suit data of shape ${shapeText(x.dims)} with ${batchRank} batch axes`);
  const places = indices.dims.slice(0, -1);
  const shape = [...places, ...x.dims.slice(batchRank + depth)];
  assertBuildable(shape);
  if (equal(productOf(shape), 0)) return OnnxValue.of(fillTensor(shape, 0, x.dtype));
  const given = fromStart(indices, x.dims.slice(batchRank, batchRank + depth));
  if (staysOnHost([x, given], shape)) {
    return tabulate(shape, x.dtype, coords => {
      const tuple = range(depth).map(i => numberAt(given, [...coords.slice(0, places.length), i]));
      return entryAt(x, [...coords.slice(0, batchRank), ...tuple, ...coords.slice(places.length)]);
    });
  }
  const batchIndices = batchShape.map((size, axis) => broadcastTo(positionsAlong(axis, size, indices.rank), [...places, 1]));
  const tuples = concat([...batchIndices, given], indices.rank - 1);
  return OnnxValue.of(reshapeTensor(tf.gatherND(x.tensor(), tuples.tensor()), shape));
}

/** The places of the `count` best along an axis of a value on the host. Of equals, the first wins. */
function ranking(x: OnnxValue, axis: number, count: number, largest: boolean): OnnxValue {
  const compare = (a: Element, b: Element): number => (Number(a < b) - Number(a > b)) * (largest ? 1 : -1);
  return mapGroups(x, [axis], count, 'int32', entries => {
    const group = pinned(entries);
    return range(group.length).sort((i, j) => compare(group[i], group[j]));
  });
}

/** Backends have their own rules for NaN. */
function ranksOnHost({host}: OnnxValue): boolean {
  return host !== null && !host.some(Number.isNaN);
}

function extremeIndex(largest: boolean): Operator {
  return node => {
    node.resultType = INT64;
    const [givenAxis, keepsAxis, takesLast] = [node.int('axis') ?? 0, node.flag('keepdims', true), node.flag('select_last_index')];
    return x => {
      const axis = x.axis(givenAxis);
      const last = subtract(x.dims[axis], 1);
      check(atMost(0, last), () => `axis ${axis} is empty`);
      const onHost = rankedOnHost(x, axis, 1, extreme(largest ? 1 : -1, takesLast))?.[1];
      if (onHost !== undefined) return keepsAxis ? onHost : withoutAxes(onHost, [axis]);
      const searched = takesLast ? sliceAxis(x, axis, last, x.dims[axis], -1) : x;
      const position = searched.positionOf(axis);
      const first = x.isEmpty ? integers([], x.shape.map((size, i) => i === axis ? 1 : size)) :
          ranksOnHost(searched)  ? ranking(searched, axis, 1, largest) :
                                   searched.map(stored => tf.expandDims((largest ? tf.argMax : tf.argMin)(stored, position), position));
      const found = takesLast ? elementwise({tensors: tf.sub, numbers: (a, b) => a - b}, integers([last], []), first) : first;
      return keepsAxis ? found : withoutAxes(found, [axis]);
    };
  };
}

function largestAlong(node: GraphNode): Run {
  node.ignore('sorted');
  node.laterResultType = INT64;
  const [givenAxis, largest, fixedCount] = [node.int('axis') ?? -1, node.flag('largest', true), node.int('k')];
  // Unlike -x, -1 - x reverses the order of all integers.
  const ranked = (x: tf.Tensor): tf.Tensor => largest ? x : x.dtype === 'float32' ? tf.neg(x) : tf.sub(scalarLike(x, -1), x);
  return (x, countInput?: OnnxValue) => {
    const [axis, count] = [x.axis(givenAxis), required(countInput?.symbolicNumber() ?? fixedCount, 'k')];
    check(atMost(0, count) && atMost(count, x.dims[axis]), () => `its k is ${count}, for an axis of ${x.dims[axis]}`);
    if (x.isEmpty || equal(count, 0) || ranksOnHost(x)) {
      const shape = x.dims.map((size, i) => i === axis ? count : size);
      const places = equal(productOf(shape), 0) ? integers([], pinned(shape)) : ranking(x, axis, pinned(count), largest);
      return [gatherElements(x, places, axis), places];
    }
    const onHost = rankedOnHost(x, axis, count, best(largest ? 1 : -1));
    if (onHost !== undefined) return onHost;
    const order = orderEndingWith(x, axis);
    const [values, indices] = topK(ranked(x.tensor(order)), count);
    return [OnnxValue.of(ranked(values), order), OnnxValue.of(indices, order)];
  };
}

function oneHot(node: GraphNode): Run {
  node.resultType = node.inputTypes[2];
  const [givenAxis, countsFromEnd] = [node.int('axis') ?? -1, node.opset >= 11];
  return (indices, depthInput, offAndOn) => {
    const [axis, depth] = [checkedAxis(givenAxis, indices.rank + 1), cast(depthInput.readToHost(), 'int32').symbolicNumber()];
    check(atMost(1, depth) && offAndOn.size === 2, () => `it needs a positive depth and two values, not ${depth} and ${offAndOn.size}`);
    const hot = reshape(cast(indices, 'int32'), [...indices.dims.slice(0, axis), 1, ...indices.dims.slice(axis)]);
    const [off, on] = [0, 1].map(i => reshape(sliceAxis(reshape(offAndOn, [2]), 0, i, 1), []));
    return elementwise({
      tensors: (index, position, size, a, b) => where(tf.equal(countsFromEnd ? fromEnd(index, size) : index, position), a, b),
      numbers: (index, position, size, a, b) => index === position || (countsFromEnd && index + size === position) ? a : b,
      dtype: on.dtype,
    }, hot, positionsAlong(axis, depth, hot.rank), integers([depth], []), on, off);
  };
}

function triangle(node: GraphNode): Run {
  const isUpper = node.flag('upper', true);
  const isInside = isUpper ? tf.greaterEqual : tf.lessEqual;
  return (x, diagonal?: OnnxValue) => {
    check(x.rank >= 2, () => `it needs matrices, not the shape ${shapeText(x.dims)}`);
    if (x.isEmpty) return x;
    const [rows, columns] = x.dims.slice(-2);
    const offset = diagonal?.isOnHost === false ? reshape(diagonal, []) :
        integers([clamped(diagonal?.symbolicNumber() ?? 0, -INT32_MAX, INT32_MAX)], []);
    return elementwise({
      tensors: (a, row, column, k) => where(isInside(tf.sub(column, row), k), a, scalarLike(a, 0)),
      numbers: (a, row, column, k) => (isUpper ? column - row >= k : column - row <= k) ? a : 0,
    }, x, positionsAlong(0, rows, 2), positionsAlong(1, columns, 2), offset);
  };
}

function eyeLike(node: GraphNode): Run {
  const [code, diagonal] = [node.int('dtype'), node.int('k') ?? 0];
  if (code !== undefined) node.resultType = elementType(code);
  return ({dims: shape}) => {
    check(shape.length === 2, () => `it needs a matrix, not the shape ${shapeText(shape)}`);
    const [rows, columns] = shape;
    return elementwise(
        {tensors: (row, column, k) => tf.equal(tf.sub(column, row), k), numbers: (row, column, k) => column - row === k},
        positionsAlong(0, rows, 2), positionsAlong(1, columns, 2), integers([clamp(diagonal, -INT32_MAX, INT32_MAX)], []));
  };
}

/** Before opset 13 it ran over every axis from `axis` on. */
function hardmax(node: GraphNode): Run {
  const flattens = node.opset < 13;
  const givenAxis = node.int('axis') ?? (flattens ? 1 : -1);
  return x => {
    const axis = x.axis(givenAxis);
    if (x.isEmpty) return x;
    const rows = flattens ? reshape(x, [...x.dims.slice(0, axis), productOf(x.dims.slice(axis))]) : x;
    const winners = rows.map(stored => tf.expandDims(tf.argMax(stored, rows.positionOf(axis)), rows.positionOf(axis)));
    return reshape(elementwise({tensors: tf.equal}, winners, positionsAlong(axis, rows.dims[axis], rows.rank)), x.dims);
  };
}

function reverseSequence(node: GraphNode): Run {
  const axes = [node.int('batch_axis') ?? 1, node.int('time_axis') ?? 0];
  check(axes.includes(0) && axes.includes(1), () => `its batch_axis and time_axis are ${axes.join(' and ')}`);
  return (x, lengths) => {
    const [batch, steps] = axes.map(axis => x.dims[x.axis(axis)]);
    check(sameDims(lengths.dims, [batch]), () => `its sequence_lens has the shape ${shapeText(lengths.dims)}, not [${batch}]`);
    const ends = checkedLengths(lengths, steps);
    if (x.isEmpty) return x;
    const sources = elementwise(
        {tensors: (end, time) => where(tf.less(time, end), tf.sub(tf.sub(end, time), scalarLike(end, 1)), time)},
        reshape(ends, [batch, 1]), positionsAlong(1, steps, 2));
    const order = [...axes, ...range(x.rank).slice(2)];
    return OnnxValue.of(tf.gather(x.tensor(order), sources.tensor(), 1, 1), order);
  };
}

export const INDEXING: Operators = {
  ArgMax: extremeIndex(true),
  ArgMin: extremeIndex(false),
  EyeLike: eyeLike,
  Gather: node => {
    const axis = node.int('axis') ?? 0;
    return (x, indices) => gather(x, fromStart(indices, [x.dims[x.axis(axis)]]), x.axis(axis));
  },
  GatherElements: node => {
    const axis = node.int('axis') ?? 0;
    return (x, indices) => gatherElements(x, indices, x.axis(axis));
  },
  GatherND: node => {
    const batchRank = node.int('batch_dims') ?? 0;
    return (x, indices) => gatherTuples(x, indices, batchRank);
  },
  Hardmax: hardmax,
  OneHot: oneHot,
  ReverseSequence: reverseSequence,
  TopK: largestAlong,
  Trilu: triangle,
};
