/** The GEMM for large products: a workgroup stages tiles in shared memory, and each thread sums a block in registers. */
import {ceilDiv, roundUp} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import type {Triple} from '../program';
import {GemmProgram, type SharedConfig} from './gemm_program';
import {blockElement, blockSlice, commonUniforms, multiplyAdds, quadCode, type Side, type SideName, storeQuadCode} from './problem';

export interface TiledConfig extends SharedConfig {
  readonly kind: 'tiled';
  readonly rowThreads: number;
  readonly columnThreads: number;
  /** A thread sums 4 * rowQuads rows by 4 * columnQuads columns. */
  readonly rowQuads: number;
  readonly columnQuads: number;
  readonly tileDepth: number;
  /** Two sets of shared tiles need one barrier a step, not two. */
  readonly doubleBuffered: boolean;
}

/**
 * One operand's shared tile, in quads as they were loaded. Each 4x4 block keeps its four quads in four lines, so
 * either orientation is read the same way, and adjacent threads read adjacent quads.
 */
class SharedTile {
  readonly pitch: number;
  readonly length: number;
  private readonly depthQuads: number;
  private readonly threads: number;
  private readonly loads: number;

  constructor(readonly name: SideName, readonly along: Side['along'], private readonly outerQuads: number, config: TiledConfig) {
    this.depthQuads = config.tileDepth / 4;
    this.threads = config.rowThreads * config.columnThreads;
    // An odd pitch spreads the writes of threads that go along the depth over the banks.
    this.pitch = outerQuads + (along === 'depth' ? 1 : 0);
    this.length = config.tileDepth * this.pitch;
    this.loads = ceilDiv(outerQuads * config.tileDepth, this.threads);
  }

  /** Where the thread's loads lie in the tile; `first` is the tile's first outer index. */
  setUp(first: string): string {
    const {name, depthQuads, outerQuads, pitch} = this;
    return unroll(this.loads, i => {
      const id = `(lane + ${i * this.threads}u)`;
      const [outer, k, line, quad] = this.along === 'depth' ?
          [`${id} / ${depthQuads}u`, `lane % ${depthQuads}u * 4u`, `outer${name}${i} % 4u`, `outer${name}${i} / 4u`] :
          [`lane % ${outerQuads}u * 4u`, `${id} / ${outerQuads}u`, `k${name}${i} % 4u`, `outer${name}${i} / 4u`];
      return `let outer${name}${i} = ${outer};
  let k${name}${i} = ${k};
  let slot${name}${i} = (${line} * ${depthQuads}u + k${name}${i} / 4u) * ${pitch}u + ${quad};
  let outers${name}${i} = outers${name}(batch, ${first} + i32(outer${name}${i}));
  var next${name}${i}: vec4<Out>;`;
    }, '\n  ');
  }

  fetch(start: string): string {
    const {name} = this;
    return this.eachLoad(i => {
      const k = `${start} + i32(k${name}${i})`;
      return `next${name}${i} = quad${name}(outers${name}${i}, depths${name}(batch, ${k}), end - (${k}));`;
    });
  }

  stage(page: string): string {
    return this.eachLoad(i => `tile${this.name}[${page} * ${this.length}u + slot${this.name}${i}] = next${this.name}${i};`);
  }

  /** Declares the block as `block0` to `block3`. */
  readBlock(block: string, page: string, depthQuad: number, outerQuad: string): string {
    return unroll(4, line => `let ${block}${line} = tile${this.name}[${page} * ${this.length}u + ${outerQuad} + ${
        (line * this.depthQuads + depthQuad) * this.pitch}u];`, ' ');
  }

  private eachLoad(code: (i: number) => string): string {
    const quads = this.outerQuads * this.depthQuads * 4;
    return unroll(this.loads, i => (i + 1) * this.threads <= quads ?
        code(i) : `if (lane < ${quads - i * this.threads}u) { ${code(i)} }`, '\n    ');
  }
}

export function tiledSharedBytes(config: TiledConfig): number {
  const {rowThreads, rowQuads, columnThreads, columnQuads, tileDepth, doubleBuffered} = config;
  return (rowThreads * rowQuads + columnThreads * columnQuads + 2) * tileDepth * 16 * (doubleBuffered ? 2 : 1);
}

export class TiledGemmProgram extends GemmProgram<TiledConfig> {
  override get workgroupSize(): Triple {
    return [this.config.rowThreads * this.config.columnThreads, 1, 1];
  }

  get dispatch(): Triple {
    const {problem, config} = this;
    return [
      ceilDiv(problem.columns, config.columnThreads * config.columnQuads * 4),
      ceilDiv(problem.rows, config.rowThreads * config.rowQuads * 4),
      problem.batches * config.splits,
    ];
  }

  get work(): number {
    return multiplyAdds(this.problem);
  }

  getUniforms(): Uniforms {
    const {splits, tileDepth} = this.config;
    return commonUniforms(this.problem, splits, roundUp(ceilDiv(this.problem.depth, splits), tileDepth));
  }

  getUserCode(): string {
    const {problem, config} = this;
    const {rowThreads, columnThreads, rowQuads, columnQuads, tileDepth, doubleBuffered, splits} = config;
    const a = new SharedTile('A', problem.a.along, rowThreads * rowQuads, config);
    const b = new SharedTile('B', problem.b.along, columnThreads * columnQuads, config);
    const both = (code: (tile: SharedTile) => string): string => `${code(a)}\n    ${code(b)}`;
    const hasTail = problem.depthVaries || problem.depth % tileDepth !== 0;
    const eachSum = (code: (sum: string, row: number, columnQuad: number) => string): string =>
        unroll(rowQuads * 4, row => unroll(columnQuads, quad => code(`sum${row}_${quad}`, row, quad), ' '), '\n    ');
    const multiply = (depthQuad: number): string => `{
    ${unroll(rowQuads, i => a.readBlock(`a${i}_`, 'page', depthQuad, `y + ${i * rowThreads}u`), '\n    ')}
    ${unroll(columnQuads, i => b.readBlock(`b${i}_`, 'page', depthQuad, `x + ${i * columnThreads}u`), '\n    ')}
    ${unroll(4, k => eachSum((sum, row, quad) =>
        `${sum} += ${blockElement(`a${row >> 2}_`, a.along, row & 3, k)} * ${blockSlice(`b${quad}_`, b.along, k)};`), '\n    ')}
    }`;
    return `${problem.getCode()}
${quadCode('A', problem.a, a.along, hasTail)}
${quadCode('B', problem.b, b.along, hasTail)}
${storeQuadCode(problem, splits)}
${both(tile => `var<workgroup> tile${tile.name}: array<vec4<Out>, ${tile.length * (doubleBuffered ? 2 : 1)}>;`)}
fn main(group: vec3<i32>, local: i32) {
  let lane = u32(local);
  let x = lane % ${columnThreads}u;
  // The remainder changes nothing, but lets the compiler drop the bounds checks of the shared tiles.
  let y = lane / ${columnThreads}u % ${rowThreads}u;
  let batchAndSplit = ${splits > 1 ? 'divMod(group.z, uniforms.splits)' : 'vec2(group.z, 0)'};
  let batch = batchAndSplit.x;
  let start = batchAndSplit.y * uniforms.splitDepth;
  let end = min(start + uniforms.splitDepth, depthOf(batch));
  let steps = (end - start + ${tileDepth - 1}) / ${tileDepth};
  let firstRow = group.y * ${rowThreads * rowQuads * 4};
  let firstColumn = group.x * ${columnThreads * columnQuads * 4};
  ${a.setUp('firstRow')}
  ${b.setUp('firstColumn')}
  ${eachSum(sum => `var ${sum}: vec4<Out>;`)}
  if (steps > 0) { ${both(tile => tile.fetch('start'))} }
  for (var step = 0; step < steps; step++) {
    let page = ${doubleBuffered ? 'u32(step) & 1u' : '0u'};
    ${both(tile => tile.stage('page'))}
    workgroupBarrier();
    // The next tile's loads are in flight while this one is multiplied.
    let ahead = start + min(step + 1, steps - 1) * ${tileDepth};
    ${both(tile => tile.fetch('ahead'))}
    ${unroll(tileDepth / 4, multiply, ' ')}
    ${doubleBuffered ? '' : 'workgroupBarrier();'}
  }
  ${eachSum((sum, row, quad) => `storeQuad(batch, batchAndSplit.y, firstRow + i32(y) * 4 + ${(row >> 2) * rowThreads * 4 + (row & 3)}, ` +
        `firstColumn + i32(x) * 4 + ${quad * columnThreads * 4}, ${sum});`)}
}`;
  }
}
