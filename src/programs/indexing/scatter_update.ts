/** A scatter that overwrites, in two steps, so that the last of several updates to a slot wins whatever the threads' order. */
import {ceilDiv, product} from '../../arithmetic';
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {type LoadFusion, PerElementProgram, type Triple, type WebGPUProgram} from '../program';
import {tupleCode, tupleUniforms} from './index_tuples';

const THREADS = 128;

/** Raises each slot of the output, which starts at -1, to the number of the last tuple that names it. */
export class LastUpdateProgram implements WebGPUProgram {
  readonly variableNames = ['indices'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly loadFusion = 'any';
  readonly atomic = true;

  constructor(private readonly limits: readonly number[], private readonly count: number) {}

  get outputShape(): number[] {
    return [product(this.limits)];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.count, THREADS), 1, 1];
  }

  getUniforms(): Uniforms {
    return {count: int(this.count), ...tupleUniforms(this.limits)};
  }

  getUserCode(): string {
    return `${tupleCode(this.limits)}
fn main(tuple: i32) {
  if (tuple >= uniforms.count) { return; }
  let slot = slotOf(tuple);
  if (slot >= 0) { atomicMax(&atomicOutput[slot], tuple); }
}`;
  }
}

/** Takes each slice from the update that `winners` names, or from `original` where it names none. */
export class ApplyUpdatesProgram extends PerElementProgram {
  readonly variableNames = ['original', 'updates', 'winners'];

  constructor(slots: number, slice: number, isRagged: boolean) {
    super([slots, slice], isRagged ? 1 : widthFor(slice));
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getElementCode(): string {
    const suffix = widthSuffix(this.width);
    return `fn element(index: i32) -> ${vectorType('Out', this.width)} {
  let at = divMod(index, uniforms.outShape.y);
  let winner = loadWinners(at.x);
  if (winner < 0) { return loadOriginal${suffix}(index); }
  return loadUpdates${suffix}(winner * uniforms.outShape.y + at.y);
}`;
  }
}
