/** What gathers and scatters share: the input `indices` holds tuples, each of which names one slot of a tensor. */
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';

/** `limits` has the size of each axis that a tuple indexes. */
export function tupleUniforms(limits: readonly number[]): Uniforms {
  return Object.fromEntries(limits.map((limit, axis) => [`limit${axis}`, int(limit)]));
}

/** Defines `slotOf(tuple)`: the tuple's row-major slot, or -1 if it is out of range on any axis. */
export function tupleCode({length: depth}: readonly number[]): string {
  const step = (axis: number): string => `let at${axis} = i32(loadIndices(tuple * ${depth} + ${axis}));
  inside = inside & (u32(at${axis}) < u32(uniforms.limit${axis}));
  slot = slot * uniforms.limit${axis} + at${axis};`;
  return `fn slotOf(tuple: i32) -> i32 {
  var slot = 0;
  var inside = true;
  ${unroll(depth, step, '\n  ')}
  return select(-1, slot, inside);
}`;
}
