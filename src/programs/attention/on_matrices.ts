/**
 * Attention for many queries, with both products on subgroup matrices. Each subgroup has one matrix's rows of queries. A matrix's elements
 * can only be reached through shared memory, so the scores and each tile's weighted values pass through it, to the few threads that share a
 * query and keep its running softmax in f32. A workgroup that meets a Q, K or V outside f16's range computes its queries again in f32.
 */
import {ceilDiv, range, roundUp} from '../../arithmetic';
import type {MatrixUnits} from '../../device_profile';
import {ownItems, together} from '../../wgsl/loops';
import {MATRIX_DIRECTIVES, quadOf, unroll, type Width} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {SCALING, USUAL_EXPONENT} from '../gemm/half/line_scales';
import {MATRIX_UNIT_SPEEDUP} from '../gemm/half/multipliers';
import {codeOfTwin, type LoadFusion, type Triple} from '../program';
import {type Attention, AttentionProgram, type Fetched, fetchedQuad, fetching, type FreshPart, quadLoader} from './attention';

export interface MatrixAttentionConfig {
  readonly matrixUnits: MatrixUnits;
  readonly splits: number;
  /** 4 where the keys are sure to be a multiple of four, so that masks load as vectors. */
  readonly width: Width;
  readonly loadFusion: LoadFusion;
}

/** On an H200, eight gain 7% on a long prompt, but pass the default limit on shared memory. */
const SUBGROUPS = 4;
const OPERAND_SCALE = 2 ** USUAL_EXPONENT;
/** Weights are at most 1. So scaled, those that matter are normal halves. */
const WEIGHT_SCALE = 2 ** 14;

export function threadsPerQuery({shape, lanes}: MatrixUnits): number {
  return lanes.max / shape.rows;
}

/** Each thread of a query needs a matrix's depth of them. More leave room for fewer workgroups, and are slower on an H100. */
function tileKeysOf(units: MatrixUnits): number {
  return Math.max(threadsPerQuery(units), 2) * units.shape.depth;
}

/** Rows of Q, K or V as f16 octets in `area`. One octet of padding spreads a column over the banks. */
class Rows {
  readonly pitch: number;
  readonly end: number;
  private readonly octets: number;

  constructor(
      private readonly name: FreshPart, private readonly count: number, private readonly length: number, multiple: number,
      private readonly start: number, private readonly threads: number) {
    this.octets = roundUp(length, multiple) / 8;
    this.pitch = this.octets + 1;
    this.end = start + count * this.pitch;
  }

  /** The arguments of a matrix load. `row` is u32 code. */
  from(row: string, column: number): string {
    return `&area, ${this.start + column / 8}u + ${row} * ${this.pitch}u, ${this.pitch}u`;
  }

  /** Two quads for each of a thread's octets, from the row that `rowOf` gives for one of the tile's. */
  fetched(rowOf: (own: string) => string): Fetched[] {
    const {name, count, octets, threads} = this;
    return ownItems(count * octets, threads).flatMap((item, i) => range(2).map(j => fetchedQuad(
        name, this.length, `of${name}${2 * i + j}`, rowOf(`i32(${item} / ${octets}u)`), `i32(${item} % ${octets}u) * 2 + ${j}`)));
  }

  stage(quads: readonly Fetched[]): string {
    const {name, count, octets, start, threads} = this;
    return together(count * octets, threads, i => `area[${start}u + item + item / ${octets}u] =
        scaledLine(mat2x4(${quads[2 * i][1]}, ${quads[2 * i + 1][1]}), ${OPERAND_SCALE}, &peak${name});`);
  }
}

/** `area` starts with a row for each query: its scores, then its weights, then its weighted values. K and V take turns behind that. */
export class MatrixAttentionLayout {
  readonly threads: number;
  readonly queries: number;
  readonly tileKeys: number;
  /** In quads. */
  readonly pitch: number;
  readonly q: Rows;
  readonly k: Rows;
  readonly v: Rows;
  readonly areaLength: number;
  readonly sharedBytes: number;

  constructor({headSize, valueSize}: Attention, units: MatrixUnits) {
    const {shape, lanes} = units;
    const tileKeys = this.tileKeys = tileKeysOf(units);
    this.threads = SUBGROUPS * lanes.max;
    this.queries = SUBGROUPS * shape.rows;
    this.pitch = tileKeys / 4 + 1;
    this.q = new Rows('Q', this.queries, headSize, shape.depth, 0, this.threads);
    this.k = new Rows('K', tileKeys, headSize, shape.depth, this.queries * this.pitch, this.threads);
    this.v = new Rows('V', tileKeys, valueSize, shape.columns, this.queries * this.pitch, this.threads);
    this.areaLength = Math.max(this.q.end, this.k.end, this.v.end);
    this.sharedBytes = 16 * (this.areaLength + 1);
  }
}

export class MatrixAttentionProgram extends AttentionProgram {
  constructor(attention: Attention, private readonly config: MatrixAttentionConfig) {
    super(attention, config.splits);
  }

  override get workgroupSize(): Triple {
    return [this.layout.threads, 1, 1];
  }

  override get loadFusion(): LoadFusion {
    return this.config.loadFusion;
  }

  override get work(): number {
    return super.work / MATRIX_UNIT_SPEEDUP;
  }

  get dispatch(): Triple {
    return this.gridOf(this.layout.queries, this.splits);
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), ...this.splitUniforms(this.layout.queries, this.layout.tileKeys)};
  }

  getUserCode(): string {
    return codeOfTwin(new MatrixAttentionProgram(this.withoutSizes, this.config));
  }

  writeCode(): string {
    const {attention: {headSize, valueSize}, config: {matrixUnits, width}, layout} = this;
    const {rows, depth} = matrixUnits.shape;
    const {q, k, v, tileKeys} = layout;
    const sharing = threadsPerQuery(matrixUnits);
    const queries = q.fetched(own => this.rowIn('Q', `min(firstQuery + ${own}, uniforms.queries - 1)`));
    const keysFrom = (first: string): Fetched[] => k.fetched(own => this.rowIn('K', `max(min(${first} + ${own}, end - 1), 0)`));
    const values = v.fetched(own => this.rowIn('V', `min(tile + ${own}, end - 1)`));
    return `${MATRIX_DIRECTIVES}
${this.sharedCode(width)}
${quadLoader('Q', headSize)}
${quadLoader('K', headSize)}
${quadLoader('V', valueSize)}
${SCALING}
${this.logitsCode()}
var<workgroup> area: array<vec4<u32>, ${layout.areaLength}>;
var<workgroup> peaks: array<atomic<u32>, 3>;
fn main(place: vec3<i32>, local: i32) {
  let group = place${this.attention.causality ? '.zyx' : ''};
  let lane = u32(local) % ${layout.threads}u;
  let unit = lane / u32(subgroupLanes);
  let unitRow = min(unit, ${SUBGROUPS - 1}u) * ${rows}u;
  let ownQuad = lane % ${sharing}u * ${depth / 4}u;
  let own = lane / ${sharing}u * ${layout.pitch}u + ownQuad;
  // Under a causal mask the last queries have the most keys, so those of every head start first.
  let firstQuery = ((uniforms.queries - 1) / ${layout.queries} - group.x) * ${layout.queries};
  let query = firstQuery + i32(lane / ${sharing}u);
  let firstRow = group.z * uniforms.queries;
  let row = firstRow + min(query, uniforms.queries - 1);
  let firstRows = firstRowsOf(group.z);
  let start = (keysSeenBy(group.z, firstQuery).x & ~3) + group.y * uniforms.keysPerSplit;
  let end = min(min(start + uniforms.keysPerSplit, uniforms.keys), (keysSeenBy(group.z, firstQuery + ${layout.queries - 1}).y + 3) & ~3);
  let seen = min(keysSeenBy(group.z, query), vec2(end));
  var peakQ = 0u; var peakK = 0u; var peakV = 0u;
  ${fetching(queries, 'let ')}
  ${fetching(keysFrom('start'), 'var ')}
  ${q.stage(queries)}
  workgroupBarrier();
  ${unroll(ceilDiv(headSize, depth), i => `let q${i} = ${this.left(q.from('unitRow', i * depth))};`, '\n  ')}
  workgroupBarrier();
  var largest = LEAST;
  var total = 0.0;
  ${this.eachSum(sum => `var ${sum} = vec4(0.0);`)}
  for (var tile = start; tile < end; tile += ${tileKeys}) {
    ${k.stage(keysFrom('tile'))}
    // Each operand's loads are in flight during the product before it.
    ${fetching(values, 'let ')}
    workgroupBarrier();
    ${this.scoreCode()}
    workgroupBarrier();
    ${v.stage(values)}
    ${fetching(keysFrom(`tile + ${tileKeys}`))}
    ${this.weightCode()}
    workgroupBarrier();
    ${this.valueCode()}
  }
  ${this.acrossQuery('total', (a, b) => `${a} + ${b}`)}
  ${this.eachSum(sum => `${sum} *= ${1 / (OPERAND_SCALE * WEIGHT_SCALE)};`)}
  atomicMax(&peaks[0], peakQ);
  atomicMax(&peaks[1], peakK);
  atomicMax(&peaks[2], peakV);
  workgroupBarrier();
  if (query >= uniforms.queries) { return; }
  if (!(${unroll(3, i => `isUsual(atomicLoad(&peaks[${i}]))`, ' & ')})) { ${this.float32Code()} }
  ${this.eachSum((sum, quad) =>
      `if (${quad} < ${ceilDiv(valueSize, 4)}) { storeSums(row, group.y, ${quad}, ${sum}, largest, total); }`)}
  if (ownQuad == 0u) { storeTotal(row, group.y, largest, total); }
}`;
  }

  private get layout(): MatrixAttentionLayout {
    return new MatrixAttentionLayout(this.attention, this.config.matrixUnits);
  }

  /**
   * Of a row with so many elements: the quads that a thread has, from its `ownQuad` on. They come in runs of a matrix's depth, so that it
   * can write a run's weights over its scores.
   */
  private ownQuads(length: number): number[] {
    const {matrixUnits} = this.config;
    const run = matrixUnits.shape.depth / 4;
    return range(ceilDiv(length, 4)).filter(quad => quad % (run * threadsPerQuery(matrixUnits)) < run);
  }

  /** `quad` is i32 code for the sum's place in the result's row, which may be past its end. */
  private eachSum(code: (sum: string, quad: string) => string): string {
    return this.ownQuads(this.attention.valueSize).map(quad => code(`sum${quad}`, `i32(ownQuad) + ${quad}`)).join('\n    ');
  }

  private acrossQuery(name: string, combined: (a: string, b: string) => string): string {
    const steps = Math.log2(threadsPerQuery(this.config.matrixUnits));
    return unroll(steps, step => `${name} = ${combined(name, `subgroupShuffleXor(${name}, ${2 ** step}u)`)};`, ' ');
  }

  private left(from: string): string {
    const {rows, depth} = this.config.matrixUnits.shape;
    return `subgroupMatrixLoad<subgroup_matrix_left<f16, ${depth}, ${rows}>, row_major>(${from})`;
  }

  /** Writes the sum of `count` products of the matrices `lefts` and those at `rightAt`, from `column` on in the subgroup's rows. */
  private product(lefts: string, count: number, order: 'row'|'col', rightAt: (i: number) => string, column: number): string {
    const {config: {matrixUnits: {shape: {rows, columns, depth}, lanes}}, layout: {pitch}} = this;
    const right = (i: number): string =>
        `subgroupMatrixLoad<subgroup_matrix_right<f16, ${columns}, ${depth}>, ${order}_major>(${rightAt(i)})`;
    // Where subgroups turn out smaller than the largest size, there are more of them than of matrices.
    return `${lanes.min === lanes.max ? '' : `if (unit < ${SUBGROUPS}u) `}{
      var sums = subgroup_matrix_result<f32, ${columns}, ${rows}>(0.0);
      ${unroll(count, i => `sums = subgroupMatrixMultiplyAccumulate(${lefts}${i}, ${right(i)}, sums);`, '\n      ')}
      subgroupMatrixStore<row_major>(&area, unitRow * ${pitch}u + ${column / 4}u, sums, ${pitch}u);
    }`;
  }

  /** Declares `logitsOf` four keys, which is -Infinity for one that the query does not see, and what makes weights of them. */
  private logitsCode(): string {
    const logits = this.config.width === 4 ? 'logitOf(scores, row * uniforms.keys + min(key, uniforms.keys - 4))' :
        quadOf(j => `logitOf(scores[${j}], row * uniforms.keys + min(key + ${j}, uniforms.keys - 1))`);
    return `fn logitsOf(scores: vec4<f32>, row: i32, key: i32, seen: vec2<i32>) -> vec4<f32> {
  let keys = key + vec4(0, 1, 2, 3);
  let isSeen = ${this.attention.causality ? '(keys >= vec4(seen.x)) & ' : ''}(keys < vec4(seen.y));
  return bitcast<vec4<f32>>(select(vec4(0xff800000u), bitcast<vec4<u32>>(${logits}), isSeen));
}
fn largestLogitOf(logits: vec4<f32>) -> f32 {
  return max(max(finiteOf(logits.x), finiteOf(logits.y)), max(finiteOf(logits.z), finiteOf(logits.w)));
}
fn weightsOf(logits: vec4<f32>, largest: f32) -> vec4<f32> { return ${quadOf(j => `weightOf(logits[${j}], largest)`)}; }
fn totalOf(weights: vec4<f32>) -> f32 { return (weights.x + weights.y) + (weights.z + weights.w); }`;
  }

  private scoreCode(): string {
    const {attention: {headSize}, config: {matrixUnits: {shape: {columns, depth}}}, layout: {k, tileKeys}} = this;
    return unroll(tileKeys / columns,
        j => this.product('q', ceilDiv(headSize, depth), 'col', i => k.from(`${j * columns}u`, i * depth), j * columns), ' ');
  }

  /** Turns the thread's scores into weights, and leaves in `scale` what the sums so far must be multiplied by. */
  private weightCode(): string {
    const {config: {matrixUnits}, layout: {tileKeys}} = this;
    const quads = this.ownQuads(tileKeys);
    const octet = (quad: number): string => `{
      let low = weightsOf(logits${quad}, largest); let high = weightsOf(logits${quad + 1}, largest);
      total += totalOf(low + high);
      area[own + ${quad - quad % (matrixUnits.shape.depth / 4) / 2}u] = halvesOf(low * ${WEIGHT_SCALE}, high * ${WEIGHT_SCALE});
    }`;
    return `let before = largest;
    ${quads.map(quad => `let logits${quad} =
        logitsOf(bitcast<vec4<f32>>(area[own + ${quad}u]) * ${OPERAND_SCALE ** -2}, row, tile + i32(ownQuad + ${quad}u) * 4, seen);
    largest = max(largest, largestLogitOf(logits${quad}));`).join('\n    ')}
    ${this.acrossQuery('largest', (a, b) => `max(${a}, ${b})`)}
    let scale = decay(before, largest);
    total *= scale;
    ${quads.filter(quad => quad % 2 === 0).map(octet).join(' ')}`;
  }

  /** The weighted values pass through the rows of the scores, in as many parts as that takes. */
  private valueCode(): string {
    const {attention: {valueSize}, config: {matrixUnits: {shape: {columns, depth}}}, layout: {v, pitch, tileKeys}} = this;
    const part = (first: number): string => {
      const length = Math.min(valueSize - first, tileKeys);
      const block = (j: number): string =>
          this.product('weights', tileKeys / depth, 'row', i => v.from(`${i * depth}u`, first + j * columns), j * columns);
      const add = (quad: number): string =>
          `sum${first / 4 + quad} = sum${first / 4 + quad} * scale + bitcast<vec4<f32>>(area[own + ${quad}u]);`;
      return `${unroll(ceilDiv(length, columns), block, ' ')}
    workgroupBarrier();
    ${this.ownQuads(length).map(add).join('\n    ')}`;
    };
    const weights = (i: number): string => `let weights${i} = ${this.left(`&area, unitRow * ${pitch}u + ${i * depth / 4}u, ${pitch}u`)};`;
    return `${unroll(tileKeys / depth, weights, '\n    ')}
    ${unroll(ceilDiv(valueSize, tileKeys), i => part(i * tileKeys), '\n    workgroupBarrier();\n    ')}`;
  }

  /** The slow way, in which each thread reads its query's keys and values by itself. */
  private float32Code(): string {
    return `largest = LEAST;
    total = 0.0;
    ${this.eachSum(sum => `${sum} = vec4(0.0);`)}
    for (var key = start; key < end; key += 4) {
      var scores = vec4(0.0);
      for (var quad = 0; quad < ${ceilDiv(this.attention.headSize, 4)}; quad++) {
        let ofQuery = quadOfQ(${this.rowIn('Q', 'query')}, quad);
        scores += ${quadOf(j => `dot(ofQuery, quadOfK(${this.rowIn('K', `min(key + ${j}, end - 1)`)}, quad))`)};
      }
      let logits = logitsOf(scores, row, key, seen);
      let before = largest;
      largest = max(largest, largestLogitOf(logits));
      let weights = weightsOf(logits, largest);
      let scale = decay(before, largest);
      total = total * scale + totalOf(weights);
      ${this.eachSum(sum => `${sum} *= scale;`)}
      for (var j = 0; j < min(4, end - key); j++) {
        ${this.eachSum((sum, quad) => `${sum} += weights[j] * quadOfV(${this.rowIn('V', 'key + j')}, ${quad});`)}
      }
    }`;
  }
}
