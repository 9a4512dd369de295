/** LSTM and GRU. The inputs of all time steps are projected in one product, and the loop is unrolled. */
import * as tf from '@tensorflow/tfjs-core';
import {range, sameNumbers} from '../../arithmetic';
import {check, shapeText} from '../errors';
import type {GraphNode, Hold, Operators, Run, WithWeights} from '../graph_node';
import {reshape, sliceAxis, transpose} from '../rearrange';
import {type Shape, Value} from '../value';
import {cellActivation} from './activations';
import {scalarLike} from './elementwise';

type Unary = (x: tf.Tensor) => tf.Tensor;

/** One direction's weights, with the gates along the last axis. */
interface Weights {
  readonly recurrent: tf.Tensor;
  readonly inputBias: tf.Tensor;
  readonly recurrentBias: tf.Tensor;
  readonly peepholes: tf.Tensor|undefined;
}

interface Cell {
  /** Added to every projected input. */
  readonly bias: tf.Tensor;
  /** The next states, the output first. */
  readonly step: (projected: tf.Tensor, states: readonly tf.Tensor[]) => tf.Tensor[];
}

interface CellKind {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** `clipped` limits a gate's input. */
  readonly build: (weights: Weights, activations: readonly Unary[], clipped: Unary, hold: Hold) => Cell;
}

function lstm(couplesGates: boolean): CellKind['build'] {
  return ({recurrent, inputBias, recurrentBias, peepholes}, [f, g, h], clipped, hold) => {
    const matrix = hold(recurrent);
    const peeps = peepholes && tf.split(peepholes, 3).map(hold);
    const gate = (x: tf.Tensor, i: number, cell: tf.Tensor): tf.Tensor => f(clipped(peeps ? tf.add(x, tf.mul(cell, peeps[i])) : x));
    return {
      bias: tf.add(inputBias, recurrentBias),
      step(projected, [hidden, cell]): tf.Tensor[] {
        const [input, output, forget, candidate] = tf.split(tf.add(tf.matMul(hidden, matrix), projected), 4, 1);
        const admitted = gate(input, 0, cell);
        const kept = couplesGates ? tf.sub(1, admitted) : gate(forget, 2, cell);
        const next = tf.add(tf.mul(kept, cell), tf.mul(admitted, g(clipped(candidate))));
        return [tf.mul(gate(output, 1, next), h(next)), next];
      },
    };
  };
}

function gru(resetsAfterProduct: boolean): CellKind['build'] {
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

/** Each function takes the next of the listed parameters that it has a use for. */
function activationsOf(node: GraphNode, defaults: readonly string[], directions: number): Unary[][] {
  const listed: Record<string, number[]> = {alpha: node.floats('activation_alpha') ?? [], beta: node.floats('activation_beta') ?? []};
  const names = node.strings('activations') ?? range(directions).flatMap(() => defaults);
  check(names.length === defaults.length * directions, () => `it has ${names.length} activations, not ${defaults.length * directions}`);
  const functions = names.map(cellActivation).map(({parameters = {}, apply}): Unary => {
    const numbers = Object.entries(parameters).map(([name, fallback]) => listed[name]?.shift() ?? fallback);
    return x => apply(x, ...numbers);
  });
  return range(directions).map(i => functions.slice(i * defaults.length, (i + 1) * defaults.length));
}

interface Direction {
  readonly isReversed: boolean;
  readonly projection: tf.Tensor;
  readonly bias: tf.Tensor;
  readonly step: Cell['step'];
}

/** Returns the outputs of all time steps, then the last states. Past its length, a sequence keeps its state and gives zeros. */
function unroll({isReversed, projection, bias, step}: Direction, x: tf.Tensor, initial: tf.Tensor[], lengths?: tf.Tensor): tf.Tensor[] {
  const inputs = tf.unstack(tf.add(tf.matMul(x, projection), bias));
  const outputs = new Array<tf.Tensor>(inputs.length);
  let states = initial;
  for (const time of isReversed ? range(inputs.length).reverse() : range(inputs.length)) {
    [outputs[time], ...states] = tf.tidy(() => {
      const next = step(inputs[time], states);
      if (lengths === undefined) return [next[0], ...next];
      const isRunning = tf.greater(lengths, scalarLike(lengths, time));
      return [tf.where(isRunning, next[0], 0), ...next.map((state, i) => tf.where(isRunning, state, states[i]))];
    });
  }
  return [tf.stack(outputs), ...states];
}

function assertShape(name: string, value: Value|undefined, shape: Shape): void {
  check(value === undefined || sameNumbers(value.shape, shape), () =>
      `its ${name} must have the shape ${shapeText(shape)}, not ${shapeText(value?.shape ?? [])}`);
}

function forDirection(value: Value, i: number): Value {
  return reshape(sliceAxis(value, 0, i, 1), value.shape.slice(1));
}

function runner(directions: readonly Direction[], size: number, stateCount: number, isBatchFirst: boolean): Run {
  const swapped = (value: Value): Value => isBatchFirst && value.rank === 3 ? transpose(value, [1, 0, 2]) : value;
  return (input, lengths?: Value, ...givenStates: (Value|undefined)[]) => {
    const x = swapped(input);
    const [steps, batch] = x.shape;
    assertShape('input, with time first,', x, [Math.max(steps, 1), batch, directions[0].projection.shape[0]]);
    assertShape('sequence_lens', lengths, [batch]);
    const initial = range(stateCount).map(i => givenStates[i] && swapped(givenStates[i]));
    for (const state of initial) assertShape('initial state', state, [directions.length, batch, size]);
    const isRagged = lengths !== undefined && !lengths.host?.every(length => length === steps);
    const results = directions.map((direction, i) => unroll(
        direction, x.tensor(), initial.map(state => state === undefined ? tf.zeros([batch, size]) : forDirection(state, i).tensor()),
        isRagged ? reshape(lengths, [batch, 1]).tensor() : undefined));
    const [outputs, ...states] = range(1 + stateCount).map(i => Value.of(tf.stack(results.map(result => result[i]), i === 0 ? 1 : 0)));
    return [isBatchFirst ? transpose(outputs, [2, 0, 1, 3]) : outputs, ...states.map(swapped)];
  };
}

function recurrent(node: GraphNode, {gates, states, activations, build}: CellKind): WithWeights {
  node.needsInputs(3);
  node.ignore('hidden_size', 'output_sequence');
  const reversals = {forward: [false], reverse: [true], bidirectional: [false, true]}[
      node.choice('direction', ['forward', 'reverse', 'bidirectional'])];
  const count = reversals.length;
  const [functions, limit, isBatchFirst] = [activationsOf(node, activations, count), node.float('clip'), node.flag('layout')];
  const clipped: Unary = x => limit === undefined ? x : tf.clipByValue(x, -limit, limit);
  return {
    weights: [1, 2, 3, 7],
    prepare(hold, w, r, b?: Value, p?: Value): Run {
      const size = r.shape[r.rank - 1];
      assertShape('W', w, [count, gates * size, w.shape[w.rank - 1]]);
      assertShape('R', r, [count, gates * size, size]);
      assertShape('B', b, [count, 2 * gates * size]);
      assertShape('P', p, [count, 3 * size]);
      const directions: Direction[] = [];
      for (const [i, isReversed] of reversals.entries()) {
        const [inputBias, recurrentBias] = tf.split(b === undefined ? tf.zeros([2 * gates * size]) : forDirection(b, i).tensor(), 2);
        const peepholes = p && forDirection(p, i).tensor();
        const weights = {recurrent: forDirection(r, i).tensor([1, 0]), inputBias, recurrentBias, peepholes};
        const {bias, step} = build(weights, functions[i], clipped, hold);
        directions.push({isReversed, projection: hold(forDirection(w, i).tensor([1, 0])), bias: hold(bias), step});
      }
      return runner(directions, size, states, isBatchFirst);
    },
  };
}

export const RECURRENT: Operators = {
  GRU: node => recurrent(node, {gates: 3, states: 1, activations: ['Sigmoid', 'Tanh'], build: gru(node.flag('linear_before_reset'))}),
  LSTM: node => recurrent(node, {gates: 4, states: 2, activations: ['Sigmoid', 'Tanh', 'Tanh'], build: lstm(node.flag('input_forget'))}),
};
