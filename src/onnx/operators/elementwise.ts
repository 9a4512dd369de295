/** Applies a function to each element of values that broadcast, and converts between element types. */
import * as tf from '@tensorflow/tfjs-core';
import {check} from '../errors';
import type {ElementType} from '../file/element_types';
import {elementAt, staysOnHost, tabulate} from '../host';
import {broadcastShape, commonOrder} from '../rearrange';
import {type DType, Value} from '../value';

export interface Elementwise {
  readonly tensors: (...operands: tf.Tensor[]) => tf.Tensor;
  /** Given for the functions that shape arithmetic uses. */
  readonly numbers?: (...operands: number[]) => number|boolean;
  /** Of the result on the host. Defaults to that of the first operand. */
  readonly dtype?: DType;
}

export function elementwise({tensors, numbers, dtype}: Elementwise, ...operands: Value[]): Value {
  const shape = broadcastShape(operands.map(operand => operand.shape));
  if (numbers !== undefined && staysOnHost(operands, shape)) {
    return tabulate(shape, dtype ?? operands[0].dtype, coords => Number(numbers(...operands.map(operand => elementAt(operand, coords)))));
  }
  const order = commonOrder(operands, shape.length);
  const inputs = operands.map(operand => {
    // tf.where does not broadcast a size of 1 to 0.
    if (shape.includes(0)) return tf.zeros(order.map(axis => shape[axis]), operand.dtype);
    return operand.rank === shape.length ? operand.tensor(order) : operand.broadcastable(order);
  });
  return Value.of(tensors(...inputs), order);
}

/** A number with the dtype of `x`. A bare one would be float32, and would make the result float32. */
export function scalarLike(x: tf.Tensor, number: number): tf.Tensor {
  return tf.scalar(number, x.dtype);
}

/** A double rounds an int64 past 2^53. That harms only a result small enough to be used. */
export function exactly(numbers: (...operands: number[]) => number): (...operands: number[]) => number {
  return (...operands) => {
    const result = numbers(...operands);
    const inexact = operands.find(operand => !Number.isSafeInteger(operand));
    check(inexact === undefined || Math.abs(result) >= 2 ** 32, () =>
        `the integer ${inexact} does not fit int32, and is too large to compute with exactly`);
    return result;
  };
}

/** Integers of 8 and 16 bits are held as int32, and wrap as their own type does. */
export function wrapped(x: Value, type: ElementType): Value {
  if (type.wraps === undefined || x.dtype !== 'int32' || (type.wraps.bits === 32 && x.host === null)) return x;
  const span = 2 ** type.wraps.bits;
  const offset = type.wraps.isSigned ? span / 2 : 0;
  return elementwise({
    numbers: exactly(a => ((a + offset) % span + span) % span - offset),
    tensors: a => tf.sub(tf.mod(tf.add(a, scalarLike(a, offset)), scalarLike(a, span)), scalarLike(a, offset)),
  }, x);
}

export function cast(x: Value, dtype: DType): Value {
  return x.dtype === dtype ? x : elementwise({tensors: a => tf.cast(a, dtype), numbers: a => a, dtype}, x);
}

/** The cpu backend's own rounds integers to float32. */
export function absolute(x: tf.Tensor): tf.Tensor {
  return x.dtype === 'float32' ? tf.abs(x) : tf.maximum(x, tf.neg(x));
}

/** ONNX rounds a quotient of integers towards zero, and TF.js down. */
export function divide(a: tf.Tensor, b: tf.Tensor): tf.Tensor {
  if (a.dtype === 'float32') return tf.div(a, b);
  const floor = tf.floorDiv(a, b);
  const fellShort = tf.logicalAnd(tf.less(floor, scalarLike(a, 0)), tf.notEqual(tf.mul(floor, b), a));
  return tf.add(floor, tf.cast(fellShort, 'int32'));
}

/** Truncates, but a float that is a rounding error short of a whole number becomes that number. */
export function fromFloats(floats: tf.Tensor, dtype: tf.DataType): tf.Tensor {
  if (dtype === 'float32') return floats;
  const nearest = tf.round(floats);
  return tf.cast(tf.where(tf.lessEqual(tf.abs(tf.sub(floats, nearest)), tf.mul(tf.abs(floats), 1e-6)), nearest, floats), dtype);
}

/** For a function of floats that ONNX also defines on integers. */
export function throughFloats(x: tf.Tensor, apply: (floats: tf.Tensor) => tf.Tensor): tf.Tensor {
  return x.dtype === 'float32' ? apply(x) : fromFloats(apply(tf.cast(x, 'float32')), x.dtype);
}
