/** What the GEMMs with f16 tiles in shared memory and f32 sums share. A sum that f16 has spoilt is computed again in f32. */
import {ceilDiv, roundUp} from '../../../arithmetic';
import type {MatrixUnits} from '../../../device_profile';
import {unroll} from '../../../wgsl/syntax';
import type {Uniforms} from '../../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../../program';
import {commonUniforms, type GemmProblem, type GemmSizes, multiplyAdds, storeQuadCode} from '../problem';
import {MATRIX_UNIT_SPEEDUP, type Multiplier, SubgroupMultiplier, ThreadMultiplier} from './multipliers';
import {HalfTile} from './tile';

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

/** All that the choice of tiles goes by. */
export type GemmSides = GemmSizes&Pick<GemmProblem, 'b'>;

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

  constructor(problem: GemmSides, config: HalfConfig) {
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

export abstract class HalfGemmProgram implements WebGPUProgram {
  constructor(protected readonly problem: GemmProblem, protected readonly config: HalfConfig) {}

  abstract readonly variableNames: readonly string[];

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

  protected get layout(): HalfLayout {
    return new HalfLayout(this.problem, this.config);
  }

  protected get hasTail(): boolean {
    return this.problem.depthVaries || this.problem.depth % this.config.tileDepth !== 0;
  }

  getUniforms(): Uniforms {
    const {splits, tileDepth} = this.config;
    return commonUniforms(this.problem, splits, roundUp(ceilDiv(this.problem.depth, splits), tileDepth));
  }

  abstract getUserCode(): string;

  /** `operands` declares what each tile asks for, and `elementA` and `elementB`, which give one element in f32. */
  protected codeAround(operands: string, body: string): string {
    const {problem, config: {columnUnits, blockRows, blockColumns, tileDepth, splits}, layout} = this;
    return `${layout.multiplier.directives}
${problem.getCode()}
${operands}
${storeQuadCode(problem, splits, true)}
${FLOAT32_SUM}
var<workgroup> tiles: array<vec4<u32>, ${layout.sharedBytes / 16}>;
fn main(group: vec3<i32>, local: i32) {
  // The remainder changes nothing, but lets the compiler drop the bounds checks of the shared tiles.
  let lane = u32(local) % ${layout.threads}u;
  let unit = lane / ${layout.multiplier.lanes};
  let unitRow = unit / ${columnUnits}u * ${blockRows}u;
  let unitColumn = unit % ${columnUnits}u * ${blockColumns}u;
  let batchAndSplit = ${splits > 1 ? 'divMod(group.z, uniforms.splits)' : 'vec2(group.z, 0)'};
  let batch = batchAndSplit.x;
  let start = batchAndSplit.y * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, depthOf(batch));
  let steps = (end - start + ${tileDepth - 1}) / ${tileDepth};
  let firstRow = group.y * ${layout.rows};
  let firstColumn = group.x * ${layout.columns};
  ${layout.a.setUp('firstRow')}
  ${layout.b.setUp('firstColumn')}
  ${body}
}`;
  }

  /** Declares the sums, and takes them through the depth. */
  protected sumTiles(stage: (tile: HalfTile) => string): string {
    const {config: {tileDepth}, layout: {a, b, multiplier}} = this;
    const both = (code: (tile: HalfTile) => string): string => `${code(a)}\n    ${code(b)}`;
    return `${multiplier.declareSums()}
  if (steps > 0) { ${both(tile => tile.fetch('start'))} }
  for (var step = 0; step < steps; step++) {
    ${both(stage)}
    workgroupBarrier();
    // The next tile's loads are in flight while this one is multiplied.
    let ahead = start + min(step + 1, steps - 1) * ${tileDepth};
    ${both(tile => tile.fetch('ahead'))}
    ${this.inUnits(multiplier.multiply(a, b, tileDepth))}
    workgroupBarrier();
  }`;
  }

  /**
   * Sums pass through shared memory a strip at a time, so that the fused store is in the shader once. `unscale` is code that corrects
   * `value`, the quad at `row` and `column`, and may change `isSpoilt`.
   */
  protected storeSums(unscale: string): string {
    const {config: {rowUnits, columnUnits, blockRows}, layout: {multiplier, columns, threads, resultPitch}} = this;
    const {stripRows} = multiplier;
    const strips = blockRows / stripRows;
    const quadsPerRow = columns / 4;
    const quads = rowUnits * stripRows * quadsPerRow;
    const turns = ceilDiv(quads, threads);
    const place = `let line = quad / ${quadsPerRow}u;
      let row = firstRow + i32(line / ${stripRows}u * ${blockRows}u + strip * ${stripRows}u + line % ${stripRows}u);
      let column = firstColumn + i32(quad % ${quadsPerRow}u) * 4;`;
    return `let stripSlot = unit / ${columnUnits}u * ${stripRows * resultPitch}u + unitColumn / 4u;
  for (var strip = 0u; strip < ${strips}u; strip++) {
    ${unroll(turns, i => `var reads${i}: StoreReads4;
    { let quad = lane + ${i * threads}u; ${place} reads${i} = readsOfQuad(batch, row, column); }`, '\n    ')}
    ${this.inUnits(unroll(strips, strip => `if (strip == ${strip}u) { ${multiplier.stageStrip(strip, resultPitch)} }`, '\n    '))}
    workgroupBarrier();
    for (var turn = 0u; lane + turn * ${threads}u < ${quads}u; turn++) {
      let quad = lane + turn * ${threads}u;
      ${place}
      var reads = reads0;
      ${unroll(turns - 1, i => `if (turn == ${i + 1}u) { reads = reads${i + 1}; }`, ' ')}
      let bits = tiles[line * ${resultPitch}u + quad % ${quadsPerRow}u];
      var value = bitcast<vec4<f32>>(bits);
      var isSpoilt = (bits & vec4(0x7fffffffu)) >= vec4(0x7f800000u);
      ${unscale}
      if (any(isSpoilt) & (row < uniforms.rows)) {
        for (var j = 0; j < min(4, uniforms.columns - column); j++) {
          if (isSpoilt[j]) { value = select(value, vec4(float32Sum(batch, row, column + j, start, end)), vec4(0, 1, 2, 3) == vec4(j)); }
        }
      }
      storeQuad(batch, batchAndSplit.y, row, column, value, reads);
    }
    workgroupBarrier();
  }`;
  }

  /** Where subgroups turn out smaller than the largest size, those left over only help to load and store. */
  private inUnits(code: string): string {
    const {matrixUnits, rowUnits, columnUnits} = this.config;
    const isExact = matrixUnits === null || matrixUnits.lanes.min === matrixUnits.lanes.max;
    return isExact ? code : `if (unit < ${rowUnits * columnUnits}u) { ${code} }`;
  }
}

/** The slow way to a sum, from the operands themselves. */
const FLOAT32_SUM = `fn float32Sum(batch: i32, row: i32, column: i32, start: i32, end: i32) -> f32 {
  var sum = 0.0;
  for (var k = start; k < end; k++) { sum += elementA(batch, row, k) * elementB(batch, column, k); }
  return sum;
}`;

/** Declares `elementA`, for an operand that has an accessor. It loads quads where it can, as only those may be stored in 16 bits. */
export function elementCode({name, side: {padded, vectorized}}: HalfTile): string {
  const index = padded ? 'at.x' : 'at';
  return `fn element${name}(batch: i32, i: i32, k: i32) -> f32 {
  let at = outer${name}(batch, i) + depth${name}(batch, k);
  ${padded ? `if (!inside${name}(at)) { return 0; }` : ''}
  return f32(${vectorized ? `load${name}4(${index} & ~3)[${index} & 3]` : `load${name}(${index})`});
}`;
}
