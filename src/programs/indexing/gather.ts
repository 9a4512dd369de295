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

/** What its text assumes of the sizes. Each is false only where that holds for all that the shader must serve. */
export interface GatherVariant {
  /** A slice need not be whole quads. */
  readonly isRagged: boolean;
  /** There may be more than one of each. */
  readonly hasSlices: boolean;
  readonly hasBlocks: boolean;
  readonly hasBatches: boolean;
}

export class GatherProgram extends PerElementProgram {
  readonly variableNames = ['x', 'indices'];

  constructor(private readonly layout: GatherLayout, private readonly variant: GatherVariant) {
    super([layout.batch, layout.outer, layout.count, layout.slice], variant.isRagged ? 1 : widthFor(layout.slice));
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getUniforms(): Uniforms {
    const {outer, limits, count, slice} = this.layout;
    return {outer: int(outer), slots: int(product(limits)), count: int(count), slice: int(slice), ...tupleUniforms(limits)};
  }

  getElementCode(): string {
    const {hasSlices, hasBlocks, hasBatches} = this.variant;
    const type = vectorType('Out', this.width);
    return `${tupleCode(this.layout.limits)}
fn element(index: i32) -> ${type} {
  let inSlice = ${hasSlices ? 'divMod(index, uniforms.slice)' : 'vec2(index, 0)'};
  let inBlock = ${hasBlocks ? 'divMod(inSlice.x, uniforms.count)' : 'vec2(0, inSlice.x)'};
  let slot = slotOf(${hasBatches ? 'divMod(inBlock.x, uniforms.outer).x * uniforms.count + ' : ''}inBlock.y);
  let value = loadX${widthSuffix(this.width)}((inBlock.x * uniforms.slots + max(slot, 0)) * uniforms.slice + inSlice.y);
  return select(${type}(), value, slot >= 0);
}`;
  }
}
