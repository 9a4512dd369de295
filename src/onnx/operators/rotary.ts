/** Rotary position embedding, of the standard and of com.microsoft. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import type {Sections} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {atMost, type Dim, type Dims, equal, multiply, sameDims, subtract} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {type GraphNode, required} from '../lowering/graph_node';
import {inRange} from '../values/assertions';
import {ownKernel} from '../values/own_kernel';
import {broadcastTo, reshape} from '../values/rearrange';
import {dimsOf, isEmpty, rangeTensor, scalarTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import type {Operator, Operators} from './operator';

/** Each is [positions, pairs]. */
export interface Angles {
  readonly cos: tf.Tensor;
  readonly sin: tf.Tensor;
  /** Set where each token has three positions. */
  readonly sections?: Sections;
}

export function assertAnglesFit(cos: OnnxValue, sin: OnnxValue, headSize: Dim, rank = 2): void {
  check(cos.rank === rank && sameDims(cos.dims, sin.dims), () =>
      `its cosines and sines must have one shape of rank ${rank}, not ${shapeText(cos.dims)} and ${shapeText(sin.dims)}`);
  const pairs = pinned(cos.dims[rank - 1]);
  check(pairs > 0 && atMost(pairs * 2, headSize), () => `its ${pairs} angles do not fit heads of size ${headSize}`);
}

/** Positions from each of which on the table has `count` rows. */
export function checkedPositions({dims: [rows]}: OnnxValue, positions: OnnxValue, count: Dim = 1): OnnxValue {
  return inRange(positions, [[0, subtract(rows, count)]], (position, _, last) =>
      `the position ${position} is outside its angles, which allow 0 to ${last}`);
}

/** Which of a token's three positions a pair takes. */
function sectionOf(pair: number, {counts, takeTurns}: Sections): number {
  if (takeTurns) return Math.floor(pair / 3) < counts[pair % 3] ? pair % 3 : 0;
  return Number(pair >= counts[0]) + Number(pair >= counts[0] + counts[1]);
}

/** A row of the table for each token. */
function anglesAt(table: tf.Tensor, rows: tf.Tensor, pairs: number, sections?: Sections): tf.Tensor {
  const gathered = tf.gather(table, rows);
  if (sections === undefined) return gathered;
  const taken = tf.tensor1d(range(pairs).map(pair => sectionOf(pair, sections)), 'int32');
  return tf.unstack(gathered).reduce((others, own, section) => where(tf.equal(taken, section), own, others));
}

function composed(x: tf.Tensor, angles: Angles, positions: tf.Tensor, isInterleaved: boolean): tf.Tensor {
  const [batch, outer, tokens, inner, headSize] = pinned(dimsOf(x));
  const pairs = pinned(dimsOf(angles.cos)[1]);
  const rows = positions.rank > 1 ? positions : tf.add(tf.reshape(positions, [batch, 1]), tf.range(0, tokens, 1, 'int32'));
  const [cos, sin] = [angles.cos, angles.sin].map(table =>
      tf.reshape(anglesAt(table, rows, pairs, angles.sections), [batch, 1, tokens, 1, pairs]));
  const [turning, ...rest] = pairs * 2 === headSize ? [x] : tf.split(x, [pairs * 2, headSize - pairs * 2], 4);
  const [halves, axis] = isInterleaved ? [[-1, pairs, 2], 2] : [[-1, 2, pairs], 1];
  const [a, b] = tf.unstack(tf.reshape(turning, halves), axis).map(half => tf.reshape(half, [batch, outer, tokens, inner, pairs]));
  const turned = [tf.sub(tf.mul(a, cos), tf.mul(b, sin)), tf.add(tf.mul(a, sin), tf.mul(b, cos))];
  return tf.concat([tf.reshape(tf.stack(turned.map(half => tf.reshape(half, [-1, pairs])), axis),
      [batch, outer, tokens, inner, pairs * 2]), ...rest], 4);
}

/**
 * x is [batch, heads, tokens, heads, head size], where one of the two axes of heads has the size 1. `positions` is [batch, tokens], or
 * [batch] for the first token of each, or with sections [3, batch, tokens].
 */
export function rotated(x: tf.Tensor, angles: Angles, positions: tf.Tensor, isInterleaved: boolean): tf.Tensor {
  if (isEmpty(x)) return x;
  const {sections, ...tables} = angles;
  const attrs = {isInterleaved, sections} as unknown as tf.NamedAttrMap;
  return ownKernel('RotaryEmbedding', {x, ...tables, positions}, attrs) ?? composed(x, angles, positions, isInterleaved);
}

/** As `rotated` takes it. An input of rank 4 has its heads before its tokens, and one of rank 3 has them in its last axis. */
function splitShapeOf({dims, rank}: OnnxValue, heads: number): Dims {
  check(rank === 3 || rank === 4, () => `its input must have rank 3 or 4, not the shape ${shapeText(dims)}`);
  const width = pinned(dims[rank - 1]);
  if (rank === 4) return [dims[0], dims[1], dims[2], 1, width];
  check(Number.isInteger(heads) && heads > 0 && width % heads === 0, () => `its width ${width} is not made of ${heads} heads`);
  return [dims[0], 1, dims[1], heads, width / heads];
}

function embedded(x: OnnxValue, shape: Dims, [cos, sin]: OnnxValue[], positions: OnnxValue, width: number,
    isInterleaved: boolean, sections?: Sections): OnnxValue {
  assertAnglesFit(cos, sin, shape[4]);
  check(pinned(cos.dims[1]) * 2 === (width || shape[4]), () => `it turns ${width || shape[4]} elements, and has ${cos.dims[1]} angles`);
  const checked = checkedPositions(cos, positions, positions.rank === 1 ? shape[2] : 1);
  const result = rotated(reshape(x, shape).tensor(), {cos: cos.tensor(), sin: sin.tensor(), sections}, checked.tensor(), isInterleaved);
  return reshape(OnnxValue.of(result), x.dims);
}

function isForTokens({dims}: OnnxValue, batch: Dim, tokens: Dim): boolean {
  return (dims[0] === 1 || equal(dims[0], batch) || equal(dims[0], 1)) && equal(dims[1], tokens);
}

export function positionsOfTokens(ids: OnnxValue, batch: Dim, tokens: Dim): OnnxValue {
  check(ids.rank === 2 && isForTokens(ids, batch, tokens), () =>
      `its position_ids must have the shape ${shapeText([batch, tokens])}, not ${shapeText(ids.dims)}`);
  return broadcastTo(ids, [batch, tokens]);
}

/** The operators of com.microsoft differ in their positions, which `positionsOf` makes as `rotated` takes them. */
function microsoftRotary(
    node: GraphNode, positionsOf: (ids: OnnxValue, batch: Dim, tokens: Dim) => OnnxValue, sections?: Sections): ReturnType<Operator> {
  const [isInterleaved, heads, width] = [node.flag('interleaved'), node.int('num_heads') ?? 0, node.int('rotary_embedding_dim') ?? 0];
  checkSupported(!node.flag('is_packed_batching'), () => 'is_packed_batching is not supported');
  checkSupported((node.float('scale') ?? 1) === 1, () => 'a scale other than 1 is not supported');
  check(width === 0 || heads > 0, () => 'with a rotary_embedding_dim it needs num_heads');
  return (x, ids, cos, sin) => {
    const pairs = pinned(cos.dims[1]);
    const shape = splitShapeOf(x, heads || pinned(x.dims[x.rank - 1]) / (pairs * 2));
    check(sections === undefined || sections.counts.reduce((sum, count) => sum + count) === pairs, () =>
        `its mrope_section [${sections?.counts.join(', ')}] does not add up to its ${pairs} angles`);
    return embedded(x, shape, [cos, sin], positionsOf(ids, shape[0], shape[2]), width, isInterleaved, sections);
  };
}

export const ROTARY: Operators = {
  'RotaryEmbedding': node => {
    const [isInterleaved, heads, width] = [node.flag('interleaved'), node.int('num_heads') ?? 0, node.int('rotary_embedding_dim') ?? 0];
    return (x, cos, sin, ids?: OnnxValue) => {
      const shape = splitShapeOf(x, heads);
      const [batch, , tokens, , headSize] = shape;
      if (ids !== undefined) return embedded(x, shape, [cos, sin], positionsOfTokens(ids, batch, tokens), width, isInterleaved);
      assertAnglesFit(cos, sin, headSize, 3);
      check(isForTokens(cos, batch, tokens), () =>
          `its angles of shape ${shapeText(cos.dims)} are not for a batch of ${batch} with ${tokens} tokens`);
      const tables = [cos, sin].map(table => reshape(table, [multiply(table.dims[0], tokens), table.dims[2]]));
      const firsts = tf.mul(rangeTensor(batch), scalarTensor(equal(cos.dims[0], batch) ? tokens : 0, 'int32'));
      return embedded(x, shape, tables, OnnxValue.of(firsts), width, isInterleaved);
    };
  },
  'com.microsoft.RotaryEmbedding': node => microsoftRotary(node, (ids, batch, tokens) =>
      ids.rank < 2 && equal(ids.count, 1) ? broadcastTo(ids, [batch]) : positionsOfTokens(ids, batch, tokens)),
  'com.microsoft.MRotaryEmbedding': node => {
    const [counts, layout] = [required(node.ints('mrope_section'), 'mrope_section'), node.int('mrope_layout') ?? 0];
    check(counts.length === 3 && counts.every(count => count >= 0), () => `its mrope_section [${counts.join(', ')}] is not three counts`);
    check(layout === 0 || layout === 1, () => `its mrope_layout is ${layout}`);
    return microsoftRotary(node, (ids, batch, tokens) => {
      check(sameDims(ids.dims, [3, batch, tokens]), () =>
          `its position_ids must have the shape ${shapeText([3, batch, tokens])}, not ${shapeText(ids.dims)}`);
      return ids;
    }, {counts, takeTurns: layout === 1});
  },
};
