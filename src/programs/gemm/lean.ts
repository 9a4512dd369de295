/**
 * The tiled GEMM for GPUs with few registers. Both tiles lie in shared memory along their outer axis, so a thread needs the operands of
 * only one k at a time, where that of tiled.ts needs those of four. Nothing but the sums stays in registers from one tile to the next.
 */
import {ceilDiv, roundUp} from '../../arithmetic';
import {rolled, ROLLED_UNIFORMS, together} from '../../wgsl/loops';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, type Triple} from '../program';
import {GemmProgram, type SharedConfig} from './gemm_program';
import {
  blockSlice, commonUniforms, gridOfTiles, ProblemForm, quadCode, type Side, type SideName, storeQuadCode,
} from './problem';

export interface LeanConfig extends SharedConfig {
  readonly kind: 'lean';
  readonly rowThreads: number;
  readonly columnThreads: number;
  /** A thread sums 4 * rowQuads rows by 4 * columnQuads columns. */
  readonly rowQuads: number;
  readonly columnQuads: number;
}

const TILE_DEPTH = 16;
const DEPTH_QUADS = TILE_DEPTH / 4;
/** Two k's halve the loop's own instructions for about four more registers. */
const DEPTH_PER_PASS = 2;

/** One operand's shared tile: a line of quads for each k. A thread stages a block of 4x4 at a time. */
class LeanTile {
  readonly blocks: number;
  /** Whether it is loaded in quads along the depth, which are turned in registers. */
  private readonly isTurned: boolean;
  private readonly pitch: number;

  constructor(private readonly name: SideName, private readonly side: Side, private readonly quads: number) {
    this.blocks = quads * DEPTH_QUADS;
    this.isTurned = side.vectorized && side.along === 'depth';
    // An odd pitch spreads the writes of threads that go along the depth over the banks.
    this.pitch = quads + (side.along === 'depth' ? 1 : 0);
  }

  /** The outer halves of the places can take divisions to work out, so they wait in shared memory. */
  declare(hasTail: boolean): string {
    const {name, side, quads, isTurned} = this;
    const places = `array<${side.padded ? 'vec4<i32>' : 'i32'}, ${side.vectorized ? 1 : 4}>`;
    return `${quadCode(name, side, isTurned ? 'depth' : 'outer', hasTail)}
var<workgroup> tile${name}: array<vec4<Out>, ${TILE_DEPTH * this.pitch}>;
var<workgroup> places${name}: array<${places}, ${isTurned ? 4 * quads : quads}>;`;
  }

  setUp(first: string, threads: number): string {
    const {name, quads, isTurned} = this;
    return together(isTurned ? 4 * quads : quads, threads,
        `places${name}[item] = outers${name}(batch, ${first} + i32(item)${isTurned ? '' : ' * 4'});`);
  }

  /** The thread `firstThread` takes the first block. Adjacent threads load adjacent elements. */
  stage(threads: number, firstThread: number): string {
    const {name, side, quads, pitch} = this;
    const [quad, part] =
        side.along === 'depth' ? [`item / ${DEPTH_QUADS}u`, `item % ${DEPTH_QUADS}u`] : [`item % ${quads}u`, `item / ${quads}u`];
    const load = (place: string, k: string): string =>
        `quad${name}(places${name}[${place}], depths${name}(batch, first + i32(${k})), end - first - i32(${k}))`;
    const line = (k: string): string => `tile${name}[(${k}) * ${pitch}u + quad] = ${load('quad', k)};`;
    const body = this.isTurned ?
        `${unroll(4, j => `let block${j} = ${load(`quad * 4u + ${j}u`, 'part * 4u')};`, '\n      ')}
      ${unroll(4, k => `tile${name}[(part * 4u + ${k}u) * ${pitch}u + quad] = ${blockSlice('block', 'depth', k)};`, '\n      ')}` :
        side.vectorized ? unroll(4, j => line(`part + ${j * DEPTH_QUADS}u`), '\n      ') :
        rolled('j', 4, line(`part + j * ${DEPTH_QUADS}u`));
    return together(this.blocks, threads, `let quad = ${quad}; let part = ${part};\n      ${body}`, firstThread);
  }

  read(k: string, quad: string): string {
    return `tile${this.name}[(${k}) * ${this.pitch}u + ${quad}]`;
  }
}

export class LeanGemmProgram extends GemmProgram<LeanConfig> {
  override get workgroupSize(): Triple {
    return [this.config.rowThreads * this.config.columnThreads, 1, 1];
  }

  get dispatch(): Triple {
    return gridOfTiles(this.problem, this.config);
  }

  getUniforms(): Uniforms {
    const {splits, rowQuads, columnQuads} = this.config;
    return {
      ...commonUniforms(this.problem, splits, roundUp(ceilDiv(this.problem.depth, splits), TILE_DEPTH)),
      ...ROLLED_UNIFORMS,
      // As a constant, it would let a compiler copy what is fused into the store for each sum.
      sums: int(rowQuads * 4 * columnQuads),
    };
  }

  getUserCode(): string {
    return codeOfTwin(new LeanGemmProgram(new ProblemForm(this.problem, TILE_DEPTH), this.config));
  }

  writeCode(): string {
    const {problem, config: {rowThreads, columnThreads, rowQuads, columnQuads, splits}} = this;
    const [threads] = this.workgroupSize;
    const a = new LeanTile('A', problem.a, rowThreads * rowQuads);
    const b = new LeanTile('B', problem.b, columnThreads * columnQuads);
    const eachSum = (code: (sum: number, row: number, quad: number) => string): string =>
        unroll(rowQuads * 4, row => unroll(columnQuads, quad => code(row * columnQuads + quad, row, quad), ' '), '\n      ');
    const kOf = (j: number): string => `some * ${DEPTH_PER_PASS}u + ${j}u`;
    const read = (j: number): string =>
      `${unroll(columnQuads, i => `let b${i}_${j} = ${b.read(kOf(j), `x + ${i * columnThreads}u`)};`, ' ')}
      ${unroll(rowQuads, i => `let a${i}_${j} = ${a.read(kOf(j), `y + ${i * rowThreads}u`)};`, ' ')}`;
    return `${problem.getCode()}
${a.declare(problem.depthVaries)}
${b.declare(problem.depthVaries)}
${storeQuadCode(problem, splits)}
fn main(group: vec3<i32>, local: i32) {
  let lane = u32(local);
  let x = lane % ${columnThreads}u;
  let y = lane / ${columnThreads}u % ${rowThreads}u;
  let batchAndSplit = ${splits > 1 ? 'divMod(group.z, uniforms.splits)' : 'vec2(group.z, 0)'};
  let batch = batchAndSplit.x;
  let start = batchAndSplit.y * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, depthOf(batch));
  let firstRow = group.y * ${rowThreads * rowQuads * 4};
  let firstColumn = group.x * ${columnThreads * columnQuads * 4};
  ${a.setUp('firstRow', threads)}
  ${b.setUp('firstColumn', threads)}
  ${eachSum(sum => `var sum${sum}: vec4<Out>;`)}
  for (var first = start; first < end; first += ${TILE_DEPTH}) {
    workgroupBarrier();
    ${a.stage(threads, 0)}
    ${b.stage(threads, a.blocks)}
    workgroupBarrier();
    ${rolled('some', TILE_DEPTH / DEPTH_PER_PASS, `${unroll(DEPTH_PER_PASS, read, '\n      ')}
      ${eachSum((sum, row, quad) => unroll(DEPTH_PER_PASS, j => `sum${sum} += a${row >> 2}_${j}[${row & 3}] * b${quad}_${j};`, ' '))}`)}
  }
  for (var sum = 0; sum < uniforms.sums; sum++) {
    var value = sum0;
    switch (sum) {
      ${eachSum(sum => sum === 0 ? 'default {}' : `case ${sum} { value = sum${sum}; }`)}
    }
    let row = sum / ${columnQuads};
    storeQuad(batch, batchAndSplit.y, firstRow + (i32(y) + row / 4 * ${rowThreads}) * 4 + row % 4,
        firstColumn + (i32(x) + sum % ${columnQuads} * ${columnThreads}) * 4, value);
  }
}`;
  }
}
