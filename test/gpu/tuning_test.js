import * as tf from '@tensorflow/tfjs-core';
import {exportTuning, importTuning, warmUp} from 'tfjs-backend-webgpu-custom';
import {nameOf} from '../../src/tuning/choices';
import {assertSameResults, BACKEND, describeOnGpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {tunableOf} from '../support/tunable.js';

const gradient = (kernel, inputs, attrs) => tf.engine().runKernel(kernel, inputs, {pad: 'same', dataFormat: 'NHWC', ...attrs});

/** Every size is awkward for some tile, and large enough that no candidate is left out as too large. */
const OPS = {
  'a product of odd sizes': () => tf.matMul(random([67, 259], 1), random([259, 69], 2)),
  'a batched product of transposes': () => tf.matMul(random([2, 264, 68], 1), random([2, 72, 264], 2), true, true),
  'a convolution': () => tf.conv2d(random([1, 9, 8, 32], 1), random([3, 3, 32, 68], 2), 1, 'same'),
  'a filter gradient': () => gradient(tf.Conv2DBackpropFilter, {x: random([2, 12, 11, 9], 1), dy: random([2, 12, 11, 66], 2)},
      {strides: 1, filterShape: [3, 3, 9, 66]}),
  'a strided input gradient': () => tf.conv2dTranspose(random([1, 9, 8, 68], 1), random([3, 3, 66, 68], 2), [1, 17, 16, 66], 2, 'same'),
  'a depthwise convolution': () => tf.depthwiseConv2d(random([2, 9, 7, 8], 1), random([3, 3, 8, 1], 2), 1, 'same'),
  'a strided depthwise convolution': () => tf.depthwiseConv2d(random([1, 11, 9, 3], 1), random([3, 2, 3, 2], 2), 2, 'same'),
};

describeOnGpu('every candidate', {}, () => {
  Object.entries(OPS).forEach(([name, build], index) => it(`is right for ${name}`, async () => {
    const wanted = await resultsOn('cpu', build);
    const tunable = tunableOf(build);
    const {graph: {runtime}, device} = tf.backend();
    // Compiling is slow on a software adapter, so there the five products share the candidates among them.
    const share = device.adapterInfo.isFallbackAdapter && tunable.key().startsWith('gemm') ? 5 : 1;
    const candidates = tunable.candidates();
    expect(candidates.length).toBeGreaterThan(7);
    for (const config of candidates.filter((_, i) => i % share === index % share)) {
      runtime.choices.set(tunable.key(), nameOf(config));
      expect(runtime.choices.winnerFor(tunable)).toEqual(config);
      assertSameResults(await resultsOn(BACKEND, build), wanted, 1e-4);
    }
  }));
});

describeOnGpu('tuning', {}, () => {
  const product = () => tf.matMul(random([1, 8], 1), random([8, 4], 2));
  const shaderOf = async build => {
    const {runtime} = tf.backend().graph;
    const pipelines = [];
    runtime.pipelineObservers.add(pipeline => pipelines.push(pipeline));
    await tf.tidy(build).data();
    runtime.pipelineObservers.clear();
    return pipelines[0];
  };

  it('keeps a winner for each op, leaks nothing, and exports it', async () => {
    const {numBytesInGPU, numTensors} = tf.memory();
    const progress = [];
    await warmUp(product, {tune: true, onProgress: share => progress.push(share)});
    expect(progress).toEqual([0, 0.9, 1]);
    expect(tf.memory()).toEqual(jasmine.objectContaining({numBytesInGPU, numTensors}));
    const tunable = tunableOf(product);
    const {version, choices} = JSON.parse(exportTuning());
    expect([version, Object.keys(choices)]).toEqual([1, [tunable.key()]]);
    expect(tunable.candidates().map(nameOf)).toContain(choices[tunable.key()]);
  });

  it('runs an imported winner, and the default in place of one that is no candidate', async () => {
    const tunable = tunableOf(product);
    const fileWith = name => `\ufeff${JSON.stringify({...JSON.parse(exportTuning()), choices: {[tunable.key()]: name}}, null, 2)}\r\n`;
    const shaders = [];
    for (const name of [...tunable.candidates().map(nameOf), '} fn main() {']) {
      expect(importTuning(fileWith(name))).toBe(true);
      shaders.push(await shaderOf(product));
    }
    expect(shaders[1]).not.toBe(shaders[0]);
    expect(shaders.at(-1)).toBe(shaders[0]);
  });

  it('ignores a file of another adapter or version, with a message', () => {
    const before = exportTuning();
    const warn = spyOn(console, 'warn');
    tf.env().set('IS_TEST', false);
    const results = [{adapter: 'other'}, {version: 2}].map(change =>
      importTuning(JSON.stringify({...JSON.parse(before), choices: {new: 'x'}, ...change})));
    tf.env().set('IS_TEST', true);
    expect([results, exportTuning()]).toEqual([[false, false], before]);
    expect(warn.calls.allArgs().flat()).toEqual([jasmine.stringMatching(/measured on "other"/), jasmine.stringMatching(/version 2/)]);
  });

  it('names what is wrong with a malformed file', () => {
    const good = JSON.parse(exportTuning());
    expect(() => importTuning(exportTuning().slice(0, 30))).toThrowError(/importTuning.*not JSON/);
    expect(() => importTuning('[]')).toThrowError(/no "format"/);
    expect(() => importTuning(null)).toThrowError(/got null/);
    expect(() => importTuning(JSON.stringify({...good, choices: {a: 1}}))).toThrowError(/"choices"/);
  });
});
