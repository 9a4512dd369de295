/** The mixed-precision GEMM: f16 tiles in shared memory and f32 sums. A sum that is not finite is computed again in f32. */
import {ceilDiv, roundUp} from '../../../arithmetic';
import type {MatrixUnits} from '../../../device_profile';
import {unroll} from '../../../wgsl/syntax';
import {int, type Uniforms} from '../../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../../program';
import {commonUniforms, type GemmProblem, multiplyAdds, type Side, type SideName, storeQuadCode} from '../problem';
import {type Multiplier, SubgroupMultiplier, ThreadMultiplier} from './multipliers';
import {trailerOf} from './packing';
import {HalfTile, type Run} from './tile';

/** Every size but `splits` is a power of two. */
export interface HalfConfig {
  /** With these a unit is a subgroup. Without, it is a thread, and its block is 8 by 8. */
  readonly matrixUnits: MatrixUnits|null;
  readonly rowUnits: number;
  readonly columnUnits: number;
  readonly blockRows: number;
  readonly blockColumns: number;
  readonly tileDepth: number;
  /** The depth is shared among this many workgroups, each writing a partial result. */
  readonly splits: number;
}

/** An operand's size in elements, and how its copy can be loaded. */
export interface HalfOperand {
  readonly size: number;
  readonly run: Run;
}

/** How a workgroup's threads and shared memory are laid out. */
export class HalfLayout {
  readonly rows: number;
  readonly columns: number;
  readonly threads: number;
  readonly multiplier: Multiplier;
  readonly a: HalfTile;
  readonly b: HalfTile;
  /** Quads in a row of staged results, which reuse the tiles' memory. */
  readonly resultPitch: number;
  readonly sharedBytes: number;

  constructor(problem: GemmProblem, config: HalfConfig) {
    const {matrixUnits, rowUnits, columnUnits, blockRows, blockColumns} = config;
    this.rows = rowUnits * blockRows;
    this.columns = columnUnits * blockColumns;
    this.threads = rowUnits * columnUnits * (matrixUnits?.lanes.max ?? 1);
    this.multiplier = matrixUnits === null ? new ThreadMultiplier() : new SubgroupMultiplier(matrixUnits.shape, blockRows, blockColumns);
    const shape = {depth: config.tileDepth, threads: this.threads, skewed: matrixUnits === null};
    this.a = new HalfTile('A', problem.a, {...shape, outers: this.rows}, 0);
    this.b = new HalfTile('B', problem.b, {...shape, outers: this.columns}, this.a.length);
    this.resultPitch = this.columns / 4 + 1;
    const resultLength = rowUnits * this.multiplier.stripRows * this.resultPitch;
    this.sharedBytes = 16 * Math.max(this.a.length + this.b.length, resultLength);
  }
}

/** The least by which matrix units beat a device's ordinary arithmetic. */
const MATRIX_UNIT_SPEEDUP = 2;

/** Its inputs are the operands' f16 copies, then the operands. */
export class HalfGemmProgram implements WebGPUProgram {
  constructor(
      private readonly problem: GemmProblem, private readonly config: HalfConfig, private readonly a: HalfOperand,
      private readonly b: HalfOperand) {}

  get variableNames(): string[] {
    return ['halfA', 'halfB', 'a', 'b'];
  }

  get outputShape(): readonly number[] {
    return this.config.splits > 1 ? [this.config.splits, ...this.problem.outputShape] : this.problem.outputShape;
  }

  get workgroupSize(): Triple {
    return [this.layout.threads, 1, 1];
  }

  get dispatch(): Triple {
    const {problem, layout} = this;
    return [ceilDiv(problem.columns, layout.columns), ceilDiv(problem.rows, layout.rows), problem.batches * this.config.splits];
  }

  get work(): number {
    return multiplyAdds(this.problem) / (this.config.matrixUnits === null ? 1 : MATRIX_UNIT_SPEEDUP);
  }

  get storeFusion(): boolean {
    return true;
  }

  private get layout(): HalfLayout {
    return new HalfLayout(this.problem, this.config);
  }

  getUniforms(): Uniforms {
    const {splits, tileDepth} = this.config;
    return {
      ...commonUniforms(this.problem, splits, roundUp(ceilDiv(this.problem.depth, splits), tileDepth)),
      trailerA: int(trailerOf(this.a.size)),
      trailerB: int(trailerOf(this.b.size)),
    };
  }

  getUserCode(): string {
    const {problem, config, layout} = this;
    const {columnUnits, blockRows, blockColumns, tileDepth, splits} = config;
    const {a, b, multiplier} = layout;
    const both = (code: (tile: HalfTile) => string): string => `${code(a)}\n    ${code(b)}`;
    const hasTail = problem.depthVaries || problem.depth % tileDepth !== 0;
    return `${multiplier.directives}
${problem.getCode()}
${a.loaderCode(this.a.run, hasTail)}
${b.loaderCode(this.b.run, hasTail)}
${storeQuadCode(problem, splits)}
${float32SumCode(problem)}
var<workgroup> tiles: array<vec4<u32>, ${layout.sharedBytes / 16}>;
fn main(group: vec3<i32>, local: i32) {
  let lane = u32(local);
  let unit = lane / ${multiplier.lanes};
  let unitRow = unit / ${columnUnits}u * ${blockRows}u;
  let unitColumn = unit % ${columnUnits}u * ${blockColumns}u;
  let batchAndSplit = ${splits > 1 ? 'divMod(group.z, uniforms.splits)' : 'vec2(group.z, 0)'};
  let batch = batchAndSplit.x;
  let start = batchAndSplit.y * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, depthOf(batch));
  let steps = (end - start + ${tileDepth - 1}) / ${tileDepth};
  let firstRow = group.y * ${layout.rows};
  let firstColumn = group.x * ${layout.columns};
  ${a.setUp('firstRow')}
  ${b.setUp('firstColumn')}
  ${multiplier.declareSums()}
  if (steps > 0) { ${both(tile => tile.fetch('start'))} }
  for (var step = 0; step < steps; step++) {
    ${both(tile => tile.stage())}
    workgroupBarrier();
    // The next tile's loads are in flight while this one is multiplied.
    let ahead = start + min(step + 1, steps - 1) * ${tileDepth};
    ${both(tile => tile.fetch('ahead'))}
    ${this.inUnits(multiplier.multiply(a, b, tileDepth))}
    workgroupBarrier();
  }
  ${this.storeSums(layout)}
}`;
  }

  /** Where subgroups turn out smaller than the largest size, those left over only help to load and store. */
  private inUnits(code: string): string {
    const {matrixUnits, rowUnits, columnUnits} = this.config;
    const isExact = matrixUnits === null || matrixUnits.lanes.min === matrixUnits.lanes.max;
    return isExact ? code : `if (unit < ${rowUnits * columnUnits}u) { ${code} }`;
  }

  /** Sums pass through shared memory a strip at a time, so that the fused store is in the shader once. */
  private storeSums({multiplier, columns, threads, resultPitch}: HalfLayout): string {
    const {rowUnits, columnUnits, blockRows} = this.config;
    const {stripRows} = multiplier;
    const strips = blockRows / stripRows;
    const quadsPerRow = columns / 4;
    return `let stripSlot = unit / ${columnUnits}u * ${stripRows * resultPitch}u + unitColumn / 4u;
  let unscales = vec2(unscaleA(), unscaleB());
  for (var strip = 0u; strip < ${strips}u; strip++) {
    ${this.inUnits(unroll(strips, strip => `if (strip == ${strip}u) { ${multiplier.stageStrip(strip, resultPitch)} }`, '\n    '))}
    workgroupBarrier();
    for (var quad = lane; quad < ${rowUnits * stripRows * quadsPerRow}u; quad += ${threads}u) {
      let line = quad / ${quadsPerRow}u;
      let row = firstRow + i32(line / ${stripRows}u * ${blockRows}u + strip * ${stripRows}u + line % ${stripRows}u);
      let column = firstColumn + i32(quad % ${quadsPerRow}u) * 4;
      let bits = tiles[line * ${resultPitch}u + quad % ${quadsPerRow}u];
      var value = bitcast<vec4<f32>>(bits) * unscales.x * unscales.y;
      let isSpoilt = (bits & vec4(0x7fffffffu)) >= vec4(0x7f800000u);
      if (any(isSpoilt) & (row < uniforms.rows) & (column < uniforms.columns)) {
        value = select(value, float32Sums(batch, row, column, start, end), isSpoilt);
      }
      storeQuad(batch, batchAndSplit.y, row, column, value);
    }
    workgroupBarrier();
  }`;
  }
}

/** Declares `float32Sums`, the slow way to four sums of a row, from the operands themselves. */
function float32SumCode({a, b}: GemmProblem): string {
  const element = (name: SideName, {padded}: Side): string => `fn element${name}(batch: i32, i: i32, k: i32) -> f32 {
  let at = outer${name}(batch, i) + depth${name}(batch, k);
  ${padded ? `if (!inside${name}(at)) { return 0; }` : ''}
  return f32(load${name}(${padded ? 'at.x' : 'at'}));
}`;
  return `${element('A', a)}
${element('B', b)}
fn float32Sums(batch: i32, row: i32, column: i32, start: i32, end: i32) -> vec4<f32> {
  var sums: vec4<f32>;
  for (var k = start; k < end; k++) {
    sums += elementA(batch, row, k) * vec4(${unroll(4, j => `elementB(batch, min(column + ${j}, uniforms.columns - 1), k)`, ', ')});
  }
  return sums;
}`;
}
