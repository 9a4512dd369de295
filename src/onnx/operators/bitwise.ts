/** Bitwise operators and shifts. TF.js has only `bitwiseAnd`, and the others follow from it and from arithmetic that wraps. */
import * as tf from '@tensorflow/tfjs-core';
import {required} from '../lowering/graph_node';
import {where} from '../values/tensor_ops';
import {type Elementwise, elementwise, scalarLike} from './elementwise';
import type {Operator, Operators} from './operator';

const WORD_BITS = 32;

/** `tf.bitwiseAnd` refuses to broadcast, though every backend's kernel does. */
function and(a: tf.Tensor, b: tf.Tensor): tf.Tensor {
  return tf.engine().runKernel(tf.BitwiseAnd, {a, b});
}

function xor(a: tf.Tensor, b: tf.Tensor): tf.Tensor {
  const shared = and(a, b);
  return tf.add(tf.sub(a, shared), tf.sub(b, shared));
}

function isBelow(count: tf.Tensor, limit: number): tf.Tensor {
  return tf.logicalAnd(tf.greaterEqual(count, scalarLike(count, 0)), tf.less(count, scalarLike(count, limit)));
}

/** It is 0 for a count that is negative or too large. */
function powerOfTwo(count: tf.Tensor): tf.Tensor {
  const power = tf.pow(scalarLike(count, 2), and(count, scalarLike(count, WORD_BITS - 1)));
  return where(isBelow(count, WORD_BITS), power, scalarLike(count, 0));
}

/** From 31 places on, only the sign is left. */
function shiftedRight(x: tf.Tensor, count: tf.Tensor): tf.Tensor {
  const sign = tf.neg(tf.cast(tf.less(x, scalarLike(x, 0)), 'int32'));
  return where(isBelow(count, WORD_BITS - 1), tf.floorDiv(x, tf.maximum(powerOfTwo(count), scalarLike(x, 1))), sign);
}

/** A uint32 with its top bit set is held as a negative int32, and that bit must not spread. */
function shiftedRightUnsigned(x: tf.Tensor, count: tf.Tensor): tf.Tensor {
  const [zero, carry] = [scalarLike(x, 0), powerOfTwo(tf.sub(scalarLike(x, WORD_BITS), count))];
  return where(isBelow(count, WORD_BITS), tf.add(shiftedRight(x, count), where(tf.less(x, zero), carry, zero)), zero);
}

function operatorOf(op: Elementwise): Operator {
  return () => (...operands) => elementwise(op, ...operands);
}

const BitShift: Operator = node => {
  const direction = required(node.choice('direction', ['', 'LEFT', 'RIGHT']) || undefined, 'direction');
  const places = (count: bigint): bigint => count < 0n || count > 64n ? 64n : count;
  return operatorOf(direction === 'LEFT' ?
      {tensors: (x, count) => tf.mul(x, powerOfTwo(count)), integers: (x, count) => BigInt.asIntN(64, x << places(count))} :
      {tensors: node.resultType.name === 'uint32' ? shiftedRightUnsigned : shiftedRight, integers: (x, count) => x >> places(count)})(node);
};

export const BITWISE: Operators = {
  BitShift,
  BitwiseAnd: operatorOf({tensors: and, integers: (a, b) => a & b}),
  BitwiseNot: operatorOf({tensors: x => tf.sub(scalarLike(x, -1), x), integers: x => ~x}),
  BitwiseOr: operatorOf({tensors: (a, b) => tf.add(tf.sub(a, and(a, b)), b), integers: (a, b) => a | b}),
  BitwiseXor: operatorOf({tensors: xor, integers: (a, b) => a ^ b}),
};
