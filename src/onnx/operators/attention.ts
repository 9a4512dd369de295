/** The standard Attention operator. */
import * as tf from '@tensorflow/tfjs-core';
import {add, type Dim, type Dims, equal, less, productOf, sameDims, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {required} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {integers} from '../values/host';
import {assertBroadcastsTo, padOrCrop, withRank} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {attend, attendCausally, biasWhere, type Heads, joinHeads, scoreShapeOf, splitHeads, windowBias, withPast} from './attend';
import {elementwise, SUM} from './elementwise';
import {positionsAlong} from './indexing';
import type {Operator} from './operator';

const STAGE_OF_WEIGHTS = 3;

/** A mask that is too short hides the keys past its end. */
function maskBias(mask: OnnxValue, shape: Dims): OnnxValue {
  check(mask.dtype !== 'int32', () => 'its attn_mask must hold bools or floats');
  const bias = mask.dtype === 'bool' ? biasWhere(isAllowed => isAllowed, -Infinity, mask) : mask;
  const missing = bias.dims.map((size, axis) => axis === bias.rank - 1 && less(size, shape[3]) ? subtract(shape[3], size) : 0);
  const padded = padOrCrop(bias, missing.map(() => 0), missing, -Infinity);
  assertBroadcastsTo(padded, shape, 'attn_mask');
  return padded;
}

/** A query that may see no key gets zeros, where a softmax gives NaN. */
function zeroedWhereBlind(x: OnnxValue, bias: OnnxValue): OnnxValue {
  const peaks = OnnxValue.of(tf.max(withRank(bias, 4).tensor(), 3, true));
  return elementwise({tensors: (value, peak) => where(tf.equal(peak, -Infinity), 0, value)}, x, peaks);
}

function reachOf(size = -1): number {
  check(size >= -1, () => `its window size is ${size}`);
  return size < 0 ? Infinity : size;
}

/** A distance that follows sizes may, and a guard on it would cost a second recording. */
function mayExceed(distance: Dim, reach: number): boolean {
  return typeof distance === 'number' ? distance > reach : reach < Infinity;
}

export const Attention: Operator = node => {
  node.ignore('softmax_precision');
  const [queryHeads, keyHeads] = [node.int('q_num_heads'), node.int('kv_num_heads')];
  const [scale, cap, stage] = [node.float('scale'), node.float('softcap'), node.int('qk_matmul_output_mode') ?? 0];
  const before = reachOf(node.int('left_window_size'));
  const after = Math.min(reachOf(node.int('right_window_size')), node.flag('is_causal') ? 0 : Infinity);
  const [givesScores, pastTypes] = [node.hasOutput(3), node.inputTypes.slice(4)];
  check(stage >= 0 && stage <= STAGE_OF_WEIGHTS, () => `its qk_matmul_output_mode is ${stage}`);
  check(!node.hasInput(4) || !node.hasInput(6), () => 'it has both past_key and nonpad_kv_seqlen');

  const headsOf = (queries: OnnxValue, keys: OnnxValue, values: OnnxValue): Heads => queries.rank !== 3 ? {queries, keys, values} : {
    queries: splitHeads(queries, required(queryHeads, 'q_num_heads')),
    keys: splitHeads(keys, required(keyHeads, 'kv_num_heads')),
    values: splitHeads(values, required(keyHeads, 'kv_num_heads')),
  };

  return (q, k, v, mask?: OnnxValue, pastKeys?: OnnxValue, pastValues?: OnnxValue, lengths?: OnnxValue) => {
    const added = headsOf(q, k, v);
    scoreShapeOf(added);
    const heads = withPast(added, pastTypes, pastKeys, pastValues);
    const shape = scoreShapeOf(heads);
    const [batch, , queries, keys] = shape;
    const parts = mask === undefined ? [] : [maskBias(mask, shape)];
    const addedKeys = added.keys.dims[2];
    const past = subtract(keys, addedKeys);
    const resultsWith = (output: OnnxValue): OnnxValue[] => [q.rank === 3 ? joinHeads(output) : output, heads.keys, heads.values];
    const isOnlyCausal = after === 0 && !mask && !lengths && !givesScores && equal(queries, addedKeys);
    if (isOnlyCausal) return resultsWith(attendCausally(heads, {scale, cap, biases: []}, {window: before + 1}));
    if (lengths !== undefined) {
      check(sameDims(lengths.dims, [batch]), () => `its nonpad_kv_seqlen has the shape ${shapeText(lengths.dims)}, not [${batch}]`);
      const outOfRange = (length: number, _: number, most: number): string => `its nonpad_kv_seqlen has ${length}, for ${most} keys`;
      const ends = withRank(inRange(lengths, [[0, keys]], outOfRange), 4, 'after');
      parts.push(biasWhere(tf.less, -Infinity, positionsAlong(3, keys, 4), ends));
      const offsets = elementwise(SUM, ends, integers([subtract(0, queries)], []));
      if (Math.min(before, after) < Infinity) parts.push(windowBias(shape, offsets, before, after));
    } else if (mayExceed(subtract(add(past, queries), 1), before) || mayExceed(subtract(addedKeys, 1), after)) {
      parts.push(windowBias(shape, integers([past], []), before, after));
    }
    const biases = parts.length > 0 ? [parts.reduce((a, b) => elementwise(SUM, a, b))] : [];
    const {output, stages} = attend(heads, {scale, cap, biases});
    const mayBeBlind = !equal(productOf(shape), 0) && (mask !== undefined || lengths !== undefined ||
        (biases.length > 0 && mayExceed(subtract(queries, addedKeys), before)));
    const guarded = (x: OnnxValue): OnnxValue => mayBeBlind ? zeroedWhereBlind(x, biases[0]) : x;
    const results = resultsWith(guarded(output));
    return givesScores ? [...results, stage === STAGE_OF_WEIGHTS ? guarded(stages[stage]) : stages[stage]] : results;
  };
};
