/** Means of integers, whose sums may not fit int32. */
import * as tf from '@tensorflow/tfjs-core';
import {decide} from '../../symbolic/derived';
import type {Dim} from '../../symbolic/dim';
import {scalarLike} from './elementwise';

const digitBitsFor = (count: number): number => Math.max(30 - Math.ceil(Math.log2(count)), 1);

/**
 * The floored quotient and the remainder of `sum(...terms)`, by long division in digits so short that their sums fit. No sum has more
 * than `mostTerms` elements, and no divisor is larger.
 */
export function dividedSum(
    terms: readonly tf.Tensor[], sum: (...terms: tf.Tensor[]) => tf.Tensor, divisor: tf.Tensor, mostTerms: Dim): [tf.Tensor, tf.Tensor] {
  const bits = decide(digitBitsFor, mostTerms);
  const [zero, base] = [0, 2 ** bits].map(number => scalarLike(divisor, number));
  const digits: tf.Tensor[][] = [];
  let rests = terms;
  for (let done = bits; done < 32; done += bits) {
    digits.unshift(rests.map(rest => tf.mod(rest, base)));
    rests = rests.map(rest => tf.floorDiv(rest, base));
  }
  let [quotient, remainder] = [zero, zero];
  for (const digit of [rests, ...digits]) {
    const dividend = tf.add(tf.mul(remainder, base), sum(...digit));
    [quotient, remainder] = [tf.add(tf.mul(quotient, base), tf.floorDiv(dividend, divisor)), tf.mod(dividend, divisor)];
  }
  return [quotient, remainder];
}
