/**
 * Attention for many queries. A workgroup takes a tile of queries through the keys, 64 at a time, and keeps a running softmax:
 * when a larger logit turns up, the sums so far are scaled down to match. Its threads are 8 rows of 16. Each has a few
 * queries, and of those, four logits in each tile of keys and every sixteenth quad of the result.
 */
import {ceilDiv, range} from '../../arithmetic';
import {ownItems, pick, placeInGrid, rolled, ROLLED_UNIFORMS, together} from '../../wgsl/loops';
import {quadOf, unroll} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {BLOCK_PITCH, QUADS_PER_BLOCK, ROUNDED_BLOCK, roundingBesideSums, WORDS_PER_BLOCK} from '../packed/rounded_rows';
import {codeOfTwin, type LoadFusion, type Triple} from '../program';
import {type Attention, AttentionProgram, type Fetched, fetchedQuad, fetching, quadLoader} from './attention';
import {hiddenTilesCode} from './hidden_tiles';
import {ACROSS, DOWN, KEY_PITCH, sharedQuads, TILE_KEYS, TILED_THREADS, type TiledAttentionConfig} from './tiles';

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

  override get roundsResult(): boolean {
    return this.attention.rounding !== undefined && this.splits === 1 && !this.config.halvesValues;
  }

  get dispatch(): Triple {
    return this.gridOf(this.config.queriesPerThread * DOWN, this.splits * (this.config.halvesValues ? 2 : 1));
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), ...this.splitUniforms(this.config.queriesPerThread * DOWN, TILE_KEYS), ...ROLLED_UNIFORMS};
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
${this.attention.skipsMasked ? hiddenTilesCode(this.attention, this.config, this.gridCode, this.rowIn.bind(this)) : ''}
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
  ${this.totalsCode()}
  ${this.roundsResult ? this.roundedResultCode() : this.resultCode()}
}`;
  }

  protected startCode(): string {
    return this.eachQuery(i => `var largest${i} = LEAST; var total${i} = 0.0;`);
  }

  /** A query's largest logit so far. */
  protected largestOf(query: number): string {
    return `largest${query}`;
  }

  /** Puts the threads' total weights where `totalOf` reads them. */
  protected totalsCode(): string {
    return `${this.eachQuery(i => `ofThreads[${this.placeOf(i)} + x] = total${i};`)}
  workgroupBarrier();`;
  }

  /** The total weight that one thread of the row has found for a query. */
  protected totalOf(query: number|string, thread: string): string {
    return `ofThreads[${this.placeOf(query)} + ${thread}]`;
  }

  protected resultCode(): string {
    return this.eachQuery(i => this.storeQuery(i, unroll(this.columns, c => this.storeQuad(i, `${c * ACROSS}u`, `sum${i}_${c}`), ' ')));
  }

  /** For the `query` and `largest` with this suffix. With none, it is the thread's query `i`. */
  protected storeQuery(i: number|'', storeQuads: string): string {
    return `if (query${i} < uniforms.queries) {
    var total = 0.0;
    ${this.acrossRow(other => `total += ${this.totalOf(i === '' ? 'i' : i, other)};`)}
    ${storeQuads}
    if (${this.valueQuad('x')} == 0) { storeTotal(firstRow + query${i}, group.y, largest${i}, total); }
  }`;
  }

  /** A thread rounds a whole block, so the result passes through the shared area, a quad of each thread's queries at a time. */
  private roundedResultCode(): string {
    const [{valueSize, rounding}, {queriesPerThread}] = [this.attention, this.config];
    const [blocksAcross, blocksOfHead] = [ACROSS / QUADS_PER_BLOCK, valueSize / ROUNDED_BLOCK];
    const load = (quad: number, factor: string): string => `area[lane${factor} * ${BLOCK_PITCH}u + ${quad}u]`;
    return rolled('c', this.columns, `${this.placesCode('(u32(local) * uniforms.one)')}
    ${this.eachQuery(i => `var whole${i} = 0.0;`)}
    ${this.acrossRow(other => this.eachQuery(i => `whole${i} += ${this.totalOf(i, other)};`))}
    ${this.eachQuery(i => `{
      let quad = ${this.placeOf(i)} + x;
      let sums = ${pick('c', this.columns, c => `sum${i}_${c}`)};
      area[quad + quad / ${QUADS_PER_BLOCK}u] = resultOf(firstRow + query${i}, sums, ${this.largestOf(i)}, whole${i});
    }`)}
    workgroupBarrier();
    let query = firstQuery + i32(lane / ${blocksAcross}u);
    let block = i32(c * ${blocksAcross}u + lane % ${blocksAcross}u);
    if (lane < ${queriesPerThread * DOWN * blocksAcross}u && query < uniforms.queries && block < ${blocksOfHead}) {
      let firstWord = (placeOfRow(firstRow + query) * ${blocksOfHead} + block) * ${WORDS_PER_BLOCK};
      ${roundingBesideSums(rounding?.splitsOctets === true, load)}
    }
    workgroupBarrier();`);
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
    return this.declareArea(sharedQuads(this.attention, this.config));
  }

  protected declareArea(quads: number): string {
    const rounded = this.roundsResult ? this.config.queriesPerThread * TILED_THREADS / QUADS_PER_BLOCK * BLOCK_PITCH : 0;
    return `var<workgroup> area: array<vec4<f32>, ${Math.max(quads, rounded)}>;`;
  }

  /** Runs `body` for each thread of a row. */
  protected acrossRow(body: (other: string) => string): string {
    return `for (var other = 0u; other < ${ACROSS}u; other++) { ${body('other')} }`;
  }

  /** Leaves the thread's four products for each query in `score`. Queries and keys past the end repeat the last. */
  protected productCode(): string {
    const [{headSize}, {queriesPerThread, stagedQuads: quads}] = [this.attention, this.config];
    const [queryQuads, headQuads] = [queriesPerThread * DOWN * quads, ceilDiv(headSize, 4)];
    // K is turned as it is staged, so that a quad has one element of a thread's four keys. A sum then always meets the same lane of it.
    const keysAt = (d: number, quad: string, four: string): string =>
        `area[${queryQuads + d * quads * KEY_PITCH}u + (${quad}) * ${KEY_PITCH}u + ${four}]`;
    const fetched = (part: 'Q'|'K', variable: string, row: string, first: string, item: string): Fetched =>
      fetchedQuad(part, headSize, variable, this.rowIn(part, row), `${first} + i32(${item} % ${quads}u)`);
    const keysFrom = (first: string): Fetched[] => ownItems(ACROSS * quads, TILED_THREADS).flatMap((item, i) =>
      range(4).map(j => fetched('K', `ofK${i}_${j}`, `min(tile + i32(${item} / ${quads}u) * 4 + ${j}, end - 1)`, first, item)));
    const queriesFrom = (first: string): Fetched[] => ownItems(queryQuads, TILED_THREADS).map((item, i) =>
      fetched('Q', `ofQ${i}`, `min(firstQuery + i32(${item} / ${quads}u), uniforms.queries - 1)`, first, item));
    const [keys, queries, next] = [keysFrom('firstQuad'), queriesFrom('firstQuad'), `firstQuad + ${quads}`];
    const stageK = (i: number): string => `${unroll(4, j => `let k${j} = ${keys[4 * i + j][1]};`, '\n        ')}
        ${unroll(4, d => `${keysAt(d, `item % ${quads}u`, `item / ${quads}u`)} = ${quadOf(j => `k${j}[${d}]`)};`, '\n        ')}`;
    const stageQ = (i: number): string => `area[${swapped('item', `item / ${queriesPerThread * quads}u`, quads)}] = ${queries[i][1]};`;
    return `${this.eachQuery(i => `var score${i} = vec4(0.0);`)}
    ${fetching([...keysFrom('0'), ...queriesFrom('0')], 'var ')}
    for (var firstQuad = 0; firstQuad < ${headQuads}; firstQuad += ${quads}) {
      ${together(ACROSS * quads, TILED_THREADS, stageK)}
      ${together(queryQuads, TILED_THREADS, stageQ)}
      workgroupBarrier();
      // The next loads are in flight while these are multiplied.
      ${headQuads > quads ? `if (${next} < ${headQuads}) { ${fetching([...keysFrom(next), ...queriesFrom(next)])} }` : ''}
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

  /** Turns the products into weights in the shared area, and scales the sums so far. Meanwhile the first values are loaded. */
  protected weightCode(): string {
    return `${fetching(this.valuesFrom('0u'), 'var ')}
    ${this.eachQuery(i => this.logitsCode(i, this.placeOf(i)))}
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

  /** A thread's loads of the values that are staged together, from this key of the tile on. */
  private valuesFrom(first: string): Fetched[] {
    const {valueSize} = this.attention;
    const quads = ceilDiv(valueSize, 4);
    return ownItems(this.config.stagedKeys * quads, TILED_THREADS).map((item, i) => fetchedQuad('V', valueSize, `ofV${i}`,
        this.rowIn('V', `min(tile + i32(${first} + ${item} / ${quads}u), end - 1)`), `i32(${item} % ${quads}u)`));
  }

  protected valueCode(): string {
    const {stagedKeys} = this.config;
    const quads = ceilDiv(this.attention.valueSize, 4);
    const valueAt = (j: number, c: number): string =>
        `area[${this.afterWeights}u + (four * 4u + ${j}u) * ${quads}u + min(x + ${c * ACROSS}u, ${quads - 1}u)]`;
    const values = this.valuesFrom('first');
    return `for (var first = 0u; first < ${TILE_KEYS}u && tile + i32(first) < end; first += ${stagedKeys}u) {
      ${together(stagedKeys * quads, TILED_THREADS, i =>
        `area[${this.afterWeights}u + item] = select(vec4(0.0), ${values[i][1]}, tile + i32(first + item / ${quads}u) < end);`)}
      workgroupBarrier();
      ${stagedKeys < TILE_KEYS ? `if (first < ${TILE_KEYS - stagedKeys}u) { ${fetching(this.valuesFrom(`first + ${stagedKeys}u`))} }` : ''}
      for (var four = 0u; four < ${stagedKeys / 4}u; four++) {
        ${unroll(this.columns, c => unroll(4, j => `let v${j}_${c} = ${valueAt(j, c)};`, ' '), '\n        ')}
        ${this.eachQuery(i => `{ let w = area[${this.placeOf(i)} + ${swapped('first / 4u + four', 'y', ACROSS)}]; ${
            unroll(this.columns, c => unroll(4, j => `sum${i}_${c} += w[${j}] * v${j}_${c};`, ' '), ' ')} }`)}
      }
      workgroupBarrier();
    }`;
  }
}
