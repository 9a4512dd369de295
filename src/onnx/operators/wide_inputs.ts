/** Refuses the inputs that int32 or float32 holds too roughly for an operator, where its result would not show that. */
import * as tf from '@tensorflow/tfjs-core';
import {checkSupported} from '../errors';
import {DOUBLE, UINT32} from '../file/element_types';
import type {GraphNode} from '../lowering/graph_node';
import type {Run} from '../running/slots';
import {inRange} from '../values/assertions';
import {INT32_MAX, type OnnxValue} from '../values/value';
import {forEach, isLong, isPastIntegers, onTensors, unless} from './wide_types';

/** Gives the input back, with what assertions it needs. */
type Guard = (x: OnnxValue, inputs: readonly OnnxValue[]) => OnnxValue;

/** Their results depend on more of an integer than its low 32 bits. */
const NEED_MAGNITUDES = new Set([
  'Abs', 'ArgMax', 'ArgMin', 'Clip', 'Div', 'Erf', 'Max', 'Min', 'Mod', 'OneHot', 'Pow', 'PRelu', 'ReduceL1', 'ReduceL2', 'ReduceLogSum',
  'ReduceLogSumExp', 'ReduceMax', 'ReduceMean', 'ReduceMin', 'Shrink', 'Sign', 'TopK', 'Unique',
]);

function needsMagnitude(node: GraphNode, position: number): boolean {
  const {opType, resultType} = node;
  // CastLike takes only the type of its second input.
  if (opType === 'Cast' || opType === 'CastLike') return position === 0 && (resultType.dtype === 'float32' || isLong(resultType));
  return NEED_MAGNITUDES.has(opType) || ['max', 'mean', 'min'].some(fold => fold === node.settings.get('reduction'));
}

/** A uint32 with its top bit set is held as a negative int32. */
const withoutTopBit: Guard = x =>
    x.isOnHost ? x : inRange(x, [[0, INT32_MAX]], found => `its input ${found >>> 0} does not fit int32, in which uint32 is computed`);

/** Their results turn on small differences between elements. Only elements of this sign count, since a mask has the other. 0 is both. */
const DECIDING_SIGNS: Readonly<Record<string, number>> = {
  ...forEach('ArgMax Hardmax LogSoftmax Softmax TopK', 1),
  ArgMin: -1,
  ...forEach('BatchNormalization GroupNormalization InstanceNormalization LayerNormalization MeanVarianceNormalization', 0),
};

function withAllIntegers(sign: number): Guard {
  const isRough = (x: tf.Tensor): tf.Tensor => tf.logicalAnd(isPastIntegers(x), tf.greaterEqual(tf.mul(x, sign), 0));
  return x => x.isOnHost || x.isEmpty ? x : unless(onTensors(isRough, x), x, 'its input passes 2^24, and double is computed in float32');
}

function isOutOfRange(number: unknown): boolean {
  return typeof number === 'number' && number !== 0 && Number.isFinite(number) && [0, Infinity].includes(Math.fround(Math.abs(number)));
}

/** As a limit or a mask, a constant may well become zero or infinite. As a factor it may not. */
const factorInRange: Guard = (x, inputs) => {
  const lost = inputs.every(({isOnHost}) => isOnHost) ? undefined : x.entries?.find(isOutOfRange);
  checkSupported(lost === undefined, () => `its input ${String(lost)} is outside the range of float32, in which double is computed`);
  return x;
};

function guardOf(node: GraphNode, position: number): Guard|null {
  const {opType, inputTypes: {[position]: type}} = node;
  if (type === UINT32) return needsMagnitude(node, position) ? withoutTopBit : null;
  if (type !== DOUBLE) return null;
  if (opType === 'Mul' || opType === 'Div') return factorInRange;
  const sign = opType === 'TopK' && node.settings.get('largest') === 0n ? -1 : DECIDING_SIGNS[opType];
  return sign === undefined || position > 0 ? null : withAllIntegers(sign);
}

export function guardingWideInputs(run: Run, node: GraphNode): Run {
  const guards = node.inputTypes.map((_, position) => guardOf(node, position));
  return guards.every(guard => guard === null) ? run : (...inputs) => run(...inputs.map((x, i) => guards[i]?.(x, inputs) ?? x));
}
