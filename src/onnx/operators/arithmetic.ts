/** Arithmetic, comparisons, logic and casts. */
import * as tf from '@tensorflow/tfjs-core';
import {clamp, range} from '../../arithmetic';
import {check} from '../errors';
import {BOOL, type ElementType, elementType} from '../file/element_types';
import {type GraphNode, required} from '../graph_node';
import type {Operator, Operators, Run} from '../operator';
import {reshape} from '../rearrange';
import {INT32_MAX, INT32_MIN, Value} from '../value';
import {absolute, cast, divide, type Elementwise, elementwise, exactly, scalarLike, throughFloats, wrapped} from './elementwise';

type Binary = (a: Value, b: Value) => Value;

function unary(tensors: Elementwise['tensors'], numbers?: Elementwise['numbers'], type?: ElementType): Operator {
  return node => {
    const {dtype} = node.resultType = type ?? node.resultType;
    return x => elementwise({tensors, numbers, dtype}, x);
  };
}

function signChange(tensors: Elementwise['tensors'], numbers: Elementwise['numbers']): Operator {
  return ({resultType}) => x => wrapped(elementwise({tensors, numbers}, x), resultType);
}

/** Before opset 7, an attribute said at which axis of the first operand the second begins. */
function binary(node: GraphNode, apply: Binary): Run {
  node.needsInputs(2);
  const broadcasts = node.opset < 7 && node.flag('broadcast');
  const axis = node.opset < 7 ? node.int('axis') : undefined;
  if (!broadcasts || axis === undefined) return apply;
  return (a, b) => apply(a, reshape(b, [...b.shape, ...range(a.rank - a.axis(axis) - b.rank).fill(1)]));
}

function ofOneDType(op: Elementwise, a: Value, b: Value): Value {
  check(a.dtype === b.dtype, () => `its operands are ${a.dtype} and ${b.dtype}`);
  return elementwise(op, a, b);
}

function arithmetic(tensors: Elementwise['tensors'], numbers: (a: number, b: number) => number): Operator {
  const [ofFloats, ofIntegers] = [{tensors, numbers}, {tensors, numbers: exactly(numbers)}];
  return node => {
    const {resultType} = node;
    return binary(node, (a, b) => a.dtype === 'float32' ? ofOneDType(ofFloats, a, b) : wrapped(ofOneDType(ofIntegers, a, b), resultType));
  };
}

function predicate(tensors: Elementwise['tensors'], numbers: (a: number, b: number) => boolean): Operator {
  return node => {
    node.resultType = BOOL;
    return binary(node, (a, b) => ofOneDType({tensors, numbers, dtype: 'bool'}, a, b));
  };
}

/** Exporters write "no limit" as the end of int64's range, and the end of int32's means the same. */
function limited(limit: Value, low: number, high: number): Value {
  if (limit.host === null || limit.stored !== null || limit.dtype !== 'int32') return limit;
  return Value.onHost(limit.host.map(number => clamp(number, low, high)), limit.shape, limit.dtype);
}

function extreme(op: Elementwise, low: number, high: number): Binary {
  return (a, b) => a.host !== null && b.host !== null ? ofOneDType(op, a, b) : ofOneDType(op, limited(a, low, high), limited(b, low, high));
}

const maximum = extreme({tensors: tf.maximum, numbers: Math.max}, INT32_MIN, Infinity);
const minimum = extreme({tensors: tf.minimum, numbers: Math.min}, -Infinity, INT32_MAX);
const add: Binary = (a, b) => ofOneDType({tensors: tf.add, numbers: (x, y) => x + y}, a, b);

function variadic(combine: Binary, finish: (result: Value, count: number) => Value = result => result): Operator {
  return node => {
    node.needsInputs(node.inputs.length);
    return (...operands) => finish(operands.reduce((a, b) => combine(a, b)), operands.length);
  };
}

function clip(x: Value, low?: Value, high?: Value): Value {
  const [least, most] = [low?.host?.[0] ?? NaN, high?.host?.[0] ?? NaN];
  if (x.dtype === 'float32' && x.host === null && least < most) return x.map(stored => tf.clipByValue(stored, least, most));
  const raised = low === undefined ? x : maximum(x, reshape(low, []));
  return high === undefined ? raised : minimum(raised, reshape(high, []));
}

function power(base: tf.Tensor, exponent: tf.Tensor): tf.Tensor {
  if (base.dtype === 'float32' || exponent.dtype === 'int32') return tf.pow(base, exponent);
  const isWhole = tf.equal(exponent, tf.floor(exponent));
  return tf.where(isWhole, tf.pow(base, tf.cast(exponent, 'int32')), throughFloats(base, floats => tf.pow(floats, exponent)));
}

function truncatedRemainder(a: tf.Tensor, b: tf.Tensor): tf.Tensor {
  if (a.dtype === 'int32') return tf.sub(a, tf.mul(divide(a, b), b));
  return tf.mul(tf.mod(tf.abs(a), tf.abs(b)), tf.sign(a));
}

function roundHalfToEven(number: number): number {
  return Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
}

function castTo(node: GraphNode, type: ElementType): Run {
  // Both are for 8-bit floats.
  node.ignore('saturate', 'round_mode');
  node.resultType = type;
  return x => wrapped(cast(x, type.dtype), type);
}

export const ARITHMETIC: Operators = {
  Abs: signChange(absolute, Math.abs),
  Acos: unary(tf.acos),
  Acosh: unary(tf.acosh),
  Asin: unary(tf.asin),
  Asinh: unary(tf.asinh),
  Atan: unary(tf.atan),
  Atanh: unary(tf.atanh),
  Ceil: unary(tf.ceil, Math.ceil),
  Cos: unary(tf.cos),
  Cosh: unary(tf.cosh),
  Erf: unary(x => throughFloats(x, tf.erf)),
  Exp: unary(tf.exp, Math.exp),
  Floor: unary(tf.floor, Math.floor),
  IsNaN: unary(tf.isNaN, Number.isNaN, BOOL),
  Log: unary(tf.log, Math.log),
  Neg: signChange(tf.neg, a => -a),
  Not: unary(tf.logicalNot, a => a === 0),
  Reciprocal: unary(tf.reciprocal, a => 1 / a),
  Round: unary(tf.round, roundHalfToEven),
  Sign: unary(x => x.dtype === 'float32' ? tf.where(tf.isNaN(x), x, tf.sign(x)) : tf.sign(x), Math.sign),
  Sin: unary(tf.sin),
  Sinh: unary(tf.sinh),
  Sqrt: unary(tf.sqrt, Math.sqrt),
  Tan: unary(tf.tan),

  Add: arithmetic(tf.add, (a, b) => a + b),
  Div: arithmetic(divide, (a, b) => a / b),
  Mul: arithmetic(tf.mul, (a, b) => a * b),
  Sub: arithmetic(tf.sub, (a, b) => a - b),
  Mod: node => (node.flag('fmod') ? arithmetic(truncatedRemainder, (a, b) => a % b) : arithmetic(tf.mod, (a, b) => (a % b + b) % b))(node),
  Pow: node => binary(node, (a, b) => elementwise({tensors: power, numbers: Math.pow}, a, a.dtype === 'float32' ? cast(b, a.dtype) : b)),

  And: predicate(tf.logicalAnd, (a, b) => a + b === 2),
  Equal: predicate(tf.equal, (a, b) => a === b),
  Greater: predicate(tf.greater, (a, b) => a > b),
  GreaterOrEqual: predicate(tf.greaterEqual, (a, b) => a >= b),
  Less: predicate(tf.less, (a, b) => a < b),
  LessOrEqual: predicate(tf.lessEqual, (a, b) => a <= b),
  Or: predicate(tf.logicalOr, (a, b) => a + b > 0),
  Xor: predicate(tf.notEqual, (a, b) => a !== b),

  Max: variadic(maximum),
  Mean: variadic(add, (sum, count) => sum.map(stored => tf.div(stored, scalarLike(stored, count)))),
  Min: variadic(minimum),
  Sum: variadic(add),

  Cast: node => castTo(node, elementType(required(node.int('to'), 'to'))),
  CastLike: node => {
    node.needsInputs(2);
    return castTo(node, node.inputTypes[1]);
  },
  Clip: node => {
    if (node.opset >= 11) return clip;
    const largest = 3.4028234663852886e38;
    const [low, high] = [node.float('min') ?? -largest, node.float('max') ?? largest].map(limit => Value.onHost([limit], [], 'float32'));
    return x => clip(x, low, high);
  },
  IsInf: node => {
    node.resultType = BOOL;
    const [negative, positive] = [node.flag('detect_negative', true), node.flag('detect_positive', true)];
    return x => x.map(a => tf.logicalAnd(tf.isInf(a), tf.where(tf.greater(a, 0), tf.scalar(positive), tf.scalar(negative))));
  },
  Where: node => {
    node.needsInputs(3);
    node.resultType = node.inputTypes[1];
    return (condition, a, b) => elementwise({tensors: tf.where, numbers: (c, x, y) => c ? x : y, dtype: a.dtype}, condition, a, b);
  },
};
