/** What the attention operators share. The ops are in the form that the compiler fuses, so the scores are never stored. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {LARGEST_DECODER_HEAD} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {
  atMost, type Dim, type Dims, equal, floorDivide, isMultiple, less, multiply, productOf, sameDims, subtract,
} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import type {ElementType} from '../file/element_types';
import {assertBuildable} from '../limits';
import {ownKernel} from '../values/own_kernel';
import {assertBroadcastsTo, broadcastTo, concat, reshape, transpose} from '../values/rearrange';
import {dimsOf, fillTensor, rangeTensor, reshapeTensor, scalarTensor, sliceTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {elementwise} from './elementwise';
import {positionsAlong} from './indexing';

export const LEAST_FLOAT = -3.4028234663852886e38;
const LONGEST_WINDOW = 2 ** 30;

/** Each has the shape [batch, heads, sequence, size]. Several heads of queries may share one of keys and values. */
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
  /** Whether a query gives zeros if the biases are -Infinity or the least float for every key that it sees. */
  readonly zeroesMasked?: boolean;
  /** For each head, the logit of one more key, whose value is zero. */
  readonly sinks?: tf.Tensor;
}

/** Which keys a query sees. The queries are the last of the keys. */
export interface Sight {
  /** The most keys that it sees, itself included. */
  readonly window?: number;
  /** Where sequences differ in length, each one's last key. Its queries end there, or are padded if there are more of them. */
  readonly lasts?: tf.Tensor;
  /** It sees those after it too. */
  readonly seesAhead?: boolean;
}

export interface Attended {
  readonly output: OnnxValue;
  /** The scores when they are scaled, capped, biased, and made weights. Keeping one prevents the fusion. */
  readonly stages: readonly OnnxValue[];
}

/** From [batch, sequence, heads * size]. */
export function splitHeads(x: OnnxValue, heads: number): OnnxValue {
  check(x.rank === 3 && heads > 0 && isMultiple(x.dims[2], heads), () =>
      `the shape ${shapeText(x.dims)} does not split into ${heads} heads`);
  return transpose(reshape(x, [x.dims[0], x.dims[1], heads, floorDivide(x.dims[2], heads)]), [0, 2, 1, 3]);
}

export function joinHeads(x: OnnxValue): OnnxValue {
  const [batch, heads, tokens, size] = x.dims;
  return reshape(transpose(x, [0, 2, 1, 3]), [batch, tokens, multiply(heads, size)]);
}

/** `types` start with those of the two pasts. */
export function withPast(heads: Heads, types: readonly ElementType[], pastKeys?: OnnxValue, pastValues?: OnnxValue): Heads {
  check((pastKeys === undefined) === (pastValues === undefined), () => 'it has only one of past keys and past values');
  if (pastKeys === undefined || pastValues === undefined) return heads;
  // In ONNX's own order, in which a cache can grow without a copy.
  const grown = (past: OnnxValue, added: OnnxValue, i: number): OnnxValue => concat([past, OnnxValue.of(added.tensor())], 2, types[i]);
  return {queries: heads.queries, keys: grown(pastKeys, heads.keys, 0), values: grown(pastValues, heads.values, 1)};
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

function scaleOf({queries}: Heads, {scale}: Scoring): number {
  return scale ?? 1 / Math.sqrt(pinned(queries.dims[3]));
}

/** A masked row never reaches the softmax, whose NaN would get into the gradient. */
function softmaxOrZeros(logits: tf.Tensor): tf.Tensor {
  const isMasked = tf.all(tf.lessEqual(logits, LEAST_FLOAT), -1, true);
  return where(isMasked, 0, tf.softmax(where(isMasked, 0, logits)));
}

function weightsOf(logits: tf.Tensor, {biases, zeroesMasked, sinks}: Scoring): tf.Tensor {
  const softmax = zeroesMasked && biases.length > 0 ? softmaxOrZeros : tf.softmax;
  if (sinks === undefined) return softmax(logits);
  const shape = dimsOf(logits);
  const column = broadcastTo(OnnxValue.of(reshapeTensor(sinks, [shape[1], 1, 1])), [...shape.slice(0, 3), 1]);
  return sliceTensor(softmax(tf.concat([logits, column.tensor(range(4))], 3)), [0, 0, 0, 0], shape);
}

function checkedScoreShape(heads: Heads, {biases}: Scoring): Dims {
  const shape = scoreShapeOf(heads);
  assertBuildable([...shape.slice(0, 3), heads.values.dims[3]]);
  for (const bias of biases) assertBroadcastsTo(bias, shape, 'mask or bias');
  return shape;
}

/** Keys for which `isSeen` is false are hidden, whatever their scores. */
export function attend(heads: Heads, scoring: Scoring, isSeen?: tf.Tensor): Attended {
  const [{queries, keys, values}, {cap = 0, biases}] = [heads, scoring];
  const shape = checkedScoreShape(heads, scoring);
  const [[batch, headCount, length], groups] = [shape, keys.dims[1]];
  const outputShape = [batch, headCount, length, values.dims[3]];
  if (equal(productOf(shape), 0)) {
    return {output: OnnxValue.of(fillTensor(outputShape, 0)), stages: new Array<OnnxValue>(4).fill(OnnxValue.of(fillTensor(shape, 0)))};
  }
  // The heads that share keys are rows of one product, so the keys are not repeated.
  const byGroup = (x: tf.Tensor): tf.Tensor =>
      reshapeTensor(x, [batch, groups, multiply(floorDivide(headCount, groups), length), dimsOf(x)[3]]);
  const scaled = tf.mul(reshapeTensor(tf.matMul(byGroup(queries.tensor()), keys.tensor(), false, true), shape), scaleOf(heads, scoring));
  const capped = cap > 0 ? tf.mul(tf.tanh(tf.mul(scaled, 1 / cap)), cap) : scaled;
  const biased = biases.reduce((sum, bias) => tf.add(sum, bias.tensor()), capped);
  const logits = isSeen === undefined ? biased : where(isSeen, biased, -Infinity);
  const weights = weightsOf(logits, scoring);
  const output = reshapeTensor(tf.matMul(byGroup(weights), values.tensor()), outputShape);
  return {output: OnnxValue.of(output), stages: [scaled, capped, logits, weights].map(stage => OnnxValue.of(stage))};
}

export function int(number: Dim): tf.Tensor {
  return scalarTensor(number, 'int32');
}

/** The position of each sequence's first query. */
export function firstPositions(lasts: tf.Tensor, queries: Dim): tf.Tensor {
  return tf.maximum(tf.sub(lasts, int(subtract(queries, 1))), int(0));
}

function causalMask([batch, , queries, keys]: Dims, window: number, {lasts, seesAhead}: Sight): tf.Tensor {
  const lastOfAll = int(subtract(keys, 1));
  const last = lasts === undefined ? lastOfAll : reshapeTensor(tf.minimum(tf.maximum(lasts, int(0)), lastOfAll), [batch, 1, 1, 1]);
  const own = seesAhead ? last :
      tf.minimum(tf.add(firstPositions(last, queries), reshapeTensor(rangeTensor(queries), [queries, 1])), last);
  const age = tf.sub(own, rangeTensor(keys));
  return tf.logicalAnd(tf.greaterEqual(age, int(0)), tf.less(age, int(window)));
}

/** The backend's own kernel builds no mask, and skips the hidden blocks. */
export function attendCausally(heads: Heads, scoring: Scoring, sight: Sight = {}): OnnxValue {
  const [{queries, keys, values}, {cap = 0, biases, zeroesMasked, sinks}, {lasts, seesAhead = false}] = [heads, scoring, sight];
  const [shape, size, window] = [checkedScoreShape(heads, scoring), queries.dims[3], Math.min(sight.window ?? Infinity, LONGEST_WINDOW)];
  if (equal(productOf(shape), 0)) return attend(heads, scoring).output;
  const fused = biases.length <= 1 && equal(values.dims[3], size) && atMost(size, LARGEST_DECODER_HEAD) && ownKernel(
      'CausalAttention',
      {
        q: queries.tensor(), k: keys.tensor(), v: values.tensor(), ...lasts && {lasts}, ...sinks && {sinks},
        ...biases[0] && {bias: biases[0].tensor(range(4))},
      },
      {scale: scaleOf(heads, scoring), softcap: Math.max(cap, 0), window, seesAhead, zeroesMasked: zeroesMasked === true});
  return fused ? OnnxValue.of(fused) : attend(heads, scoring, causalMask(shape, window, sight)).output;
}
