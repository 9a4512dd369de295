/** A batched matrix product as a GEMM problem. */
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {DENSE_OUTPUT, type GemmProblem, type Side, type SideName} from './problem';

/** How an operand is stored: with its outer axis or its depth last, and with one matrix or one for each batch. */
export interface MatrixLayout {
  readonly along: Side['along'];
  readonly isShared: boolean;
}

export function matrixSide(along: Side['along'], outer: number, depth: number): Side {
  return {along, vectorized: (along === 'outer' ? outer : depth) % 4 === 0, padded: false};
}

/** The places of a dense matrix. `offset` is WGSL for where the batch's matrix starts. */
export function matrixCode(name: SideName, along: Side['along'], offset = '0'): string {
  const extent = name === 'A' ? 'uniforms.rows' : 'uniforms.columns';
  return `fn outer${name}(batch: i32, i: i32) -> i32 { return ${offset} + i${along === 'depth' ? ' * uniforms.depth' : ''}; }
fn depth${name}(batch: i32, k: i32) -> i32 { return k${along === 'outer' ? ` * ${extent}` : ''}; }`;
}

export interface MatMulSizes {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
  readonly a: MatrixLayout;
  readonly b: MatrixLayout;
}

/** The sizes that change from call to call. The shader does not count on their being multiples of anything. */
export type Ragged = Readonly<Record<'batches'|'rows'|'columns'|'depth', boolean>>;

const NOT_RAGGED: Ragged = {batches: false, rows: false, columns: false, depth: false};

export class MatMulProblem implements GemmProblem {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;

  constructor(private readonly sizes: MatMulSizes, private readonly ragged = NOT_RAGGED) {
    ({batches: this.batches, rows: this.rows, columns: this.columns, depth: this.depth} = sizes);
  }

  get depthVaries(): boolean {
    return this.ragged.depth;
  }

  get batchesVary(): boolean {
    return this.ragged.batches;
  }

  get columnsVary(): boolean {
    return this.ragged.columns;
  }

  get outputShape(): number[] {
    return [this.batches, this.rows, this.columns];
  }

  get a(): Side {
    return matrixSide(this.sizes.a.along, this.alignedSize('rows'), this.alignedSize('depth'));
  }

  get b(): Side {
    return matrixSide(this.sizes.b.along, this.alignedSize('columns'), this.alignedSize('depth'));
  }

  getUniforms(): Uniforms {
    const {a, b, rows, columns, depth} = this.sizes;
    return {batchStrides: int(a.isShared ? 0 : rows * depth, b.isShared ? 0 : columns * depth)};
  }

  getCode(): string {
    return `${matrixCode('A', this.sizes.a.along, 'batch * uniforms.batchStrides.x')}
${matrixCode('B', this.sizes.b.along, 'batch * uniforms.batchStrides.y')}
${DENSE_OUTPUT}`;
  }

  /** What a size is sure to be a multiple of. */
  private alignedSize(name: keyof Ragged): number {
    return this.ragged[name] ? 1 : this[name];
  }
}
