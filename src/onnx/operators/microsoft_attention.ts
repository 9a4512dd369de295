/** Attention and MultiHeadAttention of com.microsoft, which onnxruntime's optimizer writes into encoders and older decoders. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {atMost, type Dim, type Dims, equal, multiply, sameDims, subtract} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {type GraphNode, required} from '../lowering/graph_node';
import {integers} from '../values/host';
import {concat, reshape, sliceAxis, transpose, withoutAxes, withRank} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {OnnxValue, type Shape} from '../values/value';
import {
  attend, attendCausally, biasWhere, type Heads, joinHeads, LEAST_FLOAT, scoreShapeOf, splitHeads, windowBias, withPast,
} from './attend';
import {elementwise, scalarLike, SUM} from './elementwise';
import {positionsAlong} from './indexing';
import {matMul} from './matrix';
import type {Operator, Operators, Run} from './operator';

/** A mask has 1 for each key that counts. A vector has where each sequence ends, and perhaps then where each starts. */
function paddingBias(mask: OnnxValue, [batch, , queries, keys]: Dims, penalty: number): OnnxValue {
  const part = (i: number): OnnxValue => withRank(sliceAxis(mask, 0, multiply(i, batch), batch), 4, 'after');
  if (sameDims(mask.dims, [batch])) return biasWhere(tf.less, penalty, positionsAlong(3, keys, 4), part(0));
  if (sameDims(mask.dims, [multiply(2, batch)])) {
    const isBetween = (key: tf.Tensor, start: tf.Tensor, end: tf.Tensor): tf.Tensor =>
        tf.logicalAnd(tf.greaterEqual(key, start), tf.less(key, end));
    return biasWhere(isBetween, penalty, positionsAlong(3, keys, 4), part(1), part(0));
  }
  checkSupported([[batch, keys], [batch, queries, keys], [batch, 1], [1, 1]].some(shape => sameDims(mask.dims, shape)), () =>
      `a mask of shape ${shapeText(mask.dims)} is not supported for a batch of ${batch} with ${queries} queries and ${keys} keys`);
  const spread = reshape(mask, [mask.dims[0], ...range(4 - mask.rank).fill(1), ...mask.dims.slice(1)]);
  return biasWhere(counts => tf.greater(counts, scalarLike(counts, 0)), penalty, spread);
}

/** onnxruntime hides later keys with the least float. So a query whose own keys are masked as low attends to them, and is no NaN. */
function withFiniteFuture(future: OnnxValue, padding = OnnxValue.onHost([0], [], 'float32')): OnnxValue {
  return elementwise({tensors: (ofPadding, ofFuture) => where(tf.less(ofFuture, 0), LEAST_FLOAT, ofPadding)}, padding, future);
}

type Attender = (heads: Heads, addedKeys: Dim, mask?: OnnxValue, bias?: OnnxValue) => OnnxValue;

function attenderOf(node: GraphNode): Attender {
  const [scale, penalty] = [node.float('scale') || undefined, node.float('mask_filter_value') ?? -10000];
  const isCausal = node.flag('unidirectional');
  return (heads, addedKeys, mask, bias) => {
    const shape = scoreShapeOf(heads);
    const [, , queries, keys] = shape;
    const [given, padding] = [bias ? [bias] : [], mask && paddingBias(mask, shape, penalty)];
    const biases = padding ? [...given, padding] : given;
    if (!isCausal || queries === 1 || (!equal(addedKeys, queries) && atMost(queries, 1))) return attend(heads, {scale, biases}).output;
    // onnxruntime's providers disagree on where the diagonal lies otherwise.
    check(equal(addedKeys, queries), () => `it is unidirectional, with ${queries} queries and ${addedKeys} new keys`);
    if (!bias && (!padding || penalty > LEAST_FLOAT)) return attendCausally(heads, {scale, biases});
    const future = windowBias(shape, integers([subtract(keys, queries)], []), Infinity, 0);
    return attend(heads, {scale, biases: [...given, withFiniteFuture(future, padding)]}).output;
  };
}

function refuseInput(node: GraphNode, position: number, name: string): void {
  checkSupported(!node.hasInput(position), () => `its input ${name} is not supported`);
}

/** The consecutive parts of the last axis that have these sizes. */
function partsOf(x: OnnxValue, sizes: Shape, name: string): OnnxValue[] {
  const [first, second, third] = sizes;
  check(equal(x.dims[x.rank - 1], first + second + third), () =>
      `its ${name} of shape ${shapeText(x.dims)} does not have parts of the sizes ${shapeText(sizes)}`);
  return [0, first, first + second].map((start, i) => sliceAxis(x, x.rank - 1, start, sizes[i]));
}

/** Attention from where its input has been projected to [batch, sequence, queries + keys + values]. */
export function projectedAttention(node: GraphNode, pastPosition: number): Run {
  for (const name of ['do_rotary', 'past_present_share_buffer']) checkSupported(!node.flag(name), () => `its ${name} is not supported`);
  node.ignore('rotary_embedding_dim');
  const [count, givenSizes, attender] = [required(node.int('num_heads'), 'num_heads'), node.ints('qkv_hidden_sizes'), attenderOf(node)];
  const [givesPresent, pastType] = [node.hasOutput(1), node.inputTypes[pastPosition]];
  return (projected, mask?: OnnxValue, past?: OnnxValue, scoreBias?: OnnxValue) => {
    check(past === undefined || (past.rank === 5 && equal(past.dims[0], 2)), () => `its past has the shape ${shapeText(past?.dims ?? [])}`);
    const sizes = givenSizes?.length ? givenSizes : range(3).fill(Math.floor(pinned(projected.dims[2]) / 3));
    check(sizes.length === 3 && sizes.every(size => size > 0), () => `its queries, keys and values have the sizes ${shapeText(sizes)}`);
    const [queries, keys, values] = partsOf(projected, sizes, 'projection').map(part => splitHeads(part, count));
    const attended = (heads: Heads): OnnxValue => joinHeads(attender(heads, projected.dims[1], mask, scoreBias));
    if (past === undefined && !givesPresent) return attended({queries, keys, values});
    // Keys and values are one KV cache.
    const added = OnnxValue.of(concat([keys, values].map(part => withRank(part, 5)), 0).tensor());
    const present = past === undefined ? added : concat([past, added], 3, pastType);
    const [allKeys, allValues] = [0, 1].map(i => withoutAxes(sliceAxis(present, 0, i, 1), [0]));
    return [attended({queries, keys: allKeys, values: allValues}), present];
  };
}

const Attention: Operator = node => {
  refuseInput(node, 6, 'past_sequence_length');
  const attention = projectedAttention(node, 4);
  return (x, weights, bias?: OnnxValue, ...others: OnnxValue[]) => {
    check(x.rank === 3 && weights.rank === 2 && (bias === undefined || sameDims(bias.dims, [weights.dims[1]])), () =>
        `its input ${shapeText(x.dims)}, weights ${shapeText(weights.dims)} and bias ${shapeText(bias?.dims ?? [])} do not match`);
    const product = matMul(x, weights);
    return attention(bias === undefined ? product : elementwise(SUM, product, bias), ...others);
  };
};

/** From [batch, sequence, heads, parts, size]. */
function unpacked(x: OnnxValue, heads: number, parts: number): OnnxValue[] {
  check(x.rank === 5 && sameDims(x.dims.slice(2, 4), [heads, parts]), () =>
      `the shape ${shapeText(x.dims)} does not pack ${parts} parts of ${heads} heads`);
  return range(parts).map(i => transpose(withoutAxes(sliceAxis(x, 3, i, 1), [3]), [0, 2, 1, 3]));
}

/** Keys and values of rank 4 are a cache for cross attention, which has its bias already. */
function multiHeadsOf(count: number, q: OnnxValue, k?: OnnxValue, v?: OnnxValue, bias?: OnnxValue): Heads {
  const isCached = k?.rank === 4;
  const parts = k === undefined ? unpacked(q, count, 3) :
      v === undefined           ? [splitHeads(q, count), ...unpacked(k, count, 2)] :
                                  [splitHeads(q, count), ...[k, v].map(x => isCached ? x : splitHeads(x, count))];
  const shifts = bias && partsOf(reshape(bias, [bias.size]), parts.map(({dims}) => count * pinned(dims[3])), 'bias');
  const [queries, keys, values] = parts.map((part, i) =>
      shifts === undefined || (isCached && i > 0) ? part : elementwise(SUM, part, reshape(shifts[i], [count, 1, part.dims[3]])));
  return {queries, keys, values};
}

const MultiHeadAttention: Operator = node => {
  refuseInput(node, 8, 'past_sequence_length');
  refuseInput(node, 9, 'cache_indirection');
  check(node.hasInput(1) || !node.hasInput(2), () => 'it has a value and no key');
  checkSupported(!node.hasOutput(3), () => 'its output qk is not supported');
  const [count, attender] = [required(node.int('num_heads'), 'num_heads'), attenderOf(node)];
  const pastTypes = node.inputTypes.slice(6);
  return (q, k?: OnnxValue, v?: OnnxValue, bias?: OnnxValue, mask?: OnnxValue, scoreBias?: OnnxValue, ...past: OnnxValue[]) => {
    const added = multiHeadsOf(count, q, k, v, bias);
    const heads = withPast(added, pastTypes, past[0], past[1]);
    return [joinHeads(attender(heads, added.keys.dims[2], mask, scoreBias)), heads.keys, heads.values];
  };
};

export const MICROSOFT_ATTENTION: Operators = {
  'com.microsoft.Attention': Attention,
  'com.microsoft.MultiHeadAttention': MultiHeadAttention,
};
