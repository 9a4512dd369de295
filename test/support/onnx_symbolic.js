/** Checks that one recording of a model serves sizes that it has not seen. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {Segments} from '../../src/onnx/replay/segments';
import {assertSameResults, BACKEND} from './backends.js';
import {contentsOf, tensorsOf} from './onnx_models.js';

const nextTask = () => new Promise(resolve => setTimeout(resolve));

/** The names of the kernels that `work` calls. A recording that a timer makes meanwhile, as for a size of 1, is no part of it. */
export async function kernelsOfCall(work) {
  const [engine, names, {doChore}] = [tf.engine(), [], Segments.prototype];
  const {runKernel} = engine;
  engine.runKernel = (name, ...rest) => (names.push(name), runKernel.call(engine, name, ...rest));
  Segments.prototype.doChore = function(chore) {
    const {length} = names;
    doChore.call(this, chore);
    names.length = length;
  };
  try {
    await work();
  } finally {
    delete engine.runKernel;
    Segments.prototype.doChore = doChore;
  }
  return names;
}

/**
 * Runs `work` while no compile that it starts can end. `work` gets a function that runs one call, fails if the call waited for a
 * shader, and gives the names of the kernels that it called. Faster variants still start to compile between calls.
 */
export async function withoutNewShaders(work) {
  const backend = tf.backend();
  const {device} = backend;
  await nextTask();
  await backend.checkCompileCompletionAsync();
  const {createComputePipeline, createComputePipelineAsync} = device;
  let [release, blockingCompiles] = [null, 0];
  const released = new Promise(resolve => release = resolve);
  device.createComputePipeline = descriptor => (blockingCompiles++, createComputePipeline.call(device, descriptor));
  device.createComputePipelineAsync = descriptor => createComputePipelineAsync.call(device, descriptor).finally(() => released);
  const {runtime} = backend.graph;
  const stuck = [];
  runtime.run = (plan, ...rest) => {
    stuck.push(...plan.steps.filter(step => runtime.countUncompiled({steps: [step]}) > 0).map(({label}) => label));
    if (stuck.length > 0) release();
    Object.getPrototypeOf(runtime).run.call(runtime, plan, ...rest);
  };
  try {
    return await work(async (what, call) => {
      const before = blockingCompiles;
      const kernels = await kernelsOfCall(call);
      if (stuck.length > 0 || blockingCompiles > before) throw new Error(`${what} waited for a new shader: ${stuck.join(', ')}`);
      await nextTask();
      return kernels;
    });
  } finally {
    Object.assign(device, {createComputePipeline, createComputePipelineAsync});
    delete runtime.run;
    release();
    await backend.checkCompileCompletionAsync();
  }
}

/**
 * Calls a model with each of `feeds`, which are {name: {type, shape, values}}, and compares every result with the cpu backend's.
 * Calls after the first `learningCalls` may call at most `kernels` TF.js kernels, for steps that read data, and wait for no shader.
 * A size of 0 or 1 at a first call is taken as fixed, and sizes that are equal there as equal, so let the learning calls part them.
 */
export async function expectOneRecording(bytes, feeds, {learningCalls = 1, kernels = 0, tolerance = 1e-4, method = 'executeAsync'} = {}) {
  expect(feeds.length).withContext('calls').toBeGreaterThan(learningCalls);
  const withModel = async (backend, work) => {
    await tf.setBackend(backend);
    const {numTensors, numBytesInGPU} = tf.memory();
    const model = await loadOnnxModel(bytes);
    const results = [];
    try {
      await work(async feed => {
        const inputs = tensorsOf(feed);
        let outputs = {};
        try {
          outputs = await model[method](inputs);
          results.push(await contentsOf(model.outputs.map(({name}) => outputs[name])));
        } finally {
          tf.dispose([Object.values(inputs), Object.values(outputs)]);
        }
      });
    } finally {
      model.dispose();
    }
    expect([tf.memory().numTensors, tf.memory().numBytesInGPU]).withContext(`memory on ${backend}`).toEqual([numTensors, numBytesInGPU]);
    return results;
  };
  const nameOf = i => `Call ${i} (${Object.entries(feeds[i]).map(([name, {shape}]) => `${name} [${shape}]`).join(', ')})`;
  const wanted = await withModel('cpu', async call => {
    for (const feed of feeds) await call(feed);
  });
  const got = await withModel(BACKEND, async call => {
    for (const feed of feeds.slice(0, learningCalls)) await call(feed).then(nextTask);
    await withoutNewShaders(async watched => {
      for (let i = learningCalls; i < feeds.length; i++) {
        const called = await watched(nameOf(i), () => call(feeds[i]));
        expect(called.length).withContext(`${nameOf(i)} called ${[...new Set(called)].join(', ')}`).toBeLessThanOrEqual(kernels);
      }
    });
  });
  got.forEach((results, i) => {
    try {
      assertSameResults(results, wanted[i], tolerance);
    } catch (error) {
      throw new Error(`${nameOf(i)}: ${error.message}`, {cause: error});
    }
  });
}
