/** Finds the scale or the zero point of each element of a packed weight. */
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';

/** The weight is taken as [outer, length, inner]. Its parameters are one number, [length], or [outer, blocks, inner]. */
export interface Spread {
  readonly by: 'tensor'|'axis'|'block';
  readonly length: number;
  readonly inner: number;
  /** How many places along the axis make a block. The last may be shorter. */
  readonly block: number;
  /** It may be more than the axis needs, where each row of zero points is padded to whole bytes. */
  readonly blocks: number;
}

/** The greatest power of two, up to 32, such that each aligned run of so many elements has one parameter. */
export function runOf({by, length, inner, block}: Spread): number {
  const sizes = 32 | (by === 'tensor' ? 0 : by === 'axis' ? inner : inner === 1 ? block | length : 1);
  return sizes & -sizes;
}

export function spreadUniforms(name: string, spread: Spread|null): Uniforms {
  return spread === null ? {} : {[`of${name}`]: int(spread.length, spread.inner, spread.block, spread.blocks)};
}

function placeCode(name: string, {by, length, inner, block, blocks}: Spread): string {
  if (by === 'tensor') return 'return 0;';
  const sizes = `uniforms.of${name}`;
  if (by === 'block' && inner === 1 && length === block * blocks) return `return i32(u32(index) / ${block}u);`;
  return `let rowAndInner = ${inner > 1 ? `divMod(index, ${sizes}.y)` : 'vec2(index, 0)'};
  let outerAndPlace = divMod(rowAndInner.x, ${sizes}.x);
  return ${by === 'axis' ? 'outerAndPlace.y' :
                           `(outerAndPlace.x * ${sizes}.w + divMod(outerAndPlace.y, ${sizes}.z).x) * ${sizes}.y + rowAndInner.y`};`;
}

/**
 * Declares `quadOfName(index)`: the parameters of the four elements from there, out of the input `name`. The index is within one
 * part of the weight, and `span` is WGSL for that part's first index in the whole and its own last one.
 */
export function spreadCode(name: string, spread: Spread|null, span: string, type: string): string {
  if (spread === null) return '';
  const {by, length, inner} = spread;
  const areAdjacent = (by === 'axis' && inner === 1 ? length : inner) % 4 === 0;
  const lane = (j: number): string => `load${name}(placeIn${name}(min(index + ${j}, ${span}.y)))`;
  const quad = runOf(spread) >= 4 ? `vec4(load${name}(placeIn${name}(index)))` :
      areAdjacent                 ? `load${name}4(placeIn${name}(index))` :
                                    `vec4(${unroll(4, lane, ', ')})`;
  return `fn placeIn${name}(indexInPart: i32) -> i32 {
  let index = ${span}.x + indexInPart;
  ${placeCode(name, spread)}
}
fn quadOf${name}(index: i32) -> vec4<${type}> { return vec4<${type}>(${quad}); }
`;
}
