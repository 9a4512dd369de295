/** Division, powers and conversion with exact results. As in JavaScript, integers wrap, and NaN and infinity become 0. */

export const EXACT_ARITHMETIC: Readonly<Record<string, string>> = {
  // The upper word of the 64-bit product.
  highProduct: `fn highProduct(a: u32, b: u32) -> u32 {
  let inner = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let outer = (a & 0xffffu) * (b >> 16u) + (inner & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (inner >> 16u) + (outer >> 16u);
}`,
  // (m, e), where the magnitude is m * 2^(e - 150).
  mantissaAndExponent: `fn mantissaAndExponent(a: f32) -> vec2<u32> {
  let exponent = max(magnitudeBits(a) >> 23u, 1u);
  return vec2(magnitudeBits(a) - ((exponent - 1u) << 23u), exponent);
}`,
  wrapToInt: `fn wrapToInt(a: f32) -> i32 {
  let parts = mantissaAndExponent(a);
  let wrapped = bitcast<i32>(select(0u, parts.x << ((parts.y - 150u) & 31u), parts.y < 182u));
  return select(select(wrapped, -wrapped, bitcast<i32>(a) < 0), i32(a), parts.y < 158u);
}`,
  floorDivOfInts: `fn floorDivOfInts(a: i32, b: i32) -> i32 {
  let quotient = a / b;
  return select(quotient - i32((quotient * b != a) & ((a < 0) != (b < 0))), 0, b == 0);
}`,
  floorModOfInts: 'fn floorModOfInts(a: i32, b: i32) -> i32 { return select(a - floorDivOfInts(a, b) * b, 0, b == 0); }',
  powOfInts: `fn powOfInts(a: i32, b: i32) -> i32 {
  var result = 1;
  var factor = a;
  for (var rest = bitcast<u32>(b); rest != 0u; rest >>= 1u) {
    result *= select(1, factor, (rest & 1u) != 0u);
    factor *= factor;
  }
  return select(result, 0, (b < 0) & (a != 1) & (a != -1));
}`,
  // |a| / |b| as (the quotient's low word, the remainder's bits). A GPU's own 6 / 3 may fall just short of 2.
  divideMagnitudes: `fn divideMagnitudes(a: f32, b: f32) -> vec2<u32> {
  if (magnitudeBits(a) < magnitudeBits(b)) { return vec2(0u, magnitudeBits(a)); }
  let dividend = mantissaAndExponent(a);
  let divisor = mantissaAndExponent(b);
  var quotient = 0u;
  var remainder = dividend.x;
  var digitsLeft = dividend.y - divisor.y;
  loop {
    let digits = min(digitsLeft, 8u);
    let next = (remainder << digits) / divisor.x;
    quotient = (quotient << digits) + next;
    remainder = (remainder << digits) - next * divisor.x;
    digitsLeft -= digits;
    if (digitsLeft == 0u) { break; }
  }
  let scaled = bitcast<i32>(f32(remainder)) + ((i32(divisor.y) - 150) << 23u);
  let isNormal = (remainder != 0u) & (scaled >= 0x00800000);
  return vec2(quotient, select(remainder << ((divisor.y - 1u) & 31u), bitcast<u32>(scaled), isNormal));
}`,
  floorDivOfFloats: `fn floorDivOfFloats(a: f32, b: f32) -> i32 {
  let division = divideMagnitudes(a, b);
  let quotient = bitcast<i32>(division.x);
  let floored = select(quotient, -quotient - i32(division.y != 0u), (bitcast<i32>(a) ^ bitcast<i32>(b)) < 0);
  return select(0, floored, isFinite(a) & isFinite(b) & (magnitudeBits(b) != 0u));
}`,
  floorModOfFloats: `fn floorModOfFloats(a: f32, b: f32) -> f32 {
  let bits = divideMagnitudes(a, b).y;
  let remainder = withSignOf(bitcast<f32>(bits), a);
  let signsDiffer = (orderedBits(a) < 0) != (orderedBits(b) < 0);
  let isUndefined = !isFinite(a) | isNan(b) | (magnitudeBits(b) == 0u) | (signsDiffer & isInf(b));
  return select(select(remainder, remainder + b, signsDiffer & (bits != 0u)), nan(), isUndefined);
}`,
};
