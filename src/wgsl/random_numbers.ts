/** A counter-based generator, and distributions over its words. */
import {unroll} from './syntax';

const ROTATIONS = [13, 15, 26, 6, 17, 29, 16, 24];

/** Four rounds, and the key injection that follows them. */
function fourRounds(group: number): string {
  const rotations = ROTATIONS.slice(group % 2 * 4).slice(0, 4);
  const rounds = rotations.map(by => `x += y; y = ((y << ${by}u) | (y >> ${32 - by}u)) ^ x;`);
  return `${rounds.join(' ')} x += keys[${(group + 1) % 3}]; y += keys[${(group + 2) % 3}] + ${group + 1}u;`;
}

/** The coefficients are from Giles, "Approximating the erfinv function" (2010), highest power first. */
const CENTRE = [
  2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
];
const TAILS = [
  -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
];

function polynomial(coefficients: readonly number[], x: string): string {
  return coefficients.map(String).reduce((sum, coefficient) => `(${sum}) * ${x} + ${coefficient}`);
}

export const RANDOM_NUMBERS: Readonly<Record<string, string>> = {
  // Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Philox needs the upper
  // halves of products, which WGSL lacks.
  threefry: `fn threefry(counter: vec2<u32>, key: vec2<u32>) -> vec2<u32> {
  let keys = vec3(key, key.x ^ key.y ^ 0x1bd11bdau);
  var x = counter.x + key.x;
  var y = counter.y + key.y;
  ${unroll(5, fourRounds, '\n  ')}
  return vec2(x, y);
}`,
  // The words of the element at `index` and of its neighbour, the even one first.
  randomPair: `fn randomPair(index: i32, low: i32, high: i32) -> vec2<i32> {
  return bitcast<vec2<i32>>(threefry(vec2(u32(index) >> 1u, 0u), bitcast<vec2<u32>>(vec2(low, high))));
}`,
  // One of 2^24 evenly spaced numbers in [0, 1).
  unitOfWord: `fn unitOfWord(word: i32) -> f32 { return f32(bitcast<u32>(word) >> 8u) * ${2 ** -24}; }`,
  // A standard normal number from the central `share` of the distribution, by its inverse. No draw is rejected.
  normalOfWord: `fn normalOfWord(word: i32, share: f32) -> f32 {
  let x = f32((word >> 7u) | 1) * ${2 ** -24} * share;
  let w = -log((1 - x) * (1 + x));
  let near = w - 2.5;
  let far = sqrt(max(w, 5)) - 3;
  return ${Math.SQRT2} * x * select(${polynomial(TAILS, 'far')}, ${polynomial(CENTRE, 'near')}, w < 5);
}`,
};
