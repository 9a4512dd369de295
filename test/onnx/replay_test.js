import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {int64, modelBytes, node, noise, tensorsOf} from '../support/onnx_models.js';
import {kernelsOf, settle} from '../support/replays.js';

describeOnGpu('an ONNX model, called again,', {WEBGPU_CPU_FORWARD: true}, () => {
  it('replays by itself, checks its inputs as before, and frees everything', async () => {
    const count = () => [tf.memory().numTensors, tf.backend().graph.bytesPinnedByCaptures];
    const [x, other, integers] = [tf.fill([20], 2), tf.range(0, 20), tf.zeros([20], 'int32')];
    const before = count();
    const w = noise([20], 1);
    const model = await loadOnnxModel(modelBytes({inputs: {x: noise([20])}, weights: {w}, nodes: [node('Mul', ['x', 'w'], 'y')]}));
    tf.engine().startScope();
    expect(await settle(model, () => model.execute({x}))).toBeNull();
    let y;
    expect(await kernelsOf(() => ({y} = model.execute({x: other})))).toEqual([]);
    assertValues(await y.data(), w.values.map((weight, i) => weight * i), 1e-6);
    tf.engine().endScope();
    expect(() => model.execute({x: integers})).toThrowError(/must be float32/);
    model.dispose();
    expect(count()).toEqual(before);
    expect(() => model.execute({x})).toThrowError(/it is disposed/);
  });

  it('has started its shaders at load, and holds nothing for that', async () => {
    const graph = {
      inputs: {x: noise([1, 512])}, weights: {w: noise([512, 516], 1)},
      nodes: [node('MatMul', ['x', 'w'], 'product'), node('Atan', ['product'], 'y')],
    };
    const pipelines = PipelineCache.of(tf.backend().device);
    const [{numTensors}, before] = [tf.memory(), pipelines.pipelinesCreated];
    const model = await loadOnnxModel(modelBytes({...graph, inputs: {x: {type: 'float32', shape: ['batch', 512]}}}));
    const atLoad = pipelines.pipelinesCreated;
    expect([atLoad - before, tf.memory().numTensors - numTensors]).toEqual([1, 1]);
    const {x} = tensorsOf(graph.inputs);
    const values = await model.execute({x}).y.data();
    expect(pipelines.pipelinesCreated).toBe(atLoad);
    assertValues(values, await tf.atan(tf.matMul(x, tensorsOf(graph.weights).w)).data(), 1e-4);
    model.dispose();
  });

  it('runs eagerly where an input on the GPU gives a shape, and says why', async () => {
    const nodes = [node('Reshape', ['x', 'sizes'], 'y')];
    const model = await loadOnnxModel(modelBytes({inputs: {x: noise([24]), sizes: int64(1, 24)}, nodes}));
    for (const rows of [1, 2, 3, 4]) {
      const sizes = tf.cumsum(tf.tensor1d([rows, -1 - rows], 'int32'));
      expect(model.execute({x: tf.ones([24]), sizes}).y.shape).toEqual([rows, 24 / rows]);
    }
    expect(whyEager(model)).toMatch(/^it reads a tensor/);
    model.dispose();
  });
});
