/** Mixtures of experts, and a plain reference for what onnxruntime's wasm provider lacks. */
import {data, noise} from './onnx_models.js';
import {contrib, stored} from './onnx_packed.js';

const DEFAULTS = {
  batch: [1, 1], experts: 5, width: 64, inner: 32, bits: 4, block: 32, hasZeroPoints: false, hasBias: false, hasThird: false,
  hasRouterWeights: false,
};
const ATTRIBUTES = {k: 2, activation_type: 'swiglu', swiglu_fusion: 1, normalize_routing_weights: 1};

const times = (tensor, factor) => data('float32', tensor.values.map(value => value * factor), tensor.shape);
const codeAt = ({fields: {rawData}}, bits, i) => rawData[Math.floor(i * bits / 8)] >> i * bits % 8 & 2 ** bits - 1;

export function expertInputs(batch, {experts, width, hasRouterWeights} = DEFAULTS) {
  const shape = [batch.reduce((a, b) => a * b), experts];
  const weights = data('float32', noise(shape, 6).values.map(value => Math.abs(value) + 0.1), shape);
  return {x: noise([...batch, width], 4), logits: noise(shape, 5), ...hasRouterWeights && {routerWeights: weights}};
}

/** The initializers of a layer, and `at`, which gives an element of its matrices by their rows. A `block` of 0 is a whole row. */
function layerOf(id, columns, depth, {experts, bits, block, hasZeroPoints, hasBias}) {
  const bias = hasBias ? noise([experts, columns], id + 20) : undefined;
  if (bits === 32) {
    const w = times(noise([experts, columns, depth], id), 0.1);
    return {tensors: {matrices: w, bias}, columns, at: (row, k) => w.values[row * depth + k]};
  }
  const blocks = block === 0 ? 1 : depth / block;
  const w = stored('uint8', [experts, columns, depth * bits / 8], id);
  const scales = times(noise([experts, columns, ...block === 0 ? [] : [blocks]], id + 10), 0.2 / 2 ** bits);
  const zeroBytes = Math.ceil((block === 0 ? columns : blocks) * bits / 8);
  const zeros = hasZeroPoints ? stored('uint8', [experts, ...block === 0 ? [] : [columns], zeroBytes], id + 30) : undefined;
  const at = (row, k) => {
    const own = Math.floor(k / (block || depth));
    const [line, place] = block === 0 ? [Math.floor(row / columns), row % columns] : [row, own];
    const zero = zeros ? codeAt(zeros, bits, line * zeroBytes * 8 / bits + place) : 2 ** (bits - 1);
    return (codeAt(w, bits, row * depth + k) - zero) * scales.values[row * blocks + own];
  };
  return {tensors: {matrices: w, scales, bias, zeros}, columns, at};
}

const gelu = x => x / 2 * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));

function activate(gate, up, attributes) {
  const {activation_type: kind, activation_alpha: alpha = 1, activation_beta: beta = 0, swiglu_limit: limit = Infinity} = attributes;
  const swish = x => x / (1 + Math.exp(-alpha * x));
  if (kind !== 'swiglu') {
    const positive = Math.max(gate, 0);
    return {relu: positive, relu2: positive ** 2, gelu: gelu(gate), geglu: gelu(gate), silu: swish(gate), identity: gate}[kind] * up;
  }
  const activated = attributes.swiglu_limit_after_activation ? Math.min(swish(gate), limit) : swish(Math.min(gate, limit));
  return activated * (Math.max(Math.min(up, limit), -limit) + beta);
}

function referenceOf({x, logits, routerWeights}, [first, second, third], {experts, width, inner}, attributes) {
  const times = ({tensors: {bias}, columns, at}, expert, row) => Array.from({length: columns}, (_, column) =>
    row.reduce((sum, value, k) => sum + value * at(expert * columns + column, k), bias?.values[expert * columns + column] ?? 0));
  const values = Array.from({length: logits.shape[0]}).flatMap((_, token) => {
    const rowOf = (tensor, length) => tensor.values.slice(token * length, (token + 1) * length);
    const [row, scores] = [rowOf(x, width), rowOf(logits, experts)];
    const chosen = [...scores.keys()].sort((a, b) => scores[b] - scores[a] || b - a).slice(0, attributes.k);
    const powers = scores.map(score => Math.exp(score - scores[chosen[0]]));
    const weights = routerWeights ? rowOf(routerWeights, experts) : powers.map(power => power / powers.reduce((a, b) => a + b));
    const total = attributes.normalize_routing_weights ? chosen.reduce((sum, expert) => sum + weights[expert], 0) : 1;
    return chosen.reduce((sums, expert) => {
      const [wide, ups] = [times(first, expert, row), third && times(third, expert, row)];
      const pairAt = i => wide.length === inner ? [wide[i], ups?.[i] ?? 1] :
          attributes.swiglu_fusion === 1 ? [wide[2 * i], wide[2 * i + 1]] : [wide[i], wide[inner + i]];
      const hidden = Array.from({length: inner}, (_, i) => activate(...pairAt(i), attributes));
      return times(second, expert, hidden).map((value, i) => sums[i] + value * weights[expert] / total);
    }, new Array(width).fill(0));
  });
  return [{shape: x.shape, dtype: 'float32', values}];
}

/** A QMoE node, or a MoE at 32 bits. `reference` gives its outputs for some inputs. */
export function mixture(givenSettings = {}, givenAttributes = {}) {
  const settings = {...DEFAULTS, ...givenSettings};
  const {batch, width, inner, bits, block, hasThird, hasRouterWeights} = settings;
  const attributes = {...ATTRIBUTES, ...bits < 32 && {expert_weight_bits: bits, block_size: block || undefined}, ...givenAttributes};
  const isFused = attributes.activation_type.endsWith('glu') && !hasThird;
  const layers = [[isFused ? 2 * inner : inner, width], [width, inner], ...hasThird ? [[inner, width]] : []].map(([columns, depth], i) =>
    layerOf(i, columns, depth, {...settings, bits: attributes[`fc${i + 1}_expert_weight_bits`] ?? bits}));
  const weights = Object.fromEntries(layers.flatMap(({tensors}, i) =>
    Object.entries(tensors).filter(([, tensor]) => tensor).map(([name, tensor]) => [name + i, tensor])));
  const named = (...kinds) => [0, 1, 2].flatMap(i => kinds.map(kind => kind + i in weights ? kind + i : ''));
  const names = bits === 32 ? named('matrices', 'bias') :
                              [...named('matrices', 'scales', 'bias'), ...named('zeros'), ...hasRouterWeights ? ['routerWeights'] : []];
  const inputs = expertInputs(batch, settings);
  return {
    nodes: [contrib(bits === 32 ? 'MoE' : 'QMoE', ['x', 'logits', ...names], 'y', attributes)], inputs, weights,
    reference: (given = inputs) => referenceOf(given, layers, settings, attributes),
  };
}

const GPT_OSS = {activation_alpha: 1.702, activation_beta: 1, swiglu_limit: 0.75};

/** The settings and attributes of `mixture`. */
export const MIXTURES = {
  'of 4 bits in blocks, with gpt-oss\'s gate and biases': [{hasBias: true}, GPT_OSS],
  'of 8 bits by column, with zero points and odd sizes':
      [{bits: 8, block: 0, hasZeroPoints: true, width: 48, inner: 19}, {k: 3, activation_type: 'gelu', swiglu_fusion: 0}],
  'of 2 bits, with zero points and the router\'s own weights':
      [{bits: 2, hasZeroPoints: true, hasRouterWeights: true, inner: 96}, {normalize_routing_weights: 0}],
  'of floats, whose weights are not normalized': [{bits: 32, hasBias: true, width: 20, inner: 12}, {normalize_routing_weights: 0}],
};

/** onnxruntime runs these only on CUDA. */
export const CUDA_MIXTURES = {
  'with geglu in halves': [{bits: 32, width: 20, inner: 7}, {activation_type: 'geglu', swiglu_fusion: 2}],
  'with a third layer': [{hasThird: true, block: 0, hasZeroPoints: true, width: 34}, {activation_type: 'silu', swiglu_fusion: 0}],
  'with mixed widths, and a limit after the activation':
      [{}, {...GPT_OSS, swiglu_limit_after_activation: 1, fc1_expert_weight_bits: 2, fc3_expert_weight_bits: 2}],
};
