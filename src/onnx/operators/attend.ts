/** What the attention operators share. The ops are in the form that the compiler fuses, so the scores are never stored. */
import * as tf from '@tensorflow/tfjs-core';
import {pinned} from '../../symbolic/derived';
import {type Dims, equal, floorDivide, isMultiple, less, multiply, productOf, sameDims} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertBuildable} from '../limits';
import {assertBroadcastsTo, concat, reshape, transpose} from '../values/rearrange';
import {fillTensor, reshapeTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {attendCausally, NO_WINDOW} from './causal_attention';
import {elementwise} from './elementwise';
import {positionsAlong} from './indexing';

/** Each has the shape [batch, heads, tokens, size]. Several heads of queries may share one of keys and values. */
export interface Heads {
  readonly queries: OnnxValue;
  readonly keys: OnnxValue;
  readonly values: OnnxValue;
}

export interface Scoring {
  /** Defaults to one over the root of the head size. */
  readonly scale: number|undefined;
  /** Scores are squashed to within this, unless it is 0. */
  readonly cap?: number;
  /** Added to the scores, to whose shape they broadcast. */
  readonly biases: readonly OnnxValue[];
}

export interface Attended {
  readonly output: OnnxValue;
  /** The scores when they are scaled, capped, biased, and made weights. Keeping one prevents the fusion. */
  readonly stages: readonly OnnxValue[];
}

/** From [batch, tokens, heads * size]. */
export function splitHeads(x: OnnxValue, heads: number): OnnxValue {
  check(x.rank === 3 && heads > 0 && isMultiple(x.dims[2], heads), () =>
      `the shape ${shapeText(x.dims)} does not split into ${heads} heads`);
  return transpose(reshape(x, [x.dims[0], x.dims[1], heads, floorDivide(x.dims[2], heads)]), [0, 2, 1, 3]);
}

export function joinHeads(x: OnnxValue): OnnxValue {
  const [batch, heads, tokens, size] = x.dims;
  return reshape(transpose(x, [0, 2, 1, 3]), [batch, tokens, multiply(heads, size)]);
}

export function withPast(heads: Heads, pastKeys?: OnnxValue, pastValues?: OnnxValue): Heads {
  check((pastKeys === undefined) === (pastValues === undefined), () => 'it has only one of past keys and past values');
  if (pastKeys === undefined || pastValues === undefined) return heads;
  // In ONNX's own order, in which a cache can grow without a copy.
  const grown = (past: OnnxValue, added: OnnxValue): OnnxValue => concat([past, OnnxValue.of(added.tensor())], 2);
  return {queries: heads.queries, keys: grown(pastKeys, heads.keys), values: grown(pastValues, heads.values)};
}

/** [batch, heads, queries, keys]. */
export function scoreShapeOf({queries, keys, values}: Heads): Dims {
  const [batch, heads, tokens, size] = queries.dims;
  check([queries, keys, values].every(({rank}) => rank === 4) && equal(keys.dims[0], batch) && isMultiple(heads, keys.dims[1]) &&
      equal(keys.dims[3], size) && less(0, size) && sameDims(keys.dims.slice(0, 3), values.dims.slice(0, 3)), () =>
      `its queries ${shapeText(queries.dims)}, keys ${shapeText(keys.dims)} and values ${shapeText(values.dims)} do not match`);
  const shape = [batch, heads, tokens, keys.dims[2]];
  assertBuildable(shape);
  return shape;
}

/** A bias of 0 where `isAllowed` holds of the operands, and of `penalty` elsewhere. */
export function biasWhere(isAllowed: (...operands: tf.Tensor[]) => tf.Tensor, penalty: number, ...operands: OnnxValue[]): OnnxValue {
  return elementwise({tensors: (...tensors) => where(isAllowed(...tensors), 0, penalty)}, ...operands);
}

/** Hides the keys more than `before` ahead of a query or `after` past it. The first query is at the key `offset`. */
export function windowBias([, , queries, keys]: Dims, offset: OnnxValue, before: number, after: number): OnnxValue {
  return biasWhere((query, key, first) => {
    const distance = tf.sub(key, tf.add(query, first));
    return tf.logicalAnd(tf.greaterEqual(distance, -before), tf.lessEqual(distance, after));
  }, -Infinity, positionsAlong(2, queries, 4), positionsAlong(3, keys, 4), offset);
}

export function attend(heads: Heads, {scale, cap = 0, biases}: Scoring): Attended {
  const {queries, keys, values} = heads;
  const shape = scoreShapeOf(heads);
  const [[batch, headCount, tokens, keyCount], groups, size] = [shape, keys.dims[1], pinned(queries.dims[3])];
  const outputShape = [batch, headCount, tokens, values.dims[3]];
  assertBuildable(outputShape);
  for (const bias of biases) assertBroadcastsTo(bias, shape, 'mask or bias');
  if (equal(productOf(shape), 0)) {
    return {output: OnnxValue.of(fillTensor(outputShape, 0)), stages: new Array<OnnxValue>(4).fill(OnnxValue.of(fillTensor(shape, 0)))};
  }
  // The heads that share keys are rows of one product, so the keys are not repeated.
  const rows = [batch, groups, multiply(floorDivide(headCount, groups), tokens)];
  const scores = reshapeTensor(tf.matMul(reshapeTensor(queries.tensor(), [...rows, size]), keys.tensor(), false, true), shape);
  const scaled = tf.mul(scores, scale ?? 1 / Math.sqrt(size));
  const capped = cap > 0 ? tf.mul(tf.tanh(tf.mul(scaled, 1 / cap)), cap) : scaled;
  const biased = biases.reduce((sum, bias) => tf.add(sum, bias.tensor()), capped);
  const weights = tf.softmax(biased);
  const output = reshapeTensor(tf.matMul(reshapeTensor(weights, [...rows, keyCount]), values.tensor()), outputShape);
  return {output: OnnxValue.of(output), stages: [scaled, capped, biased, weights].map(stage => OnnxValue.of(stage))};
}

/**
 * The queries are the last of the keys, and each sees at most `before` earlier ones. This builds no mask, and skips the
 * hidden blocks. Undefined where that kernel does not apply.
 */
export function attendInOrder(heads: Heads, {scale, cap = 0, biases}: Scoring, before = Infinity): OnnxValue|undefined {
  const {queries, keys, values} = heads;
  const [shape, size] = [scoreShapeOf(heads), pinned(queries.dims[3])];
  if (equal(productOf(shape), 0) || biases.length > 1 || !equal(values.dims[3], size)) return undefined;
  for (const bias of biases) assertBroadcastsTo(bias, shape, 'mask or bias');
  const bias = biases[0]?.tensor([0, 1, 2, 3]);
  return OnnxValue.of(attendCausally(
      {q: queries.tensor(), k: keys.tensor(), v: values.tensor(), ...bias && {bias}},
      {scale: scale ?? 1 / Math.sqrt(size), softcap: Math.max(cap, 0), window: Math.min(before + 1, NO_WINDOW)}));
}
