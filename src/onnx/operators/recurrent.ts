/** RNN, LSTM and GRU. The inputs of all time steps are projected in one product, and the loop is unrolled. */
import * as tf from '@tensorflow/tfjs-core';
import {range, sameNumbers} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {reshape, sliceAxis, transpose} from '../values/rearrange';
import {where} from '../values/tensor_ops';
import {OnnxValue, type Shape} from '../values/value';
import {cellActivation} from './activations';
import {type Cell, type CellKind, gru, lstm, rnn, type Unary} from './cells';
import {scalarLike} from './elementwise';
import {checkedLengths} from './indexing';
import type {Operators, Run, WithWeights} from './operator';

/** Each step of the unrolled loop holds about 7 kB of the heap. */
const MOST_STEPS = 2 ** 16;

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

/**
 * Returns the outputs of all time steps, then the last states. Past its length, a sequence keeps its state and gives zeros.
 * As in onnxruntime, the last states of an empty one are zeros.
 */
function unroll({isReversed, projection, bias, step}: Direction, x: tf.Tensor, initial: tf.Tensor[], lengths?: tf.Tensor): tf.Tensor[] {
  if (x.shape[0] === 0 || initial[0].size === 0) return [tf.zeros([x.shape[0], ...initial[0].shape]), ...initial.map(tf.zerosLike)];
  const inputs = tf.unstack(tf.add(tf.matMul(x, projection), bias));
  const outputs = new Array<tf.Tensor>(inputs.length);
  let states = initial;
  for (const time of isReversed ? range(inputs.length).reverse() : range(inputs.length)) {
    [outputs[time], ...states] = tf.tidy(() => {
      const next = step(inputs[time], states);
      if (lengths === undefined) return [next[0], ...next];
      const isRunning = tf.greater(lengths, scalarLike(lengths, time));
      return [where(isRunning, next[0], 0), ...next.map((state, i) => where(isRunning, state, states[i]))];
    });
  }
  const hasSteps = lengths && tf.greater(lengths, scalarLike(lengths, 0));
  return [tf.stack(outputs), ...states.map(state => hasSteps ? where(hasSteps, state, 0) : state)];
}

function assertShape(name: string, value: OnnxValue|undefined, shape: Shape): void {
  check(value === undefined || sameNumbers(value.shape, shape), () =>
      `its ${name} must have the shape ${shapeText(shape)}, not ${shapeText(value?.shape ?? [])}`);
}

function forDirection(value: OnnxValue, i: number): OnnxValue {
  return reshape(sliceAxis(value, 0, i, 1), value.shape.slice(1));
}

function runner(directions: readonly Direction[], size: number, stateCount: number, isBatchFirst: boolean): Run {
  const swapped = (value: OnnxValue): OnnxValue => isBatchFirst && value.rank === 3 ? transpose(value, [1, 0, 2]) : value;
  return (input, lengths?: OnnxValue, ...givenStates: (OnnxValue|undefined)[]) => {
    const x = swapped(input);
    const [steps, batch] = x.shape;
    assertShape('input, with time first,', x, [steps, batch, directions[0].projection.shape[0]]);
    assertAtMost(steps * directions.length, MOST_STEPS, 'time steps');
    assertBuildable([steps, batch, directions[0].bias.size]);
    assertShape('sequence_lens', lengths, [batch]);
    const ends = lengths && reshape(checkedLengths(lengths, steps), [batch, 1]);
    const initial = range(stateCount).map(i => givenStates[i] && swapped(givenStates[i]));
    for (const state of initial) assertShape('initial state', state, [directions.length, batch, size]);
    const isRagged = ends !== undefined && !ends.host?.every(length => length === steps);
    const results = directions.map((direction, i) => unroll(
        direction, x.tensor(), initial.map(state => state === undefined ? tf.zeros([batch, size]) : forDirection(state, i).tensor()),
        isRagged ? ends.tensor() : undefined));
    const [outputs, ...states] = range(1 + stateCount).map(i => OnnxValue.of(tf.stack(results.map(result => result[i]), i === 0 ? 1 : 0)));
    return [isBatchFirst ? transpose(outputs, [2, 0, 1, 3]) : outputs, ...states.map(swapped)];
  };
}

function recurrent(node: GraphNode, {gates, states, activations, build}: CellKind): WithWeights {
  node.ignore('output_sequence');
  const hiddenSize = node.int('hidden_size');
  const reversals = {forward: [false], reverse: [true], bidirectional: [false, true]}[
      node.choice('direction', ['forward', 'reverse', 'bidirectional'])];
  const count = reversals.length;
  const [functions, limit, isBatchFirst] = [activationsOf(node, activations, count), node.float('clip'), node.flag('layout')];
  check(limit === undefined || limit > 0, () => `its clip is ${limit}`);
  const clipped: Unary = x => limit === undefined ? x : tf.clipByValue(x, -limit, limit);
  return {
    weights: [1, 2, 3, 7],
    prepare(hold, w, r, b?: OnnxValue, p?: OnnxValue): Run {
      const size = r.shape[r.rank - 1];
      check((hiddenSize ?? size) === size, () => `its hidden_size is ${hiddenSize}, and its R has the shape ${shapeText(r.shape)}`);
      check(size > 0, () => 'its R is empty');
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

/** A quantized LSTM has its input and its state `rounded` before it multiplies them. */
export function lstmOperator(node: GraphNode, rounded: Unary = x => x): WithWeights {
  const build = lstm(node.flag('input_forget'), rounded);
  const {weights, prepare} = recurrent(node, {gates: 4, states: 2, activations: ['Sigmoid', 'Tanh', 'Tanh'], build});
  return {
    weights,
    prepare(hold, ...given): Run {
      const run = prepare(hold, ...given);
      return (x, ...others) => run(x.map(rounded), ...others);
    },
  };
}

export const RECURRENT: Operators = {
  GRU: node => recurrent(node, {gates: 3, states: 1, activations: ['Sigmoid', 'Tanh'], build: gru(node.flag('linear_before_reset'))}),
  LSTM: lstmOperator,
  RNN: node => recurrent(node, {gates: 1, states: 1, activations: ['Tanh'], build: rnn}),
};
