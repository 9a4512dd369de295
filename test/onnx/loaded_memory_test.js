/** What a model holds on the GPU between its load and its first call. */
import * as tf from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, FRESH} from '../support/fresh_backend.js';
import {data, execute, int64, modelBytes, node, noise, runHere, scalar} from '../support/onnx_models.js';
import {randomStored} from '../support/packed.js';

/** The uniform buffer, and a few words for checks and small constants. */
const RUNTIME_BYTES = 2 ** 18 + 2 ** 15;

const bytes = (shape, seed) => data('int8', noise(shape, seed).values.map(value => Math.round(value * 20) % 100), shape);

function halves(shape, seed) {
  const rawData = new Uint8Array(randomStored('float16', tf.util.sizeFromShape(shape), seed).stored.buffer);
  return {type: 'float16', shape, values: [], fields: {rawData}};
}

describeOnFreshBackends('a loaded model', {}, () => {
  /** It also compares a call with the cpu backend, if it is given `inputs`. */
  async function expectOnlyWeights(graph, inputs) {
    const file = modelBytes(graph);
    const meter = meterMemory(tf.backend().device);
    const model = await loadOnnxModel(file).finally(meter.stop);
    expect(meter.bytes).toBeLessThanOrEqual(file.length + RUNTIME_BYTES);
    const got = inputs && await execute(model, inputs);
    model.dispose();
    if (inputs === undefined) return;
    await tf.setBackend('cpu');
    assertSameResults(got, await runHere(file, inputs), 1e-3);
    await tf.setBackend(FRESH);
  }

  it('has each filter once, in a buffer of its own size, and nothing for a large picture', async () => {
    const widths = [3, 121, 122, 123, 121, 122];
    const nodes = widths.slice(1).flatMap((_, i) => [
      node('Conv', [`x${i}`, `w${i}`], `c${i}`, {pads: [1, 1, 1, 1]}),
      node('BatchNormalization', [`c${i}`, ...new Array(4).fill(`n${i}`)], `x${i + 1}`),
    ]);
    const weights = Object.fromEntries(widths.slice(1).flatMap((width, i) =>
      [[`w${i}`, noise([width, widths[i], 3, 3], i)], [`n${i}`, data('float32', new Array(width).fill(1))]]));
    await expectOnlyWeights({nodes, weights, inputs: {x0: {type: 'float32', shape: [1, 3, 384, 384]}}, outputs: {x5: null}});
  });

  it('keeps the weights of recurrent layers packed', async () => {
    const inputs = {x: noise([3, 1, 200], 1)};
    const parameters = {s: data('float32', noise([1024], 2).values.map(value => value / 200), [2, 512]), z: bytes([2, 512], 3)};
    await expectOnlyWeights({
      inputs, weights: {w: bytes([2, 200, 512], 4), r: bytes([2, 128, 512], 5), ...parameters},
      nodes: [node('DynamicQuantizeLSTM', ['x', 'w', 'r', '', '', '', '', '', 's', 'z', 's', 'z'], 'y',
          {direction: 'bidirectional', hidden_size: 128}, {domain: 'com.microsoft'})],
    }, inputs);
    await expectOnlyWeights({
      inputs, weights: {w: halves([2, 384, 200], 6), r: halves([2, 384, 128], 7)}, outputs: {y: null},
      nodes: [node('Cast', ['x'], 'h', {to: Code.FLOAT16}), node('GRU', ['h', 'w', 'r'], 'y', {direction: 'bidirectional'})],
    }, inputs);
  });

  it('does not store a constant that repeats another', async () => {
    const inputs = {x: noise([400], 1)};
    const weights = {row: noise([1, 400], 2), shape: int64(400, 400), repeats: int64(400, 1), two: scalar(2)};
    const nodes = [
      node('Expand', ['row', 'shape'], 'expanded'), node('Tile', ['row', 'repeats'], 'tiled'), node('Mul', ['tiled', 'two'], 'doubled'),
      node('ConstantOfShape', ['shape'], 'filled', {value: data('float32', [3])}), node('Sum', ['x', 'expanded', 'doubled', 'filled'], 'y'),
    ];
    await expectOnlyWeights({nodes, weights, inputs}, inputs);
  });

  it('still computes once what needs such a constant at load', async () => {
    const nodes = [node('ConstantOfShape', ['shape'], 'ones', {value: data('float32', [1])}), node('Neg', ['ones'], 'negative'),
      node('Conv', ['x', 'negative'], 'y')];
    const model = await loadOnnxModel(modelBytes({nodes, weights: {shape: int64(100, 100, 3, 3)}, inputs: {x: noise([1, 100, 3, 3])}}));
    const {kernelNames} = await tf.profile(() => model.execute({x: tf.ones([1, 100, 3, 3])}));
    expect(kernelNames).toContain('Conv2D');
    expect(kernelNames).not.toContain('Neg');
    model.dispose();
  });
});
