/** The program behind fused elementwise work and copied views: it only walks indices, and its sweeps do the rest. */
import {ceilDiv} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../program';

const THREADS = 128;

/**
 * Each of `sizes` is an independent sweep with workgroups of its own. A thread takes four elements, which
 * is safe at the end of any size because buffers are padded to 16 bytes.
 */
export class ElementwiseProgram implements WebGPUProgram {
  readonly variableNames = [];
  readonly outputShape = [];
  readonly workgroupSize: Triple = [THREADS, 1, 1];

  constructor(private readonly sizes: readonly number[]) {}

  get dispatch(): Triple {
    return [this.sizes.reduce((groups, size) => groups + ceilDiv(size, THREADS * 4), 0), 1, 1];
  }

  getUniforms(): Uniforms {
    let firstThread = 0;
    return Object.fromEntries(this.sizes.map((size, i) => {
      const span = int(firstThread, firstThread + ceilDiv(size, 4));
      firstThread += ceilDiv(size, THREADS * 4) * THREADS;
      return [`span${i}`, span];
    }));
  }

  getUserCode(): string {
    const sweeps = this.sizes.map((_, i) => `if (thread >= uniforms.span${i}.x && thread < uniforms.span${i}.y) {
    sweep${i}x4((thread - uniforms.span${i}.x) * 4);
  }`);
    return `fn main(thread: i32) {\n  ${sweeps.join('\n  ')}\n}`;
  }
}
