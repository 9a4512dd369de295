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

export class MatMulProblem implements GemmProblem {
  constructor(
      readonly batches: number, readonly rows: number, readonly columns: number, readonly depth: number,
      private readonly layoutA: MatrixLayout, private readonly layoutB: MatrixLayout) {}

  get depthVaries(): boolean {
    return false;
  }

  get isPlain(): boolean {
    return this.batches === 1;
  }

  get outputShape(): number[] {
    return [this.batches, this.rows, this.columns];
  }

  get a(): Side {
    return matrixSide(this.layoutA.along, this.rows, this.depth);
  }

  get b(): Side {
    return matrixSide(this.layoutB.along, this.columns, this.depth);
  }

  getUniforms(): Uniforms {
    const {layoutA, layoutB, rows, columns, depth} = this;
    return {batchStrides: int(layoutA.isShared ? 0 : rows * depth, layoutB.isShared ? 0 : columns * depth)};
  }

  getCode(): string {
    return `${matrixCode('A', this.layoutA.along, 'batch * uniforms.batchStrides.x')}
${matrixCode('B', this.layoutB.along, 'batch * uniforms.batchStrides.y')}
${DENSE_OUTPUT}`;
  }
}
