/** Picks slices of x [batch, outer, slots, slice] by the tuples [batch, count], giving zeros for those out of range. */
import {product} from '../../arithmetic';
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {type LoadFusion, PerElementProgram} from '../program';
import {tupleCode, tupleUniforms} from './index_tuples';

export interface GatherLayout {
  readonly batch: number;
  readonly outer: number;
  /** The sizes of the indexed axes. */
  readonly limits: readonly number[];
  readonly count: number;
  readonly slice: number;
}

export class GatherProgram extends PerElementProgram {
  readonly variableNames = ['x', 'indices'];

  constructor(private readonly layout: GatherLayout, private readonly isRagged = false) {
    super([layout.batch, layout.outer, layout.count, layout.slice], isRagged ? 1 : widthFor(layout.slice));
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getUniforms(): Uniforms {
    const {outer, limits, count, slice} = this.layout;
    return {outer: int(outer), slots: int(product(limits)), count: int(count), slice: int(slice), ...tupleUniforms(limits)};
  }

  getElementCode(): string {
    const {batch, outer, limits, slice} = this.layout;
    const type = vectorType('Out', this.width);
    return `${tupleCode(limits)}
fn element(index: i32) -> ${type} {
  let inSlice = ${slice > 1 || this.isRagged ? 'divMod(index, uniforms.slice)' : 'vec2(index, 0)'};
  let inBlock = ${batch * outer > 1 ? 'divMod(inSlice.x, uniforms.count)' : 'vec2(0, inSlice.x)'};
  let slot = slotOf(${batch > 1 ? 'divMod(inBlock.x, uniforms.outer).x * uniforms.count + ' : ''}inBlock.y);
  let value = loadX${widthSuffix(this.width)}((inBlock.x * uniforms.slots + max(slot, 0)) * uniforms.slice + inSlice.y);
  return select(${type}(), value, slot >= 0);
}`;
  }
}
