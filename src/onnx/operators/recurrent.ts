/**
 * RNN, LSTM and GRU. The inputs of all time steps are projected in one product. The recurrence is then one kernel that loops, or else
 * is unrolled into standard ops.
 */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {canLoop, type CellActivation, type CellKind, GATES, type RecurrenceAttrs} from '../../loader_kernels';
import {now} from '../../symbolic/derived';
import {type Dim, type Dims, equal, multiply} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {ownKernel} from '../values/own_kernel';
import {transposedWeights} from '../values/packed';
import {assertShape, sliceAxis, transpose, withoutAxes} from '../values/rearrange';
import {clipTensor, fillTensor, reshapeTensor, where} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {cellActivation} from './activations';
import {TIME_STEPS, type TimeStep, type Unary} from './cells';
import {scalarLike} from './elementwise';
import {checkedLengths} from './indexing';
import type {Operators, Run, WithWeights} from './operator';

/** Each step of the unrolled loop holds about 7 kB of the heap. */
const MOST_STEPS = 2 ** 16;
/** So few steps take no more dispatches than the loop does. */
const MOST_STEPS_BETTER_UNROLLED = 2;
/** The loop loads the weights again for each sequence. Past this many in one time step, a product for each is faster. */
const MOST_WEIGHTS_BETTER_LOOPED = 2 ** 23;

/** The weights of all directions, with the gates along the last axis. */
interface Layer {
  readonly attrs: RecurrenceAttrs;
  readonly size: number;
  /** [inputs, directions * gates * size], and what is added to its results. */
  readonly projection: OnnxValue;
  readonly bias: OnnxValue;
  /** [directions, size, gates * size]. */
  readonly matrices: OnnxValue;
  /** [directions, 3 * size]: an LSTM's peepholes, or the biases of a GRU's product. */
  readonly unitWeights: OnnxValue|undefined;
  readonly rounded: Unary;
}

/** Gives the outputs of all time steps, then the last states. `lengths` is [batch, 1]. */
type Recur = (layer: Layer, projected: OnnxValue, initial: readonly OnnxValue[], lengths?: tf.Tensor) => OnnxValue[]|undefined;

/** Each function takes the next of the listed parameters that it has a use for. */
function activationsOf(node: GraphNode, defaults: readonly string[], directions: number): CellActivation[][] {
  const listed: Record<string, number[]> = {alpha: node.floats('activation_alpha') ?? [], beta: node.floats('activation_beta') ?? []};
  const names = node.strings('activations') ?? range(directions).flatMap(() => defaults);
  // RNN's schema has a default for both directions, which onnxruntime also writes into a node that has one.
  check(names.length === defaults.length * directions || (node.opType === 'RNN' && names.length === 2), () =>
      `it has ${names.length} activations, not ${defaults.length * directions}`);
  const functions = names.map(name => ({
    name: name.toLowerCase(),
    parameters: Object.entries(cellActivation(name).parameters ?? {}).map(([key, fallback]) => listed[key]?.shift() ?? fallback),
  }));
  return range(directions).map(i => functions.slice(i * defaults.length, (i + 1) * defaults.length));
}

function forDirection(value: OnnxValue, i: number): tf.Tensor {
  return withoutAxes(sliceAxis(value, 0, i, 1), [0]).tensor();
}

/** Past its length, a sequence keeps its state and gives zeros. As in onnxruntime, the last states of an empty one are zeros. */
function unroll(step: TimeStep, isReversed: boolean, inputs: tf.Tensor[], initial: tf.Tensor[], lengths?: tf.Tensor): tf.Tensor[] {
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

function unrolled(...[layer, projected, initial, lengths]: Parameters<Recur>): OnnxValue[] {
  const {attrs: {cell: {kind, activations, limit}, reversals}, size, matrices, unitWeights, rounded} = layer;
  const width = GATES[kind] * size;
  const results = reversals.map((isReversed, i) => {
    const step = TIME_STEPS[kind]({
      matrix: forDirection(matrices, i),
      unitWeights: unitWeights && forDirection(unitWeights, i),
      activations: activations[i].map(({name, parameters}): Unary => x => cellActivation(name).apply(x, ...parameters)),
      clipped: x => limit === Infinity ? x : clipTensor(x, -limit, limit),
      rounded,
    });
    const inputs = tf.unstack(sliceAxis(projected, 2, i * width, width).tensor());
    return unroll(step, isReversed, inputs, initial.map(state => forDirection(state, i)), lengths);
  });
  return results[0].map((_, i) => OnnxValue.of(tf.stack(results.map(result => result[i]), i === 0 ? 1 : 0)));
}

const looped: Recur = ({attrs, matrices, unitWeights}, projected, initial, lengths) => {
  const [hidden, memory = hidden] = initial.map(state => state.tensor());
  const inputs = {projected: projected.tensor(), weights: matrices.tensor(), hidden, memory};
  const optional = {...unitWeights && {unitWeights: unitWeights.tensor()}, ...lengths && {lengths}};
  const results = ownKernel('Recurrence', {...inputs, ...optional}, attrs as unknown as tf.NamedAttrMap) as tf.Tensor[]|undefined;
  return results?.slice(0, 1 + initial.length).map((result, i) => withoutAxes(OnnxValue.of(result), i === 0 ? [] : [0]));
};

/** A length that follows sizes is unrolled only where it is 1, as in a model that streams. */
function prefersLoop({attrs, size, matrices}: Layer, steps: Dim, batch: Dim): boolean {
  if (!canLoop(attrs, size)) return false;
  if (typeof steps !== 'number') return now(steps) > 1 || !equal(steps, 1);
  return steps > MOST_STEPS_BETTER_UNROLLED && now(batch) * matrices.size <= MOST_WEIGHTS_BETTER_LOOPED * attrs.reversals.length;
}

function runner(layer: Layer, stateCount: number, isBatchFirst: boolean): Run {
  const {attrs: {reversals: {length: directions}}, size, projection, bias, rounded} = layer;
  const swapped = (value: OnnxValue): OnnxValue => isBatchFirst && value.rank === 3 ? transpose(value, [1, 0, 2]) : value;
  const zeros = (shape: Dims): OnnxValue => OnnxValue.of(fillTensor(shape, 0));
  return (input, lengths?: OnnxValue, ...givenStates: (OnnxValue|undefined)[]) => {
    const x = swapped(input);
    const [steps, batch] = x.dims;
    assertShape('input, with time first,', x, [steps, batch, projection.dims[0]]);
    assertAtMost(multiply(steps, directions), MOST_STEPS, 'time steps');
    assertBuildable([steps, batch, bias.count]);
    assertShape('sequence_lens', lengths, [batch]);
    const ends = lengths && checkedLengths(lengths, steps);
    const stateShape = [directions, batch, size];
    const initial = range(stateCount).map(i => givenStates[i] === undefined ? zeros(stateShape) : swapped(givenStates[i]));
    for (const state of initial) assertShape('initial state', state, stateShape);
    const recur = (): OnnxValue[] => {
      if (equal(steps, 0) || equal(batch, 0)) return [zeros([steps, ...stateShape]), ...initial.map(() => zeros(stateShape))];
      const projected = OnnxValue.of(tf.add(tf.matMul(x.map(rounded).tensor(), projection.tensor()), bias.tensor()));
      const isRagged = ends !== undefined && !ends.entries?.every(length => length === steps);
      const given: Parameters<Recur> = [layer, projected, initial, isRagged ? reshapeTensor(ends.tensor(), [batch, 1]) : undefined];
      return (prefersLoop(layer, steps, batch) ? looped(...given) : undefined) ?? unrolled(...given);
    };
    const [outputs, ...states] = recur();
    return [isBatchFirst ? transpose(outputs, [2, 0, 1, 3]) : outputs, ...states.map(swapped)];
  };
}

function recurrent(node: GraphNode, kind: CellKind, defaults: readonly string[], rounded?: Unary): WithWeights {
  node.ignore('output_sequence');
  const hiddenSize = node.int('hidden_size');
  const reversals = {forward: [false], reverse: [true], bidirectional: [false, true]}[
      node.choice('direction', ['forward', 'reverse', 'bidirectional'])];
  const [count, gates] = [reversals.length, GATES[kind]];
  const [activations, limit, isBatchFirst] = [activationsOf(node, defaults, count), node.float('clip') ?? Infinity, node.flag('layout')];
  check(limit > 0, () => `its clip is ${limit}`);
  const attrs = {cell: {kind, activations, limit, roundsState: rounded !== undefined}, reversals};
  return {
    weights: [1, 2, 3, 7],
    prepare(hold, w, r, b?: OnnxValue, p?: OnnxValue): Run {
      const [inputs, size] = [w.shape[w.rank - 1], r.shape[r.rank - 1]];
      check((hiddenSize ?? size) === size, () => `its hidden_size is ${hiddenSize}, and its R has the shape ${shapeText(r.shape)}`);
      check(size > 0, () => 'its R is empty');
      assertShape('W', w, [count, gates * size, inputs]);
      assertShape('R', r, [count, gates * size, size]);
      assertShape('B', b, [count, 2 * gates * size]);
      assertShape('P', p, [count, 3 * size]);
      const held = (tensor: tf.Tensor): OnnxValue => OnnxValue.of(hold(tensor));
      const [inputBias, stateBias] = tf.split(b?.tensor() ?? tf.zeros([count, 2 * gates * size]), 2, 1);
      const unitWeights = kind === 'gru' ? stateBias : p?.tensor();
      return runner({
        attrs, size, rounded: rounded ?? (x => x),
        projection: held(reshapeTensor(transposedWeights(w, [2, 0, 1]), [inputs, count * gates * size])),
        bias: held(reshapeTensor(kind === 'gru' ? inputBias : tf.add(inputBias, stateBias), [count * gates * size])),
        matrices: held(transposedWeights(r, [0, 2, 1])),
        unitWeights: unitWeights && held(unitWeights),
      }, gates === GATES.lstm ? 2 : 1, isBatchFirst);
    },
  };
}

/** A quantized LSTM has its input and its state `rounded` to the steps of a uint8 before it multiplies them. */
export function lstmOperator(node: GraphNode, rounded?: Unary): WithWeights {
  return recurrent(node, node.flag('input_forget') ? 'coupledLstm' : 'lstm', ['Sigmoid', 'Tanh', 'Tanh'], rounded);
}

export const RECURRENT: Operators = {
  GRU: node => recurrent(node, node.flag('linear_before_reset') ? 'gru' : 'resetFirstGru', ['Sigmoid', 'Tanh']),
  LSTM: lstmOperator,
  RNN: node => recurrent(node, 'rnn', ['Tanh']),
};
