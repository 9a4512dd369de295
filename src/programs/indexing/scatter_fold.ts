/** Folds the slices updates [count, slice] into the output [slots, slice], by their product, greatest or least. */
import {ceilDiv, product} from '../../arithmetic';
import type {ScalarType} from '../../wgsl/syntax';
import {floatBits, int, type Uniforms} from '../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../program';
import {tupleCode, tupleUniforms} from './index_tuples';
import type {ScatterLayout} from './scatter_add';

/** For each type, the bits that change nothing, and the fold of `a` and `b`. */
const FOLDS = {
  mul: {f32: [floatBits(1), 'a * b'], i32: [1, 'a * b']},
  max: {f32: [floatBits(-Infinity), 'maxOrNan(a, b)'], i32: [-(2 ** 31), 'max(a, b)']},
  min: {f32: [floatBits(Infinity), 'minOrNan(a, b)'], i32: [2 ** 31 - 1, 'min(a, b)']},
} as const;

export type ScatterFold = keyof typeof FOLDS;

const THREADS = 128;

/** As in a scatter that adds, a thread that finds a cell taken leaves its own value there and carries the other on. */
export class ScatterFoldProgram implements WebGPUProgram {
  readonly variableNames = ['updates', 'indices'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly loadFusion = 'any';
  readonly atomic = true;

  constructor(private readonly layout: ScatterLayout, private readonly fold: ScatterFold, private readonly type: ScalarType) {}

  get outputShape(): number[] {
    return [product(this.layout.limits), this.layout.slice];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.layout.count * this.layout.slice, THREADS), 1, 1];
  }

  getUniforms(): Uniforms {
    const {layout: {limits, count, slice}, fold, type} = this;
    return {count: int(count), slice: int(slice), neutral: int(FOLDS[fold][type][0]), ...tupleUniforms(limits)};
  }

  getUserCode(): string {
    const {layout, fold, type} = this;
    return `${tupleCode(layout.limits)}
fn fold(a: ${type}, b: ${type}) -> i32 { return bitcast<i32>(${FOLDS[fold][type][1]}); }
fn main(index: i32) {
  let at = divMod(index, uniforms.slice);
  if (at.x >= uniforms.count) { return; }
  let slot = slotOf(at.x);
  if (slot < 0) { return; }
  let cell = &atomicOutput[slot * uniforms.slice + at.y];
  var carried = bitcast<i32>(loadUpdates(index));
  while (carried != uniforms.neutral) {
    carried = atomicExchange(cell, carried);
    if (carried != uniforms.neutral) { carried =
        fold(bitcast<${type}>(carried), bitcast<${type}>(atomicExchange(cell, uniforms.neutral))); }
  }
}`;
  }
}
