/** Writes the rows of its input into longer rows of its last input. Unlike an append, it takes rows of any length. */
import {ceilDiv} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../program';

const THREADS = 128;

/** Each row of `length` elements goes to `start` in a row of `pitch`. */
export type Placement = Readonly<Record<'rows'|'length'|'start'|'pitch', number>>;

export class PlaceRowsProgram implements WebGPUProgram {
  readonly variableNames = ['part'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly updatesLastInput = true;

  constructor(private readonly sizes: Placement) {}

  get outputShape(): number[] {
    return [this.sizes.rows, this.sizes.pitch];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.sizes.rows * this.sizes.length, THREADS), 1, 1];
  }

  getUniforms(): Uniforms {
    const {rows, length, start, pitch} = this.sizes;
    return {count: int(rows * length), length: int(length), start: int(start), pitch: int(pitch)};
  }

  getUserCode(): string {
    return `fn main(index: i32) {
  if (index >= uniforms.count) { return; }
  let at = divMod(index, uniforms.length);
  store(at.x * uniforms.pitch + uniforms.start + at.y, loadPart(index));
}`;
  }
}
