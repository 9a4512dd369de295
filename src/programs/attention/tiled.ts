/**
 * Attention for many queries. A workgroup takes a tile of queries through the keys, 64 at a time, and keeps a running softmax:
 * when a larger logit turns up, the sums so far are scaled down to match. Its threads are 8 rows of 16. Each has a few
 * queries, and of those, four logits in each tile of keys and every sixteenth quad of the result.
 */
import {ceilDiv, range} from '../../arithmetic';
import {placeInGrid, together} from '../../wgsl/loops';
import {unroll, type Width} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, type LoadFusion, type Triple} from '../program';
import {type Attention, AttentionProgram, fetchedQuad, quadLoader} from './attention';

export const TILED_THREADS = 128;
export const TILE_KEYS = 64;
export const ACROSS = 16;
export const DOWN = TILED_THREADS / ACROSS;
/** A line of staged keys has a quad for each thread of a row. An odd pitch spreads the writes over the banks. */
export const KEY_PITCH = ACROSS + 1;

export interface TiledAttentionConfig {
  readonly queriesPerThread: number;
  /** How much is in shared memory at once: quads of the head of each query and key, and keys of V. Powers of two. */
  readonly stagedQuads: number;
  readonly stagedKeys: number;
  readonly splits: number;
  /** 4 where the keys are sure to be a multiple of four, so that masks load as vectors. */
  readonly width: Width;
  readonly loadFusion: LoadFusion;
  /** For the program of lean.ts. */
  readonly isLean?: true;
  /** Only for that one: two workgroups work out the same weights, and each sums half of the values. */
  readonly halvesValues?: true;
}

/** How many quads of the result a thread sums for each of its queries. */
export function sumQuadsOf({valueSize}: Attention): number {
  return ceilDiv(valueSize, 4 * ACROSS);
}

/** One area is used in turn for Q and K, and for the weights and V. */
function sharedQuads({valueSize}: Attention, {queriesPerThread, stagedQuads, stagedKeys}: TiledAttentionConfig): number {
  const queries = queriesPerThread * DOWN;
  return Math.max((queries + 4 * KEY_PITCH) * stagedQuads, queries * ACROSS + stagedKeys * ceilDiv(valueSize, 4));
}

export function tiledAttentionBytes(attention: Attention, config: TiledAttentionConfig): number {
  return sharedQuads(attention, config) * 16 + config.queriesPerThread * TILED_THREADS * 4 + (attention.skipsMasked ? 48 : 0);
}

export function quadOf(component: (j: number) => string): string {
  return `vec4(${unroll(4, component, ', ')})`;
}

/** Two adjacent rows of threads read their lines of `count` quads together. The odd one has them swapped in pairs, so in other banks. */
function swapped(quad: string, row: string, count: number): string {
  return count > 1 ? `((${quad}) ^ (${row} % 2u))` : quad;
}

export class TiledAttentionProgram extends AttentionProgram {
  constructor(attention: Attention, protected readonly config: TiledAttentionConfig) {
    super(attention, config.splits);
  }

  override get workgroupSize(): Triple {
    return [TILED_THREADS, 1, 1];
  }

  override get loadFusion(): LoadFusion {
    return this.config.loadFusion;
  }

  get dispatch(): Triple {
    const {queries, batches, causality} = this.attention;
    const tiles = ceilDiv(queries, this.config.queriesPerThread * DOWN);
    const parts = this.splits * (this.config.halvesValues ? 2 : 1);
    return causality ? [batches, parts, tiles] : [tiles, parts, batches];
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), ...this.splitUniforms(this.config.queriesPerThread * DOWN, TILE_KEYS)};
  }

  /** Where the part of the shared area starts that follows the weights. */
  private get afterWeights(): number {
    return this.config.queriesPerThread * TILED_THREADS;
  }

  /** Of the result's row, how many a workgroup has. */
  protected get valueQuads(): number {
    return ceilDiv(this.attention.valueSize, this.config.halvesValues ? 8 : 4);
  }

  protected get columns(): number {
    return ceilDiv(this.valueQuads, ACROSS);
  }

  /** From u32 code for one of the workgroup's quads, i32 code for its place in the row. */
  protected valueQuad(own: string): string {
    return this.config.halvesValues ? `place.y % 2 * ${this.valueQuads} + i32(${own})` : `i32(${own})`;
  }

  getUserCode(): string {
    return codeOfTwin(new TiledAttentionProgram(this.withoutSizes, this.config));
  }

  writeCode(): string {
    const {queriesPerThread, width} = this.config;
    const {headSize, valueSize, causality} = this.attention;
    // The last queries see the most keys. They start first, so that the device does not end by waiting for a few of them.
    const group = causality ? `vec3((uniforms.queries - 1) / ${queriesPerThread * DOWN} - place.z, place.yx)` : 'place';
    return `${this.sharedCode(width)}
${quadLoader('Q', headSize)}
${quadLoader('K', headSize)}
${quadLoader('V', valueSize)}
${this.areaCode}
var<workgroup> ofThreads: array<f32, ${queriesPerThread * TILED_THREADS}>;
${this.attention.skipsMasked ? this.skippingCode() : ''}
fn main(place: vec3<i32>, local: i32) {
  let group = ${group}${this.config.halvesValues ? ' / vec3(1, 2, 1)' : ''};
  let firstQuery = group.x * ${queriesPerThread * DOWN};
  ${this.placesCode('u32(local)')}
  let firstRow = group.z * uniforms.queries;
  let firstRows = firstRowsOf(group.z);
  let start = (keysSeenBy(group.z, firstQuery).x & ~3) + group.y * uniforms.keysPerSplit;
  let end = min(start + uniforms.keysPerSplit, ${this.attention.causality ?
      `min((keysSeenBy(group.z, firstQuery + ${queriesPerThread * DOWN - 1}).y + 3) & ~3, uniforms.keys)` : 'uniforms.keys'});
  ${this.startCode()}
  ${this.eachQuery(i => unroll(this.columns, c => `var sum${i}_${c}: vec4<f32>;`, ' '))}
  for (var tile = start; tile < end; tile += ${TILE_KEYS}) {
    ${this.attention.skipsMasked ? `var least = ${this.largestOf(0)};
    ${this.eachQuery(i => `least = min(least, ${this.largestOf(i)});`)}
    if (isHidden(firstRow, firstRows, firstQuery, tile, end, lane, least)) { continue; }` : ''}
    ${this.productCode()}
    let firstKey = tile + i32(x) * 4;
    let keys = firstKey + vec4(0, 1, 2, 3);
    ${this.weightCode()}
    ${this.valueCode()}
  }
  ${this.resultCode()}
}`;
  }

  protected startCode(): string {
    return this.eachQuery(i => `var largest${i} = LEAST; var total${i} = 0.0;`);
  }

  /** A query's largest logit so far. */
  protected largestOf(query: number): string {
    return `largest${query}`;
  }

  protected resultCode(): string {
    return `${this.eachQuery(i => `ofThreads[${this.placeOf(i)} + x] = total${i};`)}
  workgroupBarrier();
  ${this.eachQuery(i => this.storeQuery(i, other => `ofThreads[${this.placeOf(i)} + ${other}]`,
      unroll(this.columns, c => this.storeQuad(i, `${c * ACROSS}u`, `sum${i}_${c}`), ' ')))}`;
  }

  /** For the `query` and `largest` with this suffix. `totalOf` reads the total weight that a thread of the row has found. */
  protected storeQuery(i: number|'', totalOf: (thread: string) => string, storeQuads: string): string {
    return `if (query${i} < uniforms.queries) {
    var total = 0.0;
    ${this.acrossRow(other => `total += ${totalOf(other)};`)}
    ${storeQuads}
    if (${this.valueQuad('x')} == 0) { storeTotal(firstRow + query${i}, group.y, largest${i}, total); }
  }`;
  }

  protected storeQuad(i: number|'', offset: string, sums: string): string {
    const [quad, all] = [this.valueQuad(`x + ${offset}`), ceilDiv(this.attention.valueSize, 4)];
    return `if (x + ${offset} < ${this.valueQuads}u${this.config.halvesValues ? ` && ${quad} < ${all}` : ''}) {
      storeSums(firstRow + query${i}, group.y, ${quad}, ${sums}, largest${i}, total);
    }`;
  }

  protected get gridCode(): string {
    return placeInGrid(ACROSS, DOWN);
  }

  /** Declares where a thread is in the workgroup, and which queries it has. */
  protected placesCode(thread: string): string {
    return `let lane = ${thread} % ${TILED_THREADS}u;
  ${this.gridCode}
  ${this.eachQuery(i => `let query${i} = firstQuery + i32(y) * ${this.config.queriesPerThread} + ${i};`)}`;
  }

  protected eachQuery(code: (i: number) => string): string {
    return unroll(this.config.queriesPerThread, code, '\n    ');
  }

  /** Where the sixteen items start that the threads of a row have for one of their queries. */
  protected placeOf(query: number|string): string {
    return `(y * ${this.config.queriesPerThread}u + ${typeof query === 'number' ? `${query}u` : query}) * ${ACROSS}u`;
  }

  protected get areaCode(): string {
    return `var<workgroup> area: array<vec4<f32>, ${sharedQuads(this.attention, this.config)}>;`;
  }

  /** Runs `body` for each thread of a row. */
  protected acrossRow(body: (other: string) => string): string {
    return `for (var other = 0u; other < ${ACROSS}u; other++) { ${body('other')} }`;
  }

  /**
   * Declares `isHidden`, which says that no key of a tile can weigh anything, whatever the mask is made of. The largest element
   * of the tile's Q, K and V bounds its scores. Each logit lies between those of the two bounds, and both must vanish beside
   * what the maximum of a thread's own query is known to reach: `least`, or the logit of the first key, which is all that a later
   * split knows. So skipping the tile changes no result, and hides no NaN.
   */
  private skippingCode(): string {
    const {headSize, valueSize} = this.attention;
    const {queriesPerThread, width} = this.config;
    const queries = queriesPerThread * DOWN;
    const measure = (name: string, rows: number, size: number, row: string): string =>
      `for (var item = i32(lane); item < ${rows * ceilDiv(size, 4)}; item += ${TILED_THREADS}) {
    let at = divMod(item, ${ceilDiv(size, 4)});
    peaks = max(peaks, bitcast<vec4<u32>>(quadOf${name}(${row}, at.y)) & vec4(0x7fffffffu));
  }`;
    return `var<workgroup> peak: atomic<u32>;
var<workgroup> shows: atomic<u32>;
var<workgroup> verdict: u32;
fn logitsAt(score: f32, firstRow: i32, query: i32, key: i32, end: i32) -> vec4<f32> {
  let index = (firstRow + min(query, uniforms.queries - 1)) * uniforms.keys + min(key, end - ${width});
  return vec4(logitOf(${width === 4 ? 'vec4(score)' : 'score'}, index));
}
fn isHidden(firstRow: i32, firstRows: vec2<i32>, firstQuery: i32, tile: i32, end: i32, lane: u32, least: f32) -> bool {
  // A causal mask hides this corner last. Most tiles that are needed stop here, before any barrier.
  if (finiteOf(logitsAt(0.0, firstRow, firstQuery + ${queries - 1}, tile, end).x) > -1000.0) { return false; }
  if (lane == 0) { atomicStore(&peak, 0u); atomicStore(&shows, 0u); }
  workgroupBarrier();
  var peaks = vec4(0u);
  ${measure('Q', queries, headSize, 'firstRow + min(firstQuery + at.x, uniforms.queries - 1)')}
  ${measure('K', TILE_KEYS + 1, headSize, `firstRows.x + select(min(tile + at.x, end - 1), 0, at.x == ${TILE_KEYS})`)}
  ${measure('V', TILE_KEYS, valueSize, 'firstRows.y + min(tile + at.x, end - 1)')}
  atomicMax(&peak, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  workgroupBarrier();
  let bits = min(atomicLoad(&peak), bitcast<u32>(0x1p30f));
  let bound = bitcast<f32>(bits) * bitcast<f32>(bits) * ${headSize + 1}.0;
  var weighs = bits == bitcast<u32>(0x1p30f);
  ${this.gridCode}
  for (var own = 0; own < ${queriesPerThread}; own++) {
    let query = firstQuery + i32(y) * ${queriesPerThread} + own;
    var ofFirstKey = -LEAST;
    // Each pair of items takes both bounds. The first pair is for the first key of all.
    for (var item = 0; item < ${2 + 8 / width}; item++) {
      let key = select(tile + i32(x) * 4 + (item / 2 - 1) * ${width}, 0, item < 2);
      let logits = logitsAt(select(bound, -bound, item % 2 == 0), firstRow, query, key, end);
      if (item < 2) {
        ofFirstKey = min(ofFirstKey, finiteOf(logits.x));
        continue;
      }
      for (var j = 0; j < ${width}; j++) {
        weighs |= magnitudeBits(weightOf(logits[j], max(max(least, ofFirstKey), finiteOf(logits[j])))) != 0u;
      }
    }
  }
  if (weighs) { atomicStore(&shows, 1u); }
  workgroupBarrier();
  if (lane == 0) { verdict = atomicLoad(&shows); }
  return workgroupUniformLoad(&verdict) == 0u;
}`;
  }

  /** Leaves the thread's four products for each query in `score`. Queries and keys past the end repeat the last. */
  protected productCode(): string {
    const {queriesPerThread, stagedQuads: quads} = this.config;
    const queryQuads = queriesPerThread * DOWN * quads;
    // K is turned as it is staged, so that a quad has one element of a thread's four keys. A sum then always meets the same lane of it.
    const keysAt = (d: number, quad: string, four: string): string =>
        `area[${queryQuads + d * quads * KEY_PITCH}u + (${quad}) * ${KEY_PITCH}u + ${four}]`;
    const keys = range(4).map(j => fetchedQuad('K', this.attention.headSize, `fetched${j}`,
        `firstRows.x + min(tile + i32(item / ${quads}u) * 4 + ${j}, end - 1)`, `firstQuad + i32(item % ${quads}u)`));
    const stageK = `${keys.map(([fetch]) => fetch).join('\n        ')}
        ${unroll(4, j => `let k${j} = ${keys[j][1]};`, '\n        ')}
        ${unroll(4, d => `${keysAt(d, `item % ${quads}u`, `item / ${quads}u`)} = ${quadOf(j => `k${j}[${d}]`)};`, '\n        ')}`;
    return `${this.eachQuery(i => `var score${i} = vec4(0.0);`)}
    for (var firstQuad = 0; firstQuad < ${ceilDiv(this.attention.headSize, 4)}; firstQuad += ${quads}) {
      ${together(queryQuads, TILED_THREADS, `area[${swapped('item', `item / ${queriesPerThread * quads}u`, quads)}] =
        quadOfQ(firstRow + min(firstQuery + i32(item / ${quads}u), uniforms.queries - 1), firstQuad + i32(item % ${quads}u));`)}
      ${together(ACROSS * quads, TILED_THREADS, stageK)}
      workgroupBarrier();
      for (var quad = 0u; quad < ${quads}u; quad++) {
        ${unroll(4, d => `let k${d} = ${keysAt(d, 'quad', 'x')};`, ' ')}
        ${this.eachQuery(i => `{ let q = area[(y * ${queriesPerThread}u + ${i}u) * ${quads}u + ${swapped('quad', 'y', quads)}]; ${
            unroll(4, d => `score${i} += q[${d}] * k${d};`, ' ')} }`)}
      }
      workgroupBarrier();
    }`;
  }

  /**
   * From `score` and `query`, declares `logit` and `isKey` for the thread's four `keys`, all with this suffix. It leaves their largest
   * finite logit at `place` in `ofThreads`.
   */
  protected logitsCode(i: number|'', place: string): string {
    const base = `(firstRow + min(query${i}, uniforms.queries - 1)) * uniforms.keys`;
    const logits = this.config.width === 4 ? `logitOf(score${i}, ${base} + min(firstKey, end - 4))` :
        quadOf(j => `logitOf(score${i}[${j}], ${base} + min(firstKey + ${j}, end - 1))`);
    return `let logit${i} = ${logits};
    ${this.attention.causality ? `let seen${i} = keysSeenBy(group.z, query${i});
    let isKey${i} = (keys >= vec4(seen${i}.x)) & (keys < vec4(min(seen${i}.y, end)));` : `let isKey${i} = keys < vec4(end);`}
    { let finite = select(vec4(LEAST), ${quadOf(j => `finiteOf(logit${i}[${j}])`)}, isKey${i});
      ofThreads[${place} + x] = max(max(finite.x, finite.y), max(finite.z, finite.w)); }`;
  }

  /** Turns the products into weights in the shared area, and scales the sums so far. */
  protected weightCode(): string {
    return `${this.eachQuery(i => this.logitsCode(i, this.placeOf(i)))}
    workgroupBarrier();
    ${this.eachQuery(i => `{
      var largest = largest${i};
      ${this.acrossRow(other => `largest = max(largest, ofThreads[${this.placeOf(i)} + ${other}]);`)}
      let scale = decay(largest${i}, largest);
      let weights = select(vec4(0.0), ${quadOf(j => `weightOf(logit${i}[${j}], largest)`)}, isKey${i});
      area[${this.placeOf(i)} + ${swapped('x', 'y', ACROSS)}] = weights;
      largest${i} = largest;
      total${i} = total${i} * scale + (weights.x + weights.y) + (weights.z + weights.w);
      ${unroll(this.columns, c => `sum${i}_${c} *= scale;`, ' ')}
    }`)}`;
  }

  protected valueCode(): string {
    const {stagedKeys} = this.config;
    const quads = ceilDiv(this.attention.valueSize, 4);
    const valueAt = (j: number, c: number): string =>
        `area[${this.afterWeights}u + (four * 4u + ${j}u) * ${quads}u + min(x + ${c * ACROSS}u, ${quads - 1}u)]`;
    // Each thread starts all its loads before it writes one to the shared area.
    const staged = range(ceilDiv(stagedKeys * quads, TILED_THREADS)).map(i => {
      const item = `(lane + ${i * TILED_THREADS}u)`;
      const key = `tile + i32(first + ${item} / ${quads}u)`;
      const [fetch, value] =
          fetchedQuad('V', this.attention.valueSize, `fetched${i}`, `firstRows.y + min(${key}, end - 1)`, `i32(${item} % ${quads}u)`);
      const write = `area[${this.afterWeights}u + ${item}] = select(vec4(0.0), ${value}, ${key} < end);`;
      return [fetch, (i + 1) * TILED_THREADS > stagedKeys * quads ? `if (${item} < ${stagedKeys * quads}u) { ${write} }` : write];
    });
    return `for (var first = 0u; first < ${TILE_KEYS}u && tile + i32(first) < end; first += ${stagedKeys}u) {
      ${[0, 1].flatMap(step => staged.map(steps => steps[step])).join('\n      ')}
      workgroupBarrier();
      for (var four = 0u; four < ${stagedKeys / 4}u; four++) {
        ${unroll(this.columns, c => unroll(4, j => `let v${j}_${c} = ${valueAt(j, c)};`, ' '), '\n        ')}
        ${this.eachQuery(i => `{ let w = area[${this.placeOf(i)} + ${swapped('first / 4u + four', 'y', ACROSS)}]; ${
            unroll(this.columns, c => unroll(4, j => `sum${i}_${c} += w[${j}] * v${j}_${c};`, ' '), ' ')} }`)}
      }
      workgroupBarrier();
    }`;
  }
}
