/** WGSL functions that any shader may call by name. The preprocessor adds those that are used. */
import {EXACT_ARITHMETIC} from './exact_arithmetic';
import {functionsDefinedIn, identifiersIn} from './syntax';
import {TRANSCENDENTALS} from './transcendentals';

// A shader may assume that no NaN or infinity occurs, so these test and make them by their bits.
const LIBRARY: Readonly<Record<string, string>> = {
  isNan: 'fn isNan(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) > 0x7f800000u; }',
  isInf: 'fn isInf(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) == 0x7f800000u; }',
  isFinite: 'fn isFinite(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) < 0x7f800000u; }',
  nan: 'fn nan() -> f32 { let bits = 0x7fc00000u; return bitcast<f32>(bits); }',
  infinity: 'fn infinity() -> f32 { let bits = 0x7f800000u; return bitcast<f32>(bits); }',
  maxOrNan: 'fn maxOrNan(a: f32, b: f32) -> f32 { return select(max(a, b), nan(), isNan(a) | isNan(b)); }',
  minOrNan: 'fn minOrNan(a: f32, b: f32) -> f32 { return select(min(a, b), nan(), isNan(a) | isNan(b)); }',
  magnitudeBits: 'fn magnitudeBits(a: f32) -> u32 { return bitcast<u32>(a) & 0x7fffffffu; }',
  // |a| < limit, and false for NaN.
  isSmallerThan: 'fn isSmallerThan(a: f32, limit: f32) -> bool { return magnitudeBits(a) < bitcast<u32>(limit); }',
  withSignOf: 'fn withSignOf(a: f32, b: f32) -> f32 { return bitcast<f32>(magnitudeBits(a) | (bitcast<u32>(b) & 0x80000000u)); }',
  // An integer that sorts as the float does, with -0 equal to 0. Not for NaN.
  orderedBits: `fn orderedBits(a: f32) -> i32 {
  let bits = bitcast<i32>(a);
  return select(bits, -(bits & 0x7fffffff), bits < 0);
}`,
  // Unsigned division is much cheaper than signed. Both arguments must not be negative.
  divMod: `fn divMod(a: i32, b: i32) -> vec2<i32> {
  let quotient = i32(u32(a) / u32(b));
  return vec2(quotient, a - quotient * b);
}`,
  ...EXACT_ARITHMETIC,
  ...TRANSCENDENTALS,
};

/** The definitions that `code` needs and does not have itself. */
export function libraryFor(code: string): string {
  const defined = functionsDefinedIn(code);
  const needed = identifiersIn(code);
  const definitions: string[] = [];
  // A Set's iteration also visits what is added on the way.
  for (const name of needed) {
    if (!Object.hasOwn(LIBRARY, name) || defined.has(name)) continue;
    definitions.push(LIBRARY[name]);
    for (const used of identifiersIn(LIBRARY[name])) needed.add(used);
  }
  return definitions.join('\n');
}
