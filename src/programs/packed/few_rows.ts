/**
 * The product of a few rows with packed weights, whose time is that of reading them. A thread loads them in chunks of 16 bytes,
 * and keeps the sums of a block of outputs. Lanes share a block's depth, and add their sums by shuffles and in shared memory.
 */
import {ceilDiv} from '../../arithmetic';
import type {Formula} from '../../wgsl/formula';
import {unroll, type Width} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import type {Roundable, Side} from '../gemm/problem';
import {codeOfTwin, FusingProgram, type Triple} from '../program';
import {type BlockOfSums, ChunkLoops} from './chunk_loops';
import {elementsPerChunk} from './formats';
import {codeOfWeights, inputsOfWeights, uniformsOfWeights, type Unpacking} from './unpack';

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

export interface FewRowsConfig extends BlockOfSums {
  readonly threads: number;
  /** A power of two, and at least 4. It is a uniform, so that a model's layers share a shader. */
  readonly lanes: number;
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

export class FewRowsProgram extends FusingProgram {
  constructor(private readonly product: FewRows, private readonly config: FewRowsConfig, private readonly hasSubgroups: boolean) {
    super();
  }

  /** Along the depth, four adjacent threads are lanes of one block. No subgroup is smaller, so they can add their sums there first. */
  private get shuffles(): boolean {
    return this.hasSubgroups && this.product.along === 'depth';
  }

  get variableNames(): string[] {
    const {weights, norm} = this.product;
    return ['a', ...inputsOfWeights(weights), ...weights.length > 1 ? ['combined'] : [], ...norm === null ? [] : ['gain', 'factor']];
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

  private get columns(): number {
    return this.product.weights[0].size / this.product.depth;
  }

  getUniforms(): Uniforms {
    const {rows, depth, weights} = this.product;
    return {
      rows: int(rows), columns: int(this.columns), depth: int(depth), laneBits: uint(Math.log2(this.config.lanes)),
      ...uniformsOfWeights(weights),
    };
  }

  getUserCode(): string {
    return codeOfTwin(new FewRowsProgram({...this.product, rows: 0}, this.config, this.hasSubgroups));
  }

  writeCode(): string {
    const {product: {along, weights, norm}, config: {threads, blockRows, blockColumns}, shuffles} = this;
    const sums = blockRows * ceilDiv(blockColumns, 4);
    const partials = sums * threads / (shuffles ? 4 : 1);
    const eachSide = (code: (side: number) => string): string => unroll(weights.length, code, '\n  ');
    const depthPerStep = along === 'depth' ? elementsPerChunk(weights[0].format) : 1;
    // Along the depth, four adjacent threads read 64 adjacent bytes, and the next ones the same activations for another column.
    return `${shuffles ? 'enable subgroups;' : ''}
${codeOfWeights(weights)}
alias Sum = ${blockColumns > 1 ? 'vec4<f32>' : 'f32'};
${eachSide(side => `var<workgroup> partials${side}: array<Sum, ${partials}>; var<private> product${side}: vec4<f32>;`)}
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
  ${new ChunkLoops(this.product, this.config, j => `(column + ${j}) * uniforms.depth`).code()}
  let outputs = ${sums} << blockBits;
  ${this.handInCode(sums)}
  workgroupBarrier();
  for (var own = local; own < outputs; own += ${threads}) {
    ${this.finishCode(sums)}
  }
}`;
  }

  /** Leaves the sums of each lane, or of each four, in shared memory. */
  private handInCode(sums: number): string {
    const {product: {weights, norm}, config: {blockRows}, shuffles} = this;
    const part = shuffles ? '(lane >> 2u)' : 'lane';
    const each = (ofSum: (name: string, side: number, i: number) => string, ofSquares: (name: string, row: number) => string): string =>
        `${unroll(weights.length, side => unroll(sums, i => ofSum(`sum${side}_${i}`, side, i), '\n  '), '\n  ')}
  ${unroll(norm === null ? 0 : blockRows, row => ofSquares(`squared${row}`, row), '\n  ')}`;
    const writes = each(
        (name, side, i) => `partials${side}[${part} * outputs + block * ${sums} + ${i}] = ${name};`,
        (name, row) => `if (block == 0) { partialSquares[${part} * ${blockRows} + ${row}] = ${name}; }`);
    const addFour = (name: string): string => unroll(2, step => `${name} += subgroupShuffleXor(${name}, ${step + 1}u);`, ' ');
    return shuffles ? `_ = subgroupLanes;\n  ${each(addFour, addFour)}\n  if ((lane & 3) == 0) { ${writes} }` : writes;
  }

  /** Adds up the lanes' sums of the output `own`, and stores it. */
  private finishCode(sums: number): string {
    const {product: {weights, norm}, config: {blockRows, blockColumns}, shuffles} = this;
    const isPaired = weights.length > 1;
    const [sumsPerRow, four] = [sums / blockRows, blockColumns > 1 ? '4' : ''];
    const eachSide = (code: (side: number) => string): string => unroll(weights.length, code, '\n    ');
    const fourLanes = (array: string, stride: string, place: string): string => shuffles ?
        `${array}[(other >> 2u) * ${stride} + ${place}]` : unroll(4, j => `${array}[(other + ${j}) * ${stride} + ${place}]`, ' + ');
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
}
