/**
 * Tiled attention for GPUs with few registers. Q and K are turned as they are staged, so that a thread needs the operands of only two
 * elements of the head at a time, and later those of one key. A thread's 1, 2 or 4 queries are the components of one vector.
 */
import {ceilDiv} from '../../arithmetic';
import {pick, rolled, together} from '../../wgsl/loops';
import {quadOf, unroll, vectorType} from '../../wgsl/syntax';
import {codeOfTwin} from '../program';
import {TiledAttentionProgram} from './tiled';
import {ACROSS, DOWN, KEY_PITCH, TILE_KEYS, TILED_THREADS} from './tiles';

/** A line of `ofQueries` is for one row of threads: first its part of Q, and then its weights. */
const QUERY_PITCH = TILE_KEYS + 1;

export class LeanAttentionProgram extends TiledAttentionProgram {
  override getUserCode(): string {
    return codeOfTwin(new LeanAttentionProgram(this.withoutSizes, this.config));
  }

  protected override get areaCode(): string {
    const {queriesPerThread, stagedQuads, stagedKeys} = this.config;
    const quads = Math.max(stagedQuads * 4 * KEY_PITCH, stagedKeys * this.valueQuads);
    return `${this.declareArea(quads)}
var<workgroup> ofQueries: array<${this.vectorType}, ${DOWN * QUERY_PITCH}>;
var<workgroup> totals: array<f32, ${queriesPerThread * TILED_THREADS}>;
// For each query, its largest logit so far, and how much the last tile scaled its sums.
var<workgroup> running: array<vec2<f32>, ${queriesPerThread * DOWN}>;`;
  }

  protected override get gridCode(): string {
    return `let x = lane % ${ACROSS}u; let y = lane / ${ACROSS}u;`;
  }

  protected override startCode(): string {
    return `if (x < ${this.config.queriesPerThread}u) { ${this.runningOf('x')} = vec2(LEAST, 1); }
  workgroupBarrier();`;
  }

  protected override largestOf(query: number|string): string {
    return `${this.runningOf(query)}.x`;
  }

  protected override acrossRow(body: (other: string) => string): string {
    return rolled('four', ACROSS / 4, unroll(4, j => body(`four * 4u + ${j}u`), ' '));
  }

  protected override productCode(): string {
    const {queriesPerThread, stagedQuads: quads} = this.config;
    const place = `let block = item / ${quads}u; let part = item % ${quads}u; let quad = i32(chunk * ${quads}u + part);`;
    // A quad of `area` has two elements of two keys.
    const keysAt = (pair: string, half: string, four: string): string => `area[((${pair}) * 2u + ${half}) * ${KEY_PITCH}u + ${four}]`;
    // Each key is put away before the next is loaded, since unpacking a float16 cache takes the last free registers.
    const putKey = (j: number): string =>
        unroll(4, d => `${keysAt(`part * 2u + ${d >> 1}u`, 'block % 2u', 'block / 2u')}[${d % 2 * 2 + j}] = k${j}[${d}];`, ' ');
    const stageK = `${place}
        ${unroll(2, j => `let k${j} =
          quadOfK(${this.rowIn('K', `min(tile + i32(block) * 2 + ${j}, end - 1)`)}, quad); ${putKey(j)}`, ' ')}`;
    const stageQ = `${place}
        ${this.eachQuery(i => `let q${i} =
          quadOfQ(${this.rowIn('Q', `min(firstQuery + i32(block) * ${queriesPerThread} + ${i}, uniforms.queries - 1)`)}, quad);`)}
        ${unroll(4, d => `ofQueries[block * ${QUERY_PITCH}u + part * 4u + ${d}u] = ${this.vectorOf(i => `q${i}[${d}]`)};`, '\n        ')}`;
    const multiply = `let low = ${keysAt('pair', '0u', 'x')}; let high = ${keysAt('pair', '1u', 'x')};
      ${unroll(2, d => `let q${d} = ofQueries[y * ${QUERY_PITCH}u + pair * 2u + ${d}u];`, ' ')}
      ${this.eachQuery(i => `score${i} += ${this.component('q0', i)} * vec4(low.xy, high.xy);
      score${i} += ${this.component('q1', i)} * vec4(low.zw, high.zw);`)}`;
    // The addend is zero. It keeps a compiler from working out every address before the first tile, and holding each in a register.
    return `${this.placesCode('(u32(local) + (u32(tile) >> 31u))')}
    ${this.eachQuery(i => `var score${i} = vec4(0.0);`)}
    ${rolled('chunk', ceilDiv(this.attention.headSize, 4 * quads), `${together(TILE_KEYS / 2 * quads, TILED_THREADS, stageK)}
      ${together(DOWN * quads, TILED_THREADS, stageQ)}
      workgroupBarrier();
      ${rolled('pair', quads * 2, multiply)}
      workgroupBarrier();`)}`;
  }

  /** A thread's scores become logits and then weights where they lie in shared memory, one query at a time. */
  protected override weightCode(): string {
    const own = (key: number): string => `ofQueries[y * ${QUERY_PITCH}u + ${key * ACROSS}u + x]`;
    const ofQuery = (key: number): string => this.component(own(key), 'i');
    return `${unroll(4, j => `${own(j)} = ${this.vectorOf(i => `score${i}[${j}]`)};`, '\n    ')}
    ${rolled('i', this.config.queriesPerThread, `let query = query0 + i32(i);
      let score = ${quadOf(ofQuery)};
      ${this.logitsCode('', this.placeOf('i'))}
      let masked = bitcast<vec4<f32>>(select(vec4(0xff800000u), bitcast<vec4<u32>>(logit), isKey));
      ${unroll(4, j => `${ofQuery(j)} = masked[${j}];`, '\n      ')}`)}
    workgroupBarrier();
    if (x < ${this.config.queriesPerThread}u) {
      var largest = LEAST;
      ${this.acrossRow(other => `largest = max(largest, ofThreads[${this.placeOf('x')} + ${other}]);`)}
      let before = ${this.largestOf('x')};
      ${this.runningOf('x')} = vec2(max(before, largest), decay(before, max(before, largest)));
    }
    workgroupBarrier();
    ${this.eachQuery(i => `{
      let scale = ${this.runningOf(i)}.y;
      ${this.totalOf(i, 'x')} *= scale;
      ${unroll(this.columns, c => `sum${i}_${c} *= scale;`, ' ')}
    }`)}
    ${rolled('i', this.config.queriesPerThread, `let weights = ${quadOf(j => `weightOf(${ofQuery(j)}, ${this.largestOf('i')})`)};
      ${unroll(4, j => `${ofQuery(j)} = weights[${j}];`, '\n      ')}
      ${this.totalOf('i', 'x')} += (weights.x + weights.y) + (weights.z + weights.w);`)}`;
  }

  /** Keys go in the order of `slot`, in which neighbouring threads write neighbouring weights. */
  protected override valueCode(): string {
    const {stagedKeys} = this.config;
    const quads = this.valueQuads;
    const weightAt = (slot: string): string => `ofQueries[y * ${QUERY_PITCH}u + ${slot}]`;
    const keysPerPass = this.columns === 1 ? 2 : 1;
    const multiply = (staged: string): string => `{ let w = ${weightAt(`part * ${stagedKeys}u + ${staged}`)};
        ${unroll(this.columns, c => `let v${c} = area[(${staged}) * ${quads}u + min(x + ${c * ACROSS}u, ${quads - 1}u)];
        ${this.eachQuery(i => `sum${i}_${c} += ${this.component('w', i)} * v${c};`)}`, '\n        ')} }`;
    const stageV = `let slot = part * ${stagedKeys}u + item / ${quads}u; let key = tile + i32(slot % ${ACROSS}u * 4u + slot / ${ACROSS}u);
        let row = ${this.rowIn('V', 'min(key, end - 1)')};
        area[item] = select(vec4(0.0), quadOfV(row, ${this.valueQuad(`item % ${quads}u`)}), key < end);`;
    return `${rolled('part', TILE_KEYS / stagedKeys, `${together(stagedKeys * quads, TILED_THREADS, stageV)}
      workgroupBarrier();
      ${rolled('some', stagedKeys / keysPerPass, unroll(keysPerPass, j => multiply(`some * ${keysPerPass}u + ${j}u`), '\n      '))}
      workgroupBarrier();`)}`;
  }

  protected override totalsCode(): string {
    return '';
  }

  protected override totalOf(query: number|string, thread: string): string {
    return `totals[${this.placeOf(query)} + ${thread}]`;
  }

  /** One copy of whatever is fused into the store. */
  protected override resultCode(): string {
    const {columns} = this;
    // The factor is one, and spares the registers in which the places would wait for this.
    return rolled('i', this.config.queriesPerThread, `${this.placesCode('(u32(local) * uniforms.one)')}
      let query = query0 + i32(i);
      let largest = ${this.largestOf('i')};
      ${this.storeQuery('', rolled('c', columns, this.storeQuad('', `c * ${ACROSS}u`,
        pick('i', this.config.queriesPerThread, i => pick('c', columns, c => `sum${i}_${c}`)))))}`);
  }

  private runningOf(query: number|string): string {
    return `running[y * ${this.config.queriesPerThread}u + ${query}]`;
  }

  private get vectorType(): string {
    return vectorType('f32', this.config.queriesPerThread);
  }

  private vectorOf(component: (query: number) => string): string {
    return `${this.vectorType}(${unroll(this.config.queriesPerThread, component, ', ')})`;
  }

  private component(vector: string, query: number|string): string {
    return this.config.queriesPerThread === 1 ? vector : `${vector}[${query}]`;
  }
}
