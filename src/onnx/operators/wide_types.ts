/**
 * On the GPU, int64 is computed in int32 and double in float32. These assertions make an error of a result that is wrong for that.
 *
 * An integer that wrapped is off by a multiple of 2^32. So the operator runs again on floats, which round but never wrap, and the
 * two results are compared. For elementwise operators all of that fuses into one dispatch.
 */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {decide} from '../../symbolic/derived';
import {DOUBLE, type ElementType, INT64} from '../file/element_types';
import type {GraphNode} from '../lowering/graph_node';
import {asserted} from '../values/assertions';
import {where} from '../values/tensor_ops';
import {INT32_MAX, OnnxValue} from '../values/value';
import {cast, type Elementwise, elementwise} from './elementwise';

type Inputs = readonly OnnxValue[];
/** The operator itself, on other inputs. */
type Rerun = (inputs: Inputs) => OnnxValue;
/** Gives what must be compared with the result. */
type Recipe = (rerun: Rerun, inputs: Inputs) => OnnxValue;
/** Gives a bool for each element of the result, which is true where that cannot be trusted. */
type Doubt = (result: OnnxValue, rerun: Rerun, inputs: Inputs) => OnnxValue;

/** Up to here, float32 has every integer. */
const LAST_EXACT = 2 ** 24;
/** A sum whose terms are this many times larger than itself, and than 1, has about three digits left. */
const MOST_CANCELLATION = 2 ** 14;
/** Where products of this size cancel, their rounding could hide a multiple of 2^32. */
const LARGEST_SUM_OF_PRODUCTS = 2 ** 40;
/** From here on, the error of a power in float32 can reach 1. */
const LARGEST_ROUNDED_POWER = 2 ** 17;
/** No sum of a tensor with a host copy, and no product of two numbers, overflows below this. */
const SMALL = 2 ** 15;

export function forEach<T>(opTypes: string, entry: T): Record<string, T> {
  return Object.fromEntries(opTypes.split(' ').map(opType => [opType, entry]));
}

export function onTensors(tensors: Elementwise['tensors'], ...operands: Inputs): OnnxValue {
  return elementwise({tensors}, ...operands);
}

function asFloats(x: OnnxValue): OnnxValue {
  return cast(x, 'float32');
}

function magnitudeOf(x: OnnxValue): OnnxValue {
  return onTensors(tf.abs, asFloats(x));
}

/** Runs the operator with a change to its inputs at `positions`, or to all. The others are axes or indices. */
function rerunWith(change: (x: OnnxValue) => OnnxValue, ...positions: number[]): Recipe {
  const changes = (position: number): boolean => positions.length === 0 || positions.includes(position);
  return (rerun, inputs) => rerun(inputs.map((x, i) => x !== undefined && changes(i) ? change(x) : x));
}

/** For each operator whose integers can overflow, its result in floats. */
const ESTIMATES: Readonly<Record<string, Recipe>> = {
  ...forEach('Abs Add Div Mul Neg Pow PRelu Shrink Sub Sum', rerunWith(asFloats)),
  ...forEach('Col2Im CumProd CumSum ReduceL1 ReduceProd ReduceSum ReduceSumSquare', rerunWith(asFloats, 0)),
  ...forEach('ScatterElements ScatterND', rerunWith(asFloats, 0, 2)),
  ...forEach<Recipe>('Einsum Gemm MatMul', (rerun, inputs) => onTensors(
      (estimate, bound) => where(tf.less(tf.abs(bound), LARGEST_SUM_OF_PRODUCTS), estimate, bound),
      rerunWith(asFloats)(rerun, inputs), rerunWith(magnitudeOf)(rerun, inputs))),
  // A larger root cannot be made exact from the low word of its square.
  ReduceL2: (rerun, inputs) => onTensors(root => where(tf.less(root, 2 ** 22), root, 2 ** 40), rerunWith(asFloats, 0)(rerun, inputs)),
  BitShift: (rerun, [x, count]) => {
    const one = OnnxValue.onHost([1], [], 'int32');
    const goesLeft = rerun([one, one]).number() > 1;
    const shifted = (number: tf.Tensor, places: tf.Tensor): tf.Tensor => tf.mul(number, tf.pow(goesLeft ? 2 : 0.5, tf.minimum(places, 64)));
    return onTensors(shifted, asFloats(x), asFloats(count));
  },
};

function cancels(magnitudes: Recipe): Doubt {
  return (result, rerun, inputs) => onTensors(
      (sum, terms) => tf.greater(tf.abs(terms), tf.mul(tf.maximum(tf.abs(sum), 1), MOST_CANCELLATION)), result, magnitudes(rerun, inputs));
}

/** With a harmless `standIn` for each other number, only an infinity that comes of a given one or of a zero is left. */
function overflows(standIn: number, ...positions: number[]): Doubt {
  const tamed = (x: OnnxValue): OnnxValue =>
      onTensors(floats => where(tf.logicalAnd(tf.isFinite(floats), tf.notEqual(floats, 0)), standIn, floats), asFloats(x));
  return (result, rerun, inputs) => onTensors(
      (y, given) => tf.logicalAnd(tf.isInf(y), tf.isFinite(given)), result, rerunWith(tamed, ...positions)(rerun, inputs));
}

const OVERFLOWS: Readonly<Record<string, Doubt>> = {
  ...forEach('Add Cosh Div Einsum Exp Gemm MatMul Mean Mul Reciprocal Sinh Sub Sum', overflows(1)),
  ...forEach('Col2Im CumProd CumSum ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare', overflows(1, 0)),
  // 1 to an infinity is finite.
  Pow: overflows(2),
};

export function isPastIntegers(x: tf.Tensor): tf.Tensor {
  // 2^24 + 1 is rounded to 2^24.
  return tf.logicalAnd(tf.greaterEqual(tf.abs(x), LAST_EXACT), tf.isFinite(x));
}

/** For each operator that can turn the rounding of a double into a large error, where it has. */
const DOUBTS: Readonly<Record<string, Doubt>> = {
  ...forEach('Add Einsum Gemm MatMul Mean Sum', cancels(rerunWith(magnitudeOf))),
  ...forEach('Col2Im CumSum ReduceMean ReduceSum', cancels(rerunWith(magnitudeOf, 0))),
  ...forEach('Cos Mod Sin Sub Tan', cancels((_, [x]) => x)),
  // A comparison that would change if its left operand were the next float, either way.
  ...forEach<Doubt>('Equal Greater GreaterOrEqual Less LessOrEqual', (result, rerun, [a, b]) => {
    const [below, above] = [1 - 2 ** -23, 1 + 2 ** -23].map(factor => rerun([onTensors(x => tf.mul(x, factor), a), b]));
    return onTensors(
        (own, one, other, x) => tf.logicalAnd(tf.logicalOr(tf.notEqual(own, one), tf.notEqual(own, other)), isPastIntegers(x)),
        result, below, above, a);
  }),
};

export function isLong({wraps}: ElementType): boolean {
  return wraps?.bits === 64;
}

export function unless(doubt: OnnxValue, result: OnnxValue, message: string): OnnxValue {
  return result.map(stored => asserted(stored, doubt.tensor(result.order), [[0, 0]], () => message));
}

function overflowOf({name}: ElementType): string {
  return `its result does not fit int32, in which ${name} is computed`;
}

function fitting(result: OnnxValue, estimate: OnnxValue, type: ElementType): OnnxValue {
  const hasWrapped = onTensors((a, b) => tf.engine().runKernel('HasWrapped', {a, b}), result, estimate);
  return unless(hasWrapped, result, overflowOf(type));
}

function notNegative(result: OnnxValue, type: ElementType): OnnxValue {
  return result.map(stored => asserted(stored, stored, [[0, INT32_MAX]], () => overflowOf(type)));
}

/**
 * The backend computes with short inputs on the host. An assertion would move the result to the GPU, where a size would have to be read.
 */
function isPlainlyRight(backend: WebGPUCustomBackend, opType: string, result: OnnxValue, inputs: Inputs): boolean {
  const numbersOf = (x: OnnxValue): readonly number[]|null =>
      (x.host ?? backend.hostCopyOf(x.stored as tf.Tensor)) as readonly number[]|null;
  return ['Abs', 'Add', 'Cast', 'Div', 'Mul', 'Neg', 'ReduceSum', 'Sub'].includes(opType) && numbersOf(result) !== null &&
      inputs.every(x => x === undefined || numbersOf(x)?.every(number => number > -SMALL && number < SMALL));
}

type Check = (result: OnnxValue, rerun: Rerun, inputs: Inputs) => OnnxValue;

function checksOfCast(from: ElementType, to: ElementType): Check[] {
  const checks: Check[] = [];
  if (isLong(to) && from.dtype === 'float32') {
    // ONNX leaves the integer for an infinity or a NaN open. T5 casts the logarithm of 0, and then discards it.
    checks.push((result, _, [x]) => fitting(result, onTensors(floats => where(tf.isFinite(floats), floats, 0), x), to));
  }
  if ((from === DOUBLE && to.dtype === 'int32') || (to === DOUBLE && from.dtype === 'int32' && from.bits >= 32)) {
    checks.push((result, _, [x]) =>
        unless(onTensors(isPastIntegers, asFloats(x)), result, 'its integers pass 2^24, and double is computed in float32'));
  }
  return checks;
}

/** Only a whole exponent is computed in integers. */
const withAllDigits: Check = (result, _, [base, exponent]) => {
  if (exponent.entries?.every(entry => decide(Number.isInteger, entry))) return result;
  const lacksDigits = onTensors(
      (x, y) => tf.logicalAnd(tf.notEqual(y, tf.round(y)), tf.greaterEqual(tf.pow(x, y), LARGEST_ROUNDED_POWER)), asFloats(base), exponent);
  return unless(lacksDigits, result, 'its result passes 2^17, and an integer\'s power to a fraction is computed in float32');
};

function doubtsOf(node: GraphNode): Doubt[] {
  const {opType} = node;
  if (opType.startsWith('Scatter')) return node.settings.get('reduction') === 'add' ? [cancels(rerunWith(magnitudeOf, 0, 2))] : [];
  return [DOUBTS, OVERFLOWS].flatMap(doubts => doubts[opType] ?? []);
}

function checksOf(node: GraphNode): Check[] {
  const {opType, inputTypes: [first, second], resultType} = node;
  const checks = opType === 'Cast' || opType === 'CastLike' ? checksOfCast(first, resultType) : [];
  if (opType === 'Pow' && first.dtype === 'int32' && second.dtype === 'float32') checks.push(withAllDigits);
  if (opType === 'ReduceLogSumExp' && first.dtype === 'int32') {
    checks.push(result => unless(onTensors(isPastIntegers, asFloats(result)), result, 'it passes 2^24, and is computed in float32'));
  }
  const estimate = ESTIMATES[opType];
  if (estimate !== undefined && isLong(resultType)) {
    checks.push((result, rerun, inputs) => fitting(result, estimate(rerun, inputs), resultType));
  }
  if (['BitwiseNot', 'Cast', 'CastLike', 'Sub'].includes(opType) && resultType.name === 'uint64') {
    checks.push(result => notNegative(result, resultType));
  }
  for (const doubt of first === DOUBLE ? doubtsOf(node) : []) {
    checks.push((result, rerun, inputs) =>
        unless(doubt(result, rerun, inputs), result, 'its result needs more precision or range than float32, in which double is computed'));
  }
  return checks;
}

/** For an operator with one output. Null if the node's types are held in full. */
export function wideTypeCheckFor(node: GraphNode): Check|null {
  const {opType, resultType} = node;
  const checks = checksOf(node);
  return checks.length === 0 ? null : (result, rerun, inputs) => {
    const backend = tf.backend();
    // Shape arithmetic has the model's own types.
    if (result.isOnHost || result.isEmpty || !(backend instanceof WebGPUCustomBackend)) return result;
    if (resultType === INT64 && isPlainlyRight(backend, opType, result, inputs)) return result;
    return checks.reduce((checked, check) => check(checked, rerun, inputs), result);
  };
}
