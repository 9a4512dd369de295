/** Unchanged TF.js code at a new size runs the shaders that it has, while better ones compile. */
import * as tf from '@tensorflow/tfjs-core';
import {layers, sequential} from '@tensorflow/tfjs-layers';
import {capture, listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {Compiler} from '../../src/compiler/compiler';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';
import {assertSameResults, BACKEND, describeOnGpu, expectSameAsCpu, onSmallGpu, resultsOn} from '../support/backends.js';
import {compilesEnded, nextTask, rested, withCompilesHeld} from '../support/compiles.js';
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

function convnet(side, batch = 2) {
  const x = input(batch, side, side + 4, 3);
  const features = tf.fused.conv2d({x, filter: input(3, 3, 3, 8), bias: input(8), strides: 2, pad: 'same'});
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

const dense = (x, units) => tf.fused.matMul({a: x, b: tf.mul(input(x.shape[1], units), 0.2), bias: input(units), activation: 'relu'});

function recurrent(batch) {
  const steps = tf.unstack(tf.transpose(input(batch, 3, 20), [1, 0, 2]));
  return steps.reduce((state, x) => {
    const [gate, update] = tf.split(dense(tf.concat([x, state], 1), 40), 2, 1);
    return tf.mul(tf.sigmoid(gate), tf.tanh(update));
  }, input(batch, 20));
}

const BATCHES = {
  'a classifier': batch => tf.softmax(dense(layerNorm(dense(input(batch, 20), 36)), 10)),
  'a network of several flushes': batch =>
    Array.from({length: 25}).reduce(x => tf.add(x, dense(layerNorm(x), 20)), input(batch, 20)),
  'a convnet': batch => convnet(16, batch),
  'an encoder': batch => encoderLayer(batch, 9),
  'attention of one head': batch =>
    tf.matMul(tf.softmax(tf.matMul(input(batch, 9, 8), input(batch, 9, 8), false, true)), input(batch, 9, 8)),
  'attention with a bias': batch =>
    tf.matMul(tf.softmax(tf.add(tf.matMul(input(batch, 2, 9, 8), input(batch, 2, 8, 9)), input(2, 9, 9))), input(batch, 2, 9, 8)),
  'a recurrent network': recurrent,
  'the best of each row': batch => [tf.argMax(input(batch, 50), 1), tf.topk(input(batch, 50), 3).values],
  'a resize': batch => tf.div(tf.image.resizeBilinear(input(batch, 9, 9, 3), [16, 16]), 255),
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

  for (const [name, build] of Object.entries(BATCHES)) {
    it(`after a batch of one, in ${name}`, () => expectNoWait(build, [1], [2, 7, 32], rested));
    it(`at a batch of one, in ${name}`, () => expectNoWait(build, [6], [1], rested));
  }

  /** The clock stands still, so that a slow machine does not look like a rest. */
  const stopClock = () => spyOn(performance, 'now').and.returnValue(performance.now());
  const pause = ms => new Promise(resolve => setTimeout(resolve, ms));

  it('in a loop that never pauses', () => {
    stopClock();
    return expectNoWait(convnet, [32], [17, 50], async () => {
      for (let frame = 0; frame < 3; frame++) await resultsOn(BACKEND, () => convnet(32)).then(compilesEnded);
    });
  });

  it('and a first call plans for that while it waits, but compiles nothing more', async () => {
    stopClock();
    const {device, graph: {runtime, plans: {universals}}} = tf.backend();
    const {createComputePipelineAsync} = device;
    spyOn(device, 'createComputePipelineAsync').and.callFake(async descriptor => {
      while (universals.waiting.some(job => job.planned === undefined)) await nextTask();
      return createComputePipelineAsync.call(device, descriptor);
    });
    const {pipelinesCreated, dispatches} = runtime.counters;
    await resultsOn(BACKEND, () => tf.erf(tf.add(input(6, 36), input(36))));
    await pause(100);
    expect(universals.waiting.length).toBe(1);
    expect([runtime.counters.pipelinesCreated - pipelinesCreated, runtime.counters.dispatches - dispatches]).toEqual([1, 1]);
  });

  it('and a loop compiles those once, and then nothing more', async () => {
    stopClock();
    const {runtime} = tf.backend().graph;
    const compiledIn = async frames => {
      const before = runtime.counters.pipelinesCreated;
      for (let i = 0; i < frames; i++) await resultsOn(BACKEND, () => tf.erf(tf.add(input(6, 36), input(36)))).then(compilesEnded);
      return runtime.counters.pipelinesCreated - before;
    };
    expect([await compiledIn(1), await compiledIn(2) > 0, await compiledIn(12)]).toEqual([1, true, 0]);
  });

  /** `work` gets a function that moves the clock, and checks that the call's universal shaders are still not asked for. */
  async function afterOneCall(work) {
    let now = performance.now();
    spyOn(performance, 'now').and.callFake(() => now);
    const {waiting} = tf.backend().graph.plans.universals;
    await resultsOn(BACKEND, () => tf.erf(tf.add(input(6, 36), input(36))));
    const [job] = waiting;
    await work(async ms => {
      now += ms;
      await compilesEnded();
      await pause(100);
      expect(waiting.includes(job)).toBeTrue();
    });
  }

  it('but a loop of replays is no rest, and compiles none for work that came once', () => afterOneCall(async expectNoneAfter => {
    const replayed = capture(x => tf.softplus(x));
    for (let frame = 0; frame < 6; frame++) {
      await resultsOn(BACKEND, () => replayed(input(6, 36)));
      await expectNoneAfter(100);
    }
    replayed.dispose();
  }));

  it('nor is a long wait for the GPU', () =>
    afterOneCall(expectNoneAfter => tf.backend().graph.runtime.lifetime.guard(expectNoneAfter(400))));

  it('and a stand-in is planned once for each size, from one template', async () => {
    const run = batch => resultsOn(BACKEND, () => tf.erf(tf.add(input(batch, 36), input(36))));
    await run(1).then(rested);
    await withCompilesHeld(async watched => {
      await watched('A second size', () => run(5));
      const [plans, templates] = ['compile', 'makeTemplate'].map(name => spyOn(Compiler.prototype, name).and.callThrough());
      await watched('That size again', () => run(5));
      expect(plans).not.toHaveBeenCalled();
      await watched('A third size', () => run(9));
      expect([plans.calls.any(), templates.calls.any()]).toEqual([true, false]);
    });
  });

  it('and the best shaders take over from the universal ones', async () => {
    const {runtime} = tf.backend().graph;
    const dispatchesAt = async batch => {
      const before = runtime.counters.dispatches;
      await resultsOn(BACKEND, () => tf.erf(tf.add(input(batch, 36), input(36))));
      return runtime.counters.dispatches - before;
    };
    await dispatchesAt(1).then(rested);
    const standingIn = await dispatchesAt(5);
    await compilesEnded();
    expect([standingIn, await dispatchesAt(5)]).toEqual([3, 1]);
  });

  it('and a list of dispatches is never of the universal ones', async () => {
    const build = batch => tf.erf(tf.add(input(batch, 36), input(36)));
    await resultsOn(BACKEND, () => build(1)).then(rested);
    expect((await listDispatches(() => build(5))).map(({ops}) => ops)).toEqual([['Add', 'Erf']]);
  });

  it('nor is that of a captured function', async () => {
    const replayed = capture(x => tf.erf(tf.add(x, tf.slice(x, 0, 1))));
    await resultsOn(BACKEND, () => replayed(input(8, 36))).then(rested);
    replayed(input(7, 35));
    expect((await listDispatches(() => replayed(input(7, 35)))).length).toBe(1);
    replayed.dispose();
  });

  it('but does where the universal shaders would store far more than the best', async () => {
    const distances = n => tf.sum(tf.squaredDifference(input(n, 1, 64), input(1, n, 64)), 2);
    await expectNoWait(distances, [1], [50], rested);
    await forgetShaders();
    await resultsOn(BACKEND, () => distances(1)).then(rested);
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    await resultsOn(BACKEND, () => distances(520));
    expect(run.calls.allArgs().map(([{steps}]) => steps.length)).toEqual([1]);
  });

  it('also where they would store many tensors at once', async () => {
    const mixture = n => {
      const x = tf.add(input(n, 1), input(1024));
      return tf.addN(Array.from({length: 64}, (_, centre) => tf.squaredDifference(x, centre)));
    };
    await resultsOn(BACKEND, () => mixture(1)).then(rested);
    const before = tf.memory().numBytesAllocatedInGPU;
    await tf.tidy(() => mixture(1024)).data();
    expect(tf.memory().numBytesAllocatedInGPU - before).toBeLessThan(192 * 2 ** 20);
  });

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

  it('and after a warm-up at that size, nothing is left to compile', onSmallGpu(async () => {
    const build = rows => tf.acosh(tf.matMul(input(rows, 256), input(256, 252)));
    await resultsOn(BACKEND, () => build(8));
    await rested();
    await warmUp(() => build(1000));
    const compiles = spyOn(tf.backend().device, 'createComputePipelineAsync').and.callThrough();
    const {plans, runtime} = tf.backend().graph;
    const planFor = spyOn(plans, 'planFor').and.callThrough();
    for (const rows of [8, 1000]) await resultsOn(BACKEND, () => build(rows));
    const [small, large] = planFor.calls.all().map(({returnValue}) => runtime.pipelinesFor(returnValue)[0]);
    expect([compiles.calls.count(), small === large]).toEqual([0, false]);
  }));
});

describeOnGpu('universal shaders, on default limits,', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('are not compiled where they would bind more buffers than the device has', async () => {
    const biased = n => {
      const [queries, keys, values] = tf.unstack(input(3, n, 8));
      const scores = Array.from({length: 5}).reduce(sum => tf.add(sum, input(n, n)), tf.matMul(queries, keys, false, true));
      return tf.matMul(tf.softmax(scores), values);
    };
    for (const n of [8, 13]) await expectSameAsCpu(() => biased(n), 1e-3).then(rested);
  });

  it('nor is attention fused where it would', () => expectSameAsCpu(() => {
    const scores = Array.from({length: 5}).reduce(sum => tf.add(sum, input(8, 8)), tf.matMul(input(8, 8), input(8, 8), false, true));
    return tf.matMul(tf.softmax(scores), input(8, 8));
  }, 1e-3));
});

describeOnGpu('integer tensors that outgrow the host wait for no shader', {WEBGPU_CPU_FORWARD: true}, () => {
  beforeEach(forgetShaders);

  function meanOfTokens([batch, length]) {
    const tokens = tf.slice(ids(batch, length + 1), [0, 1]);
    const mask = tf.cast(tf.logicalAnd(tf.notEqual(tokens, tf.scalar(0, 'int32')), tf.less(tokens, tf.scalar(25, 'int32'))), 'float32');
    const embedded = tf.gather(input(31, 24), tf.add(tokens, tf.scalar(1, 'int32')));
    return tf.sum(tf.mul(embedded, tf.expandDims(tf.sub(1, mask), 2)), 1);
  }

  it('after a small batch', () => expectNoWait(meanOfTokens, [[2, 20]], [[40, 50], [3, 7]], rested));
  it('after one short text', () => expectNoWait(meanOfTokens, [[1, 5]], [[1, 30], [32, 64]], rested));

  it('in an LSTM, whose mask is a scalar at a batch of one', async () => {
    const embedding = layers.embedding({inputLength: 40, inputDim: 30, outputDim: 16, maskZero: true});
    const model = sequential({layers: [embedding, layers.lstm({units: 20})]});
    await Promise.all(model.getWeights().map(weight => weight.data()));
    await expectNoWait(batch => model.predict(ids(batch, 40)), [1], [3, 32], rested);
  });
});
