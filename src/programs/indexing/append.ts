/** Writes the rows of its input into longer rows, from `start` on. Its output is the buffer of its last input, which keeps the rest. */
import {ceilDiv} from '../../arithmetic';
import {type Width, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {LoadFusion, Triple, WebGPUProgram} from '../program';

const THREADS = 128;

/** `length` elements of each row of the input go to `start` in a row of the output. A pitch is the length of a whole row. */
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
    return [ceilDiv(this.rows * this.sizes.length / this.width, THREADS), 1, 1];
  }

  private get width(): Width {
    return !this.isRagged && Object.values(this.sizes).every(size => size % 4 === 0) ? 4 : 1;
  }

  getUniforms(): Uniforms {
    const {start, length, sourcePitch, pitch} = this.sizes;
    return {count: int(this.rows * length), sourcePitch: int(sourcePitch), pitch: int(pitch), start: int(start), length: int(length)};
  }

  getUserCode(): string {
    const suffix = widthSuffix(this.width);
    return `fn main(thread: i32) {
  let index = thread * ${this.width};
  if (index >= uniforms.count) { return; }
  let at = divMod(index, uniforms.length);
  store${suffix}(at.x * uniforms.pitch + uniforms.start + at.y, loadAdded${suffix}(at.x * uniforms.sourcePitch + at.y));
}`;
  }
}
