/**
 * The product of a few rows with a packed weight, whose time is that of reading the weight. A thread loads it in chunks of
 * 16 bytes, and keeps the sums of a block of outputs. Lanes share a block's depth, and add their sums in shared memory.
 */
import {ceilDiv} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import type {Side} from '../gemm/problem';
import {FusingProgram, type Triple} from '../program';
import {elementsPerChunk, unpackQuad} from './formats';
import {runOf} from './spread';
import {scaledQuad, type Unpacking, unpackingCode, unpackingInputs, unpackingUniforms} from './unpack';

export interface FewRows {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
  /** The axis along which the weight's elements are adjacent. Its length is a whole number of chunks. */
  readonly along: Side['along'];
  readonly weight: Unpacking;
}

export interface FewRowsConfig {
  readonly threads: number;
  readonly blockRows: number;
  /** 1 or 4 where a chunk lies along the depth, and otherwise a chunk's elements. */
  readonly blockColumns: number;
  /** A power of two, and at least 4. It is a uniform, so that a model's layers share a shader. */
  readonly lanes: number;
}

/** A pass of the loop takes as many steps as make this many quads, so that their loads are in flight together. */
const QUADS_PER_PASS = 8;

export class FewRowsProgram extends FusingProgram {
  constructor(private readonly product: FewRows, private readonly config: FewRowsConfig) {
    super();
  }

  get variableNames(): string[] {
    return ['a', ...unpackingInputs(this.product.weight)];
  }

  get outputShape(): number[] {
    return [this.product.rows, this.product.columns];
  }

  override get workgroupSize(): Triple {
    return [this.config.threads, 1, 1];
  }

  get dispatch(): Triple {
    const {threads, blockRows, blockColumns, lanes} = this.config;
    return [ceilDiv(this.product.columns / blockColumns * lanes, threads), ceilDiv(this.product.rows, blockRows), 1];
  }

  get work(): number {
    return this.product.weight.size * (this.product.rows + 4);
  }

  getUniforms(): Uniforms {
    const {rows, columns, depth, weight} = this.product;
    const laneBits = uint(Math.log2(this.config.lanes));
    return {rows: int(rows), columns: int(columns), depth: int(depth), laneBits, ...unpackingUniforms(weight)};
  }

  getUserCode(): string {
    const {along, weight} = this.product;
    const {threads, blockRows, blockColumns} = this.config;
    const chunk = elementsPerChunk(weight.format);
    const width = Math.min(blockColumns, 4);
    const sumsPerRow = blockColumns / width;
    const sums = blockRows * sumsPerRow;
    const stepsPerPass = Math.min(4, ceilDiv(QUADS_PER_PASS * 4, chunk * (along === 'depth' ? blockColumns : 1)));
    const step = `{
    ${along === 'depth' ? this.stepAlongDepth(chunk) : this.stepAcrossColumns(chunk)}
    k += stride;
  }`;
    // Along the depth, four adjacent threads read 64 adjacent bytes, and the next ones the same activations for another column.
    return `${unpackingCode(weight)}
alias Sum = ${width === 4 ? 'vec4<f32>' : 'f32'};
var<workgroup> partials: array<Sum, ${threads * sums}>;
fn main(group: vec3<i32>, local: i32) {
  let blockBits = ${Math.log2(threads)}u - uniforms.laneBits;
  let block = ${along === 'depth' ? '(local >> 2u)' : 'local'} & ((1 << blockBits) - 1);
  let lane = ${along === 'depth' ? '((local >> blockBits) & ~3) | (local & 3)' : 'local >> blockBits'};
  // Threads past the last column or row repeat it, because all must reach the barrier.
  let column = min(((group.x << blockBits) + block) * ${blockColumns}, uniforms.columns - ${blockColumns});
  ${unroll(blockRows, row => `let row${row} = min(group.y * ${blockRows} + ${row}, uniforms.rows - 1) * uniforms.depth;`, '\n  ')}
  ${unroll(sums, i => `var sum${i} = Sum();`, ' ')}
  let stride = ${along === 'depth' ? chunk : 1} << uniforms.laneBits;
  var k = lane * ${along === 'depth' ? chunk : 1};
  ${stepsPerPass > 1 ? `while (k + ${stepsPerPass - 1} * stride < uniforms.depth) { ${unroll(stepsPerPass, () => step, ' ')} }` : ''}
  while (k < uniforms.depth) ${step}
  let outputs = ${sums} << blockBits;
  ${unroll(sums, i => `partials[lane * outputs + block * ${sums} + ${i}] = sum${i};`, '\n  ')}
  workgroupBarrier();
  for (var own = local; own < outputs; own += ${threads}) {
    var total = Sum();
    for (var at = own; at < ${threads * sums}; at += 4 * outputs) {
      total += (partials[at] + partials[at + outputs]) + (partials[at + 2 * outputs] + partials[at + 3 * outputs]);
    }
    let row = group.y * ${blockRows} + own % ${sums} / ${sumsPerRow};
    let first = ((group.x << blockBits) + own / ${sums}) * ${blockColumns} + own % ${sumsPerRow} * 4;
    if ((row < uniforms.rows) & (first < uniforms.columns)) { store${width === 4 ? '4' : ''}(row * uniforms.columns + first, total); }
  }
}`;
  }

  /** Loads the chunk that starts at an element, and declares its quads as `name_0`, `name_1` and so on. */
  private chunkCode(name: string, start: string, chunk: number): string {
    const {weight} = this.product;
    // Quads that share a parameter look it up at the same index, so that the compiler loads it once.
    const quad = (i: number): string => scaledQuad(weight, unpackQuad(weight.format, j => `${name}[${j}]`, i), spread =>
        `uniforms.firstElement + ${name}Start + ${i * 4 & -runOf(spread)}`);
    return `let ${name}Start = ${start};
    let ${name} = loadWords4((${name}Start >> ${Math.log2(chunk)}u) * 4);
    ${unroll(chunk / 4, i => `let ${name}_${i} = ${quad(i)};`, '\n    ')}`;
  }

  private stepAlongDepth(chunk: number): string {
    const {blockRows, blockColumns} = this.config;
    const multiply = (quad: number, row: number): string => `{ let a = vec4<f32>(loadA4(row${row} + k + ${quad * 4})); sum${row} += Sum(${
        unroll(blockColumns, j => `dot(a, chunk${j}_${quad})`, ', ')}); }`;
    return `${unroll(blockColumns, j => this.chunkCode(`chunk${j}`, `(column + ${j}) * uniforms.depth + k`, chunk), '\n    ')}
    ${unroll(chunk / 4, quad => unroll(blockRows, row => multiply(quad, row), '\n    '), '\n    ')}`;
  }

  private stepAcrossColumns(chunk: number): string {
    const multiply = (row: number): string =>
        `{ let a = f32(loadA(row${row} + k)); ${unroll(chunk / 4, quad => `sum${row * chunk / 4 + quad} += a * chunk_${quad};`, ' ')} }`;
    return `${this.chunkCode('chunk', 'k * uniforms.columns + column', chunk)}
    ${unroll(this.config.blockRows, multiply, '\n    ')}`;
  }
}
