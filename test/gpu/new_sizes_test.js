/** Unchanged TF.js code at a new size runs the shaders that it has, while better ones compile. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';
import {assertSameResults, BACKEND, describeOnGpu, resultsOn} from '../support/backends.js';
import {compilesEnded, rested, withCompilesHeld} from '../support/compiles.js';
import {randomValues} from '../support/inputs.js';

const input = (...shape) => tf.tensor(randomValues(tf.util.sizeFromShape(shape), shape.length, 'float32'), shape);
const attend = (queries, keys) =>
  tf.matMul(tf.softmax(tf.atan(tf.matMul(input(2, queries, 20), input(2, keys, 20), false, true))), input(2, keys, 20));

/** The sizes are those that each meets after 32 and 37. */
const CASES = {
  'elementwise work': [n => tf.asinh(tf.add(input(7, n), input(n))), [5, 64, 1001]],
  'a reduction of rows': [n => tf.sum(tf.atan(input(8, n)), 1), [2, 64, 513, 5000, 70001]],
  'a reduction of everything': [n => tf.max(tf.atan(input(n, 64))), [3, 513, 2000]],
  'a reduction of columns': [n => tf.mean(tf.atan(input(n, 12)), 0), [2, 513, 9001]],
  'an argMax': [n => tf.argMax(tf.sinh(input(3, n)), 1), [2, 513, 70001]],
  'a softmax': [n => tf.softmax(tf.atan(input(8, n))), [2, 64, 513, 5000]],
  'attention': [n => attend(n, n), [5, 200]],
  'attention of one query': [n => attend(1, n), [5, 513, 3000]],
  'a product': [n => tf.atan(tf.matMul(input(n, 36), input(36, 44))), [2, 513, 3000]],
  'a depthwise convolution': [n => tf.atan(tf.depthwiseConv2d(input(1, n, 40, 8), input(3, 3, 8, 1), 1, 'same')), [5, 1001]],
};

const ids = (...shape) => tf.tensor(Int32Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => i * 7 % 30), shape);
const layerNorm = x => {
  const {mean, variance} = tf.moments(x, -1, true);
  return tf.div(tf.sub(x, mean), tf.sqrt(tf.add(variance, 1e-3)));
};

/** Two heads of 12, and a mask on the keys. */
function encoderLayer(batch, length) {
  const x = tf.add(tf.gather(input(30, 24), ids(batch, length)), tf.slice(input(1024, 24), 0, length));
  const dense = rows => tf.add(tf.matMul(tf.reshape(rows, [-1, 24]), input(24, 24)), input(24));
  const heads = tf.transpose(tf.reshape(dense(layerNorm(x)), [batch, length, 2, 12]), [0, 2, 1, 3]);
  const weights = tf.softmax(tf.add(tf.mul(tf.matMul(heads, heads, false, true), 0.01), input(batch, 1, 1, length)));
  return tf.mean(tf.reshape(dense(tf.transpose(tf.matMul(weights, heads), [0, 2, 1, 3])), [batch, length, 24]), 1);
}

function convnet(side) {
  const features = tf.fused.conv2d({x: input(2, side, side + 4, 3), filter: input(3, 3, 3, 8), bias: input(8), strides: 2, pad: 'same'});
  const padded = tf.pad(features, [[0, 0], [1, 1], [1, 1], [0, 0]]);
  const pooled = tf.maxPool(tf.depthwiseConv2d(padded, input(3, 3, 8, 1), 1, 'valid'), 2, 2, 'same');
  return tf.mean(tf.conv2d(tf.concat([pooled, tf.erf(pooled)], 3), input(1, 1, 16, 12), 1, 'same'), [1, 2]);
}

/** Each is run at 32 alone before it meets these sizes. */
const SECOND_SIZES = {
  'elementwise work': [n => tf.atanh(tf.mul(tf.sigmoid(input(7, n)), tf.sigmoid(input(n)))), [5, 64, 1001]],
  'a transpose and a slice': [n => tf.expm1(tf.slice(tf.transpose(input(3, n, 20), [0, 2, 1]), [1, 2, 1])), [5, 65, 3000]],
  'a softmax': [n => tf.softmax(tf.erf(input(8, n))), [3, 37, 513, 5000]],
  'a reduction of columns': [n => tf.sum(tf.erf(input(n, n)), 0), [3, 37, 513]],
  'a product in all its sizes': [n => tf.erf(tf.matMul(input(n, n + 4), input(n + 4, n + 8))), [2, 37, 300]],
  'a cumsum of rows': [n => tf.cumsum(tf.erf(input(3, n)), 1), [3, 37, 9001]],
  'a cumsum of columns': [n => tf.cumsum(tf.erf(input(n, 8)), 0), [3, 37, 2001]],
  'a topk': [n => tf.topk(tf.mul(input(2, n), 3), 3).values, [5, 37, 9001]],
  'a resize': [n => tf.erf(tf.image.resizeNearestNeighbor(input(1, n, n, 4), [64, 64])), [5, 16, 99]],
  'a concat': [n => tf.erf(tf.concat([input(3, n), input(3, 8)], 1)), [5, 1001]],
  'a convnet': [convnet, [17, 50, 131]],
  'an encoder, at other lengths': [n => encoderLayer(2, n), [5, 37, 600]],
  'an encoder, in other batches too': [n => encoderLayer(n === 32 ? 2 : 5, n), [5, 37]],
  'a filter\'s gradient': [n => tf.grad(w => tf.sum(tf.erf(tf.conv2d(input(n, 5, 5, 4), w, 1, 'valid'))))(input(3, 3, 4, 8)), [3, 50]],
  'a gradient': [n => tf.grad(w => tf.sum(tf.erf(tf.add(tf.matMul(input(n, 20), w), input(12)))))(input(20, 12)), [5, 37, 1001]],
};

/** So that no spec gains from the shaders and sizes of those before it. */
async function forgetShaders() {
  const {graph, device} = tf.backend();
  graph.computeAll();
  graph.dispose();
  await compilesEnded();
  PipelineCache.of(device).pipelines.clear();
}

async function expectNoWait(build, first, later, pause = compilesEnded) {
  const wanted = [];
  for (const size of later) wanted.push(await resultsOn('cpu', () => build(size)));
  for (const size of first) await resultsOn(BACKEND, () => build(size));
  await pause();
  await withCompilesHeld(async watched => {
    for (const [i, size] of later.entries()) {
      assertSameResults(await watched(`Size ${size}`, () => resultsOn(BACKEND, () => build(size))), wanted[i], 1e-3);
    }
  });
}

describeOnGpu('a known structure at a new size waits for no shader', {WEBGPU_CPU_FORWARD: false}, () => {
  beforeEach(forgetShaders);

  for (const [name, [build, sizes]] of Object.entries(CASES)) it(`in ${name}`, () => expectNoWait(build, [32, 37], sizes));

  for (const [name, [build, sizes]] of Object.entries(SECOND_SIZES)) {
    it(`after one size and a rest, in ${name}`, () => expectNoWait(build, [32], sizes, rested));
  }

  const softplus = x => tf.softplus(tf.add(x, tf.slice(x, 0, 1)));
  const pause = ms => new Promise(resolve => setTimeout(resolve, ms));

  /** The clock moves only with the frames, each of which takes `frameMs` of it, so a slow machine does not look like a rest. */
  async function expectNoRestingWork(frameMs, frame) {
    let now = performance.now();
    spyOn(performance, 'now').and.callFake(() => now);
    const {waiting} = tf.backend().graph.plans.atRest;
    await resultsOn(BACKEND, () => tf.erf(tf.add(input(6, 36), input(36))));
    const [job] = waiting;
    for (let i = 0; i < 12; i++) {
      await frame(() => now += frameMs);
      await compilesEnded();
      await pause(50);
    }
    expect(waiting).toContain(job);
    performance.now.and.callThrough();
    await rested();
  }

  it('and a loop of frames compiles nothing for other sizes', () =>
    expectNoRestingWork(100, tick => resultsOn(BACKEND, () => softplus(input(6, 36))).then(tick)));

  it('nor does a loop of replays', async () => {
    const replayed = capture(softplus);
    await expectNoRestingWork(100, tick => resultsOn(BACKEND, () => replayed(input(6, 36))).then(tick));
    replayed.dispose();
  });

  it('nor one whose frames take longer than a rest', () => expectNoRestingWork(400, async tick => {
    const {lifetime} = tf.backend().graph.runtime;
    await lifetime.guard(resultsOn(BACKEND, () => softplus(input(6, 36))).then(tick).then(() => pause(50)));
  }));

  for (const [which, isAtRest] of [['a universal shader', true], ['the best shader', false]]) {
    it(`and still runs if the driver refuses ${which}`, async () => {
      const build = n => tf.cosh(tf.mul(input(7, n), input(n)));
      const wanted = await resultsOn('cpu', () => build(37));
      await resultsOn(BACKEND, () => build(32));
      if (!isAtRest) await rested();
      const refusing = spyOn(tf.backend().device, 'createComputePipelineAsync').and.rejectWith(new Error('refused'));
      if (isAtRest) await rested().then(() => refusing.and.callThrough());
      for (let i = 0; i < 2; i++) {
        assertSameResults(await resultsOn(BACKEND, () => build(37)), wanted, 1e-3);
        await compilesEnded();
      }
      expect(refusing).toHaveBeenCalled();
      await forgetShaders();
    });
  }

  it('in short columns, after long ones that were cut into chunks', () =>
    expectNoWait(n => tf.min(tf.cosh(input(n, 8)), 0), [9000, 9001], [50, 301]));

  it('in attention to few keys, after many that were split', () => expectNoWait(n => tf.tanh(attend(2, n)), [1000, 1001], [3, 70]));

  it('and after a warm-up at that size, nothing is left to compile', async () => {
    const build = rows => tf.acosh(tf.matMul(input(rows, 256), input(256, 252)));
    await resultsOn(BACKEND, () => build(8));
    await compilesEnded();
    await warmUp(() => build(1000));
    const compiles = spyOn(tf.backend().device, 'createComputePipelineAsync').and.callThrough();
    const {plans, runtime} = tf.backend().graph;
    const planFor = spyOn(plans, 'planFor').and.callThrough();
    for (const rows of [8, 1000]) await resultsOn(BACKEND, () => build(rows));
    const [small, large] = planFor.calls.all().map(({returnValue}) => runtime.pipelinesFor(returnValue)[0]);
    expect([compiles.calls.count(), small === large]).toEqual([0, false]);
  });
});
