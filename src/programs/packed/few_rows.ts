/**
 * The product of a few rows with packed weights, whose time is that of reading them. A thread loads them in chunks of 16 bytes,
 * and keeps the sums of a block of outputs. Lanes share a block's depth, and add their sums in shared memory.
 */
import {ceilDiv, range} from '../../arithmetic';
import type {Formula} from '../../wgsl/formula';
import {unroll, type Width} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import type {Roundable, Side} from '../gemm/problem';
import {codeOfTwin, FusingProgram, type Triple} from '../program';
import {elementsPerChunk, unpackQuad} from './formats';
import {runOf} from './spread';
import {scaledQuad, type Unpacking, unpackingCode, unpackingInputs, unpackingUniforms} from './unpack';

/** The graph has products with one weight and nothing more. Rewrites make the others. */
export interface FewRows extends Roundable {
  readonly rows: number;
  readonly depth: number;
  /** The axis along which a weight's elements are adjacent. Its length is a whole number of chunks. */
  readonly along: Side['along'];
  /** One, or a pair of one size and format. The result of a pair is the input `combined`, computed from `product0` and `product1`. */
  readonly weights: readonly Unpacking[];
  /**
   * The rows are taken times the input `gain`, and their products times or over the input `factor`. That is computed from
   * `squares`: the sum or the mean of the squares of a row.
   */
  readonly norm: {readonly isMean: boolean, readonly divides: boolean}|null;
}

export interface FewRowsConfig {
  readonly threads: number;
  readonly blockRows: number;
  /** 1 or 4 where a chunk lies along the depth, and otherwise a chunk's elements. */
  readonly blockColumns: number;
  /** A power of two, and at least 4. It is a uniform, so that a model's layers share a shader. */
  readonly lanes: number;
  /**
   * Set for few registers. Each weight then has loops of its own over the depth, along which each takes at most so many columns, and a
   * quad is unpacked only as it is used.
   */
  readonly columnsPerLoop?: 2|4;
}

/** Stands for one of the program's own sums in the work behind its inputs `combined` and `factor`. */
export class SumFormula implements Formula {
  readonly variableNames = [];
  /** It is read only in whole quads or single elements, so its end is never needed. */
  readonly outputShape = [];
  readonly width: Width = 4;

  constructor(private readonly name: 'product0'|'product1'|'squares') {}

  getUniforms(): Uniforms {
    return {};
  }

  getElementCode(): string {
    return `fn element(index: i32) -> vec4<Out> { return ${this.name}; }`;
  }
}

/** A pass of the loop takes as many steps as make this many quads, so that their loads are in flight together. */
const QUADS_PER_PASS = 8;

/** Whether a chunk has 32 unsigned elements, with one scale and one zero point. */
function hasBlocksOfNibbles({format, scales, zeroPoints}: Unpacking): boolean {
  return format === 'uint4' && [scales, zeroPoints].every(spread => spread !== null && runOf(spread) === 32);
}

function idOf(weight: number): string {
  return `${weight}_`;
}

export class FewRowsProgram extends FusingProgram {
  constructor(private readonly product: FewRows, private readonly config: FewRowsConfig) {
    super();
  }

  get variableNames(): string[] {
    const {weights, norm} = this.product;
    const ofWeights = weights.flatMap((weight, i) => unpackingInputs(weight, idOf(i)));
    return ['a', ...ofWeights, ...weights.length > 1 ? ['combined'] : [], ...norm === null ? [] : ['gain', 'factor']];
  }

  get outputShape(): number[] {
    return [this.product.rows, this.columns];
  }

  override get workgroupSize(): Triple {
    return [this.config.threads, 1, 1];
  }

  get dispatch(): Triple {
    const {threads, blockRows, blockColumns, lanes} = this.config;
    return [ceilDiv(this.columns / blockColumns * lanes, threads), ceilDiv(this.product.rows, blockRows), 1];
  }

  get work(): number {
    return this.product.weights.reduce((sum, {size}) => sum + size, 0) * (this.product.rows + 4);
  }

  private get isLean(): boolean {
    return this.config.columnsPerLoop !== undefined;
  }

  private get columns(): number {
    return this.product.weights[0].size / this.product.depth;
  }

  getUniforms(): Uniforms {
    const {rows, depth, weights} = this.product;
    const uniforms = {rows: int(rows), columns: int(this.columns), depth: int(depth), laneBits: uint(Math.log2(this.config.lanes))};
    weights.forEach((weight, i) => Object.assign(uniforms, unpackingUniforms(weight, idOf(i))));
    return uniforms;
  }

  getUserCode(): string {
    return codeOfTwin(new FewRowsProgram({...this.product, rows: 0}, this.config));
  }

  writeCode(): string {
    const {product: {along, weights, norm}, config: {threads, blockRows, blockColumns}} = this;
    const sums = blockRows * ceilDiv(blockColumns, 4);
    const eachSide = (code: (side: number) => string): string => unroll(weights.length, code, '\n  ');
    const depthPerStep = along === 'depth' ? elementsPerChunk(weights[0].format) : 1;
    // Along the depth, four adjacent threads read 64 adjacent bytes, and the next ones the same activations for another column.
    return `${weights.map((weight, i) => unpackingCode(weight, idOf(i))).join('\n')}
alias Sum = ${blockColumns > 1 ? 'vec4<f32>' : 'f32'};
${eachSide(side => `var<workgroup> partials${side}: array<Sum, ${threads * sums}>; var<private> product${side}: vec4<f32>;`)}
${norm === null ? '' : `var<workgroup> partialSquares: array<f32, ${threads / 2 * blockRows}>; var<private> squares: vec4<f32>;`}
fn main(group: vec3<i32>, local: i32) {
  let columns = uniforms.columns;
  let blockBits = ${Math.log2(threads)}u - uniforms.laneBits;
  let firstBlock = group.x << blockBits;
  let block = ${along === 'depth' ? '(local >> 2u)' : 'local'} & ((1 << blockBits) - 1);
  let lane = ${along === 'depth' ? '((local >> blockBits) & ~3) | (local & 3)' : 'local >> blockBits'};
  // Threads past the last column or row repeat it, because all must reach the barrier.
  let column = min((firstBlock + block) * ${blockColumns}, columns - ${blockColumns});
  ${unroll(blockRows, row => `let row${row} = min(group.y * ${blockRows} + ${row}, uniforms.rows - 1) * uniforms.depth;`, '\n  ')}
  ${eachSide(side => unroll(sums, i => `var sum${side}_${i} = Sum();`, ' '))}
  ${norm === null ? '' : unroll(blockRows, row => `var squared${row} = 0.0;`, ' ')}
  let stride = ${depthPerStep} << uniforms.laneBits;
  ${this.loopCode()}
  let outputs = ${sums} << blockBits;
  ${eachSide(side => unroll(sums, i => `partials${side}[lane * outputs + block * ${sums} + ${i}] = sum${side}_${i};`, '\n  '))}
  ${unroll(norm === null ? 0 : blockRows, row => `if (block == 0) { partialSquares[lane * ${blockRows} + ${row}] = squared${row}; }`)}
  workgroupBarrier();
  for (var own = local; own < outputs; own += ${threads}) {
    ${this.finishCode(sums)}
  }
}`;
  }

  /** Adds up the lanes' sums of the output `own`, and stores it. */
  private finishCode(sums: number): string {
    const {product: {weights, norm}, config: {blockRows, blockColumns}} = this;
    const isPaired = weights.length > 1;
    const [sumsPerRow, four] = [sums / blockRows, blockColumns > 1 ? '4' : ''];
    const eachSide = (code: (side: number) => string): string => unroll(weights.length, code, '\n    ');
    const fourLanes = (array: string, stride: string, place: string): string =>
        unroll(4, j => `${array}[(other + ${j}) * ${stride} + ${place}]`, ' + ');
    return `let rowInBlock = own % ${sums} / ${sumsPerRow};
    ${eachSide(side => `var total${side} = Sum();`)}
    var squared = 0.0;
    for (var other = 0; other < (1 << uniforms.laneBits); other += 4) {
      ${eachSide(side => `total${side} += ${fourLanes(`partials${side}`, 'outputs', 'own')};`)}
      ${norm === null ? '' : `squared += ${fourLanes('partialSquares', `${blockRows}`, 'rowInBlock')};`}
    }
    let row = group.y * ${blockRows} + rowInBlock;
    let first = (firstBlock + own / ${sums}) * ${blockColumns} + own % ${sumsPerRow} * 4;
    if ((row >= uniforms.rows) | (first >= columns)) { continue; }
    ${norm === null ? '' : `squares = vec4(squared${norm.isMean ? ' / f32(uniforms.depth)' : ''});
    ${eachSide(side => `total${side} ${norm.divides ? '/' : '*'}= loadFactor(row);`)}`}
    let index = row * columns + first;
    ${isPaired ? eachSide(side => `product${side} = vec4(total${side});`) : ''}
    store${four}(index, ${isPaired ? `loadCombined${four}(index)` : 'total0'});`;
  }

  private loopCode(): string {
    const {product: {along, weights}, config: {blockColumns, columnsPerLoop}} = this;
    const [sides, columns] = [range(weights.length), range(along === 'depth' ? blockColumns : 1)];
    if (columnsPerLoop === undefined) return this.loopOver(sides, columns);
    const loopsOf = (side: number): string => unroll(ceilDiv(columns.length, columnsPerLoop),
        i => `{ ${this.loopOver([side], columns.slice(i * columnsPerLoop, (i + 1) * columnsPerLoop))} }`, '\n  ');
    return sides.map(loopsOf).join('\n  ');
  }

  /** `columns` are those of the block that have a chunk each. */
  private loopOver(sides: readonly number[], columns: readonly number[]): string {
    const {product: {along, weights}, isLean} = this;
    const chunk = elementsPerChunk(weights[0].format);
    const quadsPerStep = chunk / 4 * sides.length * columns.length;
    const steps = Math.min(isLean ? 2 : 4, ceilDiv(isLean ? QUADS_PER_PASS / 2 : QUADS_PER_PASS, quadsPerStep));
    const isOfNibbles = weights.every(hasBlocksOfNibbles) && this.config.blockRows <= sides.length * columns.length;
    const step = `{
    ${along === 'outer' ? this.stepAcrossColumns(sides, chunk / 4) :
      isOfNibbles ? this.stepOfNibbles(sides, columns) : this.stepAlongDepth(sides, columns, chunk / 4)}
    k += stride;
  }`;
    return `var k = lane * ${along === 'depth' ? chunk : 1};
  ${steps > 1 ? `while (k + ${steps - 1} * stride < uniforms.depth) { ${unroll(steps, () => step, ' ')} }` : ''}
  while (k < uniforms.depth) ${step}`;
  }

  /** `load` loads the chunk of a weight that starts at an element. `quads` then declare `name_0`, `name_1` and so on. */
  private chunkCode(name: string, weight: number, start: string): {load: string, quads: string[]} {
    const [unpacking, id] = [this.product.weights[weight], idOf(weight)];
    const chunk = elementsPerChunk(unpacking.format);
    // Quads that share a parameter share its load.
    const parameters = new Set<string>();
    const quads = range(chunk / 4).map(i => `let ${name}_${i} = ${
        scaledQuad(unpacking, unpackQuad(unpacking.format, j => `${name}[${j}]`, i), (kind, spread) => {
          const offset = i * 4 & -runOf(spread);
          parameters.add(`let ${name}${kind}${offset} = quadOf${kind}${id}(${name}Start + ${offset});`);
          return `${name}${kind}${offset}`;
        })};`);
    return {quads, load: `let ${name}Start = ${start};
    let ${name} = loadWords${id}4((${name}Start >> ${Math.log2(chunk)}u) * 4);
    ${[...parameters].join('\n    ')}`};
  }

  /** Declares `a`, of one element or four. */
  private activationCode(isFirstLoop: boolean, row: number, offset: number, width: Width): string {
    const [four, type] = width === 4 ? ['4', 'vec4<f32>'] : ['', 'f32'];
    const at = `row${row} + k + ${offset}`;
    if (this.product.norm === null) return `let a = ${type}(loadA${four}(${at}));`;
    const square = isFirstLoop ? `squared${row} += ${width === 4 ? 'dot(x, x)' : 'x * x'};` : '';
    return `let x = loadA${four}(${at}); ${square} let a = x * loadGain${four}(${at});`;
  }

  private stepAlongDepth(sides: readonly number[], columns: readonly number[], quads: number): string {
    const {config: {blockRows, blockColumns}, isLean} = this;
    const chunks = sides.flatMap(side =>
      columns.map(j => this.chunkCode(`chunk${side}x${j}`, side, `(column + ${j}) * uniforms.depth + k`)));
    const add = (side: number, quad: number, row: number): string => {
      const product = (j: number): string => `dot(a, chunk${side}x${j}_${quad})`;
      return columns.length === blockColumns ? `sum${side}_${row} += Sum(${columns.map(product).join(', ')});` :
                                               columns.map(j => `sum${side}_${row}[${j}] += ${product(j)};`).join(' ');
    };
    const multiply = (quad: number, row: number): string =>
      `{ ${this.activationCode(sides[0] + columns[0] === 0, row, quad * 4, 4)} ${sides.map(side => add(side, quad, row)).join(' ')} }`;
    const useQuad = (quad: number): string[] =>
      [...isLean ? chunks.map(chunk => chunk.quads[quad]) : [], ...range(blockRows).map(row => multiply(quad, row))];
    return [...chunks.flatMap(chunk => [chunk.load, ...isLean ? [] : chunk.quads]), ...range(quads).flatMap(useQuad)].join('\n    ');
  }

  /**
   * In half the instructions. A nibble is masked where it lies, and its activation is scaled down to match. The scale and the zero
   * point are applied once, to the chunk's sum.
   */
  private stepOfNibbles(sides: readonly number[], columns: readonly number[]): string {
    const {blockRows, blockColumns} = this.config;
    const eachChunk = (code: (chunk: string, side: number, j: number) => string): string =>
        sides.flatMap(side => columns.map(j => code(`chunk${side}x${j}`, side, j))).join('\n    ');
    const multiply = (quad: number, row: number): string => `{ ${this.activationCode(sides[0] + columns[0] === 0, row, quad * 4, 4)}
    all${row} += (a.x + a.y) + (a.z + a.w);
    let lowered = a * vec4(1, 0x1p-4f, 0x1p-8f, 0x1p-12f);
    ${eachChunk(chunk => unroll(4, i =>
        `${chunk}Sum${row} += lowered[${i}] * f32((${chunk}[${quad >> 1}] >> ${quad % 2 * 16}u) & ${15 << i * 4});`, ' '))} }`;
    return `${eachChunk((chunk, side, j) => this.chunkCode(chunk, side, `(column + ${j}) * uniforms.depth + k`).load)}
    ${unroll(blockRows, row => `var all${row} = 0.0; ${eachChunk(chunk => `var ${chunk}Sum${row} = 0.0;`)}`, '\n    ')}
    ${unroll(8, quad => unroll(blockRows, row => multiply(quad, row), '\n    '), '\n    ')}
    ${unroll(blockRows, row => eachChunk((chunk, side, j) => `sum${side}_${row}${blockColumns > 1 ? `[${j}]` : ''} +=
        ${chunk}Scales0.x * (${chunk}Sum${row} - ${chunk}ZeroPoints0.x * all${row});`), '\n    ')}`;
  }

  private stepAcrossColumns(sides: readonly number[], quads: number): string {
    const chunks = sides.map(side => this.chunkCode(`chunk${side}`, side, 'k * columns + column'));
    const multiply = (row: number): string => `{ ${this.activationCode(sides[0] === 0, row, 0, 1)} ${sides.map(side =>
        unroll(quads, quad => `sum${side}_${row * quads + quad} += a * chunk${side}_${quad};`, ' ')).join(' ')} }`;
    return [...chunks.flatMap(chunk => [chunk.load, ...chunk.quads]), ...range(this.config.blockRows).map(multiply)].join('\n    ');
  }
}
