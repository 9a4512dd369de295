/** What one hidden unit of an RNN, an LSTM or a GRU makes of its gates' inputs. */
import {ELEMENTWISE_OPS} from '../../wgsl/elementwise_ops';

/** Those that ONNX lists for recurrent layers, by their names in lower case. They take `a`, with the parameters `b` and `c`. */
export const CELL_ACTIVATIONS: Readonly<Record<string, string>> = {
  affine: 'a * b + c',
  elu: 'select(a, expMinusOne(a) * b, a < 0)',
  hardsigmoid: 'clipToBounds(a * b + c, 0, 1)',
  leakyrelu: ELEMENTWISE_OPS.LeakyRelu.float,
  relu: ELEMENTWISE_OPS.Relu.float,
  scaledtanh: 'preciseTanh(a * c) * b',
  sigmoid: ELEMENTWISE_OPS.Sigmoid.float as string,
  softplus: ELEMENTWISE_OPS.Softplus.float as string,
  softsign: 'a / (abs(a) + 1)',
  tanh: ELEMENTWISE_OPS.Tanh.float as string,
  thresholdedrelu: 'select(0, a, (a > b) & !isNan(a))',
};

export interface CellActivation {
  readonly name: string;
  readonly parameters: readonly number[];
}

/** A 'coupledLstm' forgets what it does not admit. A 'resetFirstGru' resets its state before it multiplies it. */
export type CellKind = 'rnn'|'lstm'|'coupledLstm'|'gru'|'resetFirstGru';

export interface Cell {
  readonly kind: CellKind;
  /** For each direction, its f, g and h. */
  readonly activations: readonly (readonly CellActivation[])[];
  /** Of a gate's input. Infinity for none. */
  readonly limit: number;
  /** Whether the state of a whole batch is rounded to the steps of a uint8 before it is multiplied. */
  readonly roundsState: boolean;
}

export const GATES: Readonly<Record<CellKind, number>> = {rnn: 1, lstm: 4, coupledLstm: 4, gru: 3, resetFirstGru: 3};

function lstmCode(forgetGate: string, hasPeepholes: boolean): string {
  const gate = (input: string, i: number, cell: string): string =>
      `f(clipped(z.${input}${hasPeepholes ? ` + ${cell} * unitWeight(${i})` : ''}))`;
  return `let z = fromState + fromInput;
  let admitted = ${gate('x', 0, 'memory')};
  let cell = ${forgetGate === '' ? '(1 - admitted)' : gate(forgetGate, 2, 'memory')} * memory + admitted * g(clipped(z.w));
  return vec2(${gate('y', 1, 'cell')} * h(cell), cell);`;
}

function bodyOf(kind: CellKind, hasUnitWeights: boolean): string {
  switch (kind) {
    case 'rnn':
      return 'return vec2(f(clipped(fromState.x + fromInput.x)), 0);';
    case 'gru':
      return `let product = fromState + vec4(unitWeight(0), unitWeight(1), unitWeight(2), 0);
  let update = f(clipped(fromInput.x + product.x));
  let reset = f(clipped(fromInput.y + product.y));
  return vec2((1 - update) * g(clipped(fromInput.z + reset * product.z)) + update * hidden, 0);`;
    case 'resetFirstGru':
      return `let z = fromState + fromInput;
  if (phase == 0) { return vec2(f(clipped(z.y)) * hidden, f(clipped(z.x))); }
  return vec2((1 - memory) * g(clipped(z.z)) + memory * hidden, 0);`;
    default:
      return lstmCode(kind === 'lstm' ? 'z' : '', hasUnitWeights);
  }
}

/** The products that one time step takes, each of which needs the whole result of the one before. */
export function phasesOf(kind: CellKind): number {
  return kind === 'resetFirstGru' ? 2 : 1;
}

/**
 * Defines `advance`, which gives what the next product multiplies, and what the unit remembers: an LSTM's cell, or the update gate
 * between two phases. It needs `direction`, `unitWeight(i)`, and the uniforms `limit` and `activation${direction}_${i}`.
 */
export function cellCode({kind, activations}: Cell, hasUnitWeights: boolean): string {
  const functions = activations[0].map((_, i) => {
    const bodies = activations.map((own, direction) => {
      const [parameters, code] = [`uniforms.activation${direction}_${i}`, CELL_ACTIVATIONS[own[i].name]];
      return own[i].parameters.length === 0 ? `return ${code};` : `let b = ${parameters}.x; let c = ${parameters}.y; return ${code};`;
    });
    const body = new Set(bodies).size === 1 ? bodies[0] : `if (direction == 0) { ${bodies[0]} }\n  ${bodies[1]}`;
    return `fn ${'fgh'[i]}(a: f32) -> f32 { ${body} }`;
  });
  return `${functions.join('\n')}
fn clipped(a: f32) -> f32 { return clipToBounds(a, -uniforms.limit, uniforms.limit); }
fn advance(phase: i32, fromState: vec4<f32>, fromInput: vec4<f32>, hidden: f32, memory: f32) -> vec2<f32> {
  ${bodyOf(kind, hasUnitWeights)}
}`;
}
