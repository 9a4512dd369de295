/**
 * The GEMM for a left operand that is computed as it is loaded. A workgroup puts whole rows of it in shared memory, each
 * element once, and multiplies from there. Its layout is in uniforms, so layers of all sizes share a shader.
 */
import {ceilDiv} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, FusingProgram, type Triple} from '../program';
import type {MatMulProblem} from './mat_mul';
import {blockSlice, commonUniforms, multiplyAdds, quadCode, storeQuadCode} from './problem';

export const STAGED_THREADS = 256;
/** The shared memory that every device has. It holds the rows, and later each thread's sums. */
export const STAGED_QUADS = 1024;

/** A workgroup uses `rowThreads * columnThreads * depthLanes` of its threads to multiply. */
export interface StagedLayout {
  /** A thread sums this many rows of four columns. */
  readonly rowsPerThread: number;
  readonly rowThreads: number;
  readonly columnThreads: number;
  readonly depthLanes: number;
}

/** For one matrix whose rows lie one after the other, and whose depth is a multiple of four. */
export class StagedGemmProgram extends FusingProgram {
  constructor(private readonly problem: MatMulProblem, private readonly layout: StagedLayout) {
    super();
  }

  get variableNames(): string[] {
    return ['a', 'b'];
  }

  get outputShape(): number[] {
    return this.problem.outputShape;
  }

  override get workgroupSize(): Triple {
    return [STAGED_THREADS, 1, 1];
  }

  get dispatch(): Triple {
    const {problem, layout: {rowsPerThread, rowThreads, columnThreads}} = this;
    return [ceilDiv(problem.rows, rowThreads * rowsPerThread), ceilDiv(problem.columns, columnThreads * 4), 1];
  }

  get work(): number {
    return multiplyAdds(this.problem) * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    const {problem, layout: {rowThreads, columnThreads, depthLanes}} = this;
    return {
      ...commonUniforms(problem, 1, problem.depth),
      rowThreads: int(rowThreads),
      columnThreads: int(columnThreads),
      depthLanes: int(depthLanes),
    };
  }

  getUserCode(): string {
    const {problem, layout: {rowsPerThread}} = this;
    const {along} = problem.b;
    const eachRow = (code: (row: number) => string): string => unroll(rowsPerThread, code, ' ');
    const fetchB = (i: number): string => along === 'depth' ? `quadB(outersB(0, column + ${i}), depthsB(0, quad * 4), 4)` :
                                                              `quadB(outersB(0, column), depthsB(0, quad * 4 + ${i}), 4)`;
    return `${problem.getCode()}
${quadCode('B', problem.b, along, false)}
${storeQuadCode(problem, 1)}
var<workgroup> stage: array<vec4<Out>, ${STAGED_QUADS}>;
fn main(group: vec3<i32>, local: i32) {
  let quads = uniforms.depth >> 2u;
  let firstRow = group.x * uniforms.rowThreads * ${rowsPerThread};
  let firstColumn = group.y * uniforms.columnThreads * 4;
  let rows = min(uniforms.rowThreads * ${rowsPerThread}, uniforms.rows - firstRow);
  for (var i = local; i < rows * quads; i += ${STAGED_THREADS}) { stage[i] = vec4<Out>(loadA4((firstRow * quads + i) * 4)); }
  workgroupBarrier();

  let blocks = uniforms.rowThreads * uniforms.columnThreads;
  let laneAndBlock = divMod(local, blocks);
  let block = divMod(laneAndBlock.y, uniforms.columnThreads);
  let column = firstColumn + block.y * 4;
  ${eachRow(row => `var sum${row}: vec4<Out>;`)}
  for (var quad = select(quads, laneAndBlock.x, laneAndBlock.x < uniforms.depthLanes); quad < quads; quad += uniforms.depthLanes) {
    ${unroll(4, i => `let b${i} = ${fetchB(i)};`, ' ')}
    ${eachRow(row => `let a${row} = stage[(block.x + ${row} * uniforms.rowThreads) * quads + quad];`)}
    ${unroll(4, k => eachRow(row => `sum${row} += a${row}[${k}] * ${blockSlice('b', along, k)};`), '\n    ')}
  }
  workgroupBarrier();
  ${eachRow(row => `stage[${row * STAGED_THREADS} + local] = sum${row};`)}
  workgroupBarrier();

  for (var i = local; i < rows * uniforms.columnThreads; i += ${STAGED_THREADS}) {
    let sumAndBlock = divMod(i, blocks);
    let first = sumAndBlock.x * ${STAGED_THREADS} + sumAndBlock.y;
    var total = stage[first];
    for (var lane = 1; lane < uniforms.depthLanes; lane++) { total += stage[first + lane * blocks]; }
    let at = divMod(i, uniforms.columnThreads);
    storeQuad(0, 0, firstRow + at.x, firstColumn + at.y * 4, total);
  }
}`;
  }
}
