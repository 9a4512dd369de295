/** The GEMM for large products: a workgroup stages tiles in shared memory, and each thread sums a block in registers. */
import {ceilDiv, roundUp} from '../../arithmetic';
import {placeInGrid, switchCode} from '../../wgsl/loops';
import {unroll} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, type Triple} from '../program';
import {GemmProgram, type SharedConfig} from './gemm_program';
import {blockElement, blockSlice, commonUniforms, gridOfTiles, ProblemForm, quadCode, storeQuadCode} from './problem';
import {SharedTile} from './shared_tile';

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
  /**
   * This many teams of threads each sum a share of every tile's depth, so that few tiles still fill the device. Their sums meet in
   * shared memory, and are stored by a loop, which holds one copy of whatever is fused into the store.
   */
  readonly teams?: number;
}

function tiledThreads({rowThreads, columnThreads, teams = 1}: TiledConfig): number {
  return rowThreads * columnThreads * teams;
}

export function tiledSharedBytes(config: TiledConfig): number {
  const {rowThreads, rowQuads, columnThreads, columnQuads, tileDepth, doubleBuffered} = config;
  const tileQuads = (rowThreads * rowQuads + columnThreads * columnQuads + 2) * tileDepth * (doubleBuffered ? 2 : 1);
  return Math.max(tileQuads, config.teams === undefined ? 0 : 4 * tiledThreads(config)) * 16;
}

export class TiledGemmProgram extends GemmProgram<TiledConfig> {
  override get workgroupSize(): Triple {
    return [tiledThreads(this.config), 1, 1];
  }

  get dispatch(): Triple {
    return gridOfTiles(this.problem, this.config);
  }

  getUniforms(): Uniforms {
    const {splits, tileDepth} = this.config;
    return {
      ...commonUniforms(this.problem, splits, roundUp(ceilDiv(this.problem.depth, splits), tileDepth)),
      // As constants, these would let a compiler unroll the loops of the store.
      rounds: int(this.storeRounds),
      handedIn: uint(4),
    };
  }

  getUserCode(): string {
    return codeOfTwin(new TiledGemmProgram(new ProblemForm(this.problem, this.config.tileDepth), this.config));
  }

  writeCode(): string {
    const {problem, config} = this;
    const {rowThreads, columnThreads, rowQuads, columnQuads, tileDepth, doubleBuffered, splits, teams = 1} = config;
    const threads = tiledThreads(config);
    const a = new SharedTile('A', problem.a.along, rowThreads * rowQuads, tileDepth, threads, 0);
    const b = new SharedTile('B', problem.b.along, columnThreads * columnQuads, tileDepth, threads, a.length * (doubleBuffered ? 2 : 1));
    const teamQuads = tileDepth / 4 / teams;
    const both = (code: (tile: SharedTile) => string): string => `${code(a)}\n    ${code(b)}`;
    const hasTail = problem.depthVaries;
    const eachSum = (code: (sum: string, row: number, columnQuad: number) => string): string =>
        unroll(rowQuads * 4, row => unroll(columnQuads, quad => code(`sum${row}_${quad}`, row, quad), ' '), '\n    ');
    const multiply = (depthQuad: number): string => `{
    ${unroll(rowQuads, i => a.readBlock(`a${i}_`, 'page', depthQuad, `fromA + ${i * rowThreads}u`), '\n    ')}
    ${unroll(columnQuads, i => b.readBlock(`b${i}_`, 'page', depthQuad, `fromB + ${i * columnThreads}u`), '\n    ')}
    ${unroll(4, k => eachSum((sum, row, quad) =>
        `${sum} += ${blockElement(`a${row >> 2}_`, a.stagedAlong, row & 3, k)} * ${blockSlice(`b${quad}_`, b.stagedAlong, k)};`), '\n    ')}
    }`;
    return `${problem.getCode()}
${quadCode('A', problem.a, problem.a.along, hasTail)}
${quadCode('B', problem.b, problem.b.along, hasTail)}
${storeQuadCode(problem, splits, true)}
var<workgroup> tiles: array<vec4<Out>, ${tiledSharedBytes(config) / 16}>;
fn main(group: vec3<i32>, local: i32) {
  let lane = u32(local);
  ${placeInGrid(columnThreads, rowThreads)}
  // The remainder changes nothing, but lets the compiler drop the bounds checks of the shared tiles.
  let team = lane / ${rowThreads * columnThreads}u % ${teams}u;
  let fromA = y + team * ${teamQuads * a.pitch}u;
  let fromB = x + team * ${teamQuads * b.pitch}u;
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
    ${unroll(teamQuads, multiply, ' ')}
    ${doubleBuffered ? '' : 'workgroupBarrier();'}
  }
  let ownRow = firstRow + i32(y) * 4;
  let ownColumn = firstColumn + i32(x) * 4;
  ${config.teams === undefined ? this.storeInRounds() : this.storeByTeams(config.teams)}
}`;
  }

  /** Each round stores four rows of a quad. A copy of a fused store for every sum can take a second to compile. */
  private storeInRounds(): string {
    return `for (var round = 0; round < ${this.storeRounds > 1 ? 'uniforms.rounds' : 1}; round++) {
    ${unroll(4, row => `let reads${row} = readsOfQuad(batch, ${this.placeInRound(`${row}`)}); var row${row}: vec4<Out>;`, '\n    ')}
    ${this.takeRound((row, sum) => `row${row} = ${sum};`)}
    ${unroll(4, row => `storeQuad(batch, batchAndSplit.y, ${this.placeInRound(`${row}`)}, row${row}, reads${row});`, '\n    ')}
  }`;
  }

  private get storeRounds(): number {
    return this.config.rowQuads * this.config.columnQuads;
  }

  private takeRound(take: (row: number, sum: string) => string): string {
    const {columnQuads} = this.config;
    const body = (round: number): string =>
        unroll(4, row => take(row, `sum${Math.floor(round / columnQuads) * 4 + row}_${round % columnQuads}`), ' ');
    return switchCode('round', this.storeRounds, body);
  }

  /** WGSL for the row and the column of one of a round's quads. */
  private placeInRound(row: string): string {
    const {rowThreads, columnThreads, columnQuads} = this.config;
    return `ownRow + round / ${columnQuads} * ${rowThreads * 4} + ${row}, ownColumn + round % ${columnQuads} * ${columnThreads * 4}`;
  }

  /** In each round every thread hands in four rows of a quad, and each of the first four teams adds up one of them. */
  private storeByTeams(teams: number): string {
    const {rowThreads, columnThreads} = this.config;
    const [threads, teamSize] = [tiledThreads(this.config), rowThreads * columnThreads];
    const place = this.placeInRound('i32(own)');
    return `for (var round = 0; round < uniforms.rounds; round++) {
    workgroupBarrier();
    ${this.takeRound((row, sum) => `tiles[${row * threads}u + lane] = ${sum};`)}
    workgroupBarrier();
    for (var own = team; own < uniforms.handedIn; own += ${teams}u) {
      let first = own % 4u * ${threads}u + lane % ${teamSize}u;
      let total = ${unroll(teams, team => `tiles[first + ${team * teamSize}u]`, ' + ')};
      storeQuad(batch, batchAndSplit.y, ${place}, total, readsOfQuad(batch, ${place}));
    }
  }`;
  }
}
