/** Operators that pick elements by index, or find indices. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp, product, range, sameNumbers} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {INT64} from '../file/element_types';
import {type GraphNode, required} from '../graph_node';
import {elementAt, integers, staysOnHost, tabulate} from '../host';
import type {Operator, Operators, Run} from '../operator';
import {broadcastTo, concat, gather, reshape, slice, sliceAxis, withoutAxes} from '../rearrange';
import {checkedAxis, type Order, type Shape, Value} from '../value';
import {cast, elementwise, scalarLike} from './elementwise';

function fromEnd(index: tf.Tensor, size: tf.Tensor): tf.Tensor {
  return tf.add(index, tf.mul(tf.cast(tf.less(index, scalarLike(index, 0)), 'int32'), size));
}

/** Indices that may count from the end, as ones that do not. `sizes` has one entry, or one for each index of a tuple. */
export function fromStart(indices: Value, sizes: Shape): Value {
  check(indices.dtype === 'int32', () => `its indices are ${indices.dtype}, not integers`);
  return elementwise({
    tensors: fromEnd,
    numbers: (index, size) => {
      check(index >= -size && index < size, () => `the index ${index} is out of range for an axis of ${size}`);
      return index < 0 ? index + size : index;
    },
  }, indices, integers(sizes, sizes.length === 1 ? [] : [sizes.length]));
}

/** 0 to size - 1, along `axis` of a value of this rank. */
export function positionsAlong(axis: number, size: number, rank: number): Value {
  return Value.of(tf.reshape(tf.range(0, size, 1, 'int32'), range(rank).map(i => i === axis ? size : 1)));
}

function orderEndingWith(x: Value, axis: number): Order {
  return [...x.order.filter(other => other !== axis), axis];
}

function gatherElements(x: Value, indices: Value, axis: number): Value {
  check(indices.rank === x.rank && indices.shape.every((size, i) => i === axis || size <= x.shape[i]), () =>
      `indices of shape ${shapeText(indices.shape)} do not suit data of shape ${shapeText(x.shape)}`);
  const used = slice(x, x.shape.map(() => 0), indices.shape.map((size, i) => i === axis ? x.shape[i] : size));
  const order = orderEndingWith(used, axis);
  return Value.of(tf.gather(used.tensor(order), fromStart(indices, [x.shape[axis]]).tensor(order), x.rank - 1, x.rank - 1), order);
}

function gatherTuples(x: Value, indices: Value, batchRank: number): Value {
  const [batchShape, depth] = [x.shape.slice(0, batchRank), indices.shape[indices.rank - 1]];
  check(batchRank >= 0 && batchRank < indices.rank && depth >= 1 && batchRank + depth <= x.rank &&
      sameNumbers(batchShape, indices.shape.slice(0, batchRank)), () =>
      `indices of shape ${shapeText(indices.shape)} do not suit data of shape ${shapeText(x.shape)} with ${batchRank} batch axes`);
  const places = indices.shape.slice(0, -1);
  const shape = [...places, ...x.shape.slice(batchRank + depth)];
  if (product(shape) === 0) return Value.of(tf.zeros(shape, x.dtype));
  const given = fromStart(indices, x.shape.slice(batchRank, batchRank + depth));
  if (staysOnHost([x, given], shape)) {
    return tabulate(shape, x.dtype, coords => {
      const tuple = range(depth).map(i => elementAt(given, [...coords.slice(0, places.length), i]));
      return elementAt(x, [...coords.slice(0, batchRank), ...tuple, ...coords.slice(places.length)]);
    });
  }
  const batchIndices = batchShape.map((size, axis) => broadcastTo(positionsAlong(axis, size, indices.rank), [...places, 1]));
  const tuples = concat([...batchIndices, given], indices.rank - 1);
  return Value.of(tf.reshape(tf.gatherND(x.tensor(), tuples.tensor()), shape));
}

function extremeIndex(find: typeof tf.argMax): Operator {
  return node => {
    node.resultType = INT64;
    const [givenAxis, keepsAxis, takesLast] = [node.int('axis') ?? 0, node.flag('keepdims', true), node.flag('select_last_index')];
    return x => {
      const axis = x.axis(givenAxis);
      const last = x.shape[axis] - 1;
      check(last >= 0, () => `axis ${axis} is empty`);
      const searched = takesLast ? sliceAxis(x, axis, last, last + 1, -1) : x;
      const position = searched.positionOf(axis);
      const found = searched.map(stored => {
        const index = tf.expandDims(find(stored, position), position);
        return takesLast ? tf.sub(scalarLike(index, last), index) : index;
      });
      return keepsAxis ? found : withoutAxes(found, [axis]);
    };
  };
}

function topK(node: GraphNode): Run {
  node.ignore('sorted');
  node.laterResultType = INT64;
  const [givenAxis, largest, fixedCount] = [node.int('axis') ?? -1, node.flag('largest', true), node.int('k')];
  // Unlike -x, -1 - x reverses the order of all integers.
  const ranked = (x: tf.Tensor): tf.Tensor => largest ? x : x.dtype === 'float32' ? tf.neg(x) : tf.sub(scalarLike(x, -1), x);
  return (x, count?: Value) => {
    const order = orderEndingWith(x, x.axis(givenAxis));
    const {values, indices} = tf.topk(ranked(x.tensor(order)), required(count?.number() ?? fixedCount, 'k'), true);
    return [Value.of(ranked(values), order), Value.of(indices, order)];
  };
}

function oneHot(node: GraphNode): Run {
  node.needsInputs(3);
  node.resultType = node.inputTypes[2];
  const [givenAxis, countsFromEnd] = [node.int('axis') ?? -1, node.opset >= 11];
  return (indices, depthInput, offAndOn) => {
    const [axis, depth] = [checkedAxis(givenAxis, indices.rank + 1), Math.trunc(depthInput.number())];
    check(depth >= 1 && offAndOn.size === 2, () => `it needs a positive depth and two values, not ${depth} and ${offAndOn.size}`);
    const hot = reshape(cast(indices, 'int32'), [...indices.shape.slice(0, axis), 1, ...indices.shape.slice(axis)]);
    const [off, on] = [0, 1].map(i => reshape(sliceAxis(reshape(offAndOn, [2]), 0, i, 1), []));
    return elementwise({
      tensors: (index, position, a, b) =>
          tf.where(tf.equal(countsFromEnd ? fromEnd(index, scalarLike(index, depth)) : index, position), a, b),
    }, hot, positionsAlong(axis, depth, hot.rank), on, off);
  };
}

function triangle(node: GraphNode): Run {
  const isInside = node.flag('upper', true) ? tf.greaterEqual : tf.lessEqual;
  return (x, diagonal?: Value) => {
    check(x.rank >= 2, () => `it needs matrices, not the shape ${shapeText(x.shape)}`);
    if (x.size === 0) return x;
    const [rows, columns] = x.shape.slice(-2);
    const offset = diagonal?.host === null ? reshape(diagonal, []) : integers([clamp(diagonal?.number() ?? 0, -rows, columns)], []);
    return elementwise(
        {tensors: (a, row, column, k) => tf.where(isInside(tf.sub(column, row), k), a, scalarLike(a, 0))},
        x, positionsAlong(0, rows, 2), positionsAlong(1, columns, 2), offset);
  };
}

export const INDEXING: Operators = {
  ArgMax: extremeIndex(tf.argMax),
  ArgMin: extremeIndex(tf.argMin),
  Gather: node => {
    node.needsInputs(2);
    const axis = node.int('axis') ?? 0;
    return (x, indices) => gather(x, fromStart(indices, [x.shape[x.axis(axis)]]), x.axis(axis));
  },
  GatherElements: node => {
    node.needsInputs(2);
    const axis = node.int('axis') ?? 0;
    return (x, indices) => gatherElements(x, indices, x.axis(axis));
  },
  GatherND: node => {
    node.needsInputs(2);
    const batchRank = node.int('batch_dims') ?? 0;
    return (x, indices) => gatherTuples(x, indices, batchRank);
  },
  OneHot: oneHot,
  TopK: topK,
  Trilu: triangle,
};
