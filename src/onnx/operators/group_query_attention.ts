/** com.microsoft.GroupQueryAttention, for prefill and decode alike. */
import * as tf from '@tensorflow/tfjs-core';
import {pinned} from '../../symbolic/derived';
import {atMost, type Dims, equal, least, less, sameDims, subtract} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {type GraphNode, required} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {assertShape, broadcastTo, reshape, sliceAxis} from '../values/rearrange';
import {dimsOf, fillTensor, reshapeTensor} from '../values/tensor_ops';
import type {OnnxValue} from '../values/value';
import {attendCausally, firstPositions, joinHeads} from './attend';
import {headsFirst, wholeCaches, windowedCaches} from './group_query_caches';
import type {Operator} from './operator';
import {normalized} from './rms_normalization';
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
  readonly seesAhead: boolean;
  readonly isSmooth: boolean;
  /** Its caches have a fixed number of rows. */
  readonly keepsWindow: boolean;
  /** Of the norms of the queries and the keys. */
  readonly epsilons: readonly number[];
}

/** The positions of its inputs. */
const enum Input {
  Query, Key, Value, PastKey, PastValue, Lasts, Total, Cos, Sin, PositionIds, Bias, Sinks, KeyScale, ValueScale, QueryGain, KeyGain,
  QueryLengths,
}

function assertSupported(node: GraphNode): void {
  const types = ['k_quant_type', 'v_quant_type'].map(name => node.string(name) || 'NONE');
  const hasScales = node.hasInput(Input.KeyScale) || node.hasInput(Input.ValueScale);
  checkSupported(types.every(type => type === 'NONE') && !node.flag('kv_cache_bit_width') && !hasScales, () =>
      'quantized caches are not supported: it has scales for one, a k_quant_type, a v_quant_type or a kv_cache_bit_width');
  checkSupported(!node.hasInput(Input.QueryLengths), () => 'its input query_seqlens is not supported');
  checkSupported(!node.flag('qk_output') && !node.hasOutput(3), () => 'qk_output is not supported');
}

function attributesOf(node: GraphNode): GroupQuery {
  const [heads, kvHeads] = ['num_heads', 'kv_num_heads'].map(name => required(node.int(name), name));
  check(kvHeads > 0 && heads > 0 && heads % kvHeads === 0, () => `its ${heads} heads do not make ${kvHeads} groups`);
  const window = node.int('local_window_size') ?? -1;
  check(window === -1 || window > 0, () => `its local_window_size is ${window}`);
  assertSupported(node);
  const [seesAhead, keepsWindow] = [!node.flag('causal', true), node.flag('sliding_window_cache')];
  check(!seesAhead || window < 0, () => 'with causal=0 it can have no local_window_size');
  check(!keepsWindow || (window > 0 && node.hasInput(Input.PastKey)), () => 'sliding_window_cache needs a local_window_size and pasts');
  const sharedEpsilon = node.float('qk_norm_epsilon') ?? 1e-6;
  const epsilons = ['q_norm_epsilon', 'k_norm_epsilon'].map(name => node.float(name) ?? sharedEpsilon);
  check(!node.hasInput(Input.QueryGain) || epsilons.every(epsilon => epsilon > 0 && epsilon < Infinity), () =>
      `its norms need positive epsilons, not ${epsilons.join(' and ')}`);
  const rotates = node.flag('do_rotary');
  for (const position of [Input.Lasts, Input.Total, ...rotates ? [Input.Cos, Input.Sin] : []]) {
    check(node.hasInput(position), () => `its input ${position} is missing`);
  }
  for (const position of [Input.Key, Input.PastKey, Input.QueryGain]) {
    check(node.hasInput(position) === node.hasInput(position + 1), () =>
        `it needs both its inputs ${position} and ${position + 1}, or none`);
  }
  return {
    heads, kvHeads, rotates, isInterleaved: node.flag('rotary_interleaved'), scale: node.float('scale') || undefined,
    cap: node.float('softcap') ?? 0, window: window < 0 ? Infinity : window, seesAhead, isSmooth: node.int('smooth_softmax') === 1,
    keepsWindow, epsilons,
  };
}

/**
 * The queries, keys and values, each as [batch, tokens, its heads, head size]. Without keys, the first input has all three. A layer that
 * borrows its caches has keys and values of no tokens, and so gets only the queries.
 */
function splitHeads({heads, kvHeads}: GroupQuery, query: OnnxValue, key?: OnnxValue, value?: OnnxValue): OnnxValue[] {
  const [batch, tokens, width] = query.dims;
  const headSize = pinned(width) / (key === undefined ? heads + 2 * kvHeads : heads);
  check(query.rank === 3 && Number.isInteger(headSize) && headSize > 0, () =>
      `its query of shape ${shapeText(query.dims)} is not [batch, tokens, whole heads]`);
  const borrows = [key, value].every(part => part?.rank === 3 && part.dims[1] !== tokens && equal(part.dims[1], 0));
  if (borrows) return [reshape(query, [batch, tokens, heads, headSize])];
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

export const GroupQueryAttention: Operator = node => {
  const attributes = attributesOf(node);
  const {heads, kvHeads, rotates, isInterleaved, scale, cap, window, seesAhead, isSmooth, keepsWindow, epsilons} = attributes;
  const cacheTypes = node.inputTypes.slice(Input.PastKey);
  return (query, key, value, pastKey, pastValue, givenLasts, givenTotal, cos, sin, ...optional: (OnnxValue|undefined)[]) => {
    const [ids, bias, givenSinks, , , ...gains] = optional;
    const parts = splitHeads(attributes, query, key, value);
    const [[batch, tokens], headSize] = [parts[0].dims, parts[0].dims[3] as number];
    const [pasts, total, pastRows] = [[pastKey, pastValue], givenTotal.symbolicNumber(), pastKey?.dims[2] ?? 0];
    const pastShape = [batch, kvHeads, pastRows, headSize];
    check(pasts.every(past => past === undefined || sameDims(past.dims, pastShape)), () =>
        `its pasts must have the shape ${shapeText(pastShape)}, not ${pasts.map(past => shapeText(past.dims)).join(' and ')}`);
    check(less(0, tokens) && atMost(tokens, total), () =>
        `its total_sequence_length is ${total}, with ${tokens} tokens after a past of ${pastRows}`);
    check(equal(givenLasts.count, batch), () => `its seqlens_k has ${givenLasts.count} elements for a batch of ${batch}`);
    const last = subtract(total, 1);
    const checkedLasts = inRange(givenLasts, [[0, last]], (found, _, most) => `its seqlens_k has ${found}, of a total of ${most + 1}`);
    // Only then does every sequence add its rows after all that the old cache shows.
    const areAlike = givenLasts.isOnHost && givenLasts.symbolicNumbers().every(each => equal(each, last));
    const firsts = areAlike ? fillTensor([batch], subtract(total, tokens), 'int32') :
        firstPositions(reshape(checkedLasts, [batch]).tensor(), tokens);
    let turned = parts.slice(0, 2).map((part, i) => {
      const gain = gains[i];
      assertShape(`${'qk'[i]}_norm_weight`, gain, [headSize]);
      return (gain === undefined ? part : normalized(part, gain, 3, epsilons[i])[0]).tensor();
    });
    if (rotates) {
      assertAnglesFit(cos, sin, headSize);
      check(ids !== undefined || atMost(total, cos.dims[0]), () =>
          `a sequence of ${total} tokens is longer than its ${cos.dims[0]} rows of angles`);
      const positions = ids === undefined ? firsts :
          givenPositions(positionsOfTokens(ids, batch, tokens), cos, equal(total, tokens)).tensor();
      const angles = {cos: cos.tensor(), sin: sin.tensor()};
      turned = turned.map(x => reshapeTensor(rotated(tf.expandDims(x, 1), angles, positions, isInterleaved), dimsOf(x)));
    }
    // The check runs inside what reads `firsts`. Before the attention it would be a dispatch of its own.
    const readsFirsts = !areAlike && ((rotates && ids === undefined) || (parts.length > 1 && !equal(total, tokens)));
    const lasts = areAlike ? undefined : reshape(readsFirsts ? givenLasts : checkedLasts, [batch]).tensor();
    const growths = [turned[1], parts[2]?.tensor()].map((added, i) => ({past: pasts[i], added, type: cacheTypes[i]}));
    const lengths = {tokens, total, firsts, lasts};
    const caches = keepsWindow ? windowedCaches(growths, lengths, window) : wholeCaches(growths, lengths);
    const [[keys, presentKey], [values, presentValue]] = caches.pairs;
    const biases = bias ? [caches.columnsOf(checkedBias(bias, [batch, heads, tokens, total]))] : [];
    assertShape('head_sink', givenSinks, [heads]);
    const sinks = givenSinks?.tensor() ?? (isSmooth ? fillTensor([heads], 0) : undefined);
    const seen = attendCausally({queries: headsFirst(turned[0]), keys, values}, {scale, cap, biases, sinks, zeroesMasked: true},
        {window, seesAhead, lasts: caches.lasts});
    return [joinHeads(seen), presentKey, presentValue];
  };
};
