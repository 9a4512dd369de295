/**
 * A matrix product whose operands are found by index arithmetic, so that one GEMM serves matmul, convolution
 * and both of its gradients: out[batch, row, column] = sum over k of A[batch, row, k] * B[batch, k, column].
 */
import {ceilDiv, product} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';

export type SideName = 'A'|'B';

/** An operand. Its 'outer' axis is the row for A and the column for B; its 'depth' axis is k. */
export interface Side {
  /** The axis along which its elements are adjacent. */
  readonly along: 'outer'|'depth';
  /** Whether four such elements, from a multiple of four, can be one load. */
  readonly vectorized: boolean;
  /** A place is a flat index; with `padded` it is a vec4 whose x is the index. */
  readonly padded: boolean;
}

export interface Roundable {
  /** Set where the model allows f16 operands, and the device has subgroup matrices. */
  readonly mayRound?: boolean;
}

/** All that the choice of a variant goes by. */
export type GemmSizes = Pick<GemmProblem, 'batches'|'rows'|'columns'|'depth'|'a'>;

export interface GemmProblem {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
  /** The largest depth of any batch. */
  readonly depth: number;
  /** Between batches or between calls, so that the shader must check each load against it. */
  readonly depthVaries: boolean;
  /** Between calls, so that the shader must not depend on their number. */
  readonly columnsVary?: boolean;
  readonly batchesVary?: boolean;
  /** What its code loads, after the operands. */
  readonly extraInputs?: readonly string[];
  readonly outputShape: readonly number[];
  readonly a: Side;
  readonly b: Side;
  getUniforms(): Uniforms;
  /**
   * For each side, `outerA(batch, i)` and `depthA(batch, k)`, which add up to an element's place, and with
   * `padded`, `insideA(place)`. Also `depthOf(batch)`, and `outputRow(batch, row)`: a flat index, or -1 to skip.
   */
  getCode(): string;
}

/** All of a problem that the text of a shader depends on, which is one that goes along the depth in steps of `depthStep`. */
export class ProblemForm implements GemmProblem {
  readonly batches: number;
  readonly rows = 0;
  /** Up to four as they are, and then 5 or 8. */
  readonly columns: number;
  readonly depth = 0;
  readonly depthVaries: boolean;
  readonly outputShape = [];
  readonly a: Side;
  readonly b: Side;
  private readonly code: string;

  constructor(problem: GemmProblem, depthStep: number) {
    const {columns} = problem;
    this.batches = problem.batchesVary ? 2 : Math.min(problem.batches, 2);
    this.columns = problem.columnsVary ? 5 : columns <= 4 ? columns : columns % 4 === 0 ? 8 : 5;
    this.depthVaries = problem.depthVaries || problem.depth % depthStep !== 0;
    this.a = problem.a;
    this.b = problem.b;
    this.code = problem.getCode();
  }

  getUniforms(): Uniforms {
    return {};
  }

  getCode(): string {
    return this.code;
  }
}

export function multiplyAdds({batches, rows, columns, depth}: GemmSizes): number {
  return batches * rows * columns * depth;
}

type Tiling = Readonly<Record<'rowThreads'|'columnThreads'|'rowQuads'|'columnQuads'|'splits', number>>;

/** A workgroup for each tile of each batch and split. */
export function gridOfTiles({batches, rows, columns}: GemmSizes, tiling: Tiling): [number, number, number] {
  const {rowThreads, columnThreads, rowQuads, columnQuads, splits} = tiling;
  return [ceilDiv(columns, columnThreads * columnQuads * 4), ceilDiv(rows, rowThreads * rowQuads * 4), batches * splits];
}

/** For problems whose batches all have the same depth and follow each other in the output. */
export const DENSE_OUTPUT = `fn depthOf(batch: i32) -> i32 { return uniforms.depth; }
fn outputRow(batch: i32, row: i32) -> i32 { return (batch * uniforms.rows + row) * uniforms.columns; }`;

/**
 * Declares how a side is loaded in quads: four elements along `along`. `outersA` and `depthsA` work out the two
 * halves of the places, so that a program can keep each for as long as it holds, and `quadA` loads from them.
 */
export function quadCode(name: SideName, side: Side, along: Side['along'], hasTail: boolean): string {
  const place = side.padded ? 'vec4<i32>' : 'i32';
  const isVector = side.vectorized && side.along === along;
  const outers = along === 'outer' && !isVector ? 4 : 1;
  const depths = along === 'depth' && !isVector ? 4 : 1;
  const extent = name === 'A' ? 'uniforms.rows' : 'uniforms.columns';
  // Past the edge, outer indices repeat ones whose results are dropped, and depth indices load zero.
  const outer = (j: number): string => `outer${name}(batch, select(0, i + ${j}, i + ${j} < ${extent}))`;
  const load = (j: number): string => {
    const conditions = [...hasTail ? [`(${depths === 4 ? j : 0} < remaining)`] : [], ...side.padded ? [`inside${name}(at${j})`] : []];
    const index = side.padded ? `at${j}.x` : `at${j}`;
    const type = isVector ? 'vec4<Out>' : 'Out';
    const from = (at: string): string => `${type}(load${name}${isVector ? '4' : ''}(${at}))`;
    const value = conditions.length === 0 ? from(index) : `select(${type}(0), ${from(`select(0, ${index}, ok${j})`)}, ok${j})`;
    return `let at${j} = outers[${j % outers}] + depths[${j % depths}];
  ${conditions.length === 0 ? '' : `let ok${j} = ${conditions.join(' & ')};`}
  let value${j} = ${value};`;
  };
  const loads = isVector ? 1 : 4;
  // With an alias of i32 about, naga infers a type for `array(...)` that it then refuses to return.
  const places = (count: number): string => `array<${place}, ${count}>`;
  return `fn outers${name}(batch: i32, i: i32) -> ${places(outers)} { return ${places(outers)}(${unroll(outers, outer, ', ')}); }
fn depths${name}(batch: i32, k: i32) -> ${places(depths)} {
  return ${places(depths)}(${unroll(depths, j => `depth${name}(batch, k + ${j})`, ', ')});
}
fn quad${name}(outers: ${places(outers)}, depths: ${places(depths)}, remaining: i32) -> vec4<Out> {
  ${unroll(loads, load, '\n  ')}
  return vec4(${unroll(loads, j => `value${j}`, ', ')});
}`;
}

/** From a 4x4 block loaded as the quads `block0` to `block3`: the element at (outer, k). */
export function blockElement(block: string, along: Side['along'], outer: number, k: number): string {
  return along === 'depth' ? `${block}${outer}[${k}]` : `${block}${k}[${outer}]`;
}

/** From such a block: the four outer elements at depth k. */
export function blockSlice(block: string, along: Side['along'], k: number): string {
  return along === 'outer' ? `${block}${k}` : `vec4(${unroll(4, outer => blockElement(block, along, outer, k), ', ')})`;
}

/**
 * Declares `storeQuad`, which writes four columns of a row of one split's partial result. With `takesReads` its last argument is what
 * `readsOfQuad` has fetched for that quad.
 */
export function storeQuadCode({columns, columnsVary}: GemmProblem, splits: number, takesReads = false): string {
  const isWhole = columns % 4 === 0 && !columnsVary;
  const write = !isWhole ? 'for (var j = 0; j < 4; j++) { if (column + j < uniforms.columns) { store(index + j, value[j]); } }' :
      takesReads ? 'storeWith4(index, value, reads);' : 'store4(index, value);';
  const reads = `fn readsOfQuad(batch: i32, row: i32, column: i32) -> StoreReads4 {
  return ${isWhole ?
      'fetchStoreReads4(max(outputRow(batch, min(row, uniforms.rows - 1)), 0) + min(column, uniforms.columns - 4))' : 'StoreReads4()'};
}\n`;
  return `${takesReads ? reads : ''}fn storeQuad(
    batch: i32, split: i32, row: i32, column: i32, value: vec4<Out>${takesReads ? ', reads: StoreReads4' : ''}) {
  let first = outputRow(batch, row);
  if ((row < uniforms.rows) & (column < uniforms.columns) & (first >= 0)) {
    let index = first + column${splits > 1 ? ' + split * uniforms.splitStride' : ''};
    ${write}
  }
}`;
}

export function commonUniforms(problem: GemmProblem, splits: number, splitDepth: number): Uniforms {
  return {
    rows: int(problem.rows),
    columns: int(problem.columns),
    depth: int(problem.depth),
    splits: int(splits),
    splitDepth: int(splitDepth),
    splitStride: int(product(problem.outputShape)),
    ...problem.getUniforms(),
  };
}
