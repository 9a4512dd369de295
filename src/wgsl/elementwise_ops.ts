/** Every elementwise op, one row each. A row with `inputs` is also a kernel of that name. */
import type {DeviceDType} from './syntax';

export interface ElementwiseOp {
  /** The kernel's inputs, then its numeric attributes, are the WGSL values `a`, `b`, `c`, ... */
  readonly inputs?: readonly string[];
  readonly attrs?: readonly string[];
  /** An expression, or statements that return. `int` is used when no operand is float32. */
  readonly float?: string;
  readonly int?: string;
  /** Defaults to float32 for `float`, and to the operands' widest dtype for `int`. */
  readonly dtype?: DeviceDType;
  /** As on the cpu backend, the kernel casts its result to the dtype of its first input. */
  readonly keepsDType?: boolean;
  /** For an op that also reads its element's `index`: an expression for the four elements from there. */
  readonly quad?: string;
  /**
   * For an assertion, which returns `a`: when `b` is at fault. `c` and `d` are the ends of its range, and the last operand has its
   * message.
   */
  readonly faultsIf?: string;
}

const X = ['x'];
const AB = ['a', 'b'];
const SHARE_WITHIN_TWO_DEVIATIONS = 0.9544997361036416;
const SELU_SCALE = 1.0507009873554805;
const SELU_SCALE_ALPHA = 1.7580993408473768;

function both(inputs: readonly string[], code: string): ElementwiseOp {
  return {inputs, float: code, int: code};
}

function real(inputs: readonly string[], float: string): ElementwiseOp {
  return {inputs, float, keepsDType: true};
}

function predicate(inputs: readonly string[], float: string, int = float): ElementwiseOp {
  return {inputs, float, int, dtype: 'bool'};
}

function comparison(operator: string): ElementwiseOp {
  return predicate(AB, `(a ${operator} b) & !(isNan(a) | isNan(b))`, `a ${operator} b`);
}

export const ELEMENTWISE_OPS = {
  Abs: both(X, 'abs(a)'),
  Acos: real(X, 'preciseAtan2(otherLeg(a), a)'),
  Acosh: real(X, 'preciseAcosh(a)'),
  Add: both(AB, 'a + b'),
  Asin: real(X, 'preciseAtan2(a, otherLeg(a))'),
  Asinh: real(X, 'preciseAsinh(a)'),
  Atan: real(X, 'preciseAtan2(a, 1)'),
  Atan2: real(AB, 'preciseAtan2(a, b)'),
  Atanh: real(X, 'preciseAtanh(a)'),
  BitwiseAnd: {inputs: AB, int: 'a & b'},
  Ceil: {inputs: X, float: 'ceil(a)', int: 'a'},
  ClipByValue: {...real(X, 'clipToBounds(a, b, c)'), attrs: ['clipValueMin', 'clipValueMax'], int: 'min(max(a, b), c)'},
  Cos: real(X, 'preciseCos(a)'),
  Cosh: real(X, 'preciseCosh(a)'),
  Elu: real(X, 'select(a, expMinusOne(a), a < 0)'),
  EluGrad: {inputs: ['dy', 'y'], float: 'select(a, a * (b + 1), (b < 0) | isNan(b))'},
  Equal: comparison('=='),
  Erf: real(X, 'preciseErf(a)'),
  Exp: {inputs: X, float: 'expOrNan(a)', int: 'expOfInt(a)', dtype: 'float32'},
  Expm1: real(X, 'expMinusOne(a)'),
  Floor: {inputs: X, float: 'floor(a)', int: 'a'},
  FloorDiv: {inputs: AB, float: 'floorDivOfFloats(a, b)', int: 'floorDivOfInts(a, b)', dtype: 'int32'},
  Greater: comparison('>'),
  GreaterEqual: comparison('>='),
  IsFinite: predicate(X, 'isFinite(a)', 'true'),
  IsInf: predicate(X, 'isInf(a)', 'false'),
  IsNan: predicate(X, 'isNan(a)', 'false'),
  LeakyRelu: {inputs: X, attrs: ['alpha'], float: 'select(a, a * b, a < 0)'},
  Less: comparison('<'),
  LessEqual: comparison('<='),
  Log: real(X, 'preciseLog(a)'),
  Log1p: real(X, 'logOnePlus(a)'),
  LogicalAnd: predicate(AB, '(a != 0) & (b != 0)'),
  LogicalNot: predicate(X, 'a == 0'),
  LogicalOr: predicate(AB, '(a != 0) | (b != 0)'),
  Maximum: {inputs: AB, float: 'maxOrNan(a, b)', int: 'max(a, b)'},
  Minimum: {inputs: AB, float: 'minOrNan(a, b)', int: 'min(a, b)'},
  Mod: {inputs: AB, float: 'floorModOfFloats(a, b)', int: 'floorModOfInts(a, b)'},
  Multiply: both(AB, 'a * b'),
  Neg: both(X, '-a'),
  NotEqual: predicate(AB, '(a != b) | isNan(a) | isNan(b)', 'a != b'),
  Prelu: {inputs: ['x', 'alpha'], float: 'select(a, a * b, a < 0)'},
  RealDiv: {inputs: AB, float: 'a / b'},
  Reciprocal: real(X, '1 / a'),
  Relu: {inputs: X, float: 'select(max(a, 0), a, isNan(a))', int: 'max(a, 0)'},
  Relu6: {inputs: X, float: 'select(clamp(a, 0, 6), a, isNan(a))', int: 'clamp(a, 0, 6)'},
  Round: {inputs: X, float: 'round(a)', int: 'a'},
  Rsqrt: real(X, 'inverseSqrt(a)'),
  Selu: real(X, `select(${SELU_SCALE} * a, ${SELU_SCALE_ALPHA} * expMinusOne(a), a < 0)`),
  // Below the limit the result is subnormal, and soon the exponential overflows.
  Sigmoid: real(X, 'select(select(1 / (1 + exp(-a)), 0, a < -87.3365), a, isNan(a))'),
  Sign: {inputs: X, float: 'select(sign(orderedBits(a)), 0, isNan(a))', int: 'sign(a)'},
  Sin: real(X, 'preciseSin(a)'),
  Sinh: real(X, 'preciseSinh(a)'),
  Softplus: real(X, 'select(max(a, 0) + logOnePlus(exp(-abs(a))), a, isNan(a))'),
  Sqrt: real(X, 'sqrt(a)'),
  Square: both(X, 'a * a'),
  SquaredDifference: both(AB, '(a - b) * (a - b)'),
  Step: {...real(X, 'select(select(b, 1, a > 0), a, isNan(a))'), attrs: ['alpha'], int: 'select(b, 1, a > 0)'},
  Sub: both(AB, 'a - b'),
  Tan: real(X, 'preciseTan(a)'),
  Tanh: real(X, 'preciseTanh(a)'),

  // For quantized ONNX models, whose loader makes kernels of them.
  ExactDiv: {float: 'exactQuotient(a, b)'},
  Quantize: {float: 'nearestStep(a, b, c, d, e)', dtype: 'int32'},
  // A plan knows no scalar's number, so only these tell it that their results fit in bytes.
  QuantizeToInt8: {float: 'nearestStep(a, b, c, -128, 127)', dtype: 'int32'},
  QuantizeToUint8: {float: 'nearestStep(a, b, c, 0, 255)', dtype: 'int32'},
  // They only tell the compiler the type of a product's operand.
  KnownInt8: {int: 'a'},
  KnownUint8: {int: 'a'},

  // ONNX's casts to its floats of 16 bits.
  RoundToHalf: {float: 'ofHalfBits(halfBits(a))'},
  RoundToBfloat: {float: 'bitcast<f32>(bfloatBits(a) << 16u)'},

  Assert: {float: 'a', int: 'a', faultsIf: '(b < c) | (b > d)'},
  // For the column `f` of tuples of `e` numbers.
  AssertColumn: {int: 'a', faultsIf: '(u32(index) % u32(e) == u32(f)) & ((b < c) | (b > d))'},
  // Whether the integer `a` is off by 2^32 or more, given an estimate `b` in floats.
  HasWrapped: {float: '!isSmallerThan(a - b, 2147483648.0)', dtype: 'bool'},

  Cube: {float: 'a * a * a', int: 'a * a * a'},
  // Rounded once, and never wrapped.
  Difference: {int: 'select(-f32(u32(b - a)), f32(u32(a - b)), a >= b)', dtype: 'float32'},
  // `a` less the maximum `b`, for an exponential. Only numbers this far apart can have a difference that overflows.
  BelowMaximum: {float: 'select(a - b, -1e30, (a < -1e30) & (b > 1e30))', int: 'a - b'},
  Hypot: {float: 'preciseHypot(a, b)'},
  Pow: {float: 'precisePow(a, b)', int: 'powOfInts(a, b)'},
  Select: {float: 'select(c, b, a != 0)', int: 'select(c, b, a != 0)'},
  ZeroIfNan: {float: 'select(a, 0.0, isNan(a))'},
  ToBool: {float: 'magnitudeBits(a) != 0u', int: 'a != 0', dtype: 'bool'},
  ToFloat: {float: 'a'},
  ToInt: {float: 'wrapToInt(a)', int: 'a', dtype: 'int32'},

  // From the two words of a key, which are the same for every element.
  RandomWord: {int: 'randomPair(index, a, b)[index & 1]', quad: 'vec4(randomPair(index, a.x, b.x), randomPair(index + 2, a.x, b.x))'},
  // These take a random word. As in TF.js, an integer is a real number from [b, b + c), cut towards zero.
  UniformInt: {int: 'let below = b + bitcast<i32>(highProduct(bitcast<u32>(a), bitcast<u32>(c))); return below + i32(below < 0);'},
  UnitUniform: {int: 'unitOfWord(a)', dtype: 'float32'},
  UnitNormal: {int: 'normalOfWord(a, 1)', dtype: 'float32'},
  UnitTruncatedNormal: {int: `clamp(normalOfWord(a, ${SHARE_WITHIN_TWO_DEVIATIONS}), -2, 2)`, dtype: 'float32'},
} as const satisfies Record<string, ElementwiseOp>;

export type ElementwiseName = keyof typeof ELEMENTWISE_OPS;
