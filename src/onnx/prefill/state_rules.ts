/** The nodes through which a token sees those before it by way of a state, and those that exporters write around them. */
import {ABSENT, type Fact, type PerToken, UNKNOWN} from './facts';
import type {Rule} from './size_rules';
import {hasOneRowForEach, isFixed, TOKEN_RULES} from './token_rules';

/** The position of the state among each one's inputs. */
export const STATES: Readonly<Record<string, number|undefined>> = {
  'CausalConvWithState': 3, 'com.microsoft.CausalConvWithState': 3, 'LinearAttention': 3, 'com.microsoft.LinearAttention': 3,
  'com.microsoft.GatedDeltaNet': 6,
};

function row(...rest: number[]): PerToken {
  return {kind: 'per token', perToken: 1, rest};
}

function swapped(x: Fact): Fact {
  return x.kind === 'tokens last' ? row(x.channels) : hasOneRowForEach(x, 1) ? {kind: 'tokens last', channels: x.rest[0]} : UNKNOWN;
}

function carrying(outputs: Fact, state: Fact|undefined): Fact[]|undefined {
  return state?.kind === 'state' ? [outputs, {kind: 'present', input: state.input}] : undefined;
}

function isByToken(input: Fact): boolean {
  return input === ABSENT || (input.kind === 'per token' && input.perToken === 1);
}

const convolution: Rule = ([x, weights, bias = ABSENT, state], {ints: {channels_last: isChannelsLast}}) => {
  const goesAlongTokens = isChannelsLast?.[0] ? hasOneRowForEach(x, 1) : x.kind === 'tokens last';
  return goesAlongTokens && [weights, bias].every(isFixed) ? carrying(x, state) : undefined;
};

const linearAttention: Rule = ([query, key, value, state, ...gates]) =>
    [query, key, value, ...gates].every(isByToken) ? carrying(row(NaN), state) : undefined;

/** With one axis fewer, it would take the batch for its tokens. */
const gatedDeltaNet: Rule = ([query, key = ABSENT, value = ABSENT, lengths, decay = ABSENT, beta = ABSENT, state, ...weights]) =>
    hasOneRowForEach(query, key === ABSENT ? 1 : 2) && lengths === ABSENT && [key, value, decay, beta].every(isByToken) &&
    weights.every(isFixed) ? carrying(row(NaN, NaN), state) : undefined;

function onChannels(opType: string): Rule {
  return (inputs, node, batch) => {
    const areSwapped = inputs.every(({kind}) => kind === 'tokens last');
    return areSwapped ? swapped(TOKEN_RULES[opType](inputs.map(swapped), node, batch) as Fact|undefined ?? UNKNOWN) : undefined;
  };
}

const splitOfChannels: Rule = ([x, ...sizes], node, batch) => {
  if (x.kind !== 'tokens last' || ![1, -2].includes(node.ints.axis?.[0] ?? 0)) return undefined;
  const parts = TOKEN_RULES.Split([swapped(x), ...sizes], {...node, ints: {...node.ints, axis: [2]}}, batch);
  return (parts as Fact[]|undefined)?.map(swapped);
};

export const STATE_RULES: Readonly<Record<string, Rule>> = {
  ...Object.fromEntries(['Add', 'Cast', 'Mul', 'Sigmoid'].map(name => [name, onChannels(name)])),
  'CausalConvWithState': convolution,
  'LinearAttention': linearAttention,
  'LpNormalization': TOKEN_RULES.LayerNormalization,
  'Split': splitOfChannels,
  'Transpose': ([x], {ints: {perm}}) => String(perm) === '0,2,1' && swapped(x) !== UNKNOWN ? swapped(x) : undefined,
  'com.microsoft.CausalConvWithState': convolution,
  'com.microsoft.GatedDeltaNet': gatedDeltaNet,
  'com.microsoft.GatedRMSNorm': ([x, gain, gate]) => hasOneRowForEach(x, 1) && isFixed(gain) && hasOneRowForEach(gate, 1) ? x : undefined,
  'com.microsoft.LinearAttention': linearAttention,
  'com.microsoft.LinearAttentionGate': ([a, bias, factor, b = ABSENT]) =>
      hasOneRowForEach(a, 1) && [bias, factor].every(isFixed) && isByToken(b) ? [a, a] : undefined,
  'com.microsoft.MRotaryEmbedding': ([x, positions, ...tables]) =>
      hasOneRowForEach(x, 1) && positions.kind === 'streams' && tables.every(isFixed) ? x : undefined,
};
