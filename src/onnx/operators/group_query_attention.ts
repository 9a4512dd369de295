/** com.microsoft.GroupQueryAttention, for prefill and decode alike. */
import * as tf from '@tensorflow/tfjs-core';
import {pinned} from '../../symbolic/derived';
import {add, atMost, type Dim, type Dims, equal, greatest, least, less, sameDims, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import type {ElementType} from '../file/element_types';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {extendedCache} from '../values/cache';
import {broadcastTo, concat, padOrCrop, reshape, sliceAxis, transpose} from '../values/rearrange';
import {dimsOf, fillTensor, rangeTensor, reshapeTensor, scalarTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {attendCausally, firstPositions, joinHeads} from './attend';
import type {Operator} from './operator';
import {assertAnglesFit, checkedPositions, positionsOfTokens, rotated} from './rotary';

/** The attributes of a node. */
interface GroupQuery {
  readonly heads: number;
  readonly kvHeads: number;
  readonly rotates: boolean;
  readonly isInterleaved: boolean;
  readonly scale: number|undefined;
  readonly cap: number;
  readonly window: number;
}

/** The positions of its inputs. */
const enum Input { Query, Key, Value, PastKey, PastValue, Lasts, Total, Cos, Sin, PositionIds, Bias }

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
    heads, kvHeads, rotates, isInterleaved: node.flag('rotary_interleaved'), scale: node.float('scale') || undefined,
    cap: node.float('softcap') ?? 0, window: window < 0 ? Infinity : window,
  };
}

/** The queries, keys and values, each as [batch, tokens, its heads, head size]. Without keys, the first input has all three. */
function splitHeads({heads, kvHeads}: GroupQuery, query: OnnxValue, key?: OnnxValue, value?: OnnxValue): OnnxValue[] {
  const [batch, tokens, width] = query.dims;
  const headSize = pinned(width) / (key === undefined ? heads + 2 * kvHeads : heads);
  check(query.rank === 3 && Number.isInteger(headSize) && headSize > 0, () =>
      `its query of shape ${shapeText(query.dims)} is not [batch, tokens, whole heads]`);
  const counts = [heads, kvHeads, kvHeads];
  const starts = [0, heads, heads + kvHeads];
  const parts = key === undefined ? counts.map((count, i) => sliceAxis(query, 2, starts[i] * headSize, count * headSize)) :
                                    [query, key, value as OnnxValue];
  return parts.map((part, i) => {
    const wanted = [batch, tokens, counts[i] * headSize];
    check(sameDims(part.dims, wanted), () => `its key and value must have the shape ${shapeText(wanted)}, not ${shapeText(part.dims)}`);
    return reshape(part, [batch, tokens, counts[i], headSize]);
  });
}

/** The bias of the first `keys` keys. */
function checkedBias(bias: OnnxValue, scores: Dims): OnnxValue {
  const {dims} = bias;
  const broadcasts = (axis: number): boolean => dims[axis] === 1 || equal(dims[axis], scores[axis]) || equal(dims[axis], 1);
  check(bias.rank === 4 && broadcasts(0) && broadcasts(1) && equal(dims[2], scores[2]) && atMost(scores[3], dims[3]), () =>
      `its attention_bias of shape ${shapeText(dims)} does not fit scores of shape ${shapeText(scores)}`);
  return sliceAxis(bias, 3, 0, scores[3]);
}

/** As `rotated` takes them. The operator is defined to count every first prompt on from the very first element. */
function givenPositions(ids: OnnxValue, cos: OnnxValue, isFirstPrompt: boolean): OnnxValue {
  const [batch, tokens] = ids.dims;
  const positions = isFirstPrompt ? broadcastTo(sliceAxis(reshape(ids, [ids.count]), 0, 0, least(ids.count, 1)), [batch]) : ids;
  return checkedPositions(cos, positions, isFirstPrompt ? tokens : 1);
}

function withRows(cache: OnnxValue, rows: Dim): OnnxValue {
  return padOrCrop(cache, [0, 0, 0, 0], [0, 0, subtract(rows, cache.dims[2]), 0]);
}

function headsFirst(x: tf.Tensor): OnnxValue {
  return transpose(OnnxValue.of(x), [0, 2, 1, 3]);
}

/** A cache of `total` rows, and the same with zeros up to `rows`. `added` is [batch, tokens, heads, head size]. */
function extendedAlike(past: OnnxValue|undefined, added: tf.Tensor, total: Dim, rows: Dim, type: ElementType): OnnxValue[] {
  const entries = headsFirst(added);
  const kept = subtract(total, entries.dims[2]);
  const cache = past && extendedCache(past, entries, 2, type, kept, rows);
  if (cache) return cache;
  const filled = past === undefined || equal(kept, 0) ? entries : concat([sliceAxis(past, 2, 0, kept), OnnxValue.of(entries.tensor())], 2);
  return [filled, withRows(filled, rows)];
}

/** The same where sequences differ in length: each one's past up to its first position, then what is added, then zeros. */
function extendedApart(past: OnnxValue, added: tf.Tensor, firsts: tf.Tensor, total: Dim, rows: Dim): OnnxValue[] {
  const [batch, tokens] = dimsOf(added);
  const [zero, lastToken] = [0, subtract(tokens, 1)].map(number => scalarTensor(number, 'int32'));
  const token = tf.sub(rangeTensor(rows), reshapeTensor(firsts, [batch, 1]));
  const spread = tokens === 1 ? added : tf.gather(added, tf.minimum(tf.maximum(token, zero), lastToken), 1, 1);
  const column = reshapeTensor(token, [batch, 1, rows, 1]);
  const later = where(tf.greater(column, lastToken), 0, tf.transpose(spread, [0, 2, 1, 3]));
  const present = OnnxValue.of(where(tf.less(column, zero), withRows(past, rows).tensor(), later));
  return [sliceAxis(present, 2, 0, total), present];
}

export const GroupQueryAttention: Operator = node => {
  const attributes = attributesOf(node);
  const {heads, kvHeads, rotates, isInterleaved, scale, cap, window} = attributes;
  const cacheTypes = node.inputTypes.slice(Input.PastKey);
  return (query, key, value, pastKey, pastValue, givenLasts, givenTotal, cos, sin, ids?: OnnxValue, bias?: OnnxValue) => {
    const parts = splitHeads(attributes, query, key, value);
    const [[batch, tokens], headSize] = [parts[0].dims, parts[0].dims[3] as number];
    const [pasts, total, pastRows] = [[pastKey, pastValue], givenTotal.symbolicNumber(), pastKey?.dims[2] ?? 0];
    const pastShape = [batch, kvHeads, pastRows, headSize];
    check(pasts.every(past => past === undefined || sameDims(past.dims, pastShape)), () =>
        `its pasts must have the shape ${shapeText(pastShape)}, not ${pasts.map(past => shapeText(past.dims)).join(' and ')}`);
    check(less(0, tokens) && atMost(tokens, total) && atMost(total, add(pastRows, tokens)), () =>
        `its total_sequence_length is ${total}, with ${tokens} tokens after a past of ${pastRows}`);
    check(equal(givenLasts.count, batch), () => `its seqlens_k has ${givenLasts.count} elements for a batch of ${batch}`);
    const last = subtract(total, 1);
    const checkedLasts = inRange(givenLasts, [[0, last]], (found, _, most) => `its seqlens_k has ${found}, of a total of ${most + 1}`);
    const rows = greatest(total, pastRows);
    assertBuildable([batch, kvHeads, rows, headSize]);
    // Only then does every sequence add its rows after all that the old cache shows.
    const areAlike = givenLasts.isOnHost && givenLasts.symbolicNumbers().every(each => equal(each, last));
    const firsts = areAlike ? fillTensor([batch], subtract(total, tokens), 'int32') :
        firstPositions(reshape(checkedLasts, [batch]).tensor(), tokens);
    const [q, k, v] = parts.map(part => part.tensor());
    let turned = [q, k];
    if (rotates) {
      assertAnglesFit(cos, sin, headSize);
      check(ids !== undefined || atMost(total, cos.dims[0]), () =>
          `a sequence of ${total} tokens is longer than its ${cos.dims[0]} rows of angles`);
      const positions = ids === undefined ? firsts :
          givenPositions(positionsOfTokens(ids, batch, tokens), cos, equal(total, tokens)).tensor();
      const angles = {cos: cos.tensor(), sin: sin.tensor()};
      turned = turned.map(x => reshapeTensor(rotated(tf.expandDims(x, 1), angles, positions, isInterleaved), dimsOf(x)));
    }
    const isApart = !areAlike && !equal(total, tokens);
    const [[keys, presentKey], [values, presentValue]] = [turned[1], v].map((added, i) =>
        isApart ? extendedApart(pasts[i], added, firsts, total, rows) : extendedAlike(pasts[i], added, total, rows, cacheTypes[i]));
    // The check runs inside what reads `firsts`. Before the attention it would be a dispatch of its own.
    const lasts = areAlike ? undefined : reshape(isApart || (rotates && ids === undefined) ? givenLasts : checkedLasts, [batch]).tensor();
    const biases = bias ? [checkedBias(bias, [batch, heads, tokens, total])] : [];
    const seen = attendCausally({queries: headsFirst(turned[0]), keys, values}, {scale, cap, biases, zeroesMasked: true}, window, lasts);
    return [joinHeads(seen), presentKey, presentValue];
  };
};
