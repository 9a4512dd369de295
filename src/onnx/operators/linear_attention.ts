/** LinearAttention of both domains, GatedDeltaNet, and the gates before and after them. */
import * as tf from '@tensorflow/tfjs-core';
import {type LinearLayer, outputHeadsOf} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {type Dims, equal, floorDivide, isMultiple} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {FLOAT} from '../file/element_types';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {assertShape, broadcastTo, reshape, sliceAxis} from '../values/rearrange';
import {OnnxValue} from '../values/value';
import {swish} from './activations';
import {assertDefaults, stateOrZeros} from './carried_state';
import {elementwise, PRODUCT, SUM} from './elementwise';
import {recur, type Tokens} from './linear_recurrence';
import type {Operator, Operators, Run} from './operator';
import {mean} from './reduction';

interface Rule {
  readonly isGated: boolean;
  readonly isDelta: boolean;
  readonly scale: number|undefined;
}

const L2_EPSILON = 1e-12;

/** `decayAt` is the position of the input decay, which beta follows. */
function ruleOf(node: GraphNode, decayAt: number): Rule {
  const rule = node.choice('update_rule', ['gated_delta', 'linear', 'gated', 'delta']);
  const [isGated, isDelta] = [rule.startsWith('gated'), rule.endsWith('delta')];
  check(!isGated || node.hasInput(decayAt), () => `its update_rule '${rule}' needs the input decay`);
  check(!isDelta || node.hasInput(decayAt + 1), () => `its update_rule '${rule}' needs the input beta`);
  node.ignore('chunk_size');
  return {isGated, isDelta, scale: node.float('scale') || undefined};
}

/** Checks the heads of queries, keys and values, which have rank 4, and finds the state. */
function attended(rule: Rule, tokens: Tokens, past: OnnxValue|undefined, isTransposed: boolean, keepsStates = false): OnnxValue[] {
  const {query, key, value, decay} = tokens;
  const [[queryHeads, keySize], [keyHeads], [heads, valueSize]] = [query, key, value].map(({dims}) => pinned(dims.slice(2)));
  const [batch, count] = query.dims;
  check(keySize > 0 && valueSize > 0 && heads % keyHeads === 0 && (heads % queryHeads === 0 || queryHeads % heads === 0), () =>
      `its ${queryHeads} queries and ${keyHeads} keys of size ${keySize} do not fit ${heads} values of size ${valueSize}`);
  assertShape('key', key, [batch, count, keyHeads, keySize]);
  assertShape('value', value, [batch, count, heads, valueSize]);
  const layer: LinearLayer = {
    heads, queryHeads, keyHeads, keySize, valueSize, isTransposed, isDelta: rule.isDelta, scale: rule.scale ?? keySize ** -0.5,
    decay: decay === undefined ? 'none' : decay.rank === 4 ? 'by key' : 'by head',
  };
  const stateShape = [batch, heads, ...isTransposed ? [valueSize, keySize] : [keySize, valueSize]];
  assertBuildable(stateShape);
  return recur(layer, tokens, stateOrZeros(past, stateShape), keepsStates);
}

function inHeads(name: string, x: OnnxValue, sizeOf: (width: number) => number): OnnxValue {
  const width = pinned(x.dims[2] ?? 0);
  const size = sizeOf(width);
  check(x.rank === 3 && Number.isInteger(size) && width > 0 && width % size === 0, () =>
      `its ${name} of shape ${shapeText(x.dims)} is not [batch, tokens, whole heads]`);
  return reshape(x, [...x.dims.slice(0, 2), width / size, size]);
}

function linearAttention(node: GraphNode, valueHeads: number): Run {
  const rule = ruleOf(node, 4);
  const [queryHeads, kvHeads] = ['q_num_heads', 'kv_num_heads'].map(name => required(node.int(name), name));
  const [heads, keepsStates] = [valueHeads || kvHeads, node.hasOutput(2)];
  check(queryHeads > 0 && kvHeads > 0 && heads > 0, () => `it has ${queryHeads} heads of queries and ${heads} of values`);
  node.laterResultType = node.inputTypes[node.hasInput(3) ? 3 : 0];
  return (queries, keys, values, past?: OnnxValue, givenDecay?: OnnxValue, givenBeta?: OnnxValue) => {
    const query = inHeads('query', queries, width => width / queryHeads);
    const [[batch, count], keySize] = [query.dims, pinned(query.dims[3])];
    const [key, value] = [inHeads('key', keys, () => keySize), inHeads('value', values, width => width / heads)];
    const gates = [batch, count, heads];
    let [decay, beta] = [rule.isGated ? givenDecay : undefined, rule.isDelta ? givenBeta : undefined];
    if (decay && assertShape('decay', decay, gates, [batch, count, heads * keySize])) decay = reshape(decay, [...gates, keySize]);
    if (beta && assertShape('beta', beta, gates, [batch, count, 1])) beta = broadcastTo(beta, gates);
    const [outputs, ...states] = attended(rule, {query, key, value, decay, beta}, past, false, keepsStates);
    return [reshape(outputs, [batch, count, outputHeadsOf({heads, queryHeads}) * (value.dims[3] as number)]), ...states];
  };
}

/** The queries, keys and values of GatedDeltaNet, each with its axes of tokens, and then its heads and their size. */
function unpacked(packed: OnnxValue, state: OnnxValue|undefined): OnnxValue[] {
  check(state?.rank === 4, () => 'with packed queries, keys and values it needs an initial_state of rank 4');
  const [heads, valueSize, keySize] = pinned(state.dims.slice(1));
  const last = packed.axis(-1);
  const keyHeads = (pinned(packed.dims[last]) - heads * valueSize) / (2 * keySize);
  check(Number.isInteger(keyHeads) && keyHeads > 0, () =>
      `its query of shape ${shapeText(packed.dims)} is not packed for a state of shape ${shapeText(state.dims)}`);
  return [[keyHeads, keySize], [keyHeads, keySize], [heads, valueSize]].map(([count, size], i) =>
      reshape(sliceAxis(packed, last, i * keyHeads * keySize, count * size), [...packed.dims.slice(0, last), count, size]));
}

/** The batch and its tokens. Where they are one axis, the state tells the batch. */
function sequencesOf(leading: Dims, state: OnnxValue|undefined): Dims {
  if (leading.length === 2) return leading;
  check(leading.length === 1, () => 'its query must have one or two axes of tokens');
  check(state?.rank === 4, () => 'with one axis of tokens it needs an initial_state of rank 4');
  const [batch] = state.dims;
  check(!equal(batch, 0) && isMultiple(leading[0], batch), () => `its ${leading[0]} tokens do not make ${batch} sequences of one length`);
  return [batch, floorDivide(leading[0], batch)];
}

function softplusDecay(projected: OnnxValue, bias: OnnxValue, factor: OnnxValue): OnnxValue {
  return elementwise(PRODUCT, elementwise(SUM, projected, bias).map(stored => tf.softplus(stored)), factor);
}

function sigmoid(x: OnnxValue): OnnxValue {
  return x.map(stored => tf.sigmoid(stored));
}

function withUnitLength(x: OnnxValue): OnnxValue {
  if (x.isEmpty) return x;
  const heads = x.tensor();
  return OnnxValue.of(tf.mul(heads, tf.rsqrt(tf.add(tf.sum(tf.square(heads), 3, true), L2_EPSILON))));
}

/** What makes GatedDeltaNet's decay a logarithm. */
function decayActivationOf(node: GraphNode): (decay: OnnxValue, logs: OnnxValue, bias: OnnxValue) => OnnxValue {
  const activation = node.choice('gate_activation', ['none', 'softplus', 'qwen', 'sigmoid', 'kda']);
  const lowest = node.float('gate_lower_bound') ?? -5;
  if (activation === 'none') return decay => decay;
  check(node.hasInput(7) && node.hasInput(8), () => `its gate_activation '${activation}' needs the inputs a_log and dt_bias`);
  return (decay, logs, givenBias) => {
    const [heads, keySize] = pinned(decay.dims.slice(2));
    const ofHead = decay.rank === 4 ? [heads, 1] : [heads];
    assertShape('a_log', logs, [heads]);
    const isByKey = assertShape('dt_bias', givenBias, [heads], ...decay.rank === 4 ? [[heads, keySize], [heads * keySize]] : []) > 0;
    const [rate, bias] = [reshape(logs, ofHead).map(stored => tf.exp(stored)), reshape(givenBias, isByKey ? [heads, keySize] : ofHead)];
    if (activation === 'softplus' || activation === 'qwen') return softplusDecay(decay, bias, rate.map(stored => tf.neg(stored)));
    return sigmoid(elementwise(PRODUCT, elementwise(SUM, decay, bias), rate)).map(stored => tf.mul(stored, lowest));
  };
}

const gatedDeltaNet: Operator = node => {
  const [rule, activated] = [ruleOf(node, 4), decayActivationOf(node)];
  const [squashesBeta, normalizes] = [node.choice('beta_activation', ['none', 'sigmoid']) === 'sigmoid', node.flag('qk_l2_norm')];
  assertDefaults(node, {state_update_capacity: 0});
  checkSupported(!node.hasInput(3), () => 'its input cu_seqlens is not supported');
  checkSupported(!node.hasInput(9) && !node.hasOutput(2), () => 'its input capture_count and its output state_update are not supported');
  check(node.hasInput(1) === node.hasInput(2), () => 'it needs both its key and its value, or none');
  node.laterResultType = FLOAT;
  return (queries, keys, values, _, givenDecay, givenBeta, past, logs, bias) => {
    const parts = keys === undefined ? unpacked(queries, past) : [queries, keys, values];
    const leading = parts[0].dims.slice(0, -2);
    const sequences = sequencesOf(leading, past);
    const bySequence = (x: OnnxValue): OnnxValue => reshape(x, [...sequences, ...x.dims.slice(leading.length)]);
    parts.forEach((part, i) => assertShape(['query', 'key', 'value'][i], part, [...leading, ...part.dims.slice(-2)]));
    const [query, key, value] = parts.map(bySequence).map((part, i) => normalizes && i < 2 ? withUnitLength(part) : part);
    const gates = [...leading, value.dims[2]];
    if (rule.isGated) assertShape('decay', givenDecay, gates, [...gates, key.dims[3]]);
    if (rule.isDelta) assertShape('beta', givenBeta, gates);
    const decay = rule.isGated ? activated(bySequence(givenDecay), logs, bias) : undefined;
    const beta = rule.isDelta ? bySequence(squashesBeta ? sigmoid(givenBeta) : givenBeta) : undefined;
    const [outputs, present] = attended(rule, {query, key, value, decay, beta}, past, true);
    return [reshape(outputs, [...leading, ...outputs.dims.slice(2)]), present];
  };
};

const gate: Operator = node => {
  check(node.hasInput(3) || !node.hasOutput(1), () => 'its output beta needs the input b');
  return (a, bias, factor, b?: OnnxValue) => {
    const heads = [a.dims[a.axis(-1)]];
    assertShape('dt_bias', bias, heads);
    assertShape('decay_scale', factor, heads);
    assertShape('b', b, a.dims);
    const decay = softplusDecay(a, bias, factor);
    return [decay, b === undefined ? decay : sigmoid(b)];
  };
};

const gatedNorm: Operator = node => {
  const [activation, epsilon] = [node.choice('activation', ['silu', 'swish', 'sigmoid']), node.float('epsilon') ?? 1e-5];
  return (x, gain, gates) => {
    const [width, size] = pinned([x.dims[x.axis(-1)], gain.count]);
    check(gain.rank === 1 && width % size === 0, () => `its scale of shape ${shapeText(gain.dims)} does not divide rows of ${width}`);
    assertShape('gate', gates, x.dims);
    if (x.isEmpty) return x;
    const [rows, logits] = [x, gates].map(each => reshape(each, [floorDivide(x.count, size), size]).tensor());
    const normalized = tf.mul(tf.mul(rows, tf.rsqrt(tf.add(mean(tf.square(rows), [1]), epsilon))), gain.tensor());
    return reshape(OnnxValue.of(tf.mul(normalized, activation === 'sigmoid' ? tf.sigmoid(logits) : swish(logits, 1))), x.dims);
  };
};

export const LINEAR_ATTENTION: Operators = {
  'LinearAttention': node => linearAttention(node, node.int('v_num_heads') ?? 0),
  'com.microsoft.GatedDeltaNet': gatedDeltaNet,
  'com.microsoft.GatedRMSNorm': gatedNorm,
  'com.microsoft.LinearAttention': node => {
    assertDefaults(node, {state_window: 0});
    return linearAttention(node, 0);
  },
  'com.microsoft.LinearAttentionGate': gate,
};
