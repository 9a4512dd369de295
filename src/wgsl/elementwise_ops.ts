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
}

const X = ['x'];
const AB = ['a', 'b'];

function both(inputs: readonly string[], code: string): ElementwiseOp {
  return {inputs, float: code, int: code};
}

export const ELEMENTWISE_OPS = {
  Abs: both(X, 'abs(a)'),
  Add: both(AB, 'a + b'),
  Elu: {inputs: X, float: 'select(exp(a) - 1, a, isNan(a) | (a >= 0))'},
  Exp: {inputs: X, float: 'exp(a)'},
  FloorDiv: {inputs: AB, float: 'floor(a / b)', int: 'a / b - i32((a % b != 0) & ((a < 0) != (b < 0)))', dtype: 'int32'},
  LeakyRelu: {inputs: X, attrs: ['alpha'], float: 'select(a, a * b, a < 0)'},
  Maximum: {inputs: AB, float: 'maxOrNan(a, b)', int: 'max(a, b)'},
  Multiply: both(AB, 'a * b'),
  Prelu: {inputs: ['x', 'alpha'], float: 'select(a, a * b, a < 0)'},
  RealDiv: {inputs: AB, float: 'a / b'},
  Relu: {inputs: X, float: 'select(max(a, 0), a, isNan(a))', int: 'max(a, 0)'},
  Relu6: {inputs: X, float: 'select(clamp(a, 0, 6), a, isNan(a))', int: 'clamp(a, 0, 6)'},
  Rsqrt: {inputs: X, float: 'inverseSqrt(a)'},
  Sigmoid: {inputs: X, float: '1 / (1 + exp(-a))'},
  Sqrt: {inputs: X, float: 'sqrt(a)'},
  Square: both(X, 'a * a'),
  SquaredDifference: both(AB, '(a - b) * (a - b)'),
  Sub: both(AB, 'a - b'),

  ToBool: {float: '(bitcast<u32>(a) << 1u) != 0u', int: 'a != 0', dtype: 'bool'},
  ToFloat: {float: 'a'},
  ToInt: {float: 'select(a, 0, isNan(a))', int: 'a', dtype: 'int32'},
} as const satisfies Record<string, ElementwiseOp>;

export type ElementwiseName = keyof typeof ELEMENTWISE_OPS;
