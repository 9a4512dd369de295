/** Text models are recorded once, whatever the batch and the sequence length. Whole decoders are in decoding_test.js. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {angleTables} from '../support/onnx_decoders.js';
import {data, modelBytes, node, noise, scalar, tensorsOf} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';

/** The batch, the sequence length and the length of the past. */
const SIZES = [{b: 2, s: 5, p: 3}, {b: 3, s: 9, p: 14}, {b: 1, s: 4, p: 4}, {b: 2, s: 1, p: 6}, {b: 4, s: 4, p: 1}, {b: 2, s: 67, p: 9}];
const WIDTH = 32;

const filled = (type, element) => shape => data(type, Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => element(i)), shape);
const [bytes, signedBytes] = [filled('uint8', i => i * i % 251), filled('int8', i => i * i % 251 - 125)];
const small = shape => data('float32', noise(shape, 1).values.map(value => value / 50), shape);
const microsoft = (op, inputs, outputs, attributes) => node(op, inputs, outputs, attributes, {domain: 'com.microsoft'});

/** Each input is a function of its shape, and then its sizes. The name 't' stands for the past and the sequence together. */
const X = {x: [noise, 'b', 's', WIDTH]};
const IDS = {ids: [filled('int32', i => i * 7 % 20), 'b', 's']};
const PASTS = {pastKey: [noise, 'b', 2, 'p', 16], pastValue: [shape => noise(shape, 1), 'b', 2, 'p', 16]};
const maskOver = keys => ({mask: [filled('int32', i => Number(i % 5 !== 3)), 'b', keys]});
const [cos, sin] = angleTables(100, 8);
const PROJECTION = {w: small([WIDTH, 3 * WIDTH]), bias: noise([3 * WIDTH])};

const standardAttention = (inputs, attributes) => ({
  opset: 25, inputs: {...X, ...PASTS, ...inputs}, outputs: ['y', 'keys', 'values'],
  nodes: [node('Attention', ['x', 'x', 'x', inputs.mask ? 'mask' : '', 'pastKey', 'pastValue'], ['y', 'keys', 'values'],
      {q_num_heads: 2, kv_num_heads: 2, ...attributes})],
});

const MODELS = {
  'Attention with a causal mask': standardAttention({}, {is_causal: 1}),
  'Attention with a given mask': standardAttention({mask: [filled('bool', i => i % 3), 'b', 1, 's', 't']}, {softcap: 2}),
  'Attention with a window on both sides': standardAttention({}, {left_window_size: 8, right_window_size: 6}),
  'com.microsoft.Attention with a padding mask': {
    inputs: {...X, ...maskOver('s')}, weights: PROJECTION, nodes: [microsoft('Attention', ['x', 'w', 'bias', 'mask'], 'y', {num_heads: 2})],
  },
  'com.microsoft.Attention with a past': {
    inputs: {...X, ...maskOver('t'), past: [noise, 2, 'b', 2, 'p', 16]}, weights: PROJECTION, outputs: ['y', 'present'],
    nodes: [microsoft('Attention', ['x', 'w', 'bias', 'mask', 'past'], ['y', 'present'], {num_heads: 2, unidirectional: 1})],
  },
  'MultiHeadAttention with a past': {
    inputs: {...X, ...PASTS}, weights: {bias: PROJECTION.bias}, outputs: ['y', 'keys', 'values'],
    nodes: [microsoft('MultiHeadAttention', ['x', 'x', 'x', 'bias', '', '', 'pastKey', 'pastValue'], ['y', 'keys', 'values'],
        {num_heads: 2, unidirectional: 1})],
  },
  'MultiHeadAttention across to a cache': {
    inputs: {...X, ...PASTS}, nodes: [microsoft('MultiHeadAttention', ['x', 'pastKey', 'pastValue'], 'y', {num_heads: 2})],
  },
  'the fused layers of BERT': {
    inputs: {...IDS, ...maskOver('s')},
    weights: {words: noise([20, WIDTH]), positions: noise([80, WIDTH], 1), gain: noise([WIDTH], 2), ...PROJECTION},
    nodes: [
      microsoft('EmbedLayerNormalization', ['ids', '', 'words', 'positions', '', 'gain', 'gain', 'mask'], ['x', 'lengths']),
      microsoft('Attention', ['x', 'w', 'bias', 'lengths'], 'seen', {num_heads: 2}), microsoft('BiasGelu', ['seen', 'gain'], 'gelu'),
      microsoft('SkipLayerNormalization', ['gelu', 'x', 'gain', 'gain'], 'y'),
    ],
  },
  'RotaryEmbedding and RMSNormalization': {
    opset: 23, inputs: {...X, ...IDS}, weights: {cos, sin, gain: noise([WIDTH])},
    nodes: [
      node('RotaryEmbedding', ['x', 'cos', 'sin', 'ids'], 'once', {num_heads: 2}),
      microsoft('RotaryEmbedding', ['once', 'ids', 'cos', 'sin'], 'twice', {interleaved: 1}),
      node('RMSNormalization', ['twice', 'gain'], 'y'),
    ],
  },
  'weights in blocks of 4 bits': {
    inputs: IDS, weights: {table: bytes([20, 16]), rowScales: small([20, 1]), codes: bytes([40, 1, 16]), scales: small([40])},
    nodes: [
      microsoft('GatherBlockQuantized', ['table', 'ids', 'rowScales'], 'x', {block_size: 32}),
      microsoft('MatMulNBits', ['x', 'codes', 'scales'], 'y', {K: WIDTH, N: 40, block_size: 32}),
    ],
  },
  'a dynamically quantized product': {
    inputs: X, weights: {w: signedBytes([WIDTH, 24]), step: scalar(0.01)},
    nodes: [
      node('DynamicQuantizeLinear', ['x'], ['steps', 'scale', 'zero']), node('MatMulInteger', ['steps', 'w', 'zero'], 'sums'),
      node('Cast', ['sums'], 'floats', {to: 1}), node('Mul', ['floats', 'scale'], 'y'),
      microsoft('DynamicQuantizeMatMul', ['x', 'w', 'step'], 'fused'),
    ],
    outputs: ['y', 'fused'],
  },
  'statically quantized products': {
    inputs: X, outputs: ['y', 'byChannel'],
    weights: {w: bytes([WIDTH, 24]), step: scalar(2 ** -6), wide: scalar(0.25), zero: scalar(128, 'uint8'), scales: small([24])},
    nodes: [
      node('QuantizeLinear', ['x', 'step', 'zero'], 'steps'),
      node('QLinearMatMul', ['steps', 'step', 'zero', 'w', 'step', 'zero', 'wide', 'zero'], 'product'),
      node('DequantizeLinear', ['product', 'wide', 'zero'], 'y'), node('DequantizeLinear', ['product', 'scales'], 'byChannel', {axis: 2}),
    ],
  },
  'QAttention': {
    inputs: {x: [bytes, 'b', 's', WIDTH], ...maskOver('s')},
    weights: {w: signedBytes([WIDTH, 3 * WIDTH]), bias: PROJECTION.bias, step: scalar(2 ** -9)},
    nodes: [microsoft('QAttention', ['x', 'w', 'bias', 'step', 'step', 'mask'], 'y', {num_heads: 2})],
  },
  'a cast to float16': {inputs: X, nodes: [node('Cast', ['x'], 'y', {to: 10})]},
  'a position bias as in T5': {
    inputs: {q: [noise, 'b', 2, 's', 16], buckets: [filled('int32', i => i % 6), 's', 's']}, weights: {table: noise([6, 2])},
    nodes: [
      node('Gather', ['table', 'buckets'], 'byHead'), node('Transpose', ['byHead'], 'bias', {perm: [2, 0, 1]}),
      node('Transpose', ['q'], 'k', {perm: [0, 1, 3, 2]}), node('MatMul', ['q', 'k'], 'scores'), node('Add', ['scores', 'bias'], 'logits'),
      node('Softmax', ['logits'], 'weights'), node('MatMul', ['weights', 'q'], 'y'),
    ],
  },
};

function mapInputs({inputs}, make) {
  return Object.fromEntries(Object.entries(inputs).map(([name, [fill, ...shape]]) => [name, make(fill, shape)]));
}

function feedsOf(model, sizes) {
  return mapInputs(model, (fill, shape) => fill(shape.map(size => size === 't' ? sizes.p + sizes.s : sizes[size] ?? size)));
}

function bytesOf(model) {
  const outputs = Object.fromEntries((model.outputs ?? ['y']).map(name => [name, null]));
  return modelBytes({...model, outputs, inputs: mapInputs(model, (fill, shape) => ({type: fill([1]).type, shape}))});
}

describeOnGpu('one recording serves every batch and length of', {}, () => {
  for (const [name, model] of Object.entries(MODELS)) {
    it(name, () => expectOneRecording(bytesOf(model), SIZES.map(sizes => feedsOf(model, sizes))));
  }

  it('a position bias, which leaves a single sequence\'s attention fused', async () => {
    const batched = MODELS['a position bias as in T5'];
    const graph = {...batched, inputs: {...batched.inputs, q: [noise, 1, 2, 's', 16]}};
    const model = await loadOnnxModel(bytesOf(graph));
    const dispatches = await listDispatches(() => model.execute(tensorsOf(feedsOf(graph, {s: 9}))));
    expect(dispatches.filter(({wgsl}) => wgsl.includes('fn keysSeenBy')).length).toBe(1);
    model.dispose();
  });
});
