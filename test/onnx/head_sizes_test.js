/** Caches whose head size is symbolic, as onnxruntime-genai's builder declares them. */
import {fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {decoderBytes} from '../support/onnx_decoders.js';
import {data, modelBytes, node, noise} from '../support/onnx_models.js';

const MICROSOFT = {domain: 'com.microsoft'};

async function sizesOfPasts(bytes) {
  await tf.setBackend('cpu');
  const model = await loadOnnxModel(bytes);
  model.dispose();
  return model.inputs.filter(({name}) => name.startsWith('past')).map(({shape}) => shape[3]);
}

/** Two heads attend, and `nodes` make `y` of their result. */
function attentionBefore(nodes, weights = {}) {
  const [past, row] = [['batch', 1, 'past', 'kv_cache_dim'], ['batch', 'new', 'width']].map(shape => ({type: 'float32', shape}));
  const attention = node('GroupQueryAttention', ['qkv', '', '', 'past.key', 'past.value', 'lasts', 'total'], ['attended', 'k', 'v'],
      {num_heads: 2, kv_num_heads: 1}, MICROSOFT);
  const lengths = {lasts: {type: 'int32', shape: ['batch']}, total: {type: 'int32', shape: []}};
  const inputs = {'qkv': row, 'gate': row, 'past.key': past, 'past.value': past, ...lengths};
  return modelBytes({nodes: [attention, ...nodes], inputs, weights});
}

describeOnGpu('a symbolic head size', {}, () => {
  it('is that of each layer\'s projection', async () => {
    const model = fromBinary(ModelProtoSchema, decoderBytes({headSize: 16, lastHeadSize: 24, pairs: 0}));
    for (const {type} of model.graph.input.filter(({name}) => name.startsWith('past'))) {
      type.value.value.shape.dim[3].value = {case: 'dimParam', value: 'kv_cache_dim'};
    }
    expect(await sizesOfPasts(toBinary(ModelProtoSchema, model))).toEqual([16, 16, 24, 24]);
  });

  it('is found past a gate, in a packed projection', async () => {
    const nodes = [
      node('Mul', ['gate', 'attended'], 'gated'),
      node('MatMulNBits', ['gated', 'codes', 'scales'], 'y', {K: 64, N: 1, bits: 4, block_size: 32}, MICROSOFT),
    ];
    const weights = {codes: data('uint8', Array(32).fill(7), [1, 2, 16]), scales: noise([2])};
    expect(await sizesOfPasts(attentionBefore(nodes, weights))).toEqual([32, 32]);
  });

  it('stays dynamic where no weight fixes it', async () => {
    expect(await sizesOfPasts(attentionBefore([node('Mul', ['attended', 'gate'], 'y')]))).toEqual([-1, -1]);
    expect(await sizesOfPasts(attentionBefore([node('MatMul', ['w', 'attended'], 'y')], {w: noise([4, 1])}))).toEqual([-1, -1]);
  });
});
