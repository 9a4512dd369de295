/** Applies a function to each element of values that broadcast. */
import * as tf from '@tensorflow/tfjs-core';
import {decide, derive, isSymbolic} from '../../symbolic/derived';
import {add, type Dim, equal, greatest, least, multiply, productOf} from '../../symbolic/dim';
import {assertBuildable} from '../limits';
import {asEntry, entryAt, staysOnHost, tabulate} from '../values/host';
import {broadcastShape, commonOrder, isScores, SCORES} from '../values/rearrange';
import {type DType, fillTensor, scalarTensor, where} from '../values/tensor_ops';
import {type Element, type Entry, INT32_MAX, OnnxValue, TO_DTYPE} from '../values/value';

export interface Elementwise {
  readonly tensors: (...operands: tf.Tensor[]) => tf.Tensor;
  /** Given for the functions that shape arithmetic uses. */
  readonly numbers?: (...operands: number[]) => Element|boolean;
  /** Takes the place of `numbers` where no operand is a float, and is exact past 2^53. */
  readonly integers?: (...operands: bigint[]) => bigint|boolean;
  /** For integers of which some are symbols, so that sizes keep their identity. Null leaves them to the other functions. */
  readonly dims?: (...operands: Dim[]) => Dim|null;
  /** Of the result on the host. Defaults to that of the first operand. */
  readonly dtype?: DType;
}

export const SUM = {tensors: tf.add, numbers: (a, b) => a + b, integers: (a, b) => a + b, dims: add} satisfies Elementwise;
export const PRODUCT =
    {tensors: tf.mul, numbers: (a, b) => a * b, integers: (a, b) => BigInt.asIntN(64, a * b), dims: multiply} satisfies Elementwise;
export const GREATEST =
    {tensors: tf.maximum, numbers: (a, b) => Math.max(a, b), integers: (a, b) => a > b ? a : b, dims: greatest} satisfies Elementwise;
export const LEAST =
    {tensors: tf.minimum, numbers: (a, b) => Math.min(a, b), integers: (a, b) => a < b ? a : b, dims: least} satisfies Elementwise;

export type Fold = Required<Pick<Elementwise, 'numbers'|'integers'|'dims'>>;

type HostFunctions = Omit<Elementwise, 'tensors'|'dtype'>;

function computed(numbers: Elementwise['numbers'], integers: Elementwise['integers'], dtype: DType, operands: readonly Element[]): Element {
  const result = integers === undefined ? numbers?.(...operands.map(Number)) : integers(...operands.map(BigInt));
  return TO_DTYPE[dtype](typeof result === 'boolean' ? Number(result) : result as Element);
}

function isSizeLike(entry: Entry): boolean {
  return typeof entry === 'object' || Math.abs(Number(entry)) <= INT32_MAX;
}

/** One element of a result on the host. `areIntegers` says that no operand is a float. */
function entryOf({numbers, integers, dims}: HostFunctions, areIntegers: boolean, dtype: DType, operands: readonly Entry[]): Entry {
  const size = areIntegers && isSymbolic(operands) && operands.every(isSizeLike) ? dims?.(...operands as Dim[]) ?? null : null;
  // Where a polynomial is no longer exact, the integers take over.
  if (size !== null && decide(isSizeLike, size)) return size;
  return asEntry(derive(computed, numbers, areIntegers ? integers : undefined, dtype, operands), dtype);
}

/** As a function of two elements of this dtype. */
export function combiner(fold: Fold, dtype: DType): (a: Entry, b: Entry) => Entry {
  if (dtype === 'float32') return (a, b) => entryOf(fold, false, dtype, [a, b]);
  return (a, b) => {
    // A decoder sums its mask for each token, and a bigint for each element would be much of that token's time.
    const quick = typeof a === 'number' && typeof b === 'number' ? fold.numbers(a, b) as number : NaN;
    return Number.isSafeInteger(quick) ? quick : entryOf(fold, true, 'int32', [a, b]);
  };
}

export function elementwise(op: Elementwise, ...operands: OnnxValue[]): OnnxValue {
  const shape = broadcastShape(operands.map(operand => operand.dims));
  const areIntegers = operands.every(operand => operand.dtype !== 'float32');
  if (staysOnHost(operands, shape) && (op.numbers !== undefined || (op.integers !== undefined && areIntegers))) {
    const dtype = op.dtype ?? operands[0].dtype;
    return tabulate(shape, dtype, coords => entryOf(op, areIntegers, dtype, operands.map(operand => entryAt(operand, coords))));
  }
  assertBuildable(shape);
  const order = commonOrder(operands, shape.length);
  const isEmpty = equal(productOf(shape), 0);
  const inputs = operands.map(operand => {
    // tf.where does not broadcast a size of 1 to 0.
    if (isEmpty) return fillTensor(order.map(axis => shape[axis]), 0, operand.dtype);
    return operand.rank === shape.length ? operand.tensor(order) : operand.broadcastable(order);
  });
  const result = op.tensors(...inputs);
  if (operands.some(isScores)) SCORES.add(result);
  return OnnxValue.of(result, order);
}

/** A number with the dtype of `x`. A bare one would be float32, and would make the result float32. */
export function scalarLike(x: tf.Tensor, number: Dim): tf.Tensor {
  return scalarTensor(number, x.dtype as DType);
}

const unchanged = <T>(a: T): T => a;

export function cast(x: OnnxValue, dtype: DType): OnnxValue {
  return x.dtype === dtype ? x :
      elementwise({tensors: a => tf.cast(a, dtype), numbers: unchanged, dims: dtype === 'bool' ? undefined : unchanged, dtype}, x);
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
  return tf.cast(where(tf.lessEqual(tf.abs(tf.sub(floats, nearest)), tf.mul(tf.abs(floats), 1e-6)), nearest, floats), dtype);
}

/** For a function of floats that ONNX also defines on integers. */
export function throughFloats(x: tf.Tensor, apply: (floats: tf.Tensor) => tf.Tensor): tf.Tensor {
  return x.dtype === 'float32' ? apply(x) : fromFloats(apply(tf.cast(x, 'float32')), x.dtype);
}
