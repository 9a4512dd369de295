/** Matrix products. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {type Dims, equal, productOf, sameDims} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {staysOnHost} from '../values/host';
import {assertBroadcastsTo, broadcastShape, broadcastTo, reshape, SCORES, transpose, withoutAxes} from '../values/rearrange';
import {OnnxValue} from '../values/value';
import {elementwise, fromFloats, PRODUCT, SUM} from './elementwise';
import type {Operators} from './operator';
import {summed} from './reduction';

/** The matrices, or their transposes if that is how they are stored. */
function matricesOf(x: OnnxValue, batchShape: Dims): [tf.Tensor, boolean] {
  const own = x.dims.slice(0, -2);
  // Other backends broadcast rightly only one matrix against many.
  const batched = productOf(own) === 1 || sameDims(own, batchShape) ? x : broadcastTo(x, [...batchShape, ...x.dims.slice(-2)]);
  const {rank} = batched;
  const isTransposed = batched.order.filter(axis => batched.dims[axis] !== 1).at(-1) === rank - 2 && batched.dims[rank - 1] !== 1;
  return [batched.tensor(isTransposed ? [...range(rank - 2), rank - 1, rank - 2] : range(rank)), isTransposed];
}

/** Both have rank 2 or more. */
export function matMul(a: OnnxValue, b: OnnxValue): OnnxValue {
  check(equal(a.dims[a.rank - 1], b.dims[b.rank - 2]),
      () => `the shapes ${shapeText(a.dims)} and ${shapeText(b.dims)} do not multiply`);
  const batchShape = broadcastShape([a.dims.slice(0, -2), b.dims.slice(0, -2)]);
  const [rows, depth, columns] = [...a.dims.slice(-2), b.dims[b.rank - 1]];
  const shape = [...batchShape, rows, columns];
  assertBuildable(shape);
  if (a.isEmpty || b.isEmpty) return broadcastTo(OnnxValue.onHost([0], [], a.dtype), shape);
  if (staysOnHost([a, b], [...shape, depth])) {
    const terms = elementwise(PRODUCT, reshape(a, [...a.dims, 1]), reshape(b, [...b.dims.slice(0, -2), 1, depth, columns]));
    return reshape(summed(terms, [terms.rank - 2]), shape);
  }
  const [[left, transposeLeft], [right, transposeRight]] = [matricesOf(a, batchShape), matricesOf(b, batchShape)];
  const result = tf.matMul(left, right, transposeLeft, transposeRight);
  if (a.rank > 2 && b.rank > 2) SCORES.add(result);
  return OnnxValue.of(result);
}

/** A vector is a row on the left and a column on the right. */
export function matMulOfAnyRank(a: OnnxValue, b: OnnxValue): OnnxValue {
  check(a.rank > 0 && b.rank > 0, () => 'it cannot multiply a scalar');
  const result = matMul(a.rank === 1 ? reshape(a, [1, a.count]) : a, b.rank === 1 ? reshape(b, [b.count, 1]) : b);
  return withoutAxes(result, [a, b].flatMap(({rank}, i) => rank === 1 ? result.rank - 2 + i : []));
}

export function swapLastAxes(x: OnnxValue): OnnxValue {
  return x.rank < 2 ? x : transpose(x, [...range(x.rank - 2), x.rank - 1, x.rank - 2]);
}

export function scaled(x: OnnxValue, factor: number): OnnxValue {
  if (factor === 1) return x;
  return elementwise({
    tensors: a =>
        x.dtype === 'int32' && Number.isInteger(factor) ? tf.mul(a, tf.scalar(factor, 'int32')) : fromFloats(tf.mul(a, factor), x.dtype),
    numbers: a => a * factor,
  }, x);
}

export const MATRIX_PRODUCTS: Operators = {
  Gemm: node => {
    node.ignore('broadcast');
    const [alpha, beta] = [node.float('alpha') ?? 1, node.float('beta') ?? 1];
    const [transposesA, transposesB] = [node.flag('transA'), node.flag('transB')];
    const takesAnyRank = node.opset >= 29;
    return (a, b, c?: OnnxValue) => {
      check((takesAnyRank ? a.rank > 0 : a.rank === 2) && b.rank === 2, () =>
          `it needs matrices, not the shapes ${shapeText(a.dims)} and ${shapeText(b.dims)}`);
      const result = scaled(matMulOfAnyRank(transposesA ? swapLastAxes(a) : a, transposesB ? swapLastAxes(b) : b), alpha);
      if (c !== undefined) assertBroadcastsTo(c, result.dims, 'C');
      return c === undefined || beta === 0 ? result : elementwise(SUM, result, scaled(c, beta));
    };
  },
  MatMul: () => matMulOfAnyRank,
};
