/** Arithmetic, comparisons, logic and casts. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {isSymbolic} from '../../symbolic/derived';
import {atMost, equal, floorDivide, less, subtract} from '../../symbolic/dim';
import {check} from '../errors';
import {BOOL, type ElementType, elementType, UINT32} from '../file/element_types';
import {type GraphNode, required} from '../lowering/graph_node';
import type {Run} from '../running/slots';
import {asserted} from '../values/assertions';
import {assertBroadcastsTo, reshape} from '../values/rearrange';
import {clipTensor, where} from '../values/tensor_ops';
import {type Element, INT32_MAX, INT32_MIN, OnnxValue} from '../values/value';
import {converted, roundHalfToEven} from './conversion';
import {absolute, divide, type Elementwise, elementwise, GREATEST, LEAST, PRODUCT, scalarLike, SUM, throughFloats} from './elementwise';
import type {Operator, Operators} from './operator';
import {power} from './powers';

type Binary = (a: OnnxValue, b: OnnxValue) => OnnxValue;

function unary(tensors: Elementwise['tensors'], numbers?: Elementwise['numbers'], type?: ElementType): Operator {
  return node => {
    const {dtype} = node.resultType = type ?? node.resultType;
    return x => elementwise({tensors, numbers, dtype}, x);
  };
}

function signChange(op: Elementwise): Operator {
  return () => x => elementwise(op, x);
}

/** Before opset 7, an attribute said at which axis of the first operand the second begins. */
function binary(node: GraphNode, apply: Binary): Run {
  const broadcasts = node.opset < 7 && node.flag('broadcast');
  const axis = node.opset < 7 ? node.int('axis') : undefined;
  if (!broadcasts || axis === undefined) return apply;
  return (a, b) => {
    const aligned = reshape(b, [...b.dims, ...range(a.rank - a.axis(axis) - b.rank).fill(1)]);
    assertBroadcastsTo(aligned, a.dims, 'second operand');
    return apply(a, aligned);
  };
}

function arithmetic(op: Elementwise): Operator {
  return node => binary(node, (a, b) => elementwise(op, a, b));
}

function division(op: Elementwise): Operator {
  return node => binary(node, (a, b) => {
    if (b.dtype === 'float32' || a.isEmpty) return elementwise(op, a, b);
    const message = (): string => 'it divides an integer by zero';
    check(!(b.entries ?? b.extremes).some(entry => typeof entry !== 'bigint' && equal(entry, 0)), message);
    const notZero = (stored: tf.Tensor): tf.Tensor => asserted(stored, tf.equal(stored, scalarLike(stored, 0)), [[0, 0]], message);
    return elementwise(op, a, b.isOnHost ? b : b.map(notZero));
  });
}

/** A tensor holds a uint32 from 2^31 on as a negative int32. Less 2^31, with wrapping, all are in their order again. */
function inSignedOrder(x: OnnxValue): OnnxValue {
  return elementwise(SUM, x, OnnxValue.onHost([INT32_MIN], [], 'int32'));
}

function predicate(tensors: Elementwise['tensors'], holds: (a: Element, b: Element) => boolean): Operator {
  return node => {
    node.resultType = BOOL;
    const compare: Binary = (a, b) => elementwise({tensors, numbers: holds, integers: holds, dtype: 'bool'}, a, b);
    return binary(node, node.inputTypes[0] === UINT32 ? (a, b) => compare(inSignedOrder(a), inSignedOrder(b)) : compare);
  };
}

/** Exporters write "no limit" as the end of int64's range, and the end of int32's means the same. */
function limited(limit: OnnxValue, low: number, high: number): OnnxValue {
  if (limit.fitsTensor) return limit;
  return OnnxValue.onHost((limit.host as Element[]).map(element => element < low ? low : element > high ? high : element), limit.shape,
      limit.dtype);
}

function extreme(op: Elementwise, low: number, high: number): Binary {
  return (a, b) => a.isOnHost && b.isOnHost ? elementwise(op, a, b) : elementwise(op, limited(a, low, high), limited(b, low, high));
}

const maximum = extreme(GREATEST, INT32_MIN, Infinity);
const minimum = extreme(LEAST, -Infinity, INT32_MAX);
const sum: Binary = (a, b) => elementwise(SUM, a, b);

function variadic(combine: Binary, finish: (result: OnnxValue, count: number) => OnnxValue = result => result): Operator {
  return () => (...operands) => finish(operands.reduce((a, b) => combine(a, b)), operands.length);
}

function clip(x: OnnxValue, low?: OnnxValue, high?: OnnxValue): OnnxValue {
  const [least, most] = [low, high].map(limit => limit?.isOnHost && !isSymbolic(limit.entries) ? limit.number() : NaN);
  if (x.dtype === 'float32' && !x.isOnHost && least < most) return x.map(stored => clipTensor(stored, least, most));
  const raised = low === undefined ? x : maximum(x, reshape(low, []));
  return high === undefined ? raised : minimum(raised, reshape(high, []));
}

/** A finite number is its own remainder by an infinity, unless `isFloored` and their signs differ. */
function floatRemainder(a: tf.Tensor, b: tf.Tensor, isFloored: boolean): tf.Tensor {
  const finite = isFloored ? tf.mod(a, b) : tf.mul(tf.mod(tf.abs(a), tf.abs(b)), tf.sign(a));
  const byInfinity = isFloored ? where(tf.less(tf.mul(tf.sign(a), tf.sign(b)), 0), b, a) : a;
  return where(tf.logicalAnd(tf.isInf(b), tf.isFinite(a)), byInfinity, finite);
}

const QUOTIENT: Elementwise = {
  tensors: divide,
  numbers: (a, b) => a / b,
  integers: (a, b) => a / b,
  dims: (a, b) => atMost(0, a) && less(0, b) ? floorDivide(a, b) : null,
};
const TRUNCATED_REMAINDER: Elementwise = {
  tensors: (a, b) => a.dtype === 'int32' ? tf.sub(a, tf.mul(divide(a, b), b)) : floatRemainder(a, b, false),
  numbers: (a, b) => a % b,
  integers: (a, b) => a % b,
};
const FLOORED_REMAINDER: Elementwise = {
  tensors: (a, b) => a.dtype === 'int32' ? tf.mod(a, b) : floatRemainder(a, b, true),
  numbers: (a, b) => Math.sign(a % b) === -Math.sign(b) ? a % b + b : a % b,
  integers: (a, b) => (a % b + b) % b,
};

const choose = <T>(condition: T, a: T, b: T): T => condition ? a : b;

function castTo(node: GraphNode, type: ElementType): Run {
  // Both are for 8-bit floats.
  node.ignore('saturate', 'round_mode');
  node.resultType = type;
  const [from] = node.inputTypes;
  return x => converted(x, from, type);
}

export const ARITHMETIC: Operators = {
  Abs: signChange({tensors: absolute, numbers: Math.abs, integers: a => a < 0n ? -a : a}),
  Acos: unary(tf.acos, Math.acos),
  Acosh: unary(tf.acosh, Math.acosh),
  Asin: unary(tf.asin, Math.asin),
  Asinh: unary(tf.asinh, Math.asinh),
  Atan: unary(tf.atan, Math.atan),
  Atanh: unary(tf.atanh, Math.atanh),
  Ceil: unary(tf.ceil, Math.ceil),
  Cos: unary(tf.cos, Math.cos),
  Cosh: unary(tf.cosh, Math.cosh),
  Erf: unary(x => throughFloats(x, tf.erf)),
  Exp: unary(tf.exp, Math.exp),
  Expm1: unary(tf.expm1, Math.expm1),
  Floor: unary(tf.floor, Math.floor),
  IsNaN: unary(tf.isNaN, Number.isNaN, BOOL),
  Log: unary(tf.log, Math.log),
  Log1p: unary(tf.log1p, Math.log1p),
  Neg: signChange({tensors: tf.neg, numbers: a => -a, integers: a => -a, dims: a => subtract(0, a)}),
  Not: unary(tf.logicalNot, a => a === 0),
  Reciprocal: unary(tf.reciprocal, a => 1 / a),
  Round: unary(tf.round, roundHalfToEven),
  Sign: unary(x => x.dtype === 'float32' ? where(tf.isNaN(x), x, tf.sign(x)) : tf.sign(x), Math.sign),
  Sin: unary(tf.sin, Math.sin),
  Sinh: unary(tf.sinh, Math.sinh),
  Sqrt: unary(tf.sqrt, Math.sqrt),
  Tan: unary(tf.tan, Math.tan),

  Add: arithmetic(SUM),
  Div: division(QUOTIENT),
  Mul: arithmetic(PRODUCT),
  Sub: arithmetic({tensors: tf.sub, numbers: (a, b) => a - b, integers: (a, b) => a - b, dims: subtract}),
  Mod: node => division(node.flag('fmod') ? TRUNCATED_REMAINDER : FLOORED_REMAINDER)(node),
  Pow: node => binary(node, power),

  And: predicate(tf.logicalAnd, (a, b) => Boolean(a && b)),
  Equal: predicate(tf.equal, (a, b) => a === b),
  Greater: predicate(tf.greater, (a, b) => a > b),
  GreaterOrEqual: predicate(tf.greaterEqual, (a, b) => a >= b),
  Less: predicate(tf.less, (a, b) => a < b),
  LessOrEqual: predicate(tf.lessEqual, (a, b) => a <= b),
  Or: predicate(tf.logicalOr, (a, b) => Boolean(a || b)),
  Xor: predicate(tf.notEqual, (a, b) => a !== b),

  Max: variadic(maximum),
  Mean: variadic(sum, (total, count) => elementwise(QUOTIENT, total, OnnxValue.onHost([count], [], total.dtype))),
  Min: variadic(minimum),
  Sum: variadic(sum),

  Cast: node => castTo(node, elementType(required(node.int('to'), 'to'))),
  CastLike: node => castTo(node, node.inputTypes[1]),
  Clip: node => {
    if (node.opset >= 11) return clip;
    const largest = 3.4028234663852886e38;
    const [low, high] = [node.float('min') ?? -largest, node.float('max') ?? largest]
        .map(limit => OnnxValue.onHost([limit], [], 'float32'));
    return x => clip(x, low, high);
  },
  IsInf: node => {
    node.resultType = BOOL;
    const [negative, positive] = [node.flag('detect_negative', true), node.flag('detect_positive', true)];
    return x => elementwise({
      tensors: a => tf.logicalAnd(tf.isInf(a), where(tf.greater(a, 0), tf.scalar(positive), tf.scalar(negative))),
      numbers: a => a === Infinity ? positive : a === -Infinity && negative,
      dtype: 'bool',
    }, x);
  },
  Where: node => {
    node.resultType = node.inputTypes[1];
    return (condition, a, b) =>
        elementwise({tensors: where, numbers: choose, integers: choose, dims: choose, dtype: a.dtype}, condition, a, b);
  },
};
