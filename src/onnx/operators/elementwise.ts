/** Applies a function to each element of values that broadcast. */
import * as tf from '@tensorflow/tfjs-core';
import {elementAt, numberAt, staysOnHost, tabulate} from '../host';
import {assertBuildable} from '../limits';
import {broadcastShape, commonOrder} from '../rearrange';
import {type DType, type Element, OnnxValue} from '../value';

export interface Elementwise {
  readonly tensors: (...operands: tf.Tensor[]) => tf.Tensor;
  /** Given for the functions that shape arithmetic uses. */
  readonly numbers?: (...operands: number[]) => Element|boolean;
  /** Takes the place of `numbers` where no operand is a float, and is exact past 2^53. */
  readonly integers?: (...operands: bigint[]) => bigint|boolean;
  /** Of the result on the host. Defaults to that of the first operand. */
  readonly dtype?: DType;
}

export const SUM = {tensors: tf.add, numbers: (a, b) => a + b, integers: (a, b) => a + b} satisfies Elementwise;
export const PRODUCT = {tensors: tf.mul, numbers: (a, b) => a * b, integers: (a, b) => BigInt.asIntN(64, a * b)} satisfies Elementwise;
export const GREATEST = {tensors: tf.maximum, numbers: (a, b) => Math.max(a, b), integers: (a, b) => a > b ? a : b} satisfies Elementwise;
export const LEAST = {tensors: tf.minimum, numbers: (a, b) => Math.min(a, b), integers: (a, b) => a < b ? a : b} satisfies Elementwise;

export type Fold = Required<Pick<Elementwise, 'numbers'|'integers'>>;

/** As a function of two elements of this dtype. */
export function combiner({numbers, integers}: Fold, dtype: DType): (a: Element, b: Element) => Element {
  return (a, b) => (dtype === 'float32' ? numbers(Number(a), Number(b)) : integers(BigInt(a), BigInt(b))) as Element;
}

export function elementwise({tensors, numbers, integers, dtype}: Elementwise, ...operands: OnnxValue[]): OnnxValue {
  const shape = broadcastShape(operands.map(operand => operand.shape));
  if (staysOnHost(operands, shape)) {
    const tabulated = (compute: (coords: number[]) => Element|boolean): OnnxValue => tabulate(shape, dtype ?? operands[0].dtype, coords => {
      const result = compute(coords);
      return typeof result === 'boolean' ? Number(result) : result;
    });
    if (integers !== undefined && operands.every(operand => operand.dtype !== 'float32')) {
      return tabulated(coords => integers(...operands.map(operand => BigInt(elementAt(operand, coords)))));
    }
    if (numbers !== undefined) return tabulated(coords => numbers(...operands.map(operand => numberAt(operand, coords))));
  }
  assertBuildable(shape);
  const order = commonOrder(operands, shape.length);
  const inputs = operands.map(operand => {
    // tf.where does not broadcast a size of 1 to 0.
    if (shape.includes(0)) return tf.zeros(order.map(axis => shape[axis]), operand.dtype);
    return operand.rank === shape.length ? operand.tensor(order) : operand.broadcastable(order);
  });
  return OnnxValue.of(tensors(...inputs), order);
}

/** A number with the dtype of `x`. A bare one would be float32, and would make the result float32. */
export function scalarLike(x: tf.Tensor, number: number): tf.Tensor {
  return tf.scalar(number, x.dtype);
}

export function cast(x: OnnxValue, dtype: DType): OnnxValue {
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
