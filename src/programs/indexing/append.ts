/** Writes the rows of its input into longer rows, from `start` on. Its output is the buffer of its last input, which keeps the rest. */
import {ceilDiv} from '../../arithmetic';
import {type Width, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../program';

const THREADS = 128;

export class AppendProgram implements WebGPUProgram {
  readonly variableNames = ['added'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly updatesLastInput = true;

  constructor(readonly outputShape: readonly number[], private readonly start: number, private readonly length: number) {}

  get dispatch(): Triple {
    return [ceilDiv(this.outputShape[0] * this.length / this.width, THREADS), 1, 1];
  }

  private get width(): Width {
    return [this.start, this.length, this.outputShape[1]].every(size => size % 4 === 0) ? 4 : 1;
  }

  getUniforms(): Uniforms {
    const {outputShape: [rows, pitch], start, length} = this;
    return {count: int(rows * length), pitch: int(pitch), start: int(start), length: int(length)};
  }

  getUserCode(): string {
    const suffix = widthSuffix(this.width);
    return `fn main(thread: i32) {
  let index = thread * ${this.width};
  if (index >= uniforms.count) { return; }
  let at = divMod(index, uniforms.length);
  store${suffix}(at.x * uniforms.pitch + uniforms.start + at.y, loadAdded${suffix}(index));
}`;
  }
}
