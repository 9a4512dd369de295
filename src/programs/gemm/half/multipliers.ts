/**
 * The two ways to multiply f16 tiles into f32 sums. A workgroup is a grid of units, each with a block of the sums: a unit is
 * a subgroup or one thread. The code finds its block at `unitRow` and `unitColumn`.
 */
import type {MatrixShape} from '../../../device_profile';
import {MATRIX_DIRECTIVES, unroll} from '../../../wgsl/syntax';
import type {HalfTile} from './tile';

/** The least by which matrix units beat a device's ordinary arithmetic. */
export const MATRIX_UNIT_SPEEDUP = 2;

export interface Multiplier {
  readonly directives: string;
  /** Code for the threads in a unit. */
  readonly lanes: string;
  /** A block leaves its registers in strips of this many rows. */
  readonly stripRows: number;
  declareSums(): string;
  multiply(a: HalfTile, b: HalfTile, depth: number): string;
  /** Writes a strip's bits to `tiles`, from `stripSlot` on, with `pitch` quads to a row. */
  stageStrip(strip: number, pitch: number): string;
}

export class SubgroupMultiplier implements Multiplier {
  readonly directives = MATRIX_DIRECTIVES;
  readonly lanes = 'u32(subgroupLanes)';
  readonly stripRows: number;
  private readonly down: number;
  private readonly across: number;

  constructor(private readonly matrix: MatrixShape, blockRows: number, blockColumns: number) {
    this.stripRows = matrix.rows;
    this.down = blockRows / matrix.rows;
    this.across = blockColumns / matrix.columns;
  }

  declareSums(): string {
    const {rows, columns} = this.matrix;
    // Without an initializer, one that is declared in a loop keeps its value from the trip before.
    const zeros = `subgroup_matrix_result<f32, ${columns}, ${rows}>(0.0)`;
    return unroll(this.down, i => unroll(this.across, j => `var sum${i}_${j} = ${zeros};`), '\n  ');
  }

  multiply(a: HalfTile, b: HalfTile, tileDepth: number): string {
    const {rows, columns, depth} = this.matrix;
    const load = (tile: HalfTile, type: string, isRowMajor: boolean, outer: string, k: number): string =>
        `subgroupMatrixLoad<${type}, ${isRowMajor ? 'row' : 'col'}_major>(&tiles, ${tile.slotOf(outer, `${k}u`)}, ${tile.pitch}u)`;
    const left = (i: number, k: number): string =>
        load(a, `subgroup_matrix_left<f16, ${depth}, ${rows}>`, a.alongDepth, `unitRow + ${i * rows}u`, k);
    const right = (j: number, k: number): string =>
        load(b, `subgroup_matrix_right<f16, ${columns}, ${depth}>`, !b.alongDepth, `unitColumn + ${j * columns}u`, k);
    return unroll(tileDepth / depth, step => `{
    ${unroll(this.across, j => `let b${j} = ${right(j, step * depth)};`, '\n    ')}
    ${unroll(this.down, i => `let a${i} = ${left(i, step * depth)};
    ${unroll(this.across, j => `sum${i}_${j} = subgroupMatrixMultiplyAccumulate(a${i}, b${j}, sum${i}_${j});`, '\n    ')}`, '\n    ')}
    }`, ' ');
  }

  stageStrip(strip: number, pitch: number): string {
    return unroll(this.across, j =>
        `subgroupMatrixStore<row_major>(&tiles, stripSlot + ${j * this.matrix.columns / 4}u, sum${strip}_${j}, ${pitch}u);`, ' ');
  }
}

/** Its blocks are 8 by 8. */
export class ThreadMultiplier implements Multiplier {
  readonly directives = 'enable f16;';
  readonly lanes = '1u';
  readonly stripRows = 1;

  declareSums(): string {
    return unroll(8, row => `var sum${row}_0: vec4<f32>; var sum${row}_1: vec4<f32>;`, '\n  ');
  }

  multiply(a: HalfTile, b: HalfTile, tileDepth: number): string {
    const read = (tile: HalfTile, first: string): string => unroll(8, line => {
      const name = `line${tile.name}${line}`;
      const slot = tile.alongDepth ? tile.slotOf(`${first} + ${line}u`, 'k') : tile.slotOf(first, `k + ${line}u`);
      // naga has no bitcast from words to halves.
      const quad = (i: number): string => `vec4<f16>(vec4(unpack2x16float(${name}[${2 * i}]), unpack2x16float(${name}[${2 * i + 1}])))`;
      return `let ${name} = tiles[${slot}]; let ${name}_0 = ${quad(0)}; let ${name}_1 = ${quad(1)};`;
    }, '\n    ');
    const element = (tile: HalfTile, outer: number, k: number): string => {
      const [line, position] = tile.alongDepth ? [outer, k] : [k, outer];
      return `f32(line${tile.name}${line}_${position >> 2}[${position & 3}])`;
    };
    const addProducts = (k: number): string => `{
    ${unroll(2, quad => `let b${quad} = vec4(${unroll(4, j => element(b, quad * 4 + j, k), ', ')});`, '\n    ')}
    ${unroll(8, row => `let a${row} = ${element(a, row, k)}; sum${row}_0 += a${row} * b0; sum${row}_1 += a${row} * b1;`, '\n    ')}
    }`;
    return `for (var k = 0u; k < ${tileDepth}u; k += 8u) {
    ${read(a, 'unitRow')}
    ${read(b, 'unitColumn')}
    ${unroll(8, addProducts, ' ')}
    }`;
  }

  stageStrip(strip: number): string {
    return unroll(2, quad => `tiles[stripSlot + ${quad}u] = bitcast<vec4<u32>>(sum${strip}_${quad});`, ' ');
  }
}
