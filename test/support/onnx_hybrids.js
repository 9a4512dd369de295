/** Small decoders with layers that carry a state, in the forms that onnxruntime-genai's builder writes for LFM2 and Qwen3.5. */
import {angleTables, VOCABULARY} from './onnx_decoders.js';
import {int64, modelBytes, node, noise, scalar} from './onnx_models.js';

const MICROSOFT = {domain: 'com.microsoft'};
const [WIDTH, KEY_HEADS, HEADS, HEAD_SIZE] = [16, 2, 4, 16];
const SWAP = {perm: [0, 2, 1]};

/**
 * Each layer is 'conv', 'linear' or 'attention'. With `dropsState`, the state of a 'conv' layer is no output. With `hasStreams`, a
 * last input has three positions for each token.
 */
export function hybridBytes(layers, {dropsState = false, hasStreams = false} = {}) {
  const [nodes, weights, outputs] = [[], {}, {logits: 'float32'}];
  const inputs = {input_ids: {type: 'int64', shape: ['b', 's']}, attention_mask: {type: 'int64', shape: ['b', 't']}};
  const constant = tensor => {
    const name = `w${Object.keys(weights).length}`;
    weights[name] = tensor;
    return name;
  };
  const random = (shape, change = value => value / 2) => {
    const tensor = noise(shape, Object.keys(weights).length);
    return constant({...tensor, values: tensor.values.map(change)});
  };
  const several = (count, op, given, attributes, fields, more = []) => {
    const names = Array.from({length: count}, (_, i) => `v${nodes.length}.${i}`);
    nodes.push(node(op, given, [...names, ...more], attributes, fields));
    return names;
  };
  const add = (...rest) => several(1, ...rest)[0];
  const dense = (x, from, to) => add('MatMul', [x, random([from, to], value => value / from ** 0.5)]);
  const split = (x, axis, ...sizes) => several(sizes.length, 'Split', [x, constant(int64(...sizes))], {axis});
  const carried = (name, shape, isGiven = true) => {
    const [past, present] = [name.startsWith('.') ? `past_key_values${name}` : `past${name}`, `present${name}`];
    inputs[past] = {type: 'float32', shape: ['b', ...shape]};
    if (isGiven) outputs[present] = 'float32';
    return [past, present];
  };
  const convolved = (x, layer, channels, taps, activation, isGiven) => {
    const [past, present] = carried(`_conv.${layer}`, [channels, taps - 1], isGiven);
    return add('CausalConvWithState', [x, random([channels, 1, taps]), random([channels]), past], {activation}, MICROSOFT, [present]);
  };
  const unitHeads = x => add('Reshape', [
    add('LpNormalization', [add('Reshape', [x, constant(int64(0, 0, KEY_HEADS, HEAD_SIZE))])], {axis: -1, p: 2}),
    constant(int64(0, 0, KEY_HEADS * HEAD_SIZE)),
  ]);
  const mixers = {
    conv: (x, layer) => {
      const [b, c, y] = split(add('Transpose', [dense(x, WIDTH, 3 * WIDTH)], SWAP), 1, WIDTH, WIDTH, WIDTH);
      const mixed = convolved(add('Mul', [b, y]), layer, WIDTH, 3, 'none', !dropsState);
      return dense(add('Transpose', [add('Mul', [c, mixed])], SWAP), WIDTH, WIDTH);
    },
    linear: (x, layer) => {
      const sizes = [KEY_HEADS, KEY_HEADS, HEADS].map(count => count * HEAD_SIZE);
      const channels = sizes[0] + sizes[1] + sizes[2];
      const [qkv, z, b, a] = [channels, sizes[2], HEADS, HEADS].map(width => dense(x, WIDTH, width));
      const mixed = convolved(add('Transpose', [qkv], SWAP), layer, channels, 4, 'silu');
      const [q, k, v] = split(add('Transpose', [mixed], SWAP), -1, ...sizes);
      const rates = random([HEADS], value => -Math.abs(value) / 4);
      const gates = several(2, 'LinearAttentionGate', [a, random([HEADS]), rates, b], {}, MICROSOFT);
      const [past, present] = carried(`_recurrent.${layer}`, [HEADS, HEAD_SIZE, HEAD_SIZE]);
      const query = add('Mul', [unitHeads(q), constant(scalar(HEAD_SIZE ** -0.5))]);
      const seen = add('LinearAttention', [query, unitHeads(k), v, past, ...gates],
          {q_num_heads: KEY_HEADS, kv_num_heads: HEADS, scale: 1}, MICROSOFT, [present]);
      return dense(add('GatedRMSNorm', [seen, random([HEAD_SIZE]), z], {}, MICROSOFT), sizes[2], WIDTH);
    },
    attention: (x, layer) => {
      const caches = ['key', 'value'].map(part => carried(`.${layer}.${part}`, [1, 'p', WIDTH]));
      const one = constant(int64(1));
      const lengths = [
        add('Sub', [add('ReduceSum', ['attention_mask', one], {keepdims: 0}), one]),
        add('Gather', [add('Shape', ['attention_mask']), constant(scalar(1, 'int64'))]),
      ].map(length => add('Cast', [length], {to: 6}));
      return add('GroupQueryAttention', [dense(x, WIDTH, 3 * WIDTH), '', '', ...caches.map(([past]) => past), ...lengths],
          {num_heads: 1, kv_num_heads: 1}, MICROSOFT, caches.map(([, present]) => present));
    },
  };
  const embedded = add('Gather', [random([VOCABULARY, WIDTH]), 'input_ids']);
  const last = layers.reduce((x, kind, layer) => add('Add', [x, mixers[kind](x, layer)]), embedded);
  if (hasStreams) inputs.position_ids = {type: 'int64', shape: [3, 'b', 's']};
  const turned = !hasStreams ? last : add('MRotaryEmbedding', [last, 'position_ids', ...angleTables(128, WIDTH / 2).map(constant)],
      {num_heads: 1, mrope_section: [4, 2, 2]}, MICROSOFT);
  nodes.push(node('Identity', [dense(turned, WIDTH, VOCABULARY)], 'logits'));
  return modelBytes({nodes, inputs, weights, outputs});
}
