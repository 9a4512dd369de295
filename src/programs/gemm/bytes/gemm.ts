/**
 * The GEMM for large products of 8-bit integers, which it multiplies four at a time. An integer less its zero point needs nine bits, so
 * it sums the stored ones and then corrects that: sum((a - p) * (b - q)) = sum(a * b) - q * sum(a) - p * (sum(b) - depth * q).
 * Every step wraps as int32 does, so the result is that of an int32 product, bit for bit.
 */
import {ceilDiv, roundUp} from '../../../arithmetic';
import {rolled, ROLLED_UNIFORMS} from '../../../wgsl/loops';
import {unroll} from '../../../wgsl/syntax';
import type {Uniforms} from '../../../wgsl/uniform_block';
import {codeOfTwin, type Triple} from '../../program';
import {GemmProgram, type SharedConfig} from '../gemm_program';
import {commonUniforms, type GemmProblem, gridOfTiles, ProblemForm, storeQuadCode} from '../problem';
import {BYTE_FUNCTIONS, type ByteOperand, ByteTile, isOffCentre} from './tile';

export interface ByteGemmConfig extends SharedConfig {
  readonly rowThreads: number;
  readonly columnThreads: number;
  /** A thread sums 4 * rowQuads rows by 4 * columnQuads columns. */
  readonly rowQuads: number;
  readonly columnQuads: number;
  readonly tileDepth: number;
  /** Unrolled, it also has the next tile's loads in flight. A loop needs fewer registers, and compiles sooner. */
  readonly isUnrolled: boolean;
}

export type ByteOperands = Readonly<Record<'a'|'b', ByteOperand>>;

export class ByteGemmProgram extends GemmProgram<ByteGemmConfig> {
  constructor(problem: GemmProblem, config: ByteGemmConfig, private readonly operands: ByteOperands) {
    super(problem, config);
  }

  override get variableNames(): string[] {
    const {a, b} = this.operands;
    return ['a', 'b', ...a.hasZeroPoints ? ['zeroPointsA'] : [], ...b.hasZeroPoints ? ['zeroPointsB'] : []];
  }

  get firstStreamedInput(): number {
    return 2;
  }

  override get workgroupSize(): Triple {
    return [this.config.rowThreads * this.config.columnThreads, 1, 1];
  }

  get dispatch(): Triple {
    return gridOfTiles(this.problem, this.config);
  }

  getUniforms(): Uniforms {
    const {problem, config: {splits, tileDepth}} = this;
    return {...commonUniforms(problem, splits, roundUp(ceilDiv(problem.depth, splits), tileDepth)), ...ROLLED_UNIFORMS};
  }

  getUserCode(): string {
    // Every load is checked against the depth, so one text serves any.
    return codeOfTwin(new ByteGemmProgram(new ProblemForm(this.problem, 1), this.config, this.operands));
  }

  writeCode(): string {
    const {problem, operands, config: {rowThreads, columnThreads, rowQuads, columnQuads, tileDepth, splits}} = this;
    const shared = {lines: tileDepth / 4, threads: this.workgroupSize[0]};
    const a = new ByteTile('A', problem.a, operands.a, {...shared, quads: rowThreads * rowQuads, firstThread: 0}, isOffCentre(operands.b));
    const b = new ByteTile(
        'B', problem.b, operands.b, {...shared, quads: columnThreads * columnQuads, firstThread: a.blocks}, isOffCentre(operands.a));
    return `${problem.getCode()}
${BYTE_FUNCTIONS}
${a.declare()}
${b.declare()}
${storeQuadCode(problem, splits)}
fn main(group: vec3<i32>, local: i32) {
  // The remainder changes nothing, but lets the compiler drop the bounds checks of the shared tiles.
  let lane = u32(local) % ${shared.threads}u;
  let x = lane % ${columnThreads}u;
  let y = lane / ${columnThreads}u;
  let batchAndSplit = ${splits > 1 ? 'divMod(group.z, uniforms.splits)' : 'vec2(group.z, 0)'};
  let batch = batchAndSplit.x;
  let start = min(batchAndSplit.y * uniforms.splitDepth, depthOf(batch));
  let end = min(start + uniforms.splitDepth, depthOf(batch));
  let firstRow = group.y * ${rowThreads * rowQuads * 4};
  let firstColumn = group.x * ${columnThreads * columnQuads * 4};
  ${a.setUp('firstRow')}
  ${b.setUp('firstColumn')}
  ${this.eachSum(sum => `var sum${sum}: vec4<i32>;`)}
  workgroupBarrier();
  ${this.sumTiles(a, b)}
  ${a.handInTotals()}
  ${b.handInTotals()}
  workgroupBarrier();
  ${this.storeSums(a, b)}
}`;
  }

  private eachSum(code: (sum: number, row: number, columnQuad: number) => string): string {
    const {rowQuads, columnQuads} = this.config;
    return unroll(rowQuads * 4, row => unroll(columnQuads, quad => code(row * columnQuads + quad, row, quad), ' '), '\n      ');
  }

  private sumTiles(a: ByteTile, b: ByteTile): string {
    const {rowThreads, columnThreads, rowQuads, columnQuads, tileDepth, isUnrolled} = this.config;
    const fetch = (first: string): string => `${a.fetch(first)} ${b.fetch(first)}`;
    const multiply = (line: string): string => `{
      ${unroll(rowQuads, i => `let a${i} = ${a.at(line, `y + ${i * rowThreads}u`)};`, ' ')}
      ${unroll(columnQuads, i => `let b${i} = ${b.at(line, `x + ${i * columnThreads}u`)};`, ' ')}
      ${this.eachSum((sum, row, quad) => `sum${sum} += dots(a${row >> 2}[${row & 3}], b${quad});`)}
    }`;
    const products = isUnrolled ? `${fetch(`first + ${tileDepth}`)} ${unroll(tileDepth / 4, line => multiply(`${line}u`), ' ')}` :
        rolled('line', tileDepth / 4, multiply('line'));
    return `${isUnrolled ? fetch('start') : ''}
  for (var first = start; first < end; first += ${tileDepth}) {
    ${[a, b].map(tile => `${isUnrolled ? '' : tile.fetch('first')} ${tile.stage()}`).join('\n    ')}
    workgroupBarrier();
    ${products}
    workgroupBarrier();
  }`;
  }

  /** In a loop, which holds one copy of whatever is fused into the store. */
  private storeSums(a: ByteTile, b: ByteTile): string {
    const {rowThreads, columnThreads, rowQuads, columnQuads} = this.config;
    const ofColumns = (code: (column: string) => string): string => `vec4<i32>(${unroll(4, j => code(`column + ${j}u`), ', ')})`;
    return rolled('sum', rowQuads * 4 * columnQuads, `var value = sum0;
    switch (sum) {
      ${this.eachSum(sum => sum === 0 ? 'default {}' : `case ${sum}u { value = sum${sum}; }`)}
    }
    let row = (y + sum / ${4 * columnQuads}u * ${rowThreads}u) * 4u + sum / ${columnQuads}u % 4u;
    let column = (x + sum % ${columnQuads}u * ${columnThreads}u) * 4u;
    let q = ${ofColumns(column => b.zeroPoint(column))};
    value -= q * ${a.total('row')} + ${a.zeroPoint('row')} * (${ofColumns(column => b.total(column))} - (end - start) * q);
    storeQuad(batch, batchAndSplit.y, firstRow + i32(row), firstColumn + i32(column), value);`);
  }
}
