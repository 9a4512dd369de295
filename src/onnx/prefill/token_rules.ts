/** The nodes that compute each token by itself, and the one through which a token sees those before it. */
import {product} from '../../arithmetic';
import type {Shape} from '../values/value';
import {
  ABSENT, constantSize, type Fact, numberOf, numbersOf, type PerToken, sameSize, sizesOf, TOKENS, TOTAL, UNKNOWN,
} from './facts';
import type {Rule} from './size_rules';

export const ATTENTION = 'com.microsoft.GroupQueryAttention';
/** The positions of its pasts among its inputs. */
export const PASTS = [3, 4];

export const ELEMENTWISE = [
  'Abs', 'Add', 'Cast', 'Clip', 'Div', 'Erf', 'Exp', 'Gelu', 'HardSigmoid', 'HardSwish', 'Identity', 'LeakyRelu', 'Max', 'Min', 'Mul',
  'Neg', 'Pow', 'Reciprocal', 'Relu', 'Sigmoid', 'Softplus', 'Sqrt', 'Sub', 'Sum', 'Swish', 'Tanh', 'Where',
  'com.microsoft.BiasGelu', 'com.microsoft.FastGelu', 'com.microsoft.Gelu', 'com.microsoft.QuickGelu',
];
/** A Slice to here has no end. */
const OPEN_END = 2 ** 31 - 1;

export function isFixed({kind}: Fact): boolean {
  return kind === 'fixed';
}

function isPerToken(fact: Fact|undefined): fact is PerToken {
  return fact?.kind === 'per token';
}

/** [batch, tokens] and so many more axes. */
export function hasOneRowForEach(fact: Fact|undefined, axes: number): fact is PerToken {
  return isPerToken(fact) && fact.perToken === 1 && fact.rest.length === axes;
}

/** Its place in `rest`, which is negative for the batch and the tokens. */
function placeOf({rest}: PerToken, axis: number): number {
  return axis < 0 ? axis + rest.length : axis - 2;
}

function withSize(x: PerToken, axis: number, size: number): PerToken|undefined {
  const place = placeOf(x, axis);
  return place >= 0 ? {...x, rest: x.rest.map((own, i) => i === place ? size : own)} : undefined;
}

/** A constant must be the same for every sequence and token. */
function broadcast(inputs: readonly Fact[]): PerToken|undefined {
  const first = inputs.find(isPerToken);
  if (first === undefined) return undefined;
  const {length} = first.rest;
  const rests = inputs.map((input): Shape|null => {
    if (isPerToken(input)) return input.perToken === first.perToken && input.rest.length === length ? input.rest : null;
    if (input.kind !== 'fixed' || input.shape.length > length + 2) return null;
    const shape = [...new Array<number>(length + 2 - input.shape.length).fill(1), ...input.shape];
    return shape[0] === 1 && shape[1] === 1 ? shape.slice(2) : null;
  });
  return rests.includes(null) ? undefined : {...first, rest: first.rest.map((_, i) => Math.max(...rests.map(rest => (rest as Shape)[i])))};
}

const normalization: Rule = (inputs, {ints: {axis = [-1]}}) =>
    isPerToken(inputs[0]) && placeOf(inputs[0], axis[0]) >= 0 ? broadcast(inputs) : undefined;

const normalizationAfterSkip: Rule = (inputs, node, batch) => {
  const result = normalization(inputs, node, batch) as Fact|undefined;
  return result && [result, UNKNOWN, UNKNOWN, result];
};

const reduction: Rule = ([x, given], {ints}) => {
  const axes = numbersOf(given) ?? ints.axes;
  return isPerToken(x) && axes?.length === 1 && ints.keepdims?.[0] !== 0 ? withSize(x, axes[0], 1) : undefined;
};

const gather: Rule = ([x, indices], {ints: {axis = [0]}}) => {
  if (x.kind === 'fixed' && isPerToken(indices) && axis[0] === 0) return {...indices, rest: [...indices.rest, ...x.shape.slice(1)]};
  const takesLast = isPerToken(x) && x.perToken === 1 && placeOf(x, axis[0]) === -1 && String(numbersOf(indices)) === '-1';
  return takesLast ? {kind: 'last', count: 1} : undefined;
};

const slice: Rule = ([x, ...bounds]) => {
  const [starts, ends, axes, steps] = bounds.map(sizesOf);
  if (!isPerToken(x) || starts?.length !== 1 || ends?.length !== 1 || axes?.length !== 1) return undefined;
  const axis = numberOf(axes[0]);
  if (placeOf(x, axis) !== -1) return bounds.every(isFixed) ? withSize(x, axis, NaN) : undefined;
  const goesToEnd = (numberOf(ends[0]) >= OPEN_END || sameSize(ends[0], TOKENS)) &&
      ((bounds[3] ?? ABSENT) === ABSENT || sameSize(steps?.[0], constantSize(1)));
  if (!goesToEnd || x.perToken !== 1) return undefined;
  const [[start]] = starts;
  if (numberOf(starts[0]) === 0) return x;
  const countsFromEnd = sameSize(starts[0], constantSize(start)) || sameSize(starts[0], [start, 1, 0]);
  return countsFromEnd && start < 0 ? {kind: 'last', count: -start} : undefined;
};

/** Each token's elements must come to lie in whole rows of their own. */
const reshape: Rule = ([x, target], {ints: {allowzero}}, batch) => {
  const [first, second, ...others] = sizesOf(target) ?? [];
  if (!isPerToken(x) || second === undefined || allowzero?.[0]) return undefined;
  const elements = x.perToken * product(x.rest);
  if (others.length === 0 && numberOf(first) === -1 && numberOf(second) === elements) return {kind: 'token rows'};
  const given = others.map(numberOf).map((size, i) => size === 0 ? x.rest[i] : size);
  const rows = numberOf(second) === 0 ? x.perToken : sameSize(second, TOKENS) ? 1 :
      numberOf(second) === -1 ? elements / product(given) : NaN;
  const rest = given.map(size => size === -1 ? elements / rows / -product(given) : size);
  const keepsBatch = [0, batch].includes(numberOf(first)) || (numberOf(first) === -1 && rows * product(rest) === elements);
  const areFixed = others.every(([, tokens, total]) => tokens === 0 && total === 0);
  return keepsBatch && areFixed && Number.isInteger(rows) && rows > 0 ? {kind: 'per token', perToken: rows, rest} : undefined;
};

const split: Rule = ([x, given = ABSENT], {ints, outputCount}) => {
  const [sizes, axis] = [numbersOf(given) ?? ints.split, ints.axis?.[0] ?? 0];
  if (!isPerToken(x) || !isFixed(given)) return undefined;
  return Array.from({length: outputCount}, (_, i) => withSize(x, axis, sizes?.[i] ?? NaN) ?? UNKNOWN);
};

const concat: Rule = (parts, {ints: {axis = [0]}}) => {
  const joined = parts.every(isPerToken) ? broadcast(parts) : undefined;
  return joined && withSize(joined, axis[0], NaN);
};

const blockProduct: Rule = ([x, ...bias], {ints, weightRanks}) =>
    isPerToken(x) && weightRanks.length > 0 && bias.every(isFixed) ? withSize(x, -1, ints.N?.[0] ?? NaN) : undefined;

const mixture: Rule = ([x, logits, ...others], {weightRanks}) =>
    hasOneRowForEach(x, 1) && weightRanks.length > 0 && logits.kind === 'token rows' && others.every(isFixed) ? x : undefined;

function rotation(positionsAt: number): Rule {
  return ([x, ...others]) => hasOneRowForEach(x, 1) && hasOneRowForEach(others[positionsAt], 0) &&
      others.every((input, i) => i === positionsAt || isFixed(input)) ? x : undefined;
}

/**
 * With `position_ids` a first prompt counts otherwise than a later one, so it may have none. A past that keeps only a window does not
 * tell how many tokens came before.
 */
const attention: Rule = (inputs, {ints: {causal, sliding_window_cache: keepsWindow}}) => {
  const [query, key, value, pastKey, pastValue, lasts, total, cos = ABSENT, sin = ABSENT, ids = ABSENT, bias = ABSENT, ...weights] = inputs;
  const seesOnlyEarlier = causal?.[0] !== 0 && !keepsWindow?.[0] && hasOneRowForEach(query, 1) &&
      lasts.kind === 'lengths' && lasts.offset === -1 && sameSize(sizesOf(total)?.[0], TOTAL);
  const isAlikeInAllRuns = [cos, sin, ...weights].every(isFixed) && ids === ABSENT && (bias === ABSENT || bias.kind === 'uniform');
  if (!seesOnlyEarlier || !isAlikeInAllRuns) return undefined;
  const seen: Fact = {kind: 'per token', perToken: 1, rest: [NaN]};
  const borrows = [key, value].every(part => part.kind === 'fixed' && part.shape[1] === 0);
  if (borrows) return pastKey.kind === 'present' && pastValue.kind === 'present' ? [seen, pastKey, pastValue] : undefined;
  const addsEachToken = [key, value].every(part => part === ABSENT || hasOneRowForEach(part, 1));
  if (!addsEachToken || pastKey.kind !== 'past' || pastValue.kind !== 'past') return undefined;
  return [seen, {...pastKey, kind: 'present'}, {...pastValue, kind: 'present'}];
};

export const TOKEN_RULES: Readonly<Record<string, Rule>> = {
  ...Object.fromEntries(ELEMENTWISE.map(name => [name, broadcast])),
  'Concat': concat,
  'Gather': gather,
  'LayerNormalization': normalization,
  'MatMul': ([x, weights]) =>
      isPerToken(x) && weights.kind === 'fixed' && weights.shape.length === 2 ? withSize(x, -1, weights.shape[1]) : undefined,
  'ReduceMean': reduction,
  'ReduceSum': reduction,
  'Reshape': reshape,
  'RMSNormalization': normalization,
  'RotaryEmbedding': rotation(2),
  'SimplifiedLayerNormalization': normalization,
  'Slice': slice,
  'Split': split,
  [ATTENTION]: attention,
  'com.microsoft.GatedAdd': broadcast,
  'com.microsoft.GatherBlockQuantized': ([indices], {ints: {gather_axis: axis = [0]}, weightRanks: [rank]}) =>
      isPerToken(indices) && axis[0] === 0 && rank > 0 ? {...indices, rest: [...indices.rest, ...new Array<number>(rank - 1).fill(NaN)]} :
                                                         undefined,
  'com.microsoft.MatMulBnb4': blockProduct,
  'com.microsoft.MatMulNBits': blockProduct,
  'com.microsoft.MoE': mixture,
  'com.microsoft.QMoE': mixture,
  'com.microsoft.RotaryEmbedding': rotation(0),
  'com.microsoft.SkipLayerNormalization': normalizationAfterSkip,
  'com.microsoft.SkipSimplifiedLayerNormalization': normalizationAfterSkip,
};
