/** Floats of 16 bits. WGSL's own packing leaves rounding, overflow, NaN and subnormals to the device, so these work on bits. */

/** A constant of the pipeline. Where it is false, unpacking a word of float16s takes 2 instructions and not 13. */
export const MAY_FLUSH = {name: 'mayFlushHalves', declaration: 'override mayFlushHalves = true;'};

export const SHORT_FLOATS: Readonly<Record<string, string>> = {
  // To the nearest, and a tie to even. From 65520 on, that is an infinity.
  halfBits: `fn halfBits(a: f32) -> u32 {
  let magnitude = magnitudeBits(a);
  let normal = min((magnitude - 0x37fff001u + ((magnitude >> 13u) & 1u)) >> 13u, 0x7c00u);
  let subnormal = u32(round(bitcast<f32>(min(magnitude, 0x38800000u)) * 16777216.0));
  return ((bitcast<u32>(a) >> 16u) & 0x8000u) | select(select(normal, subnormal, magnitude < 0x38800000u), 0x7e00u, isNan(a));
}`,
  ofHalfBits: `fn ofHalfBits(bits: u32) -> f32 {
  let magnitude = bits & 0x7fffu;
  let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
  return bitcast<f32>(((bits & 0x8000u) << 16u) | select(normal, bitcast<u32>(f32(magnitude) * 0x1p-24f), magnitude < 0x400u));
}`,
  bfloatBits: `fn bfloatBits(a: f32) -> u32 {
  let bits = bitcast<u32>(a);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, isNan(a));
}`,
  [MAY_FLUSH.name]: MAY_FLUSH.declaration,
  // The top bit of each half that the device may flush. The sums carry into that bit if the half is not zero, and if it is normal.
  subnormalsIn: `fn subnormalsIn(word: u32) -> u32 {
  let magnitudes = word & 0x7fff7fffu;
  return (magnitudes + 0x7fff7fffu) & ~(magnitudes + 0x7c007c00u) & select(0u, 0x80008000u, ${MAY_FLUSH.name});
}`,
  // A subnormal gets the least normal exponent, which adds 2^-14 to its magnitude, and that is taken off again exactly.
  floatsOfHalves: `fn floatsOfHalves(word: u32) -> vec2<f32> {
  let subnormal = subnormalsIn(word);
  let added = (subnormal >> 5u) | (word & subnormal);
  return unpack2x16float(word | added) - unpack2x16float(added);
}`,

  // The storage format 'half' is four float16s, if the largest is at least 2^-16 and finite as a float16. Any other quad is wide.
  packHalves: `fn packHalves(quad: vec4<f32>) -> vec2<u32> {
  let largest = largestOf(bitcast<vec4<u32>>(quad) & vec4(0x7fffffffu));
  var lanes = vec4(halfBits(quad.x), halfBits(quad.y), halfBits(quad.z), halfBits(quad.w));
  if (largest != 0u && (largest < 0x37800000u || largest >= 0x477ff000u)) { lanes = wideLanes(quad); }
  return lanes.xz | (lanes.yw << vec2(16u));
}`,
  unpackHalves: `fn unpackHalves(words: vec2<u32>) -> vec4<f32> {
  let isWide = (words.x & 0x7c00u) == 0x7c00u;
  if (isWide | ((subnormalsIn(words.x) | subnormalsIn(words.y)) != 0u)) {
    if (isWide) { return ofWideQuad(words); }
    return vec4(floatsOfHalves(words.x), floatsOfHalves(words.y));
  }
  return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}`,
  largestOf: 'fn largestOf(quad: vec4<u32>) -> u32 { return max(max(quad.x, quad.y), max(quad.z, quad.w)); }',
  // A wide quad has float32's range and bfloat16's precision. Each lane has a sign, 6 bits of exponent, 7 of mantissa, and 2 spare.
  // The exponents count from a shared multiple of 32, and 63 is for what is not finite. The first lane is marked by float16's exponent
  // of infinity. The five bits that this displaces, and the multiple, go into the spare ones.
  wideLanes: `fn wideLanes(quad: vec4<f32>) -> vec4<u32> {
  let bits = vec4(bfloatBits(quad.x), bfloatBits(quad.y), bfloatBits(quad.z), bfloatBits(quad.w));
  let areFinite = (bitcast<vec4<u32>>(quad) & vec4(0x7fffffffu)) < vec4(0x7f800000u);
  let magnitudes = select(vec4(0u), min(bits & vec4(0x7fffu), vec4(0x7f7fu)), areFinite);
  let base = (max(largestOf(magnitudes), 0xf80u) - 0xf80u) & 0x7000u;
  let fields = select(bits & vec4(0x1fffu), select(vec4(0u), magnitudes - base, magnitudes >= vec4(base + 0x80u)), areFinite);
  let spare = vec4((fields.x >> 8u) | (base >> 7u)) >> vec4(0u, 2u, 4u, 6u);
  return (bits & vec4(0x8000u)) | (fields << vec4(2u)) | (spare & vec4(3u)) | vec4(0x7c00u, 0u, 0u, 0u);
}`,
  ofWideQuad: `fn ofWideQuad(words: vec2<u32>) -> vec4<f32> {
  let spares = (words.x & 0x30003u) | ((words.y & 0x30003u) << 4u);
  let spare = spares | (spares >> 14u);
  let base = (spare & 0xe0u) << 7u;
  let first = (words.x & 0x83fcu) | ((spare & 31u) << 10u);
  return vec4(ofWideLane(first, base), ofWideLane(words.x >> 16u, base), ofWideLane(words.y, base), ofWideLane(words.y >> 16u, base));
}`,
  ofWideLane: `fn ofWideLane(lane: u32, base: u32) -> f32 {
  let field = (lane >> 2u) & 0x1fffu;
  return bitcast<f32>((select(field + select(base, 0x6000u, field >= 0x1f80u), 0u, field == 0u) | (lane & 0x8000u)) << 16u);
}`,

  // The storage format 'halfOrBfloat' is four float16s or four bfloat16s, and the last bit of the first lane says which. A device may
  // flush a subnormal float16, so one is allowed only beside a number from 2^-6 on, which bfloat16 would round by as much.
  // The floats are rounded beforehand, a tie away from zero, since some devices would truncate them.
  packHalvesOrBfloats: `fn packHalvesOrBfloats(quad: vec4<f32>) -> vec2<u32> {
  let bits = bitcast<vec4<u32>>(quad);
  let magnitudes = bits & vec4(0x7fffffffu);
  let largest = largestOf(magnitudes);
  let least = min(min(magnitudes.x - 1u, magnitudes.y - 1u), min(magnitudes.z - 1u, magnitudes.w - 1u));
  if ((largest >= 0x477fe000u) | ((largest < 0x3c800000u) & (least < 0x387fffffu))) { return markedBfloats(bits); }
  let rounded = bitcast<vec4<f32>>((bits + vec4(0x2000u, 0x1000u, 0x1000u, 0x1000u)) & ~vec4(0x3fffu, 0x1fffu, 0x1fffu, 0x1fffu));
  return vec2(pack2x16float(rounded.xy) & ~1u, pack2x16float(rounded.zw));
}`,
  // No finite number rounds to an infinity.
  markedBfloats: `fn markedBfloats(bits: vec4<u32>) -> vec2<u32> {
  let magnitudes = bits & vec4(0x7fffffffu);
  let nearest = min(magnitudes + vec4(0x10000u, 0x8000u, 0x8000u, 0x8000u), vec4(0x7f7fffffu));
  let notFinite = select(magnitudes, vec4(0x7fc00000u), magnitudes > vec4(0x7f800000u));
  let rounded = select(notFinite, nearest, magnitudes < vec4(0x7f800000u));
  let lanes = (rounded | (bits ^ magnitudes)) >> vec4(16u);
  return lanes.xz | (lanes.yw << vec2(16u)) | vec2(1u, 0u);
}`,
  // It has no branch, so that a product's loads stay in flight while it multiplies.
  unpackHalvesOrBfloats: `fn unpackHalvesOrBfloats(words: vec2<u32>) -> vec4<f32> {
  let bfloats = vec4((words.x ^ 1u) << 16u, words.x & 0xffff0000u, words.y << 16u, words.y & 0xffff0000u);
  return select(vec4(unpack2x16float(words.x), unpack2x16float(words.y)), bitcast<vec4<f32>>(bfloats), (words.x & 1u) != 0u);
}`,
};
