import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, assertValues, BACKEND, countWork, describeOnBothDevices, describeOnGpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';

/** Checks the values too, because a dispatch count alone would pass with work left out. */
async function dispatchesOf(shapes, build) {
  const run = () => build(...shapes.map((shape, i) => random(shape, i)));
  let got;
  const {dispatches} = await countWork(async () => got = await resultsOn(BACKEND, run));
  assertSameResults(got, await resultsOn('cpu', run), 1e-4);
  return dispatches;
}

function layerNorm(x, scale, offset) {
  const {mean, variance} = tf.moments(x, -1, true);
  return x.sub(mean).mul(tf.rsqrt(variance.add(1e-5))).mul(scale).add(offset);
}

const IMAGE = [1, 6, 6, 8];
const ROWS = [6, 40];
const ONE_DISPATCH = {
  'an elementwise chain': [[[100]], x => x.mul(x).mul(x).mul(0.044715).add(x).mul(0.79788).tanh().add(1).mul(x).mul(0.5)],
  'broadcasts and several outputs': [[[4, 6], [6], [4, 1]], (a, b, c) => {
    const sum = a.add(b.exp()).mul(c);
    return [sum, sum.relu(), a.sub(c)];
  }],
  'a matmul with bias, activation and residual': [[[5, 8], [8, 12], [12], [5, 12]], (a, b, bias, rest) =>
      a.matMul(b).add(bias).relu().add(rest)],
  'a convolution with batch norm and a residual': [[IMAGE, [3, 3, 8, 8], [8]], (x, w, mean) =>
    tf.batchNorm(tf.conv2d(x, w, 1, 'same'), mean, mean.square()).relu6().add(x)],
  'a depthwise convolution of a padded input, with prelu': [[IMAGE, [3, 3, 8, 1], [8]], (x, w, alpha) =>
    tf.depthwiseConv2d(x.pad([[0, 0], [1, 1], [0, 2], [0, 0]]), w, 2, 'valid').prelu(alpha)],
  'a pool and what follows it': [[IMAGE, [1, 3, 3, 8]], (x, rest) => tf.maxPool(x, 2, 2, 'valid').add(rest).sigmoid()],
  'a reduction with work before and after': [[ROWS, ROWS], (a, b) => a.sub(b).square().sum(0).sqrt()],
  'views before a matmul': [[[8, 10], [3, 16]], (a, b) =>
      a.transpose().slice([1, 0], [6, 8]).matMul(b.reshape([8, 6]).pad([[0, 0], [1, 1]]))],
  'views before elementwise work': [[[3, 4, 5], [4]], (a, b) =>
      a.transpose([2, 0, 1]).reverse(0).add(b.reshape([1, 1, 4]).tile([1, 3, 1]))],
  'layer norm': [[ROWS, [40], [40]], layerNorm],
  'RMS norm': [[ROWS, [40]], (x, scale) => x.mul(x.square().mean(-1, true).add(1e-6).rsqrt()).mul(scale)],
  'softmax': [[ROWS], x => x.softmax()],
  'softmax from plain ops': [[ROWS], x => {
    const weights = x.mul(0.125).sub(x.max(-1, true)).exp();
    return weights.div(weights.sum(-1, true));
  }],
  'log-softmax': [[[5, 33]], x => x.logSoftmax()],
  'unrelated elementwise work of different sizes': [[[7], [300], [4, 4]], (a, b, c) => [a.neg(), b.exp(), c.add(1)]],
};

describeOnBothDevices('fusion', () => {
  for (const [name, [shapes, build]] of Object.entries(ONE_DISPATCH)) {
    it(`makes one dispatch of ${name}`, async () => expect(await dispatchesOf(shapes, build)).toBe(1));
  }

  it('takes at most two dispatches for layer norm of a residual sum', async () => {
    expect(await dispatchesOf([ROWS, ROWS, [40]], (a, b, scale) => layerNorm(a.add(b), scale, scale))).toBeLessThanOrEqual(2);
  });

  it('computes once what a maximum is compared with, so that its gradient finds it', async () => {
    const shifted = (x, scale, offset) => x.mul(scale).add(offset);
    const isLargest = t => t.equal(t.max(0, true));
    expect(await dispatchesOf([[40, 8], [8], [8]], (...inputs) => isLargest(shifted(...inputs)))).toBe(3);
    const found = tf.tidy(() => tf.grad(x => shifted(x, random([512], 1), random([512], 2)).max(0).sum())(random([9, 512])).abs().max(0));
    assertValues(await found.data(), await random([512], 1).abs().data());
  });

  it('never computes a dead value', async () => {
    expect(await dispatchesOf([[8, 8]], x => (x.matMul(x).sum(), x.neg()))).toBe(1);
  });

  it('updates Adam\'s variables in as few dispatches as the bindings allow', async () => {
    const variables = [[30], [5, 7], [64], [9, 9]].map((shape, i) => tf.variable(random(shape, i)));
    const gradients = Object.fromEntries(variables.map((variable, i) => [variable.name, random(variable.shape, 9 + i)]));
    tf.env().set('WEBGPU_CPU_FORWARD', true);
    const optimizer = tf.train.adam();
    optimizer.applyGradients(gradients);
    const {dispatches} = await countWork(() => optimizer.applyGradients(gradients));
    tf.env().set('WEBGPU_CPU_FORWARD', false);
    // Each reads a gradient, a weight and two moments, and writes three of them.
    expect(dispatches).toBe(Math.ceil(variables.length / Math.floor(tf.backend().graph.profile.maxBindings / 7)));
  });
});

describeOnGpu('with fusion off', {WEBGPU_CUSTOM_FUSION: false}, () => {
  it('each op is a dispatch', async () => {
    expect(await dispatchesOf([[5, 8], [8, 12], [12]], (a, b, bias) => a.matMul(b).add(bias).relu().transpose())).toBe(4);
  });
});

describeOnGpu('a repeated step', {}, () => {
  const NOTHING_NEW = {plansMade: 0, pipelinesCreated: 0, buffersCreated: 0, bindGroupsCreated: 0};

  it('builds nothing when a scalar changes', async () => {
    const x = tf.tensor1d([1, 2, 3]);
    const step = async rate => {
      const y = tf.tidy(() => x.mul(rate).clipByValue(-rate, rate * 2));
      expect([...await y.data()]).toEqual([rate, rate * 2, rate * 2]);
      y.dispose();
    };
    await step(1);
    expect(await countWork(async () => {
      for (const rate of [2, 3, 0.5]) await step(rate);
    })).toEqual(jasmine.objectContaining(NOTHING_NEW));
  });

  it('compiles nothing for a new shape', async () => {
    const step = shape => tf.tidy(() => random(shape).add(random(shape.slice(-1))).exp()).data();
    await step([3, 8]);
    expect((await countWork(() => step([5, 7, 12]))).pipelinesCreated).toBe(0);
  });

  it('reads several outputs with one submit', async () => {
    const x = random([8, 8]);
    const step = async () => {
      const outputs = tf.tidy(() => [x.matMul(x), x.sum(0), x.exp()]);
      await Promise.all(outputs.map(output => output.data()));
      tf.dispose(outputs);
    };
    await step();
    await step();
    expect(await countWork(step)).toEqual(jasmine.objectContaining({...NOTHING_NEW, submits: 1, readBacks: 1}));
  });

  it('starts the GPU before a long step is issued whole', async () => {
    const w = tf.eye(8);
    const {runtime} = tf.backend().graph;
    let startedEarly;
    const step = () => tf.tidy(() => {
      const before = runtime.counters.dispatches;
      let x = random([8, 8]);
      for (let i = 0; i < 100; i++) x = x.matMul(w).relu();
      startedEarly = runtime.counters.dispatches - before;
      return x;
    }).data();
    await step();
    await step();
    expect(startedEarly).toBeGreaterThan(50);
  });
});
