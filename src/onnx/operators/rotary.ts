/** Rotary position embedding, of the standard and of com.microsoft. */
import * as tf from '@tensorflow/tfjs-core';
import {sameNumbers} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {inRange} from '../guards';
import type {Operators} from '../operator';
import {ownKernel} from '../own_kernel';
import {broadcastTo, gather, reshape} from '../rearrange';
import {OnnxValue} from '../value';

/** Each is [positions, pairs]. */
export interface Angles {
  readonly cos: tf.Tensor;
  readonly sin: tf.Tensor;
}

export function assertAnglesFit(cos: OnnxValue, sin: OnnxValue, headSize: number, rank = 2): void {
  check(cos.rank === rank && sameNumbers(cos.shape, sin.shape), () =>
      `its cosines and sines must have one shape of rank ${rank}, not ${shapeText(cos.shape)} and ${shapeText(sin.shape)}`);
  const pairs = cos.shape[rank - 1];
  check(pairs > 0 && pairs * 2 <= headSize, () => `its ${pairs} angles do not fit heads of size ${headSize}`);
}

/** Positions from each of which on the table has `count` rows. */
export function checkedPositions({shape: [rows]}: OnnxValue, positions: OnnxValue, count = 1): OnnxValue {
  return inRange(positions, [[0, rows - count]], (position, _, last) =>
      `the position ${position} is outside its angles, which allow 0 to ${last}`);
}

function composed(x: tf.Tensor, angles: Angles, positions: tf.Tensor, isInterleaved: boolean): tf.Tensor {
  const [texts, outer, tokens, inner, headSize] = x.shape;
  const pairs = angles.cos.shape[1] as number;
  const rows = positions.rank === 2 ? positions : tf.add(tf.reshape(positions, [texts, 1]), tf.range(0, tokens, 1, 'int32'));
  const [cos, sin] = [angles.cos, angles.sin].map(table => tf.reshape(tf.gather(table, rows), [texts, 1, tokens, 1, pairs]));
  const [turning, ...rest] = pairs * 2 === headSize ? [x] : tf.split(x, [pairs * 2, headSize - pairs * 2], 4);
  const [halves, axis] = isInterleaved ? [[-1, pairs, 2], 2] : [[-1, 2, pairs], 1];
  const [a, b] = tf.unstack(tf.reshape(turning, halves), axis).map(half => tf.reshape(half, [texts, outer, tokens, inner, pairs]));
  const turned = [tf.sub(tf.mul(a, cos), tf.mul(b, sin)), tf.add(tf.mul(a, sin), tf.mul(b, cos))];
  return tf.concat([tf.reshape(tf.stack(turned.map(half => tf.reshape(half, [-1, pairs])), axis), turning.shape), ...rest], 4);
}

/**
 * x is [texts, heads, tokens, heads, head size], where one of the two axes of heads has the size 1. `positions` is [texts, tokens], or
 * [texts] for the first token of each.
 */
export function rotated(x: tf.Tensor, angles: Angles, positions: tf.Tensor, isInterleaved: boolean): tf.Tensor {
  if (x.size === 0) return x;
  return ownKernel('RotaryEmbedding', {x, ...angles, positions}, {isInterleaved}) ?? composed(x, angles, positions, isInterleaved);
}

/** As `rotated` takes it. An input of rank 4 has its heads before its tokens, and one of rank 3 has them in its last axis. */
function splitShapeOf(x: OnnxValue, heads: number): number[] {
  check(x.rank === 3 || x.rank === 4, () => `its input must have rank 3 or 4, not the shape ${shapeText(x.shape)}`);
  if (x.rank === 4) return [x.shape[0], x.shape[1], x.shape[2], 1, x.shape[3]];
  check(Number.isInteger(heads) && heads > 0 && x.shape[2] % heads === 0, () => `its width ${x.shape[2]} is not made of ${heads} heads`);
  return [x.shape[0], 1, x.shape[1], heads, x.shape[2] / heads];
}

function embedded(
    x: OnnxValue, shape: number[], [cos, sin]: OnnxValue[], positions: OnnxValue, width: number, isInterleaved: boolean): OnnxValue {
  assertAnglesFit(cos, sin, shape[4]);
  check(cos.shape[1] * 2 === (width || shape[4]), () => `it turns ${width || shape[4]} elements, and has ${cos.shape[1]} angles`);
  const checked = checkedPositions(cos, positions, positions.rank === 1 ? shape[2] : 1);
  const result = rotated(reshape(x, shape).tensor(), {cos: cos.tensor(), sin: sin.tensor()}, checked.tensor(), isInterleaved);
  return reshape(OnnxValue.of(result), x.shape);
}

export function positionsOfTokens(ids: OnnxValue, texts: number, tokens: number): OnnxValue {
  check(ids.rank === 2 && [1, texts].includes(ids.shape[0]) && ids.shape[1] === tokens, () =>
      `its position_ids must have the shape ${shapeText([texts, tokens])}, not ${shapeText(ids.shape)}`);
  return broadcastTo(ids, [texts, tokens]);
}

/** A table with a row for each text of one token. */
export function anglesAt(table: OnnxValue, ids: OnnxValue): OnnxValue {
  return gather(table, reshape(checkedPositions(table, ids), [ids.size]), 0);
}

export const ROTARY: Operators = {
  'RotaryEmbedding': node => {
    const [isInterleaved, heads, width] = [node.flag('interleaved'), node.int('num_heads') ?? 0, node.int('rotary_embedding_dim') ?? 0];
    return (x, cos, sin, ids?: OnnxValue) => {
      const shape = splitShapeOf(x, heads);
      const [texts, , tokens, , headSize] = shape;
      if (ids !== undefined) return embedded(x, shape, [cos, sin], positionsOfTokens(ids, texts, tokens), width, isInterleaved);
      assertAnglesFit(cos, sin, headSize, 3);
      check([1, texts].includes(cos.shape[0]) && cos.shape[1] === tokens, () =>
          `its angles of shape ${shapeText(cos.shape)} are not for ${texts} texts of ${tokens} tokens`);
      const tables = [cos, sin].map(table => reshape(table, [table.shape[0] * tokens, table.shape[2]]));
      const firsts = tf.mul(tf.range(0, texts, 1, 'int32'), tf.scalar(cos.shape[0] > 1 ? tokens : 0, 'int32'));
      return embedded(x, shape, tables, OnnxValue.of(firsts), width, isInterleaved);
    };
  },
  'com.microsoft.RotaryEmbedding': node => {
    const [isInterleaved, heads, width] = [node.flag('interleaved'), node.int('num_heads') ?? 0, node.int('rotary_embedding_dim') ?? 0];
    check(!node.flag('is_packed_batching'), () => 'is_packed_batching is not supported');
    check((node.float('scale') ?? 1) === 1, () => 'a scale other than 1 is not supported');
    check(width === 0 || heads > 0, () => 'with a rotary_embedding_dim it needs num_heads');
    return (x, ids, cos, sin) => {
      const shape = splitShapeOf(x, heads || x.shape[2] / (cos.shape[1] * 2));
      const [texts, , tokens] = shape;
      const isOffset = ids.rank < 2 && ids.size === 1;
      const positions = isOffset ? broadcastTo(ids, [texts]) : positionsOfTokens(ids, texts, tokens);
      return embedded(x, shape, [cos, sin], positions, width, isInterleaved);
    };
  },
};
