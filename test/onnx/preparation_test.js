/** Once a model has loaded, no call waits for a shader. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {GPU_FAMILIES} from '../../src/gpu_families';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {compilesEnded} from '../support/compiles.js';
import {describeOnFreshBackends, FRESH} from '../support/fresh_backend.js';
import {decoderBytes, Batch} from '../support/onnx_decoders.js';
import {data, execute, int64, modelBytes, node, noise} from '../support/onnx_models.js';
import {withoutNewShaders} from '../support/onnx_symbolic.js';
import {expectingGpuErrors} from '../support/run_checks.js';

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

/** `before` gets the model that is tested, while compiles can still end. */
async function onBothBackends(bytes, work, before) {
  await tf.setBackend('cpu');
  const reference = await loadOnnxModel(bytes);
  const wanted = await work(reference, (_, call) => call());
  reference.dispose();
  await tf.setBackend(BACKEND);
  const model = await loadOnnxModel(bytes);
  await before?.(model);
  const got = await withoutNewShaders(watched => work(model, watched));
  model.dispose();
  assertSameResults(got, wanted, 1e-3);
}

function callWithEach(graph, feeds, before) {
  return onBothBackends(modelBytes(graph), async (model, watched) => {
    const results = [];
    for (const [i, feed] of feeds.entries()) await watched(`Call ${i}`, async () => results.push(...await execute(model, feed)));
    return results;
  }, before);
}

describeOnFreshBackends('a heavy model of fixed sizes', {}, () => {
  it('answers with lean shaders, and then with the fastest', async () => {
    // So that a small model counts as heavy.
    Object.assign(tf.backend().graph.profile, GPU_FAMILIES.nvidia, {threadsToFill: 256});
    const graph = {nodes: [node('MatMul', ['x', 'w'], 'y')], inputs: {x: noise([260, 68])}, weights: {w: noise([68, 256], 1)}};
    const model = await loadOnnxModel(modelBytes(graph));
    const [x, w] = [graph.inputs.x, graph.weights.w].map(({values, shape}) => tf.tensor(values, shape));
    const wanted = [{shape: [260, 256], dtype: 'float32', values: await tf.matMul(x, w).data()}];
    const isLean = async () => !(await listDispatches(() => model.execute({x})))[0].wgsl.includes('var<workgroup> tiles: array<vec4<Out>');
    expect(await isLean()).toBeTrue();
    assertSameResults(await execute(model, graph.inputs), wanted, 1e-4);
    while (model.segments.chores.doFirst('next'));
    await compilesEnded();
    expect(await isLean()).toBeFalse();
    assertSameResults(await execute(model, graph.inputs), wanted, 1e-4);
    model.dispose();
  });
});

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
          let batch = Batch.empty(model);
          for (const count of counts) {
            const earlier = batch;
            await watched(`${count} after ${batch.length}`, async () => results.push(...await (batch = batch.extended(count)).read(1)));
            earlier.dispose();
          }
          batch.dispose();
        }
        return results;
      }));
  }

  it('waits for no shader at a decoder\'s first batches, padded or not, once it has been idle', () =>
    onBothBackends(decoderBytes({layers: 1, heads: 4, kvHeads: 2, headSize: 60}), async (model, watched) => {
      const results = [];
      for (const padding of [[0, 2, 1], [0, 0, 0, 0, 0]]) {
        let batch = Batch.empty(model, padding);
        for (const count of [4, 1, 1]) {
          const earlier = batch;
          await watched(`${count} after ${batch.length}`, async () => results.push(...await (batch = batch.extended(count)).read(1)));
          earlier.dispose();
        }
        batch.dispose();
      }
      return results;
    }, async model => {
      while (model.segments.chores.doFirst('when idle'));
      await compilesEnded();
    }));

  it('throws nothing between calls, after a call whose lengths were wrong', async () => {
    const model = await loadOnnxModel(decoderBytes({layers: 1, heads: 4, kvHeads: 2, headSize: 60}));
    const {chores} = model.segments;
    while (chores.doFirst('when idle'));
    await compilesEnded();
    const texts = Batch.empty(model, [0, 0, 0]);
    const attention_mask = () => tf.fill([3, 4], 500, 'int32');
    const {logits} = model.execute(texts.inputsFor(4, 0, {attention_mask}));
    expect(chores.doFirst('next')).toBe(true);
    await expectAsync(logits.data()).toBeRejectedWithError(/GroupQueryAttention/);
    model.dispose();
  });

  const afterOneCall = feed => model => execute(model, feed).then(compilesEnded);

  it('waits for no shader after its first call, where the rank of an input is not declared', () => callWithEach(
      {...ENCODER, inputs: {input_ids: {type: 'int64'}}, weights: {...ENCODER.weights, table: noise([30, 36], 1), w: noise([36, 28], 2)}},
      [[1, 130], [3, 9], [2, 64], [1, 1]].map(sizes => ids(...sizes)), afterOneCall(ids(1, 7))));

  it('waits for no shader after its first call, where a setting cannot be guessed', () => {
    const feed = (batch, length) => ({x: noise([batch, length, 12], 1), k: int64(3)});
    return callWithEach({
      inputs: {x: {type: 'float32', shape: ['batch', 'length', 12]}, k: {type: 'int64', shape: [1]}}, weights: {w: noise([12, 44], 2)},
      nodes: [
        node('MatMul', ['x', 'w'], 'h'), node('Asinh', ['h'], 'a'), node('ReduceMean', ['a'], 'mean', {axes: [1]}),
        node('Sub', ['a', 'mean'], 'centred'), node('TopK', ['centred', 'k'], ['y', 'places']),
      ],
      opset: 17,
    }, [feed(1, 70), feed(3, 9), feed(2, 1)], afterOneCall(feed(1, 20)));
  });

  it('keeps the plan that a warm-up compiled, and serves other sizes after it', async () => {
    const model = await loadOnnxModel(modelBytes(
        {...CONVNET, inputs: {x: {type: 'float32'}}, weights: {w: noise([20, 3, 3, 3], 1), v: noise([8, 20, 1, 1], 2)}}));
    const call = shape => execute(model, {x: noise(shape, 4)});
    const shadersOf = async work => {
      const [used, {pipelineObservers}] = [new Set(), tf.backend().graph.runtime];
      const observe = pipeline => used.add(pipeline);
      pipelineObservers.add(observe);
      await work().finally(() => pipelineObservers.delete(observe));
      return used;
    };
    await warmUp(() => call([2, 3, 24, 24]));
    await withoutNewShaders(async watched => {
      const [warm, other] = [[2, 3, 24, 24], [3, 3, 17, 30]].map(shape => () => shadersOf(() => watched(`${shape}`, () => call(shape))));
      const [exact, general] = [await warm(), await other()];
      expect([...exact].filter(pipeline => !general.has(pipeline)).length).toBeGreaterThan(0);
    });
    model.dispose();
  });

  it('takes no GPU memory for the inputs that it guesses', async () => {
    const buffers = spyOn(tf.backend().device, 'createBuffer').and.callThrough();
    (await loadOnnxModel(modelBytes({...CONVNET, inputs: {x: {type: 'float32', shape: ['batch', 3, 2000, 2000]}}}))).dispose();
    expect(buffers.calls.allArgs().filter(([{size}]) => size >= 4 * 3 * 2000 * 2000)).toEqual([]);
  });

  it('plans nothing while a result may arrive at any moment, and does once it has', async () => {
    const model = await loadOnnxModel(modelBytes(ENCODER));
    await compilesEnded();
    const [{chores}, chore] = [model.segments, jasmine.createSpy()];
    // No time passes for the chores, but their timers run.
    spyOn(performance, 'now').and.returnValue(0);
    const idle = () => new Promise(resolve => setTimeout(resolve, 100));
    let arrive;
    const result = tf.backend().graph.runtime.lifetime.guard(new Promise(resolve => arrive = resolve));
    chores.clear();
    chores.noteCall();
    chores.add({}, 'when idle', chore);
    await idle();
    expect(chore).not.toHaveBeenCalled();
    arrive();
    await result;
    await new Promise(resolve => chore.and.callFake(resolve));
    model.dispose();
  });

  it('starts no backend for the work that it does between calls', async () => {
    const model = await loadOnnxModel(modelBytes(ENCODER));
    const [engine, chore] = [tf.engine(), jasmine.createSpy()];
    const {backendInstance} = engine;
    model.segments.chores.add({}, 'next', chore);
    // As after removeBackend, which would spoil the specs that follow.
    engine.backendInstance = null;
    try {
      model.segments.chores.doFirst('next');
      expect([engine.backendInstance, chore.calls.count()]).toEqual([null, 0]);
    } finally {
      engine.backendInstance = backendInstance;
      model.dispose();
    }
  });

  it('reports the compiles as progress, and resolves only after them', async () => {
    const {device} = tf.backend();
    const {createComputePipelineAsync} = device;
    // Earlier specs may have left faster variants to compile.
    await compilesEnded();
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

// They give these specs a device that no others share.
const OWN_DEVICE = {adapterOptions: {powerPreference: 'low-power', forceFallbackAdapter: false}};

describeOnFreshBackends('a load that ends while its shaders compile', OWN_DEVICE, () => {
  /** Each operator gives a model whose shaders are new to the device. */
  const bytesWith = op => modelBytes(
      {...ENCODER, nodes: [...ENCODER.nodes.slice(0, 2), node(op, ['h'], 'a'), node('Softmax', ['a'], 'b'), node(op, ['b'], 'y')]});

  it('by an error of onProgress frees the weights, and reports no more', async () => {
    const {numTensors} = tf.memory();
    const onProgress = jasmine.createSpy().and.callFake(fraction => {
      if (fraction > 0) throw new Error('Cancelled');
    });
    await expectAsync(loadOnnxModel(bytesWith('Sinh'), {onProgress})).toBeRejectedWithError(/Cancelled/);
    await compilesEnded();
    expect([tf.memory().numTensors, onProgress.calls.count()]).toEqual([numTensors, 2]);
  });

  for (const [cause, op, end] of [
    ['backend was removed', 'Cosh', () => tf.removeBackend(FRESH)], ['device was lost', 'Tan', device => device.destroy()],
  ]) {
    it(`because the ${cause} rejects, and frees the weights`, () => expectingGpuErrors(async () => {
      const [{device}, {numTensors}] = [tf.backend(), tf.memory()];
      const {createComputePipelineAsync} = device;
      const started = new Promise(resolve => spyOn(device, 'createComputePipelineAsync').and.callFake(descriptor => {
        resolve();
        return createComputePipelineAsync.call(device, descriptor);
      }));
      const loading = loadOnnxModel(bytesWith(op));
      await started;
      end(device);
      await expectAsync(loading).toBeRejectedWithError(new RegExp(cause));
      expect(tf.engine().state.numTensors).toBe(numTensors);
    }));
  }
});
