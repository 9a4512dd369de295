/** Powers and roots where integers take part, which float32 alone gets wrong. */
import * as tf from '@tensorflow/tfjs-core';
import {decide} from '../../symbolic/derived';
import {check} from '../errors';
import {clipTensor, where} from '../values/tensor_ops';
import type {Element, OnnxValue} from '../values/value';
import {cast, elementwise, scalarLike} from './elementwise';

/** From here on, every float32 is even. */
const FIRST_ROUNDED = 2 ** 24;

/**
 * Truncates the `degree`th root of `radicand`, given an estimate. Where that is too near a whole number to tell on which
 * side the root lies, integers decide. They may wrap, as their difference is small.
 */
export function wholeRoot(estimate: tf.Tensor, radicand: tf.Tensor, degree: tf.Tensor): tf.Tensor {
  const nearest = tf.round(estimate);
  const isNear = tf.lessEqual(tf.abs(tf.sub(estimate, nearest)), tf.mul(estimate, 4e-6));
  const whole = tf.cast(nearest, 'int32');
  const excess = tf.sub(tf.pow(whole, tf.cast(degree, 'int32')), radicand);
  const isAbove = tf.logicalAnd(tf.greater(excess, scalarLike(excess, 0)), tf.less(tf.pow(nearest, degree), 2 ** 45));
  return where(isNear, tf.sub(whole, tf.cast(isAbove, 'int32')), tf.cast(estimate, 'int32'));
}

/** Only a simple fraction as the exponent gives whole results, which an estimate could miss. */
function integerToFloat(base: tf.Tensor, exponent: tf.Tensor): tf.Tensor {
  const isWholeTimes = (factor: number|tf.Tensor): tf.Tensor => {
    const multiple = tf.mul(exponent, factor);
    return tf.equal(multiple, tf.round(multiple));
  };
  const estimate = tf.pow(tf.cast(base, 'float32'), exponent);
  const inverse = clipTensor(tf.round(tf.reciprocal(exponent)), 1, 32);
  const degree = [8, 4, 2].reduce((other, denominator) => where(isWholeTimes(denominator), denominator, other), inverse);
  const root = wholeRoot(estimate, tf.pow(base, tf.cast(tf.round(tf.mul(exponent, degree)), 'int32')), degree);
  const isRoot = tf.logicalAnd(isWholeTimes(degree), tf.greater(exponent, 0));
  return where(isWholeTimes(1), tf.pow(base, tf.cast(exponent, 'int32')), where(isRoot, root, tf.cast(estimate, 'int32')));
}

/** Modulo 2^64, so that no exponent takes long. */
function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base * base === 1n ? integerPower(base, -exponent) : 0n;
  if (exponent === 0n) return 1n;
  return BigInt.asIntN(64, integerPower(BigInt.asIntN(64, base * base), exponent / 2n) * (exponent % 2n === 1n ? base : 1n));
}

function truncatedPower(base: number, exponent: number): number|bigint {
  const result = Number.isInteger(exponent) ? integerPower(BigInt(base), BigInt(exponent)) : base ** exponent;
  check(Math.abs(Number(result)) !== Infinity, () => `${base} to the power of ${exponent} is no integer`);
  return result;
}

function isExactFloat(integer: Element): boolean {
  return Math.abs(Number(integer)) <= FIRST_ROUNDED;
}

function floatToInteger(base: OnnxValue, exponent: OnnxValue): OnnxValue {
  const plain = (x: OnnxValue): OnnxValue => elementwise({tensors: tf.pow, numbers: Math.pow}, x, cast(exponent, 'float32'));
  if (exponent.entries?.every(entry => decide(isExactFloat, entry))) return plain(base);
  const isOdd = elementwise({tensors: n => tf.cast(tf.mod(n, scalarLike(n, 2)), 'bool'), integers: n => n % 2n, dtype: 'bool'}, exponent);
  // The reciprocal tells the sign of a zero.
  return elementwise({
    tensors: (power, x, odd) => where(tf.logicalAnd(odd, tf.less(tf.minimum(x, tf.reciprocal(x)), 0)), tf.neg(power), power),
    numbers: (power, x, odd) => odd && Math.min(x, 1 / x) < 0 ? -power : power,
  }, plain(elementwise({tensors: tf.abs, numbers: Math.abs}, base)), base, isOdd);
}

/** In C, 1 to any power and -1 to an infinite one are 1. JavaScript and TF.js give NaN, so these exponents become 0. */
function definedExponent(base: OnnxValue, exponent: OnnxValue): OnnxValue {
  if (exponent.dtype !== 'float32' || exponent.entries?.every(entry => decide(Number.isFinite, entry))) return exponent;
  return elementwise({
    tensors: (y, x) => where(
        tf.logicalOr(tf.logicalAnd(tf.isInf(y), tf.equal(tf.abs(x), 1)), tf.logicalAnd(tf.isNaN(y), tf.equal(x, 1))), 0, y),
    numbers: (y, x) => (Math.abs(y) === Infinity && Math.abs(x) === 1) || (Number.isNaN(y) && x === 1) ? 0 : y,
  }, exponent, cast(base, 'float32'));
}

export function power(base: OnnxValue, given: OnnxValue): OnnxValue {
  const exponent = definedExponent(base, given);
  if (base.dtype === exponent.dtype) return elementwise({tensors: tf.pow, numbers: Math.pow, integers: integerPower}, base, exponent);
  if (base.dtype === 'float32') return floatToInteger(base, exponent);
  return elementwise({tensors: integerToFloat, numbers: truncatedPower}, base, exponent);
}
