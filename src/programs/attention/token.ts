/**
 * All of one new token's attention: it turns the query and the key, appends the key and the value to a store, and attends to that.
 * The length and the capacity come from a buffer, so one dispatch serves every token of every text.
 *
 * A store has a scratch area, then the keys, then the values. The result is written into the scratch area, so the store is the
 * only output. A workgroup takes one head and one split of the keys, a key for each thread, with a running softmax.
 */
import {ceilPowerOfTwo} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {float, int, type Uniforms} from '../../wgsl/uniform_block';
import type {NamedArray, Triple, WebGPUProgram} from '../program';
import {normalized, partialSize, weighTogether, WEIGHTS, type ZeroedRows} from './attention';
import {type Rotation, rotationCode} from './rotary';

export const TOKEN_THREADS = 256;
/** Loads of values in flight for each thread. */
const UNROLL = 4;

export interface TokenAttention extends ZeroedRows {
  readonly texts: number;
  readonly heads: number;
  readonly kvHeads: number;
  /** A multiple of four, and at most TOKEN_THREADS. */
  readonly headSize: number;
  readonly rotation: Rotation;
  /** Whether the tables of angles have a row for each text, and not one for each position. */
  readonly hasOwnAngles: boolean;
  /** Zero for none. */
  readonly softcap: number;
  readonly scale: number;
  readonly window: number;
  /** The steps in the bias from one text, and from one head, to the next. Null without a bias. */
  readonly biasStrides: readonly number[]|null;
  /** With more than one, a MergeSplitsProgram must follow. */
  readonly splits: number;
  readonly scratchSize: number;
}

export class TokenAttentionProgram implements WebGPUProgram {
  readonly workgroupSize: Triple = [TOKEN_THREADS, 1, 1];
  readonly arrays: readonly NamedArray[] = [{name: 'cache', element: 'vec4<f32>', input: null}];
  readonly updatesLastInput = true;
  readonly loadFusion = 'any';

  constructor(private readonly token: TokenAttention) {}

  /** `sizes` has the new token's position, and the capacity of the store. */
  get variableNames(): string[] {
    const {rotation, biasStrides} = this.token;
    return ['q', 'k', 'v', 'sizes', ...rotation.pairs > 0 ? ['cos', 'sin'] : [], ...biasStrides === null ? [] : ['bias']];
  }

  get outputShape(): number[] {
    const {texts, heads, headSize, splits} = this.token;
    return [texts * heads, splits > 1 ? splits * partialSize(headSize) : headSize];
  }

  get dispatch(): Triple {
    return [this.token.texts * this.token.heads, this.token.splits, 1];
  }

  getUniforms(): Uniforms {
    const {texts, heads, kvHeads, scale, softcap, window, biasStrides, splits, scratchSize} = this.token;
    return {
      heads: int(heads), group: int(heads / kvHeads), kvRows: int(texts * kvHeads), scale: float(scale), softcap: float(softcap),
      window: int(window), biasStrides: int(...biasStrides ?? [0, 0]), splits: int(splits), scratch: int(scratchSize / 4),
    };
  }

  getUserCode(): string {
    const {headSize, rotation, hasOwnAngles, softcap, biasStrides} = this.token;
    const quads = headSize / 4;
    // For the values, the threads are `lanes` rows of `across`. A row takes every so many keys.
    const across = ceilPowerOfTwo(quads);
    const lanes = TOKEN_THREADS / across;
    return `${WEIGHTS}
${rotationCode('Q', rotation)}
${rotationCode('K', rotation)}
var<workgroup> fresh: array<f32, ${3 * headSize}>;
var<workgroup> weights: array<f32, ${TOKEN_THREADS}>;
var<workgroup> maxima: array<f32, 16>;
var<workgroup> sums: array<vec4<f32>, ${TOKEN_THREADS}>;
var<workgroup> totals: array<f32, ${lanes}>;
// Part 0 is the query, 1 the new key and 2 the new value.
fn freshQuad(part: i32, quad: i32) -> vec4<f32> {
  let at = part * ${headSize} + quad * 4;
  return vec4(fresh[at], fresh[at + 1], fresh[at + 2], fresh[at + 3]);
}
// Another workgroup may be writing the new row, so none reads it from the cache.
fn cachedQuad(part: i32, first: i32, key: i32, quad: i32, position: i32) -> vec4<f32> {
  return select(cache[first + min(key, position - 1) * ${quads} + quad], freshQuad(part, quad), key == position);
}
fn main(group: vec3<i32>, local: i32) {
  let row = group.x;
  let head = divMod(row, uniforms.heads);
  let kvRow = divMod(row, uniforms.group);
  let position = loadSizes(0);
  let pitch = loadSizes(1) * ${quads};
  let keys = uniforms.scratch + kvRow.x * pitch;
  let values = keys + uniforms.kvRows * pitch;
  if (local < ${headSize}) {
    let angles = ${hasOwnAngles ? 'head.x' : 'position'};
    fresh[local] = turnedQ(row * ${headSize}, local, angles);
    fresh[${headSize} + local] = turnedK(kvRow.x * ${headSize}, local, angles);
    fresh[${2 * headSize} + local] = loadV(kvRow.x * ${headSize} + local);
  }
  workgroupBarrier();
  if (local < ${quads} && kvRow.y == 0 && group.y == 0) {
    cache[keys + position * ${quads} + local] = freshQuad(1, local);
    cache[values + position * ${quads} + local] = freshQuad(2, local);
  }
  let oldest = max(position + 1 - uniforms.window, 0);
  let keysPerSplit = (position - oldest) / uniforms.splits + 1;
  let end = min(oldest + (group.y + 1) * keysPerSplit, position + 1);
  let lane = local / ${across};
  let quad = min(local % ${across}, ${quads - 1});
  var largest = LEAST;
  var sum = vec4(0.0);
  var total = 0.0;
  for (var start = oldest + group.y * keysPerSplit; start < end; start += ${TOKEN_THREADS}) {
    let count = min(${TOKEN_THREADS}, end - start);
    var logit = LEAST;
    if (local < count) {
      var products = vec4(0.0);
      for (var i = 0; i < ${quads}; i++) { products += freshQuad(0, i) * cachedQuad(1, keys, start + local, i, position); }
      logit = (products.x + products.y + products.z + products.w) * uniforms.scale;
      ${softcap > 0 ? 'logit = preciseTanh(logit / uniforms.softcap) * uniforms.softcap;' : ''}
      ${biasStrides === null ? '' : 'logit += loadBias(dot(head, uniforms.biasStrides) + start + local);'}
    }
    let earlier = largest;
    ${weighTogether(TOKEN_THREADS)}
    sum *= decay(earlier, largest);
    total *= decay(earlier, largest);
    for (var first = lane; first < count; first += ${lanes * UNROLL}) {
      ${unroll(UNROLL, i => `{
        let key = first + ${i * lanes};
        let weight = select(0.0, weights[min(key, ${TOKEN_THREADS - 1})], key < count);
        sum += weight * select(vec4(0.0), cachedQuad(2, values, start + key, quad, position), key < count);
        total += weight;
      }`, ' ')}
    }
    workgroupBarrier();
  }
  sums[local] = sum;
  if (local % ${across} == 0) { totals[lane] = total; }
  workgroupBarrier();
  if (local >= ${quads}) { return; }
  for (var other = 1; other < ${lanes}; other++) {
    sum += sums[other * ${across} + local];
    total += totals[other];
  }
  if (uniforms.splits == 1) {
    cache[row * ${quads} + local] = ${normalized('sum', 'total', this.token)};
    return;
  }
  let partial = (row * uniforms.splits + group.y) * ${partialSize(headSize) / 4};
  cache[partial + local] = sum;
  if (local == 0) { cache[partial + ${quads}] = vec4(largest, total, 0, 0); }
}`;
  }
}
