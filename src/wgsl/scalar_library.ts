/** WGSL functions that any shader may call by name. The preprocessor adds those that are used. */
import {CODE_LOOKUPS} from './code_tables';
import {EXACT_ARITHMETIC} from './exact_arithmetic';
import {QUANTIZATION} from './quantization';
import {RANDOM_NUMBERS} from './random_numbers';
import {SHORT_FLOATS} from './short_floats';
import {functionsDefinedIn} from './syntax';
import {TRANSCENDENTALS} from './transcendentals';

/** The `orderKey` of each infinity, and the `numberKey` of the negative one. */
export const INFINITY_KEY = '0x7f800000';
export const NEGATIVE_INFINITY_KEY = '-0x7f800001';
export const LEAST_NUMBER_KEY = '-0x7f000002';

// A shader may assume that no NaN or infinity occurs, so these test and make them by their bits. Where the result for a
// finite input is finite, one may arise only in the arm of a `select` that is not taken.
const LIBRARY: Readonly<Record<string, string>> = {
  isNan: 'fn isNan(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) > 0x7f800000u; }',
  isInf: 'fn isInf(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) == 0x7f800000u; }',
  isFinite: 'fn isFinite(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) < 0x7f800000u; }',
  nan: 'fn nan() -> f32 { let bits = 0x7fc00000u; return bitcast<f32>(bits); }',
  infinity: 'fn infinity() -> f32 { let bits = 0x7f800000u; return bitcast<f32>(bits); }',
  negativeInfinity: 'fn negativeInfinity() -> f32 { let bits = 0xff800000u; return bitcast<f32>(bits); }',
  // By keys, because one side is often an infinite padding or bound.
  isAbove: 'fn isAbove(a: f32, b: f32) -> bool { return orderKey(bitcast<i32>(a)) > orderKey(bitcast<i32>(b)); }',
  maxOrNan: 'fn maxOrNan(a: f32, b: f32) -> f32 { return select(select(b, a, isAbove(a, b)), nan(), isNan(a) | isNan(b)); }',
  minOrNan: 'fn minOrNan(a: f32, b: f32) -> f32 { return select(select(a, b, isAbove(a, b)), nan(), isNan(a) | isNan(b)); }',
  // An infinite bound is how a caller asks for none.
  clipToBounds: `fn clipToBounds(a: f32, low: f32, high: f32) -> f32 {
  let raised = select(max(a, low), a, bitcast<u32>(low) == 0xff800000u);
  return select(select(min(raised, high), raised, bitcast<u32>(high) == 0x7f800000u), a, isNan(a));
}`,
  magnitudeBits: 'fn magnitudeBits(a: f32) -> u32 { return bitcast<u32>(a) & 0x7fffffffu; }',
  // |a| < limit, and false for NaN.
  isSmallerThan: 'fn isSmallerThan(a: f32, limit: f32) -> bool { return magnitudeBits(a) < bitcast<u32>(limit); }',
  withSignOf: 'fn withSignOf(a: f32, b: f32) -> f32 { return bitcast<f32>(magnitudeBits(a) | (bitcast<u32>(b) & 0x80000000u)); }',
  // An integer that sorts as the float does, with -0 equal to 0. Not for NaN.
  orderedBits: `fn orderedBits(a: f32) -> i32 {
  let bits = bitcast<i32>(a);
  return select(bits, -(bits & 0x7fffffff), bits < 0);
}`,
  // From a float's bits to an integer that sorts as it does, and back. NaNs lie beyond the infinities.
  orderKey: 'fn orderKey(bits: i32) -> i32 { return bits ^ ((bits >> 31u) & 0x7fffffff); }',
  ofOrderKey: 'fn ofOrderKey(key: i32) -> f32 { return bitcast<f32>(orderKey(key)); }',
  // As orderKey, but every NaN lies above Infinity.
  nanLastKey: 'fn nanLastKey(a: f32) -> i32 { return select(orderKey(bitcast<i32>(a)), 0x7fc00000, isNan(a)); }',
  // As orderKey, but shifted so that every NaN lies below -Infinity, whose key is LEAST_NUMBER_KEY.
  numberKey: 'fn numberKey(a: f32) -> i32 { return bitcast<i32>(bitcast<u32>(orderKey(bitcast<i32>(a))) + 0x7fffffu); }',
  ofNumberKey: 'fn ofNumberKey(key: i32) -> f32 { return bitcast<f32>(orderKey(key - 0x7fffff)); }',
  // A mantissa in [1, 2) and an exponent, whose products cannot overflow. Zero, infinity and NaN stay as they are.
  normalizeScaled: `fn normalizeScaled(a: vec2<f32>) -> vec2<f32> {
  let bits = bitcast<u32>(a.x);
  let field = i32((bits >> 23u) & 255u);
  return select(vec2(bitcast<f32>((bits & 0x807fffffu) | 0x3f800000u), a.y + f32(field - 127)), a, (field == 0) | (field == 255));
}`,
  multiplyScaled: 'fn multiplyScaled(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return normalizeScaled(vec2(a.x * b.x, a.y + b.y)); }',
  floatOfScaled: `fn floatOfScaled(a: vec2<f32>) -> f32 {
  let bits = bitcast<u32>(a.x);
  let field = u32(clamp(a.y + 127, 0, 255));
  let kept = bits & select(0x807fffffu, 0x80000000u, (field == 0u) | (field == 255u));
  return bitcast<f32>(select(bits, kept | (field << 23u), (bits & 0x7f800000u) == 0x3f800000u));
}`,
  // Unsigned division is much cheaper than signed. Both arguments must not be negative.
  divMod: `fn divMod(a: i32, b: i32) -> vec2<i32> {
  let quotient = i32(u32(a) / u32(b));
  return vec2(quotient, a - quotient * b);
}`,
  ...EXACT_ARITHMETIC,
  ...QUANTIZATION,
  ...RANDOM_NUMBERS,
  ...SHORT_FLOATS,
  ...CODE_LOOKUPS,
  ...TRANSCENDENTALS,
};

/** Several times quicker than listing every identifier, which a first frame would do for each dispatch. */
const LIBRARY_NAMES = new RegExp(`\\b(?:${Object.keys(LIBRARY).join('|')})\\b`, 'g');

/** The definitions that `code` needs and does not have itself. */
export function libraryFor(code: string): string {
  const defined = functionsDefinedIn(code);
  const needed = new Set(code.match(LIBRARY_NAMES));
  const definitions: string[] = [];
  // A Set's iteration also visits what is added on the way.
  for (const name of needed) {
    if (defined.has(name)) continue;
    definitions.push(LIBRARY[name]);
    for (const used of LIBRARY[name].match(LIBRARY_NAMES) ?? []) needed.add(used);
  }
  return definitions.join('\n');
}
