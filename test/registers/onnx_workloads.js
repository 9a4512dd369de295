/** Layers that only ONNX models have, with free sizes: they reach the general variants, and then the faster ones. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {Chores} from '../../src/chores';
import {data, modelBytes, node, scalar} from '../support/onnx_models.js';
import {blank, settle} from './compiler.js';

const MICROSOFT = {domain: 'com.microsoft'};
const BYTES = {float32: 4, float16: 2, int8: 1, uint8: 1};
const [WIDTH, HIDDEN] = [1024, 2048];

const floats = (...shape) => ({type: 'float32', shape});

/** Its bytes are no zeros, which the loader could leave out. */
function weight(type, ...shape) {
  return {type, shape, values: [], fields: {rawData: new Uint8Array(tf.util.sizeFromShape(shape) * BYTES[type]).fill(0x3c)}};
}

/** A model plans its faster variants on timers. Here it does so after each call, so that every run sees the same shaders. */
const pendingChores = new Set();
Chores.prototype.schedule = function() {
  pendingChores.add(this);
};

async function doChores() {
  for (const chores of pendingChores) {
    do await settle(); while (chores.doFirst('next') || chores.doFirst('when idle'));
  }
  pendingChores.clear();
}

/** `calls` has the free sizes of each call, by name. `given` makes the inputs whose values matter. */
const called = (graph, calls, given = () => ({})) => async () => {
  const model = await loadOnnxModel(modelBytes(graph));
  for (const sizes of calls) {
    const inputs = Object.entries(graph.inputs).map(([name, {shape}]) => [name, blank(shape.map(size => sizes[size] ?? size))]);
    const all = {...Object.fromEntries(inputs), ...given(sizes)};
    tf.dispose([await settle(model.execute(all)), all]);
    await doChores();
  }
  model.dispose();
};

const nBits = (bits, hasZeroPoints, accuracyLevel = 0) => (x, y, K, N) => ({
  nodes: [node('MatMulNBits', [x, `${y}.w`, `${y}.s`, hasZeroPoints ? `${y}.z` : ''], y,
      {K, N, bits, block_size: 32, accuracy_level: accuracyLevel}, MICROSOFT)],
  weights: {w: weight('uint8', N, K / 32, 4 * bits), s: weight('float32', N, K / 32), z: weight('uint8', N, K / 32 * bits / 8)},
});

/** Each gives the nodes and weights of y = x times a matrix of K by N. A new kind of weight needs only a row here. */
const DENSE = {
  '2 bits with zero points': nBits(2, true),
  'NF4': (x, y, K, N) => ({
    nodes: [node('MatMulBnb4', [x, `${y}.w`, `${y}.s`], y, {K, N, quant_type: 1, block_size: 64}, MICROSOFT)],
    weights: {w: weight('uint8', N * K / 2), s: weight('float32', N * K / 64)},
  }),
  '4 bits': nBits(4, false),
  '4 bits with zero points': nBits(4, true),
  '8 bits with zero points': nBits(8, true),
  '4 bits, rounded rows': nBits(4, false, 4),
  '4 bits with zero points, rounded rows': nBits(4, true, 4),
  '8 bits with zero points, rounded rows': nBits(8, true, 4),
  'float32': (x, y, K, N) => ({nodes: [node('MatMul', [x, `${y}.w`], y)], weights: {w: weight('float32', K, N)}}),
  'float16': (x, y, K, N) => ({
    nodes: [node('Cast', [`${y}.w`], `${y}.f`, {to: 1}), node('MatMul', [x, `${y}.f`], y)],
    weights: {w: weight('float16', K, N)},
  }),
  'int8 by column': (x, y, K, N) => ({
    nodes: [node('DequantizeLinear', [`${y}.w`, `${y}.s`, `${y}.z`], `${y}.f`, {axis: 1}), node('MatMul', [x, `${y}.f`], y)],
    weights: {w: weight('int8', K, N), s: weight('float32', N), z: weight('int8', N)},
  }),
  'dynamically quantized': (x, y, K, N) => ({
    nodes: [node('DynamicQuantizeMatMul', [x, `${y}.w`, `${y}.s`, `${y}.z`], y, {}, MICROSOFT)],
    weights: {w: weight('int8', K, N), s: weight('float32', N), z: weight('int8', N)},
  }),
};

function gatedMlp(dense, tokens, calls) {
  const weights = {gain: weight('float32', WIDTH)};
  const layer = (x, y, ...sizes) => {
    const made = dense(x, y, ...sizes);
    for (const [name, tensor] of Object.entries(made.weights)) weights[`${y}.${name}`] = tensor;
    return made.nodes;
  };
  const nodes = [
    node('SimplifiedLayerNormalization', ['x', 'gain'], 'normed'),
    ...layer('normed', 'gate', WIDTH, HIDDEN), ...layer('normed', 'up', WIDTH, HIDDEN),
    node('Sigmoid', ['gate'], 'sigmoid'), node('Mul', ['gate', 'sigmoid'], 'silu'), node('Mul', ['silu', 'up'], 'hidden'),
    ...layer('hidden', 'down', HIDDEN, WIDTH), node('Add', ['x', 'down'], 'y'),
  ];
  return called({nodes, weights, inputs: {x: floats(1, tokens, WIDTH)}}, calls);
}

/** An encoder's block, whose normalized rows are also its residual. */
function normalizedResidual(width) {
  const {nodes, weights} = DENSE['4 bits, rounded rows']('normed', 'dense', width, width);
  return called({
    nodes: [node('LayerNormalization', ['x', 'gain', 'shift'], 'normed'), ...nodes, node('Add', ['normed', 'dense'], 'y')],
    weights: {'dense.w': weights.w, 'dense.s': weights.s, 'gain': weight('float32', width), 'shift': weight('float32', width)},
    inputs: {x: floats(1, 'tokens', width)},
  }, [{tokens: 1000}]);
}

function experts(bits, tokens, calls) {
  const count = 8;
  const layer = (id, columns, depth) => ({
    [`w${id}`]: weight('uint8', count, columns, depth * bits / 8), [`s${id}`]: weight('float16', count, columns, depth / 32),
    [`b${id}`]: weight('float32', count, columns),
  });
  const weights = {...layer(1, 1024, WIDTH), ...layer(2, WIDTH, 512)};
  const attributes = {k: 4, activation_type: 'swiglu', swiglu_fusion: 1, expert_weight_bits: bits, block_size: 32};
  const nodes = [node('QMoE', ['x', 'logits', ...Object.keys(weights)], 'y', attributes, MICROSOFT)];
  return called({nodes, weights, inputs: {x: floats(1, tokens, WIDTH), logits: floats(tokens, count)}}, calls);
}

function groupedAttention(size, {type = 'float32', hasNormsAndSinks = false, ...more} = {}) {
  const typed = (...shape) => ({type, shape});
  const [heads, kvHeads] = [16, 4];
  const cache = typed(1, kvHeads, 'past', size);
  const attributes = {num_heads: heads, kv_num_heads: kvHeads, do_rotary: 1, ...more};
  const optional = hasNormsAndSinks ? ['', '', 'sinks', '', '', 'gain', 'gain'] : [];
  const graph = {
    nodes: [node('GroupQueryAttention', ['q', 'k', 'v', 'past_k', 'past_v', 'last', 'total', 'cos', 'sin', ...optional],
        ['y', 'present_k', 'present_v'], attributes, MICROSOFT)],
    weights: {
      cos: weight(type, 2048, size / 2), sin: weight(type, 2048, size / 2), sinks: weight(type, heads),
      gain: weight(type, size),
    },
    inputs: {
      q: typed(1, 'tokens', heads * size), k: typed(1, 'tokens', kvHeads * size), v: typed(1, 'tokens', kvHeads * size),
      past_k: cache, past_v: cache, last: {type: 'int32', shape: [1]}, total: {type: 'int32', shape: []},
    },
    outputs: {y: type, present_k: type, present_v: type},
  };
  const calls = [[21, 3], [1001, 5], [1001, 5], [1, 1006], [1, 1007]].map(([tokens, past]) => ({tokens, past}));
  return called(graph, calls,
      ({tokens, past}) => ({last: tf.tensor1d([past + tokens - 1], 'int32'), total: tf.scalar(past + tokens, 'int32')}));
}

function maskedAttention(size) {
  const heads = floats('batch', 12, 'tokens', size);
  const nodes = [
    node('Transpose', ['k'], 'turned', {perm: [0, 1, 3, 2]}), node('MatMul', ['q', 'turned'], 'scores'),
    node('Mul', ['scores', 'scale'], 'scaled'), node('Add', ['scaled', 'mask'], 'logits'),
    node('Softmax', ['logits'], 'weights', {axis: -1}), node('MatMul', ['weights', 'v'], 'y'),
  ];
  const graph = {nodes, weights: {scale: scalar(0.125)}, inputs: {q: heads, k: heads, v: heads, mask: floats('batch', 1, 1, 'tokens')}};
  return called(graph, [[2, 21], [4, 601], [4, 601]].map(([batch, tokens]) => ({batch, tokens})));
}

function convolutions(type) {
  const layer = (x, y, group) => [
    node('Cast', [`${y}.w`], `${y}.f`, {to: 1}), node('Conv', [x, `${y}.f`, 'bias'], `${y}.sum`, {pads: [1, 1, 1, 1], group}),
    node('HardSwish', [`${y}.sum`], y),
  ];
  const weights = {'a.w': weight(type, 128, 128, 3, 3), 'b.w': weight(type, 128, 1, 3, 3), 'y.w': weight(type, 128, 32, 3, 3)};
  const graph = {
    nodes: [...layer('x', 'a', 1), ...layer('a', 'b', 128), ...layer('b', 'y', 4)],
    weights: {...weights, bias: weight('float32', 128)}, inputs: {x: floats(1, 128, 'height', 'width')},
  };
  return called(graph, [[9, 7], [150, 101], [150, 101]].map(([height, width]) => ({height, width})));
}

/** In a float16 model, these load and store their temporaries in 16 bits. */
function halfConvnet() {
  const weights = {};
  const conv = (x, y, from, to, side, attributes = {}) => {
    weights[`${y}.w`] = weight('float16', to, from / (attributes.group ?? 1), side, side);
    weights[`${y}.b`] = weight('float16', to);
    return [
      node('Conv', [x, `${y}.w`, `${y}.b`], `${y}.sum`, {pads: new Array(4).fill(side >> 1), ...attributes}),
      node('Sigmoid', [`${y}.sum`], `${y}.gate`), node('Mul', [`${y}.sum`, `${y}.gate`], y),
    ];
  };
  const nodes = [
    ...conv('x', 'a', 3, 128, 3), node('MaxPool', ['a'], 'b', {kernel_shape: [3, 3], pads: [1, 1, 1, 1]}), ...conv('b', 'c', 128, 128, 3),
    ...conv('c', 'd', 128, 128, 5, {group: 128}), ...conv('d', 'e', 128, 128, 1), node('Add', ['e', 'b'], 'f'),
    ...conv('f', 'g', 128, 128, 3, {group: 128, strides: [2, 2]}), node('GlobalAveragePool', ['g'], 'h'), node('Mul', ['g', 'h'], 'i'),
    ...conv('i', 'y', 128, 32, 1),
  ];
  const graph = {nodes, weights, inputs: {x: {type: 'float16', shape: [2, 3, 'height', 'width']}}, outputs: {y: 'float16'}};
  return called(graph, [[31, 27], [150, 101], [150, 101]].map(([height, width]) => ({height, width})));
}

function halfTransformer(size) {
  const weights = {
    gain: weight('float16', WIDTH), up: weight('float16', WIDTH, HIDDEN), down: weight('float16', HIDDEN, WIDTH),
    ...Object.fromEntries(['q', 'k', 'v', 'o'].map(name => [`${name}.w`, weight('float16', WIDTH, WIDTH)])),
  };
  const nodes = [
    node('LayerNormalization', ['x', 'gain'], 'normed'), ...['q', 'k', 'v'].map(name => node('MatMul', ['normed', `${name}.w`], name)),
    node('MultiHeadAttention', ['q', 'k', 'v'], 'seen', {num_heads: WIDTH / size}, MICROSOFT), node('MatMul', ['seen', 'o.w'], 'o'),
    node('MatMul', ['o', 'up'], 'sum'), node('Gelu', ['sum'], 'hidden'), node('MatMul', ['hidden', 'down'], 'y'),
  ];
  const graph = {nodes, weights, inputs: {x: {type: 'float16', shape: ['batch', 'tokens', WIDTH]}}, outputs: {y: 'float16'}};
  return called(graph, [[2, 21], [4, 601], [4, 601]].map(([batch, tokens]) => ({batch, tokens})));
}

/** It reads a joined projection in place, scales as it loads, and rounds its result for the last product. */
function roundedAttention(size) {
  const layers = [['x', 'q'], ['x', 'k'], ['x', 'v'], ['joined', 'y']].map(([x, y]) => [y, nBits(4, false, 4)(x, y, WIDTH, WIDTH)]);
  const heads = (x, perm) => [node('Reshape', [x, 'split'], `${x}.split`), node('Transpose', [`${x}.split`], `${x}.heads`, {perm})];
  const nodes = [
    ...layers.flatMap(([, layer]) => layer.nodes), ...heads('q', [0, 2, 1, 3]), ...heads('k', [0, 2, 3, 1]), ...heads('v', [0, 2, 1, 3]),
    ...['q', 'k'].map(x => node('Mul', [`${x}.heads`, 'scale'], `${x}.scaled`)), node('MatMul', ['q.scaled', 'k.scaled'], 'scores'),
    node('Softmax', ['scores'], 'weights', {axis: -1}), node('MatMul', ['weights', 'v.heads'], 'seen'),
    node('Transpose', ['seen'], 'turned', {perm: [0, 2, 1, 3]}), node('Reshape', ['turned', 'whole'], 'joined'),
  ];
  const weights = {
    ...Object.fromEntries(layers.flatMap(([y, {weights: {w, s}}]) => [[`${y}.w`, w], [`${y}.s`, s]])),
    scale: scalar(0.35), split: data('int64', [0, 0, -1, size]), whole: data('int64', [0, 0, -1]),
  };
  const calls = [[2, 21], [4, 601], [4, 601]].map(([batch, tokens]) => ({batch, tokens}));
  return called({nodes, weights, inputs: {x: floats('batch', 'tokens', WIDTH)}}, calls);
}

/** With odd channels, bytes are loaded one at a time. */
function quantizedConvolutions(channels, [height, width], calls) {
  const layer = (x, y, pad) => node('QLinearConv', [x, 'scale', 'zero', `${y}.w`, 'scales', 'zeros', 'scale', 'zero'], y,
      {pads: [pad, pad, pad, pad]});
  const weights = {
    'a.w': weight('uint8', channels, channels, 3, 3), 'b.w': weight('uint8', channels, channels, 1, 1), 'scale': scalar(0.1),
    'zero': scalar(100, 'uint8'), 'scales': weight('float32', channels), 'zeros': data('uint8', [...new Array(channels).keys()]),
  };
  const nodes = [
    node('QuantizeLinear', ['x', 'scale', 'zero'], 'steps'), layer('steps', 'a', 1), layer('a', 'b', 0),
    node('DequantizeLinear', ['b', 'scale', 'zero'], 'y'),
  ];
  return called({nodes, weights, inputs: {x: floats(1, channels, height, width)}}, calls);
}

/** The depthwise and the shallow convolution take their zero points off as they load bytes, and the last store loads the shortcut's. */
function quantizedBottleneck(channels, side) {
  const steps = ['scale', 'zero'];
  const layer = (x, y, attributes) => node('QLinearConv', [x, ...steps, `${y}.w`, ...steps, ...steps], y, attributes);
  const wide = 6 * channels;
  const weights = {
    'a.w': weight('uint8', channels, 64, 1, 1), 'b.w': weight('uint8', wide, channels, 1, 1), 'c.w': weight('uint8', wide, 1, 3, 3),
    'd.w': weight('uint8', channels, wide, 1, 1), 'y.w': weight('uint8', wide, channels, 3, 3), 'scale': scalar(0.1),
    'zero': scalar(100, 'uint8'),
  };
  const nodes = [
    node('QuantizeLinear', ['x', ...steps], 'steps'), layer('steps', 'a'), layer('a', 'b'),
    layer('b', 'c', {group: wide, pads: [1, 1, 1, 1]}), layer('c', 'd'),
    node('QLinearAdd', ['d', ...steps, 'a', ...steps, ...steps], 'sum', {}, MICROSOFT), layer('sum', 'y', {pads: [1, 1, 1, 1]}),
  ];
  return called({nodes, weights, inputs: {x: floats(4, 64, side, side)}, outputs: {y: 'uint8'}}, [{}]);
}

function deformableConvolution() {
  const graph = {
    nodes: [node('DeformConv', ['x', 'w', 'offsets', '', 'mask'], 'y', {pads: [1, 1, 1, 1]})],
    weights: {w: weight('float32', 64, 64, 3, 3)},
    inputs: {x: floats(1, 64, 64, 64), offsets: floats(1, 18, 64, 64), mask: floats(1, 9, 64, 64)},
  };
  return called(graph, [{}]);
}

function recurrent(op, gates, units) {
  const graph = {
    nodes: [node(op, ['x', 'w', 'r', 'b'], 'y', {hidden_size: units, direction: 'bidirectional'})],
    weights: {
      w: weight('float32', 2, gates * units, 64), r: weight('float32', 2, gates * units, units),
      b: weight('float32', 2, 2 * gates * units),
    },
    inputs: {x: floats('steps', 1, 64)},
  };
  return called(graph, [{steps: 50}]);
}

/** With norms of queries and keys, and gates in its loads. */
function gatedDeltaNet(size, ...decay) {
  const [part, gate] = [floats(1, 'tokens', 16, size), floats(1, 'tokens', 16)];
  const attributes = {qk_l2_norm: 1, gate_activation: 'softplus', beta_activation: 'sigmoid'};
  return called({
    nodes: [node('GatedDeltaNet', ['q', 'k', 'v', '', 'a', 'b', 'state', 'logs', 'bias'], ['y', 'next'], attributes, MICROSOFT)],
    inputs: {q: part, k: part, v: part, a: floats(...gate.shape, ...decay), b: gate, state: floats(1, 16, size, size)},
    weights: {logs: weight('float32', 16), bias: weight('float32', 16)}, outputs: {y: 'float32', next: 'float32'},
  }, [{tokens: 100}]);
}

export const ONNX_WORKLOADS = {
  ...Object.fromEntries([2, 4, 8].map(bits => [`experts of ${bits} bits, a token`, experts(bits, 1, [{}])])),
  'experts, prompts': experts(4, 'tokens', [21, 101, 301, 1001, 1001].map(tokens => ({tokens}))),
  ...Object.fromEntries(Object.entries(DENSE).flatMap(([name, dense]) => [
    [`ONNX gated MLP, ${name}`, () => gatedMlp(dense, 'tokens', [1, 100, 1000].map(tokens => ({tokens})))()],
    ...[2, 7].map(tokens => [`ONNX gated MLP of ${tokens} tokens, ${name}`, () => gatedMlp(dense, tokens, [{}])()]),
  ])),
  ...Object.fromEntries([384, 4096].map(width => [`ONNX layer norm of ${width}, rounded rows`, normalizedResidual(width)])),
  ...Object.fromEntries([32, 64, 96, 128, 256, 512].map(size => [`ONNX GroupQueryAttention, heads of ${size}`, groupedAttention(size)])),
  'ONNX GroupQueryAttention with norms and sinks': groupedAttention(128, {hasNormsAndSinks: true}),
  'ONNX GroupQueryAttention, float16 cache, heads of 64': groupedAttention(64, {type: 'float16'}),
  'ONNX GroupQueryAttention, float16 cache, heads of 256': groupedAttention(256, {type: 'float16', softcap: 50, local_window_size: 512}),
  'ONNX DeformConv': deformableConvolution(),
  ...Object.fromEntries([64, 128, 256].map(size => [`ONNX attention that rounds, heads of ${size}`, roundedAttention(size)])),
  ...Object.fromEntries([32, 64].map(size => [`ONNX masked attention, heads of ${size}`, maskedAttention(size)])),
  'ONNX convolutions, float32': convolutions('float32'),
  'ONNX convolutions, float16': convolutions('float16'),
  'ONNX float16 temporaries of a convnet': halfConvnet(),
  ...Object.fromEntries([64, 128].map(size => [`ONNX float16 temporaries of a transformer, heads of ${size}`, halfTransformer(size)])),
  'ONNX quantized bottleneck': quantizedBottleneck(32, 112),
  'ONNX quantized convolutions': quantizedConvolutions(128, ['height', 'width'], [{height: 150, width: 101}, {height: 150, width: 101}]),
  ...Object.fromEntries([[16, 150], [32, 150], [31, 150], [123, 150], [512, 5]].map(([channels, side]) =>
    [`ONNX quantized convolutions ${side}x${side}x${channels}`, quantizedConvolutions(channels, [side, side], [{}])])),
  ...Object.fromEntries([32, 64, 128, 256].map(size => [`ONNX GatedDeltaNet, heads of ${size}`, gatedDeltaNet(size)])),
  'ONNX GatedDeltaNet with a decay for each key': gatedDeltaNet(128, 128),
  'ONNX LSTM of 128': recurrent('LSTM', 4, 128),
  'ONNX GRU of 512': recurrent('GRU', 3, 512),
};
