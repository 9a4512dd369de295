/** One time step of a plain RNN, an LSTM and a GRU, composed of standard ops. */
import * as tf from '@tensorflow/tfjs-core';
import type {CellKind} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {dimsOf} from '../values/tensor_ops';

export type Unary = (x: tf.Tensor) => tf.Tensor;

/** What one direction's time steps share. */
export interface CellParts {
  /** With the gates along the last axis. */
  readonly matrix: tf.Tensor;
  /** An LSTM's peepholes, or the biases of a GRU's product. */
  readonly unitWeights: tf.Tensor|undefined;
  readonly activations: readonly Unary[];
  /** Limits a gate's input. */
  readonly clipped: Unary;
  /** Is applied to an LSTM's state before it is multiplied. */
  readonly rounded: Unary;
}

/** Gives the next states, the output first. */
export type TimeStep = (projected: tf.Tensor, states: readonly tf.Tensor[]) => tf.Tensor[];

function rnn({matrix, activations: [f], clipped}: CellParts): TimeStep {
  return (projected, [hidden]) => [f(clipped(tf.add(tf.matMul(hidden, matrix), projected)))];
}

function lstm({matrix, unitWeights, activations: [f, g, h], clipped, rounded}: CellParts, couplesGates: boolean): TimeStep {
  const peepholes = unitWeights && tf.split(unitWeights, 3);
  const gate = (x: tf.Tensor, i: number, cell: tf.Tensor): tf.Tensor => f(clipped(peepholes ? tf.add(x, tf.mul(cell, peepholes[i])) : x));
  return (projected, [hidden, cell]) => {
    const [input, output, forget, candidate] = tf.split(tf.add(tf.matMul(rounded(hidden), matrix), projected), 4, 1);
    const admitted = gate(input, 0, cell);
    const kept = couplesGates ? tf.sub(1, admitted) : gate(forget, 2, cell);
    const next = tf.add(tf.mul(kept, cell), tf.mul(admitted, g(clipped(candidate))));
    return [tf.mul(gate(output, 1, next), h(next)), next];
  };
}

/** One that resets its state before the product has all its biases in `projected`. */
function gru({matrix, unitWeights: stateBias, activations: [f, g], clipped}: CellParts): TimeStep {
  const size = pinned(dimsOf(matrix)[0]);
  const matrices = stateBias === undefined ? tf.split(matrix, [2 * size, size], 1) : [matrix];
  return (projected, [hidden]) => {
    const fromInput = tf.split(projected, 3, 1);
    const product = tf.matMul(hidden, matrices[0]);
    const fromState = stateBias === undefined ? tf.split(product, 2, 1) : tf.split(tf.add(product, stateBias), 3, 1);
    const [update, reset] = [0, 1].map(i => f(clipped(tf.add(fromInput[i], fromState[i]))));
    const remembered = stateBias === undefined ? tf.matMul(tf.mul(reset, hidden), matrices[1]) : tf.mul(reset, fromState[2]);
    const candidate = g(clipped(tf.add(fromInput[2], remembered)));
    return [tf.add(tf.mul(tf.sub(1, update), candidate), tf.mul(update, hidden))];
  };
}

export const TIME_STEPS: Readonly<Record<CellKind, (parts: CellParts) => TimeStep>> = {
  rnn,
  lstm: parts => lstm(parts, false),
  coupledLstm: parts => lstm(parts, true),
  gru,
  resetFirstGru: gru,
};
