/** Writes the rows of its input into longer rows, from `start` on. Its output is the buffer of its last input, which keeps the rest. */
import {ceilDiv} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {LoadFusion, Triple, WebGPUProgram} from '../program';

const THREADS = 128;

/**
 * `length` elements of each row of the input go to `start` in a row of the output. A pitch is the length of a whole row, and the
 * output's is a multiple of four.
 */
export type AppendSizes = Readonly<Record<'start'|'length'|'sourcePitch'|'pitch', number>>;

export class AppendProgram implements WebGPUProgram {
  readonly variableNames = ['added'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly updatesLastInput = true;

  constructor(
      private readonly rows: number, private readonly sizes: AppendSizes, private readonly isRagged: boolean,
      readonly loadFusion: LoadFusion) {}

  get outputShape(): number[] {
    return [this.rows, this.sizes.pitch];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.rows * this.quads, THREADS), 1, 1];
  }

  /** Of each row of the output, that get an element. */
  private get quads(): number {
    return ceilDiv(this.sizes.start % 4 + this.sizes.length, 4);
  }

  getUniforms(): Uniforms {
    const {rows, quads, sizes: {start, length, sourcePitch, pitch}} = this;
    return {
      count: int(rows * quads), quads: int(quads), sourcePitch: int(sourcePitch), pitch: int(pitch), start: int(start), length: int(length),
    };
  }

  /** A quad is written whole, as its elements may share their words. It keeps what it had before `start`, and has zeros past the end. */
  getUserCode(): string {
    const isAligned = !this.isRagged && Object.values(this.sizes).every(size => size % 4 === 0);
    const added = unroll(4, lane => `loadAdded(source + clamp(places[${lane}], 0, uniforms.length - 1))`, ', ');
    return `fn main(thread: i32) {
  if (thread >= uniforms.count) { return; }
  let at = divMod(thread, uniforms.quads);
  let source = at.x * uniforms.sourcePitch;
  let index = at.x * uniforms.pitch + (uniforms.start & ~3) + at.y * 4;
  ${isAligned ? 'store4(index, loadAdded4(source + at.y * 4));' : `let places = at.y * 4 - (uniforms.start & 3) + vec4(0, 1, 2, 3);
  let added = select(vec4<Out>(0), vec4(${added}), places < vec4(uniforms.length));
  store4(index, select(added, loadOut4(index), places < vec4(0)));`}
}`;
  }
}
