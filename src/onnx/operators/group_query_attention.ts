/** com.microsoft.GroupQueryAttention, at any length. A decoder's single tokens take the path in decoding/ instead. */
import * as tf from '@tensorflow/tfjs-core';
import {sameNumbers} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {type GraphNode, required} from '../graph_node';
import {inRange} from '../guards';
import {assertBuildable} from '../limits';
import type {Operator} from '../operator';
import {broadcastTo, padOrCrop, reshape, sliceAxis, transpose} from '../rearrange';
import {OnnxValue} from '../value';
import {attendCausally, firstPositions, NO_WINDOW, type Scoring} from './causal_attention';
import {assertAnglesFit, checkedPositions, positionsOfTokens, rotated} from './rotary';

/** The attributes of a node. */
export interface GroupQuery {
  readonly heads: number;
  readonly kvHeads: number;
  readonly rotates: boolean;
  readonly isInterleaved: boolean;
  /** Zero for the default. */
  readonly scale: number;
  readonly softcap: number;
  readonly window: number;
}

/** The positions of its inputs. */
export const enum Input { Query, Key, Value, PastKey, PastValue, Lasts, Total, Cos, Sin, PositionIds, Bias }

const UNSUPPORTED_INPUTS = ['head_sink', 'k_scale', 'v_scale', 'q_norm_weight', 'k_norm_weight'];

function attributesOf(node: GraphNode): GroupQuery {
  const [heads, kvHeads] = ['num_heads', 'kv_num_heads'].map(name => required(node.int(name), name));
  check(kvHeads > 0 && heads > 0 && heads % kvHeads === 0, () => `its ${heads} heads do not make ${kvHeads} groups`);
  const window = node.int('local_window_size') ?? -1;
  check(window === -1 || window > 0, () => `its local_window_size is ${window}`);
  UNSUPPORTED_INPUTS.forEach((name, i) => check(!node.hasInput(Input.Bias + 1 + i), () => `its input ${name} is not supported`));
  check((node.int('smooth_softmax') ?? 0) !== 1, () => 'smooth_softmax is not supported');
  check(!node.flag('qk_output') && !node.hasOutput(3), () => 'qk_output is not supported');
  const rotates = node.flag('do_rotary');
  for (const position of [Input.Lasts, Input.Total, ...rotates ? [Input.Cos, Input.Sin] : []]) {
    check(node.hasInput(position), () => `its input ${position} is missing`);
  }
  for (const position of [Input.Key, Input.PastKey]) {
    check(node.hasInput(position) === node.hasInput(position + 1), () =>
        `it needs both its inputs ${position} and ${position + 1}, or none`);
  }
  return {
    heads, kvHeads, rotates, isInterleaved: node.flag('rotary_interleaved'), scale: node.float('scale') ?? 0,
    softcap: Math.max(node.float('softcap') ?? 0, 0), window: window < 0 ? NO_WINDOW : Math.min(window, NO_WINDOW),
  };
}

export function scoringOf({scale, softcap, window}: GroupQuery, headSize: number): Scoring {
  return {scale: scale || 1 / Math.sqrt(headSize), softcap, window, zeroesMasked: true};
}

/** The queries, keys and values, each as [texts, tokens, its heads, head size]. Without keys, the first input has all three. */
export function splitHeads({heads, kvHeads}: GroupQuery, query: OnnxValue, key?: OnnxValue, value?: OnnxValue): OnnxValue[] {
  const [texts, tokens, width] = query.shape;
  const headSize = width / (key === undefined ? heads + 2 * kvHeads : heads);
  check(query.rank === 3 && Number.isInteger(headSize) && headSize > 0, () =>
      `its query of shape ${shapeText(query.shape)} is not [texts, tokens, whole heads]`);
  const counts = [heads, kvHeads, kvHeads];
  const starts = [0, heads, heads + kvHeads];
  const parts = key === undefined ? counts.map((count, i) => sliceAxis(query, 2, starts[i] * headSize, count * headSize)) :
                                    [query, key, value as OnnxValue];
  return parts.map((part, i) => {
    const wanted = [texts, tokens, counts[i] * headSize];
    check(sameNumbers(part.shape, wanted), () =>
        `its key and value must have the shape ${shapeText(wanted)}, not ${shapeText(part.shape)}`);
    return reshape(part, [texts, tokens, counts[i], headSize]);
  });
}

/** The bias of the first `keys` keys. */
export function checkedBias(bias: OnnxValue, [texts, heads, tokens, keys]: readonly number[]): OnnxValue {
  const {shape} = bias;
  check(bias.rank === 4 && [1, texts].includes(shape[0]) && [1, heads].includes(shape[1]) && shape[2] === tokens && shape[3] >= keys, () =>
      `its attention_bias of shape ${shapeText(shape)} does not fit scores of shape ${shapeText([texts, heads, tokens, keys])}`);
  return sliceAxis(bias, 3, 0, keys);
}

export function assertHasAngles(cos: OnnxValue, total: number): void {
  check(total <= cos.shape[0], () => `a text of ${total} tokens is longer than its ${cos.shape[0]} rows of angles`);
}

/** As `rotated` takes them. The operator is defined to count every first prompt on from the very first element. */
function givenPositions(ids: OnnxValue, cos: OnnxValue, isFirstPrompt: boolean): OnnxValue {
  const [texts, tokens] = ids.shape;
  const positions = isFirstPrompt ? broadcastTo(sliceAxis(reshape(ids, [ids.size]), 0, 0, Math.min(ids.size, 1)), [texts]) : ids;
  return checkedPositions(cos, positions, isFirstPrompt ? tokens : 1);
}

function withRows(cache: OnnxValue, rows: number): OnnxValue {
  return padOrCrop(cache, [0, 0, 0, 0], [0, 0, rows - cache.shape[2], 0]);
}

/** Each text's past up to its first position, then what is added, then zeros. `added` is [texts, tokens, heads, head size]. */
function extended(past: OnnxValue, added: tf.Tensor, firsts: tf.Tensor, rows: number): OnnxValue {
  const [texts, tokens] = added.shape;
  const [zero, lastToken] = [0, tokens - 1].map(number => tf.scalar(number, 'int32'));
  const token = tf.sub(tf.range(0, rows, 1, 'int32'), tf.reshape(firsts, [texts, 1]));
  const spread = tokens === 1 ? added : tf.gather(added, tf.minimum(tf.maximum(token, zero), lastToken), 1, 1);
  const column = tf.reshape(token, [texts, 1, rows, 1]);
  const later = tf.where(tf.greater(column, lastToken), 0, tf.transpose(spread, [0, 2, 1, 3]));
  return OnnxValue.of(tf.where(tf.less(column, zero), withRows(past, rows).tensor(), later));
}

export const GroupQueryAttention: Operator = node => {
  const attributes = node.groupQuery = attributesOf(node);
  const {heads, kvHeads, rotates, isInterleaved} = attributes;
  return (query, key, value, pastKey, pastValue, givenLasts, givenTotal, cos, sin, ids?: OnnxValue, bias?: OnnxValue) => {
    const parts = splitHeads(attributes, query, key, value);
    const [texts, tokens, , headSize] = parts[0].shape;
    const [pasts, total, pastRows] = [[pastKey, pastValue], givenTotal.number(), pastKey?.shape[2] ?? 0];
    const pastShape = [texts, kvHeads, pastRows, headSize];
    check(pasts.every(past => past === undefined || sameNumbers(past.shape, pastShape)), () =>
        `its pasts must have the shape ${shapeText(pastShape)}, not ${pasts.map(past => shapeText(past.shape)).join(' and ')}`);
    check(tokens > 0 && total >= tokens && total <= pastRows + tokens, () =>
        `its total_sequence_length is ${total}, with ${tokens} tokens after a past of ${pastRows}`);
    check(givenLasts.size === texts, () => `its seqlens_k has ${givenLasts.size} elements for ${texts} texts`);
    const checkedLasts = inRange(givenLasts, [[0, total - 1]], (last, _, most) => `its seqlens_k has ${last}, of a total of ${most + 1}`);
    const rows = Math.max(total, pastRows);
    assertBuildable([texts, kvHeads, rows, headSize]);
    const firsts = firstPositions(reshape(checkedLasts, [texts]).tensor(), tokens);
    // The guard runs inside what reads `firsts`. Before the attention it would be a dispatch of its own.
    const lasts = reshape(total > tokens || (rotates && ids === undefined) ? givenLasts : checkedLasts, [texts]).tensor();
    const [q, k, v] = parts.map((part, i) => {
      if (!rotates || i === 2) return part.tensor();
      assertAnglesFit(cos, sin, headSize);
      if (ids === undefined) assertHasAngles(cos, total);
      const positions = ids === undefined ? firsts : givenPositions(positionsOfTokens(ids, texts, tokens), cos, total === tokens).tensor();
      const x = tf.expandDims(part.tensor(), 1);
      return tf.reshape(rotated(x, {cos: cos.tensor(), sin: sin.tensor()}, positions, isInterleaved), part.shape as number[]);
    });
    const headsFirst = (x: tf.Tensor): OnnxValue => transpose(OnnxValue.of(x), [0, 2, 1, 3]);
    const presents = [k, v].map((added, i) =>
        total === tokens ? withRows(headsFirst(added), rows) : extended(pasts[i], added, firsts, rows));
    const [keys, values] = presents.map(present => sliceAxis(present, 2, 0, total).tensor());
    const biased = bias && {bias: checkedBias(bias, [texts, heads, tokens, total]).tensor()};
    const seen = attendCausally({q: headsFirst(q).tensor(), k: keys, v: values, lasts, ...biased}, scoringOf(attributes, headSize));
    return [reshape(headsFirst(seen), [texts, tokens, heads * headSize]), ...presents];
  };
};
