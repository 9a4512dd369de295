/** Attention in which each token sees those before it. */
import * as tf from '@tensorflow/tfjs-core';
import {ownKernel} from '../own_kernel';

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
  /** [texts, heads, queries, head size]. */
  readonly q: tf.Tensor;
  /** [texts, a divisor of the heads, keys, head size]. */
  readonly k: tf.Tensor;
  readonly v: tf.Tensor;
  /** [texts]: the last key of each. The queries end there, or are padded if there are more of them. */
  readonly lasts: tf.Tensor;
  /** It broadcasts to [texts, heads, queries, keys], and is added after the softcap. */
  readonly bias?: tf.Tensor;
}

function int(number: number): tf.Scalar {
  return tf.scalar(number, 'int32');
}

/** The position of each text's first query. */
export function firstPositions(lasts: tf.Tensor, queries: number): tf.Tensor {
  return tf.maximum(tf.sub(lasts, int(queries - 1)), int(0));
}

/** A masked row never reaches the softmax, whose NaN would get into the gradient. */
function softmaxOrZeros(logits: tf.Tensor): tf.Tensor {
  const isMasked = tf.broadcastTo(tf.all(tf.lessEqual(logits, LEAST_FLOAT), -1, true), logits.shape);
  return tf.where(isMasked, 0, tf.softmax(tf.where(isMasked, 0, logits)));
}

function composed({q, k, v, lasts, bias}: CausalInputs, {scale, softcap, window, zeroesMasked}: Scoring): tf.Tensor {
  const [[texts, heads, queries, headSize], [, kvHeads, keys]] = [q.shape, k.shape];
  const byGroup = (x: tf.Tensor): tf.Tensor => tf.reshape(x, [texts, kvHeads, heads / kvHeads * queries, -1]);
  const scores = tf.mul(tf.reshape(tf.matMul(byGroup(q), k, false, true), [texts, heads, queries, keys]), scale);
  const capped = softcap > 0 ? tf.mul(tf.tanh(tf.div(scores, softcap)), softcap) : scores;
  const last = tf.reshape(tf.minimum(tf.maximum(lasts, int(0)), int(keys - 1)), [texts, 1, 1, 1]);
  const own = tf.minimum(tf.add(firstPositions(last, queries), tf.reshape(tf.range(0, queries, 1, 'int32'), [queries, 1])), last);
  const age = tf.sub(own, tf.range(0, keys, 1, 'int32'));
  const isSeen = tf.logicalAnd(tf.greaterEqual(age, int(0)), tf.less(age, int(window)));
  const logits = tf.where(isSeen, bias === undefined ? capped : tf.add(capped, bias), -Infinity);
  const weights = zeroesMasked && bias !== undefined ? softmaxOrZeros(logits) : tf.softmax(logits);
  return tf.reshape(tf.matMul(byGroup(weights), v), [texts, heads, queries, headSize]);
}

/** The result has the shape of q. */
export function attendCausally(inputs: CausalInputs, scoring: Scoring): tf.Tensor {
  const {q} = inputs;
  if (q.size === 0) return q;
  const fused = q.shape[3] as number <= LARGEST_HEAD ? ownKernel('CausalAttention', {...inputs}, {...scoring}) : null;
  return fused ?? composed(inputs, scoring);
}
