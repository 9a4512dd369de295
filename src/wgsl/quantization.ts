/** From floats to the steps of a scale. A GPU's division may be a few bits off, which next to a tie would give the wrong step. */

export const QUANTIZATION: Readonly<Record<string, string>> = {
  // IEEE's a / b, where all three are normal numbers. The remainder of the mantissas corrects the GPU's estimate.
  exactQuotient: `fn exactQuotient(a: f32, b: f32) -> f32 {
  let bits = vec2(bitcast<i32>(a), bitcast<i32>(b));
  let exponents = (bits >> vec2(23u)) & vec2(255);
  let mantissas = (bits & vec2(0x7fffff)) | vec2(0x800000);
  let shift = i32(mantissas.x < mantissas.y);
  let dividend = mantissas.x + mantissas.x * shift;
  let estimate = i32(f32(dividend) / f32(mantissas.y) * 8388608);
  let rest = bitcast<i32>((u32(dividend) << 23u) - u32(estimate) * u32(mantissas.y));
  let correction = i32(round(f32(rest) / f32(mantissas.y)));
  let twice = 2 * (rest - correction * mantissas.y);
  let rounded = estimate + correction + i32(twice > mantissas.y) - i32(twice < -mantissas.y);
  let exponent = exponents.x - exponents.y + 126 - shift;
  let isNormal = all(vec3<u32>(vec3(exponents - 1, exponent)) < vec3(254u));
  return select(a / b, bitcast<f32>((((bits.x ^ bits.y) >> 31u) << 31u) | (exponent * 0x800000 + rounded)), isNormal);
}`,
  // round(x / scale) + zeroPoint, within limits of up to 16 bits. As in onnxruntime, NaN becomes the least.
  nearestStep: `fn nearestStep(x: f32, scale: f32, zeroPoint: f32, least: f32, most: f32) -> f32 {
  let isInRange = isSmallerThan(x, select(infinity(), abs(scale) * 131072, abs(scale) < 2e33));
  var steps = select(0, x / scale, isInRange);
  if (abs(fract(steps) - 0.5) <= abs(steps) * 1e-6) { steps = exactQuotient(x, scale); }
  let isAboveRange = (select(1, -1, scale < 0) * orderedBits(x) > 0) & !isNan(x);
  return select(select(least, most, isAboveRange), clamp(round(steps) + zeroPoint, least, most), isInRange);
}`,
  // From the bits of the greatest magnitudes below and above zero to the scale and zero point that spread them over a uint8.
  byteScaleOf: `fn byteScaleOf(reach: vec2<i32>) -> vec2<f32> {
  let below = bitcast<f32>(reach.x);
  let scale = select(exactQuotient(below + bitcast<f32>(reach.y), 255), 1, all(reach == vec2(0)));
  return vec2(select(scale, nan(), any(reach > vec2(0x7f800000))), nearestStep(below, scale, 0, 0, 255));
}`,

  // The storage formats of bytes. WGSL's own functions for them are an extension. Lanes past a value's end may hold any integer.
  packLowBytes: `fn packLowBytes(quad: vec4<i32>) -> u32 {
  let bytes = (vec4<u32>(quad) & vec4(255u)) << vec4(0u, 8u, 16u, 24u);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}`,
  unpackInt8s: 'fn unpackInt8s(word: u32) -> vec4<i32> { return vec4<i32>(vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u); }',
  unpackUint8s: 'fn unpackUint8s(word: u32) -> vec4<i32> { return vec4<i32>(vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255); }',
  pickInt8: 'fn pickInt8(word: u32, index: i32) -> i32 { return i32(word << (u32(~index & 3) * 8u)) >> 24u; }',
  pickUint8: 'fn pickUint8(word: u32, index: i32) -> i32 { return i32(word >> (u32(index & 3) * 8u)) & 255; }',
};
