/**
 * The GEMM for small outputs, skinny shapes and many tiny batches. It loads straight from the cache with no
 * barrier in its loop, and shares a long depth among the threads of a workgroup, so that batch 1 fills the GPU.
 */
import {ceilDiv, roundUp} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, type Triple} from '../program';
import {GemmProgram, type SharedConfig} from './gemm_program';
import {blockElement, blockSlice, commonUniforms, ProblemForm, quadCode, type Side, storeQuadCode} from './problem';

export interface DirectConfig extends SharedConfig {
  readonly kind: 'direct';
  /** A thread sums this many rows of four columns. */
  readonly rowsPerThread: 1|2|4;
  readonly threads: number;
  /** Threads that share one block's depth: a power of two. */
  readonly depthLanes: number;
}

export class DirectGemmProgram extends GemmProgram<DirectConfig> {
  override get workgroupSize(): Triple {
    return [this.config.threads, 1, 1];
  }

  get dispatch(): Triple {
    const {threads, depthLanes, splits} = this.config;
    return [ceilDiv(this.blocks * depthLanes, threads), splits, 1];
  }

  override get work(): number {
    // With no shared tile, its loads cost more than its arithmetic.
    return this.blocks * 4 * this.problem.depth * (this.config.rowsPerThread + 4);
  }

  private get blocks(): number {
    const {batches, rows, columns} = this.problem;
    return batches * ceilDiv(rows, this.config.rowsPerThread) * ceilDiv(columns, 4);
  }

  getUniforms(): Uniforms {
    const {problem, config} = this;
    return {
      ...commonUniforms(problem, config.splits, roundUp(ceilDiv(problem.depth, config.splits), 4)),
      blocks: int(this.blocks),
      rowBlocks: int(ceilDiv(problem.rows, config.rowsPerThread)),
      columnBlocks: int(ceilDiv(problem.columns, 4)),
      laneBits: uint(Math.log2(config.depthLanes)),
    };
  }

  getUserCode(): string {
    return codeOfTwin(new DirectGemmProgram(new ProblemForm(this.problem, 4), this.config));
  }

  writeCode(): string {
    const {problem, config} = this;
    const {rowsPerThread, threads, depthLanes, splits} = config;
    const alongA = rowsPerThread === 4 ? problem.a.along : 'depth';
    // Fewer than four columns are loaded one by one, along the depth.
    const columns = Math.min(problem.columns, 4);
    const alongB = columns === 4 ? problem.b.along : 'depth';
    const hasTail = problem.depthVaries;
    const eachRow = (code: (row: number) => string): string => unroll(rowsPerThread, code, ' ');
    const setUp = (name: string, along: Side['along'], count: number, first: string): string =>
        unroll(along === 'depth' ? count : 1, i => `let outers${name}${i} = outers${name}(batch, ${first} + ${i});`, ' ');
    const fetch = (name: string, along: Side['along'], count: number): string => along === 'depth' ?
        `let depths${name}0 = depths${name}(batch, k); ${
            unroll(count, i => `let block${name}${i} = quad${name}(outers${name}${i}, depths${name}0, end - k);`, ' ')}` :
        unroll(4, i => `let block${name}${i} = quad${name}(outers${name}0, depths${name}(batch, k + ${i}), end - k - ${i});`, ' ');
    return `${problem.getCode()}
${quadCode('A', problem.a, alongA, hasTail)}
${quadCode('B', problem.b, alongB, hasTail)}
${storeQuadCode(problem, splits)}
${depthLanes > 1 ? `var<workgroup> partials: array<vec4<Out>, ${threads * rowsPerThread}>;` : ''}
fn main(group: vec3<i32>, local: i32) {
  let laneBits = ${depthLanes > 1 ? 'uniforms.laneBits' : '0u'};
  let blockBits = ${Math.log2(threads)}u - laneBits;
  let slot = local & ((1 << blockBits) - 1);
  let lane = local >> blockBits;
  let wanted = (group.x << blockBits) + slot;
  // Threads past the end repeat the last block, because all must reach the barrier.
  let stripAndColumn = divMod(min(wanted, uniforms.blocks - 1), uniforms.columnBlocks);
  let batchAndRow = ${problem.batches > 1 ? 'divMod(stripAndColumn.x, uniforms.rowBlocks)' : 'vec2(0, stripAndColumn.x)'};
  let batch = batchAndRow.x;
  let row = batchAndRow.y * ${rowsPerThread};
  let column = stripAndColumn.y * 4;
  let start = group.y * uniforms.splitDepth + lane * 4;
  let end = min((group.y + 1) * uniforms.splitDepth, depthOf(batch));
  let steps = (end - start + (4 << laneBits) - 1) >> (laneBits + 2);
  ${setUp('A', alongA, rowsPerThread, 'row')}
  ${setUp('B', alongB, columns, 'column')}
  ${eachRow(row => `var sum${row}: vec4<Out>;`)}
  for (var step = 0; step < steps; step++) {
    let k = start + (step << (laneBits + 2));
    ${fetch('A', alongA, rowsPerThread)}
    ${fetch('B', alongB, columns)}
    ${unroll(4 - columns, i => `let blockB${columns + i} = vec4<Out>();`, ' ')}
    ${unroll(4, k =>
        eachRow(row => `sum${row} += ${blockElement('blockA', alongA, row, k)} * ${blockSlice('blockB', alongB, k)};`), '\n    ')}
  }
  ${depthLanes > 1 ? this.combineLanes() :
                     `if (wanted < uniforms.blocks) { ${eachRow(row => `storeQuad(batch, group.y, row + ${row}, column, sum${row});`)} }`}
}`;
  }

  /** Each of the first lanes adds up one row. Their number is a uniform, so that a model's layers share few shaders. */
  private combineLanes(): string {
    const {rowsPerThread, threads} = this.config;
    const pair = (at: string): string => `partials[${at}] + partials[${at} + (1 << blockBits)]`;
    return `${unroll(rowsPerThread, row => `partials[${row * threads} + local] = sum${row};`, ' ')}
  workgroupBarrier();
  if (wanted >= uniforms.blocks) { return; }
  for (var own = lane; own < ${rowsPerThread}; own += 1 << laneBits) {
    let first = own * ${threads} + slot;
    var total = ${pair('first')};
    for (var other = 2 << blockBits; other < ${threads}; other += 2 << blockBits) { total += ${pair('first + other')}; }
    storeQuad(batch, group.y, row + own, column, total);
  }`;
  }
}
