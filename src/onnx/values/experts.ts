/** The steps of a mixture of experts. Each is a kernel of this backend, and is composed of standard ops for any other. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {type Gate, MOST_ROUTED_EXPERTS} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {ownKernel} from './own_kernel';
import {dimsOf, shapeOf, where} from './tensor_ops';

function composedChoices(logits: tf.Tensor, weights: tf.Tensor|undefined, k: number, normalizes: boolean): tf.Tensor {
  // Of equal logits, onnxruntime takes the later.
  const experts = tf.sub(tf.scalar(shapeOf(logits)[1] - 1, 'int32'), tf.topk(tf.reverse(logits, 1), k).indices);
  const chosen = tf.gather(weights ?? tf.softmax(logits), experts, 1, 1);
  return tf.stack([tf.cast(experts, 'float32'), normalizes ? tf.div(chosen, tf.sum(chosen, 1, true)) : chosen], 2);
}

/** From [tokens, experts] to [tokens, k, 2]: each token's best experts, with their weights. Those default to the logits' softmax. */
export function choicesOf(logits: tf.Tensor, weights: tf.Tensor|undefined, k: number, normalizes: boolean): tf.Tensor {
  const fits = pinned(dimsOf(logits)[1]) <= MOST_ROUTED_EXPERTS;
  return (fits ? ownKernel('RouteToExperts', {logits, ...weights && {weights}}, {k, normalizes}) : undefined) ??
      composedChoices(logits, weights, k, normalizes);
}

export interface ExpertLayer {
  /** [experts, columns, depth] */
  readonly matrices: tf.Tensor;
  /** [experts, columns] */
  readonly bias?: tf.Tensor;
}

/** Every expert takes every row, so that nothing is read to the host. `rows` has one for each pair of a token and an expert. */
function composedProduct(rows: tf.Tensor, choices: tf.Tensor, {matrices, bias}: ExpertLayer): tf.Tensor {
  const [count, columns, depth] = shapeOf(matrices);
  const experts = tf.reshape(tf.unstack(choices, 2)[0], [-1, 1]);
  const sums = range(count).reduce((earlier: tf.Tensor, expert) => tf.tidy(() => {
    const matrix = tf.reshape(tf.gather(matrices, [expert]), [columns, depth]);
    return where(tf.equal(experts, expert), tf.matMul(rows, matrix, false, true), earlier);
  }), tf.scalar(0));
  return bias === undefined ? sums : tf.add(sums, tf.gather(bias, tf.cast(tf.reshape(experts, [-1]), 'int32')));
}

export function gated(gate: tf.Tensor, up: tf.Tensor, {kind, alpha, beta, limit, limitsAfterActivation}: Gate): tf.Tensor {
  const timesSigmoid = (x: tf.Tensor, factor: tf.Tensor|number): tf.Tensor => tf.mul(x, tf.sigmoid(tf.mul(x, factor)));
  if (kind === 'geglu') return tf.mul(timesSigmoid(gate, tf.add(tf.mul(tf.square(gate), 0.071354814), 1.5957692)), up);
  const activated = limitsAfterActivation ? tf.minimum(timesSigmoid(gate, alpha), limit) : timesSigmoid(tf.minimum(gate, limit), alpha);
  return tf.mul(activated, tf.add(tf.maximum(tf.minimum(up, limit), -limit), beta));
}

/** From [tokens, depth] to a row for each token and each of its experts. */
export function intoExperts(a: tf.Tensor, choices: tf.Tensor, layer: ExpertLayer, gate: Gate|null = null): tf.Tensor {
  const own = ownKernel('ExpertProduct', {a, choices, ...layer}, {gate, mixes: false} as unknown as tf.NamedAttrMap);
  if (own !== undefined) return own;
  const [tokens, k] = shapeOf(choices);
  const sums = composedProduct(tf.reshape(tf.tile(a, [1, k]), [tokens * k, -1]), choices, layer);
  if (gate === null) return sums;
  const [first, second] = gate.isInterleaved ? tf.unstack(tf.reshape(sums, [tokens * k, -1, 2]), 2) : tf.split(sums, 2, 1);
  return gated(first, second, gate);
}

/** From such rows to the weighted sum of their products, for each token. */
export function outOfExperts(a: tf.Tensor, choices: tf.Tensor, layer: ExpertLayer): tf.Tensor {
  const own = ownKernel('ExpertProduct', {a, choices, ...layer}, {gate: null, mixes: true} as unknown as tf.NamedAttrMap);
  if (own !== undefined) return own;
  const [tokens, k] = shapeOf(choices);
  return tf.sum(tf.mul(tf.reshape(composedProduct(a, choices, layer), [tokens, k, -1]), tf.split(choices, 2, 2)[1]), 1);
}
