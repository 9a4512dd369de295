/** Attention in which each token sees those before it. */
import * as tf from '@tensorflow/tfjs-core';
import {atMost, type Dim, floorDivide, multiply, subtract} from '../../symbolic/dim';
import {ownKernel} from '../values/own_kernel';
import {dimsOf, isEmpty, rangeTensor, reshapeTensor, scalarTensor, where} from '../values/tensor_ops';

/** The largest that the backend's attention takes. */
export const LARGEST_HEAD = 256;
export const NO_WINDOW = 2 ** 30;
export const LEAST_FLOAT = -3.4028234663852886e38;

export interface Scoring {
  readonly scale: number;
  /** Zero for none. */
  readonly softcap: number;
  /** A token sees at most so many, itself included. */
  readonly window: number;
  /** Whether a query gives zeros if the bias is -Infinity or the least float for every key that it sees. */
  readonly zeroesMasked?: boolean;
}

export interface CausalInputs {
  /** [batch, heads, queries, head size]. */
  readonly q: tf.Tensor;
  /** [batch, a divisor of the heads, keys, head size]. */
  readonly k: tf.Tensor;
  readonly v: tf.Tensor;
  /** [batch]: the last key of each, unless that is the last of all. The queries end there, or are padded if there are more of them. */
  readonly lasts?: tf.Tensor;
  /** It broadcasts to [batch, heads, queries, keys], and is added after the softcap. */
  readonly bias?: tf.Tensor;
}

function int(number: Dim): tf.Tensor {
  return scalarTensor(number, 'int32');
}

/** The position of each sequence's first query. */
export function firstPositions(lasts: tf.Tensor, queries: Dim): tf.Tensor {
  return tf.maximum(tf.sub(lasts, int(subtract(queries, 1))), int(0));
}

/** A masked row never reaches the softmax, whose NaN would get into the gradient. */
function softmaxOrZeros(logits: tf.Tensor): tf.Tensor {
  const isMasked = tf.all(tf.lessEqual(logits, LEAST_FLOAT), -1, true);
  return where(isMasked, 0, tf.softmax(where(isMasked, 0, logits)));
}

function composed({q, k, v, lasts, bias}: CausalInputs, {scale, softcap, window, zeroesMasked}: Scoring): tf.Tensor {
  const [[batch, heads, queries, headSize], [, kvHeads, keys]] = [dimsOf(q), dimsOf(k)];
  const byGroup = (x: tf.Tensor): tf.Tensor =>
      reshapeTensor(x, [batch, kvHeads, multiply(floorDivide(heads, kvHeads), queries), dimsOf(x)[3]]);
  const scores = tf.mul(reshapeTensor(tf.matMul(byGroup(q), k, false, true), [batch, heads, queries, keys]), scale);
  const capped = softcap > 0 ? tf.mul(tf.tanh(tf.div(scores, softcap)), softcap) : scores;
  const lastOfAll = int(subtract(keys, 1));
  const last = lasts === undefined ? lastOfAll : reshapeTensor(tf.minimum(tf.maximum(lasts, int(0)), lastOfAll), [batch, 1, 1, 1]);
  const own = tf.minimum(tf.add(firstPositions(last, queries), reshapeTensor(rangeTensor(queries), [queries, 1])), last);
  const age = tf.sub(own, rangeTensor(keys));
  const isSeen = tf.logicalAnd(tf.greaterEqual(age, int(0)), tf.less(age, int(window)));
  const logits = where(isSeen, bias === undefined ? capped : tf.add(capped, bias), -Infinity);
  const weights = zeroesMasked && bias !== undefined ? softmaxOrZeros(logits) : tf.softmax(logits);
  return reshapeTensor(tf.matMul(byGroup(weights), v), [batch, heads, queries, headSize]);
}

/** The result has the shape of q. */
export function attendCausally(inputs: CausalInputs, scoring: Scoring): tf.Tensor {
  const {q} = inputs;
  if (isEmpty(q)) return q;
  const fused = atMost(dimsOf(q)[3], LARGEST_HEAD) ? ownKernel('CausalAttention', {...inputs}, {...scoring}) : null;
  return fused ?? composed(inputs, scoring);
}
