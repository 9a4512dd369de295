/**
 * Transcendental functions with a small relative error over all of float32. WGSL's own promise only an absolute
 * error, or nothing outside a narrow range. None of these depends on the order in which a compiler adds.
 */
import {range} from '../arithmetic';

/** Horner's rule, from the constant term up. */
function polynomial(x: string, coefficients: readonly number[]): string {
  return coefficients.map(String).reduceRight((rest, coefficient) => `(${coefficient} + ${x} * ${rest})`);
}

function factorial(n: number): number {
  return n < 2 ? 1 : n * factorial(n - 1);
}

function series(x: string, terms: number, coefficient: (k: number) => number): string {
  return polynomial(x, range(terms).map(coefficient));
}

const {LN2, LOG2E, PI} = Math;
/** e to these powers is a normal float32. */
const [LEAST_EXPONENT, MOST_EXPONENT] = [-87, 88];
const POWERS_OF_E = range(MOST_EXPONENT - LEAST_EXPONENT + 1).map(i => Math.exp(LEAST_EXPONENT + i).toExponential(12));

const EXPONENTIALS = {
  expOrNan: 'fn expOrNan(a: f32) -> f32 { return select(exp(a), a, isNan(a)); }',
  // Correctly rounded, as core's suite requires.
  expOfInt: `fn expOfInt(a: i32) -> f32 {
  var powers = array<f32, ${POWERS_OF_E.length}>(${POWERS_OF_E.join(', ')});
  let power = powers[clamp(a, ${LEAST_EXPONENT}, ${MOST_EXPONENT}) + ${-LEAST_EXPONENT}];
  return select(select(power, 0, a < ${LEAST_EXPONENT}), infinity(), a > ${MOST_EXPONENT});
}`,
  expMinusOne: `fn expMinusOne(a: f32) -> f32 {
  return select(expOrNan(a) - 1, a * ${series('a', 8, k => 1 / factorial(k + 1))}, isSmallerThan(a, 0.5));
}`,
  // Halving the exponential afterwards would overflow before the result does.
  halfExpOfAbs: `fn halfExpOfAbs(a: f32) -> f32 { return select(exp2(abs(a) * ${LOG2E} - 1), a, isNan(a)); }`,
  preciseSinh: `fn preciseSinh(a: f32) -> f32 {
  let square = a * a;
  let grown = halfExpOfAbs(a);
  return select(withSignOf(grown - 0.25 / grown, a), a * ${series('square', 6, k => 1 / factorial(2 * k + 1))}, isSmallerThan(a, 1));
}`,
  preciseCosh: 'fn preciseCosh(a: f32) -> f32 { let grown = halfExpOfAbs(a); return grown + 0.25 / grown; }',
  // The coefficients are those of Cephes' tanhf.
  preciseTanh: `fn preciseTanh(a: f32) -> f32 {
  let square = a * a;
  let near = a * ${polynomial('square', [1, -3.33332819422e-1, 1.33314422036e-1, -5.37397155531e-2, 2.06390887954e-2, -5.70498872745e-3])};
  let far = withSignOf(1 - 2 / (exp2(min(abs(a), 10) * ${2 * LOG2E}) + 1), a);
  return select(far, near, isSmallerThan(a, 0.625) | isNan(a));
}`,
  // Abramowitz and Stegun 7.1.26 has only an absolute error bound, so small arguments take the Taylor series.
  preciseErf: `fn preciseErf(a: f32) -> f32 {
  let square = a * a;
  let near = a * ${series('square', 6, k => 2 / Math.sqrt(PI) * (-1) ** k / (factorial(k) * (2 * k + 1)))};
  let x = min(abs(a), 5);
  let t = 1 / (1 + 0.3275911 * x);
  let far = 1 - t * ${polynomial('t', [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])} * exp(-x * x);
  return select(withSignOf(far, a), near, isSmallerThan(a, 0.5) | isNan(a));
}`,
};

const LOGARITHMS = {
  // A positive normal number as (f, k), where it is (1 + f) * 2^k and 1 + f is between sqrt(1/2) and sqrt(2).
  splitForLog: `fn splitForLog(a: f32) -> vec2<f32> {
  let exponent = (bitcast<i32>(a) - 0x3f3504f3) >> 23u;
  return vec2(bitcast<f32>(bitcast<i32>(a) - (exponent << 23u)) - 1, f32(exponent));
}`,
  // Finishes the logarithm of `a` from its parts.
  logFromParts: `fn logFromParts(parts: vec2<f32>, a: f32) -> f32 {
  let ratio = parts.x / (2 + parts.x);
  let square = ratio * ratio;
  let ordinary = ratio * ${series('square', 5, k => 2 / (2 * k + 1))} + parts.y * ${LN2};
  let special = select(select(a, nan(), bitcast<i32>(a) < 0), negativeInfinity(), magnitudeBits(a) == 0u);
  return select(special, ordinary, bitcast<u32>(a) - 1u < 0x7f7fffffu);
}`,
  // The bits of a subnormal number count units of 2^-149.
  preciseLog: `fn preciseLog(a: f32) -> f32 {
  let isSubnormal = bitcast<u32>(a) < 0x00800000u;
  let parts = splitForLog(select(a, f32(bitcast<u32>(a)), isSubnormal));
  return logFromParts(vec2(parts.x, parts.y - select(0.0, 149.0, isSubnormal)), a);
}`,
  logOnePlus: `fn logOnePlus(a: f32) -> f32 {
  let sum = 1 + a;
  return logFromParts(select(splitForLog(sum), vec2(a, 0), isSmallerThan(a, 0.3)), sum);
}`,
  preciseAsinh: `fn preciseAsinh(a: f32) -> f32 {
  let x = abs(a);
  let isModest = isSmallerThan(a, 1e9);
  return withSignOf(logOnePlus(select(x, x + x * x / (1 + sqrt(1 + x * x)), isModest)) + select(${LN2}, 0, isModest), a);
}`,
  preciseAcosh: `fn preciseAcosh(a: f32) -> f32 {
  let excess = a - 1;
  let isModest = isSmallerThan(a, 1e9);
  let result = logOnePlus(select(a, excess + sqrt(excess * (a + 1)), isModest)) + select(${LN2}, 0, isModest);
  return select(result, nan(), bitcast<i32>(a) < 0x3f800000);
}`,
  preciseAtanh: `fn preciseAtanh(a: f32) -> f32 {
  let x = abs(a);
  let atEdge = select(nan(), infinity(), magnitudeBits(a) == 0x3f800000u);
  return withSignOf(select(atEdge, 0.5 * logOnePlus(2 * x / (1 - x)), isSmallerThan(a, 1)), a);
}`,
  // Small whole exponents are multiplied out, so that results which float32 can hold are exact. The reciprocal of an
  // overflow, a huge exponent and the logarithm of zero would each take a finite result through an infinity.
  precisePow: `fn precisePow(a: f32, b: f32) -> f32 {
  let isWhole = magnitudeBits(trunc(b)) == magnitudeBits(b);
  let isOdd = isWhole & isSmallerThan(b, 16777216) & ((i32(b) & 1) != 0);
  if (isWhole & isSmallerThan(b, 33)) {
    var result = 1.0;
    var factor = a;
    for (var rest = u32(abs(b)); rest != 0u; rest >>= 1u) {
      result = select(result, result * factor, (rest & 1u) != 0u);
      factor *= factor;
    }
    let overflows = log2(max(abs(a), 1)) * b < -127;
    return select(result, select(1 / result, withSignOf(0, select(1, a, isOdd)), overflows), b < 0);
  }
  let exponent = select(b, withSignOf(1e30, b), isFinite(b) & !isSmallerThan(b, 1e30));
  let ofZero = select(infinity(), 0, orderedBits(b) > 0);
  let magnitude = select(expOrNan(exponent * preciseLog(abs(a))), ofZero, (magnitudeBits(a) == 0u) & !isNan(b));
  let isComplex = (orderedBits(a) < 0) & isFinite(a) & !isWhole;
  return select(select(magnitude, withSignOf(magnitude, a), isOdd), nan(), isComplex);
}`,
};

/** Their sum is pi/2 to 60 bits. The first three have 12 bits each, so their products with a small count are exact. */
const HALF_PI_PARTS = ['0x1.922p+0f', '-0x1.2aep-18f', '-0x1.deap-31f', '0x1.184698p-44f'];
/** The binary digits of 2/pi, after a word of zeros. */
const TWO_OVER_PI = [0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];

const TRIGONOMETRY = {
  // Payne and Hanek's reduction: the mantissa times the 96 digits of 2/pi that matter at its exponent. Gives |a| as
  // a signed 64-bit fraction of a quarter turn, in x and y, and the nearest count of quarter turns, in z.
  quarterTurns: `fn quarterTurns(a: f32) -> vec3<u32> {
  var digits = array<u32, ${TWO_OVER_PI.length}>(${TWO_OVER_PI.map(word => `${word}u`).join(', ')});
  let first = (magnitudeBits(a) >> 23u) - 120u;
  let word = first >> 5u;
  let shift = first & 31u;
  let upper = vec3(digits[word], digits[word + 1u], digits[word + 2u]);
  let lower = vec3(upper.yz, digits[word + 3u]);
  let window = (upper << vec3(shift)) | ((lower >> vec3(1u)) >> vec3(31u - shift));
  let mantissa = (magnitudeBits(a) & 0x7fffffu) | 0x800000u;
  let carried = highProduct(mantissa, window.z);
  let low = mantissa * window.y + carried;
  let high = mantissa * window.x + highProduct(mantissa, window.y) + u32(low < carried);
  return vec3((high << 2u) | (low >> 30u), low << 2u, (high + 0x20000000u) >> 30u);
}`,
  reduceHugeAngle: `fn reduceHugeAngle(a: f32) -> vec2<f32> {
  let turns = quarterTurns(a);
  let reduced = vec2((f32(bitcast<i32>(turns.x)) + f32(turns.y) * 0x1p-32f) * ${PI / 2 ** 33}, f32(turns.z));
  return select(vec2(nan(), 0), select(reduced, -reduced, bitcast<i32>(a) < 0), isFinite(a));
}`,
  // An angle as (rest, quarter turns), with the rest within pi/4. Each `min` changes nothing, but keeps a
  // compiler from adding the parts of pi/2 together first.
  reduceAngle: `fn reduceAngle(a: f32) -> vec2<f32> {
  if (!isSmallerThan(a, 4096)) { return reduceHugeAngle(a); }
  let turns = round(a * ${2 / PI});
  return vec2(${HALF_PI_PARTS.reduce((rest, part) => `min(${rest} - turns * (${part}), 2)`, 'a')}, turns);
}`,
  sineOfReduced: `fn sineOfReduced(rest: f32, turns: i32) -> f32 {
  let square = rest * rest;
  let sine = rest * ${series('square', 5, k => (-1) ** k / factorial(2 * k + 1))};
  let cosine = ${series('square', 5, k => (-1) ** k / factorial(2 * k))};
  let value = select(sine, cosine, (turns & 1) != 0);
  return select(value, -value, (turns & 2) != 0);
}`,
  preciseSin: 'fn preciseSin(a: f32) -> f32 { let angle = reduceAngle(a); return sineOfReduced(angle.x, i32(angle.y)); }',
  preciseCos: 'fn preciseCos(a: f32) -> f32 { let angle = reduceAngle(a); return sineOfReduced(angle.x, i32(angle.y) + 1); }',
  // -1 / tan(rest), for a tiny rest of a huge angle. Core's suite wants the nearest float, so this divides integers.
  tanNearPole: `fn tanNearPole(a: f32, rest: f32) -> f32 {
  let offset = quarterTurns(a).xy;
  let fraction = select(offset, ~offset, bitcast<i32>(offset.x) < 0);
  let zeros = countLeadingZeros(fraction.x);
  let divisor = (fraction.x << (zeros - 1u)) | (fraction.y >> (33u - zeros));
  var remainder = ${TWO_OVER_PI[1] >>> 1}u;
  var quotient = 0u;
  for (var digit = 0; digit < 31; digit++) {
    let fits = u32(remainder >= divisor);
    quotient = 2u * quotient + fits;
    remainder = 2u * (remainder - fits * divisor);
  }
  return withSignOf(ldexp(f32(quotient - u32(f32(quotient) * rest * rest / 3)), i32(zeros) - 30), -rest);
}`,
  preciseTan: `fn preciseTan(a: f32) -> f32 {
  let angle = reduceAngle(a);
  if (!isSmallerThan(a, 4096) & isSmallerThan(angle.x, 0.001) & ((i32(angle.y) & 1) != 0)) { return tanNearPole(a, angle.x); }
  return sineOfReduced(angle.x, i32(angle.y)) / sineOfReduced(angle.x, i32(angle.y) + 1);
}`,
  // exp(-2 pi i k / n) for k from 0 to n. The angle is reduced in integers, where 4 * k may wrap harmlessly.
  unitRoot: `fn unitRoot(k: i32, n: i32) -> vec2<f32> {
  let turns = i32(4 * f32(k) / f32(n) + 0.5);
  let rest = f32(4 * k - turns * n) * (${PI / 2} / f32(n));
  return vec2(sineOfReduced(rest, turns + 1), -sineOfReduced(rest, turns));
}`,
  // The coefficients are those of Cephes' atanf. Two subnormals, which may be flushed to 0 / 0, are divided by their bits.
  preciseAtan2: `fn preciseAtan2(y: f32, x: f32) -> f32 {
  let least = min(magnitudeBits(y), magnitudeBits(x));
  let most = max(magnitudeBits(y), magnitudeBits(x));
  let sides = select(bitcast<vec2<f32>>(vec2(least, most)), vec2<f32>(vec2(least, most)), most < 0x00800000u);
  let slope = select(sides.x / sides.y, f32(most != 0u), least == most);
  let isSteep = slope > ${Math.tan(PI / 8)};
  let t = select(slope, (slope - 1) / (slope + 1), isSteep);
  let square = t * t;
  var angle = t * ${polynomial('square', [1, -3.33329491539e-1, 1.99777106478e-1, -1.38776856032e-1, 8.05374449538e-2])};
  angle = select(angle, ${PI / 4} + angle, isSteep);
  angle = select(angle, ${PI / 2} - angle, magnitudeBits(y) > magnitudeBits(x));
  angle = select(angle, ${PI} - angle, bitcast<i32>(x) < 0);
  return select(withSignOf(angle, y), nan(), most > 0x7f800000u);
}`,
  // sqrt(1 - a * a), without its cancellation.
  otherLeg: `fn otherLeg(a: f32) -> f32 {
  return select(sqrt(max(1 - abs(a), 0) * (1 + abs(a))), nan(), magnitudeBits(a) > 0x3f800000u);
}`,
  // Scaling by a power of two keeps the squares from overflowing or vanishing.
  preciseHypot: `fn preciseHypot(a: f32, b: f32) -> f32 {
  let exponent = clamp(max(magnitudeBits(a), magnitudeBits(b)) & 0x7f800000u, 0x00800000u, 0x7e800000u);
  let scaled = min(abs(vec2(a, b) * bitcast<f32>(0x7f000000u - exponent)), vec2(4));
  let result = select(sqrt(dot(scaled, scaled)) * bitcast<f32>(exponent), nan(), isNan(a) | isNan(b));
  return select(result, infinity(), isInf(a) | isInf(b));
}`,
};

export const TRANSCENDENTALS: Readonly<Record<string, string>> = {...EXPONENTIALS, ...LOGARITHMS, ...TRIGONOMETRY};
