/** The recurrence of linear attention, on this backend's kernel or composed of standard ops. */
import * as tf from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import {LARGEST_LINEAR_KEY, type LinearLayer, MOST_LINEAR_TOKENS, outputHeadsOf} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {atMost} from '../../symbolic/dim';
import {assertBuildable} from '../limits';
import {concat, sliceAxis} from '../values/rearrange';
import {fillTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {kernelWithState} from './carried_state';

/** Each starts with [batch, tokens, its heads]. */
export type Tokens = Readonly<Record<'query'|'key'|'value', OnnxValue>&Partial<Record<'decay'|'beta', OnnxValue>>>;

/** One token. */
function composed(layer: LinearLayer, {query, key, value, decay, beta}: Tokens, past: OnnxValue): OnnxValue[] {
  const {heads, valueSize, scale, isTransposed} = layer;
  const [[batch], outputHeads] = [past.shape, outputHeadsOf(layer)];
  const turned = (state: tf.Tensor): tf.Tensor => isTransposed ? tf.transpose(state, [0, 1, 3, 2]) : state;
  /** As [batch, count, rows, 1], with each head repeated. */
  const columns = (x: OnnxValue, count: number): tf.Tensor => {
    const own = x.shape[2];
    return tf.reshape(tf.tile(tf.reshape(x.tensor(), [batch * own, 1, -1]), [1, count / own, 1]), [batch, count, -1, 1]);
  };
  const [present, outputs] = tf.tidy(() => {
    const keys = columns(key, heads);
    const kept = decay === undefined ? turned(past.tensor()) : tf.mul(turned(past.tensor()), tf.exp(columns(decay, heads)));
    const values = tf.reshape(value.tensor(), [batch, heads, 1, valueSize]);
    const added = beta === undefined ? values : tf.mul(tf.sub(values, tf.matMul(keys, kept, true)), columns(beta, heads));
    const state = tf.add(kept, tf.mul(keys, added));
    const seen = tf.matMul(tf.reshape(columns(query, outputHeads), [batch, heads, outputHeads / heads, -1]), state);
    return [turned(state), tf.reshape(tf.mul(seen, scale), [batch, 1, outputHeads, valueSize])];
  });
  return [OnnxValue.of(outputs), OnnxValue.of(present)];
}

/** The outputs, the last state, and with `keepsStates` the state after each piece. */
function inPieces(
    tokens: Tokens, past: OnnxValue, length: number, keepsStates: boolean,
    run: (piece: Tokens, state: OnnxValue) => OnnxValue[]): OnnxValue[] {
  const total = pinned(tokens.query.dims[1]);
  const [outputs, states]: OnnxValue[][] = [[], []];
  let state = past;
  for (const start of range(Math.ceil(total / length)).map(i => i * length)) {
    const piece = Object.entries(tokens).map(([name, x]) => [name, x && sliceAxis(x, 1, start, Math.min(length, total - start))]);
    const [output, next] = run(Object.fromEntries(piece) as Tokens, state);
    // A state for each token of a long prompt would fill the memory.
    if (keepsStates) states.push(OnnxValue.of(tf.expandDims(next.tensor(), 1)));
    else if (state !== past) state.stored?.dispose();
    outputs.push(output);
    state = next;
  }
  return [concat(outputs, 1), state, ...keepsStates ? [concat(states, 1)] : []];
}

/** The outputs as [batch, tokens, heads, value size], the last state, and with `keepsStates` the state after each token. */
export function recur(layer: LinearLayer, tokens: Tokens, past: OnnxValue, keepsStates = false): OnnxValue[] {
  const [batch, count] = tokens.query.dims;
  const shapes = [[batch, count, outputHeadsOf(layer), layer.valueSize], [batch, keepsStates ? count : 0, ...past.dims.slice(1)]];
  shapes.forEach(shape => assertBuildable(shape));
  if (tokens.query.isEmpty) {
    const [outputs, states] = shapes.map(shape => OnnxValue.of(fillTensor(shape, 0)));
    return [outputs, past, states];
  }
  const byToken = (piece: Tokens, state: OnnxValue): OnnxValue[] =>
      inPieces(piece, state, 1, keepsStates, (token, before) => composed(layer, token, before));
  if (keepsStates || layer.keySize > LARGEST_LINEAR_KEY) return byToken(tokens, past);
  const atOnce = (piece: Tokens, state: OnnxValue): OnnxValue[] =>
      kernelWithState('LinearAttention', {...piece, past: state}, layer) ?? byToken(piece, state);
  return atMost(count, MOST_LINEAR_TOKENS) ? atOnce(tokens, past) : inPieces(tokens, past, MOST_LINEAR_TOKENS, false, atOnce);
}
