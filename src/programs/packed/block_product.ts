/**
 * The product of rounded rows with a weight of 4 or 8 bits. Each block of 32 along the depth is summed exactly, by dot products of
 * bytes, and then scaled and added in f32. The weight's zero point enters through the sum of the row's block.
 */
import {ceilDiv, roundUp} from '../../arithmetic';
import {placeInGrid, ROLLED_UNIFORMS} from '../../wgsl/loops';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {MatMulProblem} from '../gemm/mat_mul';
import {commonUniforms, DENSE_OUTPUT, storeQuadCode} from '../gemm/problem';
import {codeOfTwin, FusingProgram, type Triple} from '../program';
import {roundedResultCode, stagedQuadsOf, storedResultCode, sumName, type TileSums} from './block_results';
import {ROUNDED_BLOCK, type RoundedRows, WORDS_PER_BLOCK} from './rounded_rows';
import {codeOfWeights, idOf, inputsOfWeights, uniformsOfWeights, type Unpacking} from './unpack';

/** A weight is [columns, depth], and has one scale and one zero point for each whole number of blocks. */
export interface BlockProduct {
  readonly rows: number;
  readonly depth: number;
  /** One, or with `rounding` a pair of one size and format. Each then has half of a tile's columns. */
  readonly weights: readonly Unpacking[];
  /**
   * The result is then the input `finished`, computed from `product0` and `product1`, and rounded as rounded_rows.ts does. The columns are
   * a whole number of blocks, and so are a weight's in a tile. The depth is not split.
   */
  readonly rounding?: Pick<RoundedRows, 'splitsOctets'>;
}

export interface BlockConfig {
  readonly rowThreads: number;
  readonly columnThreads: number;
  /** A thread sums `threadRows` by 4 * `columnQuads` outputs. */
  readonly threadRows: number;
  readonly columnQuads: number;
  /** The blocks along the depth that are staged at once. */
  readonly tileBlocks: number;
  readonly splits: number;
  /** For the program of lean_block_product.ts. */
  readonly isLean?: true;
}

/**
 * An integer that is added to the bits of this float is added to its value, which saves a conversion. Where `fma` is not fused, taking the
 * bias off moves a block's sum by less than one, which is far less than rounding the row did.
 */
const BIAS = '0x1.8p23f';

const ALONG_DEPTH = {along: 'depth', isShared: true} as const;

export function tileOf({rowThreads, threadRows, columnThreads, columnQuads}: BlockConfig): [rows: number, columns: number] {
  return [rowThreads * threadRows, columnThreads * columnQuads * 4];
}

/** A line of staged bytes has a quad of each row and column. The spare quads put the blocks of adjacent threads into other banks. */
function pitchOf(config: BlockConfig): number {
  const [rows, columns] = tileOf(config);
  return rows + columns + 2;
}

export function blockSharedBytes(config: BlockConfig): number {
  return pitchOf(config) * config.tileBlocks * (ROUNDED_BLOCK + 8);
}

export class BlockProductProgram extends FusingProgram {
  constructor(protected readonly product: BlockProduct, protected readonly config: BlockConfig) {
    super();
  }

  get variableNames(): string[] {
    const {weights, rounding} = this.product;
    return ['a', ...inputsOfWeights(weights), ...rounding ? ['finished'] : []];
  }

  get outputShape(): number[] {
    const {rows, columns} = this.problem;
    if (this.product.rounding) return [rows, columns / ROUNDED_BLOCK * WORDS_PER_BLOCK];
    return this.config.splits > 1 ? [this.config.splits, rows, columns] : [rows, columns];
  }

  override get workgroupSize(): Triple {
    return [this.config.rowThreads * this.config.columnThreads, 1, 1];
  }

  get dispatch(): Triple {
    const [{rows, columns}, [tileRows]] = [this.problem, tileOf(this.config)];
    return [ceilDiv(rows, tileRows), ceilDiv(columns, this.columnsOfWeight), this.config.splits];
  }

  /** Each is at least twice as fast as one of floats. */
  get work(): number {
    const {rows, weights} = this.product;
    return rows * weights.length * weights[0].size / 2;
  }

  /** In a tile. */
  protected get columnsOfWeight(): number {
    return tileOf(this.config)[1] / this.product.weights.length;
  }

  /** One for several columns is the format's default, a whole number, and each sum can start from the row's part of it. */
  private get sharesZeroPoint(): boolean {
    const {depth, weights} = this.product;
    return weights.every(({zeroPoints, size}) => (zeroPoints?.by ?? 'tensor') === 'tensor' && size > depth);
  }

  private get problem(): MatMulProblem {
    const {rows, depth, weights: [{size}]} = this.product;
    return new MatMulProblem({batches: 1, rows, depth, columns: size / depth, a: ALONG_DEPTH, b: ALONG_DEPTH});
  }

  getUniforms(): Uniforms {
    const {product: {depth, weights, rounding}, config: {splits, tileBlocks, threadRows, columnQuads}} = this;
    const blocks = depth / ROUNDED_BLOCK;
    return {
      ...commonUniforms(this.problem, splits, roundUp(ceilDiv(blocks, splits), tileBlocks)), ...ROLLED_UNIFORMS, blocks: int(blocks),
      // As a constant, it would let a compiler unroll the loop of the store.
      rounds: int(rounding ? threadRows : threadRows * columnQuads),
      ...uniformsOfWeights(weights),
    };
  }

  getUserCode(): string {
    return codeOfTwin(new BlockProductProgram({...this.product, rows: 0}, this.config));
  }

  writeCode(): string {
    const {product: {weights: [{format}]}, config} = this;
    const {rowThreads, columnThreads, threadRows, columnQuads, tileBlocks} = config;
    const [tileRows, tileColumns] = tileOf(config);
    const [pitch, columnFactors] = [pitchOf(config), this.sharesZeroPoint ? 1 : 2];
    const stage = (slot: string, low: string, high: string): string =>
        `tile[${slot} + part * ${2 * pitch}u] = ${low}; tile[${slot} + part * ${2 * pitch}u + ${pitch}u] = ${high};`;
    // Columns are staged by their place in a quad, so that adjacent threads read adjacent ones. Their words are swapped in pairs, since
    // NVIDIA takes a cycle more to read two registers of one parity.
    const slotOfColumn = (i: number): string => `${tileRows}u + line${i} % 4u * ${tileColumns / 4}u + line${i} / 4u`;
    const [low, high] = format === 'uint4' ?
        ['xy', 'zw'].map(pair => (i: number) => `nibblesOf(codes${i}.${pair})`) :
        ['codes', 'moreCodes'].map(name => (i: number) => `${name}${i} ^ vec4(0x80808080u)`);
    return `${this.declarations(2 * pitch * tileBlocks)}
fn nibblesOf(words: vec2<u32>) -> vec4<u32> { return (words.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(0x0f0f0f0fu); }
fn dot16(a: vec4<u32>, b: vec4<u32>, sum: i32) -> i32 {
  return sum + ${unroll(4, i => `dot4I8Packed(a[${i}], b[${i ^ 1}])`, ' + ')};
}
var<workgroup> ofRows: array<vec2<f32>, ${tileRows * tileBlocks}>;
// The scales, and then any offsets.
var<workgroup> ofColumns: array<f32, ${tileColumns * tileBlocks * columnFactors}>;
fn main(group: vec3<i32>, local: i32) {
  let lane = u32(local);
  ${placeInGrid(columnThreads, rowThreads)}
  let part = lane % ${tileBlocks}u;
  let start = group.z * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, uniforms.blocks);
  let firstRow = group.x * ${tileRows};
  let firstColumn = group.y * ${this.columnsOfWeight};
  ${this.eachLine(Math.max(tileRows, tileColumns), i =>
      `let line${i} = (lane + ${i * rowThreads * columnThreads}u) / ${tileBlocks}u;`, false)}
  ${this.eachLine(tileRows, i => `var low${i}: vec4<u32>; var high${i}: vec4<u32>; var ofRow${i}: vec2<f32>;`, false)}
  ${this.eachLine(tileColumns, i => `var codes${i}: vec4<u32>; var moreCodes${i}: vec4<u32>; var ofColumn${i}: vec2<f32>;`, false)}
  ${unroll(threadRows, row => unroll(columnQuads, quad => `var ${sumName(row, quad)}: vec4<f32>;`, ' '), '\n  ')}
  ${this.fetchCode('start')}
  for (var first = start; first < end; first += ${tileBlocks}) {
    ${this.eachLine(tileRows, i => `${stage(`line${i}`, `low${i}`, `high${i}`)} ofRows[part * ${tileRows}u + line${i}] = ofRow${i};`)}
    ${this.eachLine(tileColumns, i => `${stage(slotOfColumn(i), `(${low(i)}).yxwz`, `(${high(i)}).yxwz`)}
      // A block past the end counts for nothing.
      ofColumn${i}.x = select(0f, ofColumn${i}.x, first + i32(part) < end);
      ${unroll(columnFactors, j => `ofColumns[(part + ${j * tileBlocks}u) * ${tileColumns}u + line${i}] = ofColumn${i}[${j}];`, ' ')}`)}
    workgroupBarrier();
    // The next tile's loads are in flight while this one is multiplied.
    ${this.fetchCode(`first + ${tileBlocks}`)}
    ${unroll(tileBlocks, block => `{ ${this.multiplyCode(block)} }`, ' ')}
    workgroupBarrier();
  }
  ${this.resultCode((y, row) => `${y} + ${row} * ${rowThreads}`)}
}`;
  }

  /** Of what the loads and the result need. `quads` is how much of the shared `tile` the sums do. */
  protected declarations(quads: number): string {
    const {product: {weights, rounding}, config} = this;
    return `${codeOfWeights(weights, 'f32')}
${rounding ? unroll(weights.length, i => `var<private> product${i}: vec4<f32>;`, '\n') :
             `${DENSE_OUTPUT}\n${storeQuadCode(this.problem, config.splits)}`}
var<workgroup> tile: array<vec4<u32>, ${rounding ? Math.max(quads, stagedQuadsOf(config)) : quads}>;`;
  }

  protected resultCode(rowOf: TileSums['rowOf']): string {
    const [{weights, rounding}, sums] = [this.product, {...this.config, rowOf}];
    return rounding ? roundedResultCode(sums, weights.length, rounding.splitsOctets) : storedResultCode(sums);
  }

  /** Runs `code` for the weight that has a `line` of the tile's columns, a u32. `at` is then the first element of that column's `block`. */
  protected inWeightOf(line: string, code: (weight: number) => string): string {
    const {product: {weights}, columnsOfWeight} = this;
    const isPair = weights.length > 1;
    return `let column = min(firstColumn + i32(${line}${isPair ? ` % ${columnsOfWeight}u` : ''}), uniforms.columns - 1);
      let at = column * uniforms.depth + block * ${ROUNDED_BLOCK};
      ${isPair ? `if (${line} < ${columnsOfWeight}u) { ${code(0)} } else { ${code(1)} }` : code(0)}`;
  }

  /** What takes a staged byte of a weight to its distance from the zero point. */
  protected offsetAt(at: string, weight: number): string {
    const {format, zeroPoints} = this.product.weights[weight];
    return `${format === 'uint4' ? '0f' : '128f'}${zeroPoints === null ? '' : ` - quadOfZeroPoints${idOf(weight)}(${at}).x`}`;
  }

  /** For each line that a thread stages, of a tile that has `count` lines. */
  private eachLine(count: number, code: (i: number) => string, isGuarded = true): string {
    const perLoad = this.workgroupSize[0] / this.config.tileBlocks;
    return unroll(ceilDiv(count, perLoad), i =>
        isGuarded && (i + 1) * perLoad > count ? `if (line${i} < ${count}u) { ${code(i)} }` : code(i), '\n    ');
  }

  /** Past an edge it loads the last row, column or block again, whose results are dropped. */
  private fetchCode(first: string): string {
    const [{format}] = this.product.weights;
    const [tileRows, tileColumns] = tileOf(this.config);
    const quadOf = (name: string, index: string): string => `bitcast<vec4<u32>>(load${name}4(${index}))`;
    const ofRow = (i: number): string => `{
      let at = (min(firstRow + i32(line${i}), uniforms.rows - 1) * uniforms.blocks + block) * ${WORDS_PER_BLOCK};
      low${i} = ${quadOf('A', 'at')}; high${i} = ${quadOf('A', 'at + 4')};
      let ofBlock = bitcast<vec4<f32>>(loadA4(at + 8));
      ofRow${i} = vec2(ofBlock.x, ${this.sharesZeroPoint ? `${BIAS} + ofBlock.z * (${this.offsetAt('0', 0)})` : 'ofBlock.y'}); }`;
    const codes = (i: number, words: string): string => format === 'uint4' ? `codes${i} = ${quadOf(words, 'at >> 3u')};` :
        `codes${i} = ${quadOf(words, 'at >> 2u')}; moreCodes${i} = ${quadOf(words, '(at >> 2u) + 4')};`;
    const ofColumn = (i: number): string => `{
      ${this.inWeightOf(`line${i}`, weight => `${codes(i, `Words${idOf(weight)}`)}
      ofColumn${i} = vec2(quadOfScales${idOf(weight)}(at).x, ${this.offsetAt('at', weight)});`)} }`;
    return `{
    let block = min(${first} + i32(part), uniforms.blocks - 1);
    ${this.eachLine(tileRows, ofRow)}
    ${this.eachLine(tileColumns, ofColumn)}
    }`;
  }

  private multiplyCode(block: number): string {
    const {config, sharesZeroPoint} = this;
    const {rowThreads, columnThreads, threadRows, columnQuads, tileBlocks} = config;
    const [[tileRows, tileColumns], pitch] = [tileOf(config), pitchOf(config)];
    const read = (name: string, thread: string, first: number): string =>
        ['Low', 'High'].map((half, i) => `let ${name}${half} = tile[${thread} + ${(2 * block + i) * pitch + first}u];`).join(' ');
    const readFactor = (name: string, place: number): string => unroll(columnQuads * 4, column => `let ${name}${column} =
        ofColumns[x * 4u + ${(place * tileBlocks + block) * tileColumns + (column >> 2) * columnThreads * 4 + (column & 3)}u];`, ' ');
    const add = (row: number, column: number): string => {
      const start = `bitcast<i32>(${sharesZeroPoint ? `a${row}.y` : BIAS})`;
      const biased = `bitcast<f32>(dot16(a${row}High, bHigh, dot16(a${row}Low, bLow, ${start})))`;
      return `${sumName(row, column >> 2)}[${column & 3}] +=
        scale${column} * (fma(${biased}, a${row}.x, a${row}.x * -${BIAS})${sharesZeroPoint ? '' : ` + a${row}.y * offset${column}`});`;
    };
    return `${readFactor('scale', 0)} ${sharesZeroPoint ? '' : readFactor('offset', 1)}
      ${unroll(threadRows, row =>
        `${read(`a${row}`, 'y', row * rowThreads)} let a${row} = ofRows[y + ${block * tileRows + row * rowThreads}u];`, '\n      ')}
      ${unroll(columnQuads * 4, column => `{
      ${read('b', 'x', tileRows + (column & 3) * tileColumns / 4 + (column >> 2) * columnThreads)}
      ${unroll(threadRows, row => add(row, column), '\n      ')}
      }`, ' ')}`;
  }
}
