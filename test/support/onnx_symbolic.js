/** Checks that one recording of a model serves sizes that it has not seen. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {Segments} from '../../src/onnx/replay/segments';
import {assertSameResults, BACKEND} from './backends.js';
import {nextTask, withCompilesHeld} from './compiles.js';
import {contentsOf, tensorsOf} from './onnx_models.js';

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

/** Like `withCompilesHeld`, but a watched call gives the names of the kernels that it called. */
export function withoutNewShaders(work) {
  return withCompilesHeld(watched => work((what, call) => watched(what, () => kernelsOfCall(call))));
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
