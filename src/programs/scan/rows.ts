/**
 * Scans contiguous rows, a tile at a time. A thread scans quads of adjacent elements in registers, and the lanes
 * of a row scan only the quads' totals in shared memory.
 */
import {ceilDiv} from '../../arithmetic';
import type {SubgroupSizes} from '../../device_profile';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {StreamingProgram, type Triple} from '../program';
import {scanLanesCode} from './lanes';
import {outputComponents, readsCarries, scanCode, type ScanPass} from './pass';

export interface RowScanLayout {
  readonly rows: number;
  readonly length: number;
  /** Threads that share a chunk: a power of two. */
  readonly lanes: number;
  /** Quads that a thread takes from each tile. They lie `lanes` quads apart, so that neighbours load adjacent memory. */
  readonly quads: number;
  /** A whole number of tiles. */
  readonly chunkLength: number;
  /** Whether there may be several chunks. */
  readonly isSplit: boolean;
  /** Whether `length` changes, so that it cannot count on whole quads. */
  readonly isRagged: boolean;
  readonly subgroups: SubgroupSizes|null;
}

export const ROW_SCAN_THREADS = 256;

export class ScanRowsProgram extends StreamingProgram {
  constructor(private readonly layout: RowScanLayout, private readonly pass: ScanPass) {
    super();
  }

  get variableNames(): string[] {
    return readsCarries(this.pass, this.layout.isSplit) ? ['x', 'carries'] : ['x'];
  }

  get outputShape(): number[] {
    const {rows, length} = this.layout;
    return [rows, (this.pass.writesTotals ? this.chunks : length) * outputComponents(this.pass)];
  }

  override get workgroupSize(): Triple {
    return [ROW_SCAN_THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return this.groupsFor(this.layout.rows * this.chunks * this.layout.lanes);
  }

  private get chunks(): number {
    return ceilDiv(this.layout.length, this.layout.chunkLength);
  }

  private get movesVectors(): boolean {
    return !this.layout.isRagged && this.layout.length % 4 === 0 && !this.pass.scansTotals;
  }

  getUniforms(): Uniforms {
    const {rows, length, lanes, chunkLength} = this.layout;
    const {chunks} = this;
    return {items: int(rows * chunks), length: int(length), lanes: int(lanes), chunks: int(chunks), chunkLength: int(chunkLength)};
  }

  getUserCode(): string {
    const {writesTotals} = this.pass;
    return `${this.layout.subgroups === null ? '' : 'enable subgroups;'}
${scanCode(this.pass, this.layout.isSplit, 1)}
alias Quad = array<Acc, 4>;
${this.scanQuadCode()}
${writesTotals ? '' : this.putQuadCode()}
${scanLanesCode(writesTotals ? 1 : this.layout.quads, ROW_SCAN_THREADS, this.layout.subgroups)}
fn main(group: vec3<i32>, local: i32) {
  let thread = divMod(group.x * ${ROW_SCAN_THREADS} + local, uniforms.lanes);
  let lane = thread.y;
  // Threads past the end repeat the last item, because all must reach the barriers.
  let item = min(thread.x, uniforms.items - 1);
  let isWanted = item == thread.x;
  let chunk = divMod(item, uniforms.chunks);
  let base = chunk.x * uniforms.length;
  let first = chunk.y * uniforms.chunkLength + lane * 4;
  let gap = uniforms.lanes * 4;
  var acc = carry(item);
  for (var offset = 0; offset < uniforms.chunkLength; offset += gap * ${this.layout.quads}) {
    ${this.eachQuad(q => `let quad${q} = scanQuad(base, first + offset + ${q} * gap);`)}
    ${writesTotals ? this.eachQuad(q => `acc = combine(acc, quad${q}[3]);`) : this.finishTileCode()}
  }
  ${writesTotals ? `scanLanes(local, lane, acc);
  if (isWanted & (lane == 0)) { put(item, totals0[local + uniforms.lanes - 1]); }` : ''}
}`;
  }

  private eachQuad(code: (quad: number) => string): string {
    return unroll(this.layout.quads, code, '\n    ');
  }

  /** The index of `width` elements from a position in the order of the scan. */
  private indexOf(position: string, width: number): string {
    return this.pass.reverse ? `base + uniforms.length - ${width} - (${position})` : `base + ${position}`;
  }

  /** Positions past the end of the row hold the identity. */
  private scanQuadCode(): string {
    const order = this.pass.reverse ? '.wzyx' : '';
    const element = (j: number): string => this.movesVectors ?
        `select(identity(), lift(x[${j}]), position < uniforms.length)` :
        `select(identity(), take(${this.indexOf(`min(position + ${j}, uniforms.length - 1)`, 1)}), position + ${j} < uniforms.length)`;
    return `fn scanQuad(base: i32, position: i32) -> Quad {
  ${this.movesVectors ? `let x = loadX4(${this.indexOf('min(position, uniforms.length - 4)', 4)})${order};` : ''}
  ${unroll(4, j => `let prefix${j} = ${j === 0 ? element(0) : `combine(prefix${j - 1}, ${element(j)})`};`, '\n  ')}
  return Quad(prefix0, prefix1, prefix2, prefix3);
}`;
  }

  private putQuadCode(): string {
    const {exclusive, reverse} = this.pass;
    const result = (j: number): string => exclusive && j === 0 ? 'before' : `combine(before, quad[${exclusive ? j - 1 : j}])`;
    const vector = `vec4(${unroll(4, j => `finish(${result(reverse ? 3 - j : j)})`, ', ')})`;
    const writes = this.movesVectors ?
        `if (position < uniforms.length) { store4(${this.indexOf('position', 4)}, ${vector}); }` :
        unroll(4, j => `if (position + ${j} < uniforms.length) { put(${this.indexOf(`position + ${j}`, 1)}, ${result(j)}); }`, '\n  ');
    return `fn putQuad(base: i32, position: i32, before: Acc, quad: Quad) {\n  ${writes}\n}`;
  }

  private finishTileCode(): string {
    return `scanLanes(local, lane, ${unroll(this.layout.quads, q => `quad${q}[3]`, ', ')});
    ${this.eachQuad(q => `let before${q} = combine(acc, select(identity(), totals${q}[max(local - 1, 0)], lane > 0));
    if (isWanted) { putQuad(base, first + offset + ${q} * gap, before${q}, quad${q}); }
    acc = combine(acc, totals${q}[local - lane + uniforms.lanes - 1]);`)}`;
  }
}
