/** One time step of a plain RNN, an LSTM and a GRU. */
import * as tf from '@tensorflow/tfjs-core';
import type {Hold} from './operator';

export type Unary = (x: tf.Tensor) => tf.Tensor;

/** One direction's weights, with the gates along the last axis. */
interface Weights {
  readonly recurrent: tf.Tensor;
  readonly inputBias: tf.Tensor;
  readonly recurrentBias: tf.Tensor;
  readonly peepholes: tf.Tensor|undefined;
}

export interface Cell {
  /** Added to every projected input. */
  readonly bias: tf.Tensor;
  /** The next states, the output first. */
  readonly step: (projected: tf.Tensor, states: readonly tf.Tensor[]) => tf.Tensor[];
}

export interface CellKind {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** `clipped` limits a gate's input. */
  readonly build: (weights: Weights, activations: readonly Unary[], clipped: Unary, hold: Hold) => Cell;
}

export const rnn: CellKind['build'] = ({recurrent, inputBias, recurrentBias}, [f], clipped, hold) => {
  const matrix = hold(recurrent);
  return {
    bias: tf.add(inputBias, recurrentBias),
    step: (projected, [hidden]) => [f(clipped(tf.add(tf.matMul(hidden, matrix), projected)))],
  };
};

/** `rounded` is applied to the state before it is multiplied. */
export function lstm(couplesGates: boolean, rounded: Unary): CellKind['build'] {
  return ({recurrent, inputBias, recurrentBias, peepholes}, [f, g, h], clipped, hold) => {
    const matrix = hold(recurrent);
    const peeps = peepholes && tf.split(peepholes, 3).map(hold);
    const gate = (x: tf.Tensor, i: number, cell: tf.Tensor): tf.Tensor => f(clipped(peeps ? tf.add(x, tf.mul(cell, peeps[i])) : x));
    return {
      bias: tf.add(inputBias, recurrentBias),
      step(projected, [hidden, cell]): tf.Tensor[] {
        const [input, output, forget, candidate] = tf.split(tf.add(tf.matMul(rounded(hidden), matrix), projected), 4, 1);
        const admitted = gate(input, 0, cell);
        const kept = couplesGates ? tf.sub(1, admitted) : gate(forget, 2, cell);
        const next = tf.add(tf.mul(kept, cell), tf.mul(admitted, g(clipped(candidate))));
        return [tf.mul(gate(output, 1, next), h(next)), next];
      },
    };
  };
}

export function gru(resetsAfterProduct: boolean): CellKind['build'] {
  return ({recurrent, inputBias, recurrentBias}, [f, g], clipped, hold) => {
    const [size] = recurrent.shape;
    const matrices = (resetsAfterProduct ? [recurrent] : tf.split(recurrent, [2 * size, size], 1)).map(hold);
    const stateBias = resetsAfterProduct ? hold(recurrentBias) : undefined;
    return {
      bias: resetsAfterProduct ? inputBias : tf.add(inputBias, recurrentBias),
      step(projected, [hidden]): tf.Tensor[] {
        const fromInput = tf.split(projected, 3, 1);
        const product = tf.matMul(hidden, matrices[0]);
        const fromState = stateBias === undefined ? tf.split(product, 2, 1) : tf.split(tf.add(product, stateBias), 3, 1);
        const [update, reset] = [0, 1].map(i => f(clipped(tf.add(fromInput[i], fromState[i]))));
        const remembered = resetsAfterProduct ? tf.mul(reset, fromState[2]) : tf.matMul(tf.mul(reset, hidden), matrices[1]);
        const candidate = g(clipped(tf.add(fromInput[2], remembered)));
        return [tf.add(tf.mul(tf.sub(1, update), candidate), tf.mul(update, hidden))];
      },
    };
  };
}
