/** Once a model has loaded, no call waits for a shader. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {decoderBytes, Texts} from '../support/onnx_decoders.js';
import {data, execute, int64, modelBytes, node, noise} from '../support/onnx_models.js';
import {withoutNewShaders} from '../support/onnx_symbolic.js';

/** Sizes that no other spec has, so that the shaders are new to the device. */
const ENCODER = {
  inputs: {input_ids: {type: 'int64', shape: ['batch', 'sequence']}},
  weights: {table: noise([30, 20], 1), w: noise([20, 28], 2), gain: noise([28], 3)},
  nodes: [
    node('Gather', ['table', 'input_ids'], 'rows'), node('MatMul', ['rows', 'w'], 'h'), node('Softsign', ['h'], 'q'),
    node('Transpose', ['q'], 'k', {perm: [0, 2, 1]}), node('MatMul', ['q', 'k'], 'scores'), node('Softmax', ['scores'], 'weights'),
    node('MatMul', ['weights', 'q'], 'attended'), node('LayerNormalization', ['attended', 'gain'], 'y'),
  ],
};
const CONVNET = {
  inputs: {x: {type: 'float32', shape: ['batch', 'channels', 'height', 'width']}},
  weights: {w: noise([12, 3, 3, 3], 1), v: noise([4, 12, 1, 1], 2)},
  nodes: [
    node('Conv', ['x', 'w'], 'a', {strides: [2, 2], pads: [1, 1, 1, 1]}), node('Softsign', ['a'], 'b'),
    node('MaxPool', ['b'], 'c', {kernel_shape: [2, 2]}), node('Conv', ['c', 'v'], 'y'),
  ],
};
const ids = (batch, length) => ({input_ids: data('int64', Array.from({length: batch * length}, (_, i) => i * 7 % 30), [batch, length])});

async function onBothBackends(bytes, work) {
  await tf.setBackend('cpu');
  const reference = await loadOnnxModel(bytes);
  const wanted = await work(reference, (_, call) => call());
  reference.dispose();
  await tf.setBackend(BACKEND);
  const model = await loadOnnxModel(bytes);
  const got = await withoutNewShaders(watched => work(model, watched));
  model.dispose();
  assertSameResults(got, wanted, 1e-3);
}

function callWithEach(graph, feeds) {
  return onBothBackends(modelBytes(graph), async (model, watched) => {
    const results = [];
    for (const [i, feed] of feeds.entries()) await watched(`Call ${i}`, async () => results.push(...await execute(model, feed)));
    return results;
  });
}

describeOnGpu('a model that has loaded', {}, () => {
  it('waits for no shader at any batch or length', () =>
    callWithEach(ENCODER, [[1, 7], [1, 130], [3, 9], [1, 1], [2, 64], [5, 1], [1, 600]].map(sizes => ids(...sizes))));

  it('waits for no shader at any size of image', () =>
    callWithEach(CONVNET, [[1, 3, 17, 30], [1, 3, 64, 64], [3, 3, 9, 8], [1, 3, 101, 5]].map(shape => ({x: noise(shape, 4)}))));

  for (const attention of ['grouped', 'composed']) {
    it(`waits for no shader in a chat with ${attention} attention, whose cache outgrows its room`, () =>
      onBothBackends(decoderBytes({attention, layers: 1, heads: 3, kvHeads: 1, headSize: 24}), async (model, watched) => {
        const results = [];
        for (const counts of [[5, 1, 1], [254, 1, 1, 1, 300, 1], [1, 1]]) {
          let texts = Texts.empty(model);
          for (const count of counts) {
            const earlier = texts;
            await watched(`${count} after ${texts.length}`, async () => results.push(...await (texts = texts.extended(count)).read(1)));
            earlier.dispose();
          }
          texts.dispose();
        }
        return results;
      }));
  }

  it('reports the compiles as progress, and resolves only after them', async () => {
    const {device} = tf.backend();
    const {createComputePipelineAsync} = device;
    // Earlier specs may have left faster variants to compile.
    while (PipelineCache.of(device).queue.hasRunning) await new Promise(resolve => setTimeout(resolve));
    let pending = 0;
    const compiles = spyOn(device, 'createComputePipelineAsync').and.callFake(descriptor => {
      pending++;
      return createComputePipelineAsync.call(device, descriptor).finally(() => pending--);
    });
    const fractions = [];
    const nodes = [...ENCODER.nodes.slice(0, 2), node('Selu', ['h'], 'a'), node('Atan', ['a'], 'b'), node('LogSoftmax', ['b'], 'y')];
    const model = await loadOnnxModel(modelBytes({...ENCODER, nodes}), {onProgress: fraction => fractions.push(fraction)});
    model.dispose();
    expect([compiles.calls.count() > 0, pending]).toEqual([true, 0]);
    expect(fractions).toEqual([...fractions].sort((a, b) => a - b));
    expect([fractions.length > 3, fractions.at(-1)]).toEqual([true, 1]);
  });

  it('takes its real inputs though it refused those that were guessed', async () => {
    const model = await loadOnnxModel(modelBytes({
      inputs: {x: {type: 'float32', shape: ['batch', 'length']}}, weights: {shape: int64(7, 3)},
      nodes: [node('Reshape', ['x', 'shape'], 'rows'), node('Neg', ['rows'], 'y')],
    }));
    const x = noise([1, 21], 1);
    assertSameResults(await execute(model, {x}), [{dtype: 'float32', shape: [7, 3], values: x.values.map(value => -value)}], 1e-6);
    model.dispose();
  });
});
