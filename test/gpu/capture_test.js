import * as tf from '@tensorflow/tfjs-core';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {assertValues, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {learner, listOf, OPTIMIZERS, train} from '../support/training.js';

describeOnGpu('capture', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const [name, makeOptimizer] of Object.entries(OPTIMIZERS)) {
    it(`trains with ${name} as eager code does`, async () => {
      const captured = learner(makeOptimizer());
      assertValues(await train({...captured, step: capture(captured.step)}, 30), await train(learner(makeOptimizer()), 30), 1e-4);
    });
  }

  it('runs no JavaScript after the first call of each shape, and leaves earlier outputs alone', async () => {
    let calls = 0;
    const step = capture(x => (calls++, x.mul(2).add(1)));
    const first = step(tf.tensor1d([1, 2]));
    const callsToRecord = calls;
    const second = step(tf.tensor1d([3, 4]).neg());
    expect(calls).toBe(callsToRecord);
    const others = [step(tf.tensor1d([5, 6, 7])), step(tf.scalar(8)), step(tf.scalar(9)), step(tf.tensor1d([1, 2], 'int32'))];
    expect(await Promise.all([first, second, ...others].map(listOf))).toEqual([[3, 5], [-5, -7], [11, 13, 15], [17], [19], [3, 5]]);
  });

  it('returns containers, inputs, constants, complex tensors and the same tensor twice', async () => {
    const constant = tf.tensor1d([9]);
    const step = capture((a, b) => {
      const sum = a.add(b);
      return {sum, list: [sum, a, constant], z: tf.complex(a, sum), label: 'kept'};
    });
    step(tf.tensor1d([0]), tf.tensor1d([0]));
    const same = tf.tensor1d([2]);
    const {sum, list, z, label} = step(same, same);
    expect([await Promise.all([sum, ...list, z].map(listOf)), label]).toEqual([[[4], [4], [2], [9], [2, 4]], 'kept']);
  });

  it('sees variables assigned between calls, and swaps them', async () => {
    const start = tf.scalar(1);
    const [a, b] = [tf.variable(start), tf.variable(start)];
    const step = capture(x => {
      const old = a.clone();
      a.assign(b);
      b.assign(old);
      return x.mul(a).add(start);
    });
    const results = [step(tf.tensor1d([2]))];
    b.assign(tf.scalar(10));
    results.push(step(tf.tensor1d([2])), step(tf.tensor1d([2])));
    expect(await Promise.all([...results, a, b].map(listOf))).toEqual([[3], [21], [3], [1], [10]]);
  });

  it('steps once a variable that another backend still holds', async () => {
    await tf.setBackend('cpu');
    const [stepped, warmed] = [0, 0].map(value => tf.variable(tf.scalar(value)));
    await tf.setBackend(BACKEND);
    capture(x => void stepped.assign(stepped.add(x)))(tf.scalar(1));
    await warmUp(() => void warmed.assign(warmed.add(1)));
    expect(await Promise.all([stepped, warmed].map(listOf))).toEqual([[1], [0]]);
  });

  it('counts an optimizer\'s steps, and goes on from a restored checkpoint', async () => {
    const resumed = async wrap => {
      const optimizer = tf.train.adam(0.02);
      const {variables, step} = learner(optimizer);
      const model = {variables, step: wrap(step)};
      await train(model, 2);
      const checkpoint = (await optimizer.getWeights()).map(({name, tensor}) => ({name, tensor: tensor.clone()}));
      await train(model, 2);
      await optimizer.setWeights(checkpoint);
      return [...await train(model, 2), optimizer.iterations];
    };
    assertValues(await resumed(capture), await resumed(step => step), 1e-5);
  });

  it('records under a profile, with any number of ops, and when the function disposes its input', async () => {
    const step = capture(x => {
      const result = new Map([['y', x.slice(3, 2).add(1)]]);
      x.dispose();
      return result;
    });
    const {result} = await tf.profile(() => step(tf.range(0, 40)));
    expect(await listOf(result.get('y'))).toEqual([4, 5]);
    const manyViews = capture(x => {
      for (let i = 0; i < 17000; i++) x.slice(i, 2).dispose();
      return x.slice(3, 2).add(1);
    });
    expect(await listOf(manyViews(tf.range(0, 17001)))).toEqual([4, 5]);
  });

  it('computes nothing for the runs that record a function', async () => {
    const step = capture(x => Array.from({length: 100}).reduce(y => y.matMul(x), x));
    const x = random([16, 16]);
    const [first, second] = [await countWork(() => step(x)), await countWork(() => step(x))];
    expect([first.dispatches, second.dispatches]).toEqual([100, 100]);
  });

  let counter = 0;
  let state = null;
  const REFUSED = {
    'reads a tensor': x => x.mul(x.sum().dataSync()[0]),
    'random numbers': x => tf.dropout(x, 0.5),
    'change from call to call': x => x.add(counter++),
    'different ops': x => counter++ % 2 === 0 ? x.exp() : x.neg(),
    'creates a variable': x => tf.variable(x).neg(),
    'keeps a tensor': x => (state = tf.keep(x.add(state ?? 0))).clone(),
    'asynchronous': async x => x.neg(),
  };
  for (const [cause, fn] of Object.entries(REFUSED)) {
    it(`refuses a function that it cannot replay: ${cause}`, async () => {
      const variable = tf.variable(tf.scalar(5));
      const step = capture(x => (variable.assign(variable.add(1)), fn(x)));
      expect(() => step(tf.tensor1d([1, 2]))).toThrowError(new RegExp(`capture.*${cause}`));
      expect(await listOf(variable.mul(tf.ones([20])).mean())).toEqual([5]);
    });
  }

  it('lets gradients, other captures and other backends see the ops themselves', async () => {
    const square = capture(x => x.square());
    square(tf.tensor1d([1]));
    expect(await listOf(tf.grad(x => square(x).add(x))(tf.tensor1d([3])))).toEqual([7]);
    expect(await listOf(capture(x => square(square(x)))(tf.tensor1d([2])))).toEqual([16]);
    await tf.setBackend('cpu');
    expect(await listOf(square(tf.tensor1d([4])))).toEqual([16]);
    await tf.setBackend(BACKEND);
  });

  it('frees what it holds, and names bad calls', async () => {
    const x = random([40, 40]);
    await x.neg().data();
    const {numBytesInGPU, numTensors} = tf.memory();
    const step = capture(input => input.matMul(random([40, 40], 1)));
    step(x).dispose();
    expect(() => step(3)).toThrowError(/capture takes only tensors, but argument 0 is number/);
    step.dispose();
    expect(tf.memory()).toEqual(jasmine.objectContaining({numBytesInGPU, numTensors}));
    expect(() => step(x)).toThrowError(/disposed/);
  });
});

describeOnGpu('warmUp', {WEBGPU_CPU_FORWARD: true}, () => {
  it('compiles all that training needs, and leaves variables and slots as they were', async () => {
    const warmed = learner(tf.train.adam(0.03));
    const progress = [];
    await warmUp(() => warmed.step(random([5, 6]), random([5, 2])), {onProgress: share => progress.push(share)});
    expect([progress[0], progress.at(-1), progress.length > 2]).toEqual([0, 1, true]);
    assertValues(await train(warmed, 4), await train(learner(tf.train.adam(0.03)), 4), 1e-5);
  });

  it('leaves capture a plan that is ready, which gives way to a better one without a wait', async () => {
    const [x, depthwise, pointwise] = [random([1, 9, 5, 8]), random([3, 3, 8, 1]), random([1, 1, 8, 4])];
    let runs = 0;
    const block = input => (runs++, tf.conv2d(tf.depthwiseConv2d(input, depthwise, 1, 'same').relu6(), pointwise, 1, 'same').elu());
    await warmUp(() => block(x));
    const wanted = await tf.tidy(() => block(x)).data();
    const {runtime} = tf.backend().graph;
    const step = capture(block);
    const waits = [];
    const observer = pipeline => waits.push(!pipeline.isCompiled);
    runtime.pipelineObservers.add(observer);
    const dispatches = async () => (await countWork(async () => assertValues(await step(x).data(), wanted, 1e-5))).dispatches;
    expect(await dispatches()).toBe(2);
    runs = 0;
    while (await dispatches() > 1) await new Promise(resolve => setTimeout(resolve, 5));
    runtime.pipelineObservers.delete(observer);
    expect([runs, waits.includes(true)]).toEqual([0, false]);
    step.dispose();
  });

  it('leaves nothing to compile and no tensor behind, for a function that is asynchronous too', async () => {
    const x = random([3, 11]);
    const direct = () => x.sinh().atan().sum(1);
    const awaiting = async () => {
      const half = tf.tidy(() => x.cosh().asinh());
      await half.data();
      const result = tf.tidy(() => half.tan().max(0));
      half.dispose();
      return result;
    };
    const {numTensors} = tf.memory();
    await warmUp(direct);
    await warmUp(awaiting);
    expect(tf.memory().numTensors).toBe(numTensors);
    const work = await countWork(async () => {
      await tf.tidy(direct).data();
      await (await awaiting()).data();
    });
    expect(work.pipelinesCreated).toBe(0);
  });
});
