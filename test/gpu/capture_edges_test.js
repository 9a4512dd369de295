import * as tf from '@tensorflow/tfjs-core';
import * as layers from '@tensorflow/tfjs-layers';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {assertValues, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {learner, listOf, OPTIMIZERS, train} from '../support/training.js';

const plain = fn => (...inputs) => tf.tidy(() => fn(...inputs));
const pause = () => new Promise(resolve => setTimeout(resolve, 50));

async function expectSameAsPlain(run) {
  assertValues(await run(capture), await run(plain), 1e-4);
}

function setRate(optimizer, rate) {
  if (optimizer.setLearningRate) optimizer.setLearningRate(rate);
  else optimizer.learningRate = rate;
}

/** Adds 1 to its output in place. */
function increment(output) {
  const program = {
    variableNames: [], outputShape: output.shape, workgroupSize: [1, 1, 1], dispatch: [output.size, 1, 1], dispatchLayout: {x: [0]},
    getUserCode: () => 'fn main(index: i32) { result[index] = result[index] + 1.0; }',
  };
  return tf.backend().runWebGPUProgram(program, [], null, null, output);
}

describeOnGpu('capture and its arguments', {WEBGPU_CPU_FORWARD: true}, () => {
  it('knows a variable that is passed as the variable that it is', () => expectSameAsPlain(async wrap => {
    const [weight, other] = [tf.variable(tf.scalar(0)), tf.variable(tf.scalar(1))];
    const optimizer = tf.train.sgd(0.1);
    const step = wrap(w => optimizer.minimize(() => w.add(weight).sub(10).square(), true, [weight, other]));
    const losses = [weight, weight, other, weight, tf.scalar(3)].map(w => step(w));
    return (await Promise.all([...losses, weight, other].map(listOf))).flat();
  }));

  it('reads an argument after its variable was assigned, and assigns to an argument', () => expectSameAsPlain(async wrap => {
    const [a, b] = [tf.variable(tf.tensor1d([1, 2])), tf.variable(tf.tensor1d([5, 6]))];
    const step = wrap(v => {
      a.assign(a.add(1));
      v.assign(v.mul(2));
      return v.neg();
    });
    return (await Promise.all([step(a), step(b), step(a), a, b].map(listOf))).flat();
  }));

  it('knows a tensor that is passed twice, as gradients do', () => expectSameAsPlain(async wrap => {
    const step = wrap((a, b) => tf.grad(x => x.mul(b))(a));
    const [x, y] = [tf.tensor1d([3]), tf.tensor1d([5])];
    return (await Promise.all([step(x, y), step(x, x), step(y, x)].map(listOf))).flat();
  }));

  it('takes arrays, objects and maps of tensors, and tells their forms apart', async () => {
    const step = capture(({x, past}, more) => tf.concat([...past.map(({key}) => key), x, ...more.values()]));
    const [a, b, c] = [1, 2, 3].map(value => tf.tensor1d([value]));
    const results = [
      step({x: a, past: [{key: b}]}, new Map()), step({past: [{key: a}], x: c}, new Map()), step({x: c, past: [{key: b}]}, new Map()),
      step({x: a, past: [{key: b}, {key: c}]}, new Map([['k', a]])),
    ];
    expect(await Promise.all(results.map(listOf))).toEqual([[2, 1], [1, 3], [2, 3], [2, 3, 1, 1]]);
    expect(() => step({x: a, past: [3]}, new Map())).toThrowError(/takes only tensors, but argument 0 holds a number/);
  });
});

describeOnGpu('capture and optimizers', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const [name, makeOptimizer] of Object.entries(OPTIMIZERS)) {
    it(`follows a new learning rate of ${name} at once, and records and compiles nothing`, async () => {
      const scheduled = async wrap => {
        const optimizer = makeOptimizer();
        const {variables, step} = learner(optimizer);
        let calls = 0;
        const model = {variables, step: wrap((x, y) => (calls++, step(x, y)))};
        const values = await train(model, 3);
        calls = 0;
        const {pipelinesCreated} = await countWork(async () => {
          for (const rate of [0.03, 0, 1e-3, 0.2]) {
            setRate(optimizer, rate);
            values.push(...await train(model, 2));
          }
        });
        return {values, calls, pipelinesCreated};
      };
      const captured = await scheduled(capture);
      assertValues(captured.values, (await scheduled(plain)).values, 1e-4);
      expect([captured.calls, captured.pipelinesCreated]).toEqual([0, 0]);
    });
  }

  it('follows other settings, and a rate that the function computes with', () => expectSameAsPlain(async wrap => {
    const optimizer = tf.train.adam(0.02);
    const {variables, step} = learner(optimizer);
    const model = {variables, step: wrap((x, y) => {
      for (const variable of variables) variable.assign(variable.mul(1 - optimizer.learningRate * 2));
      return step(x, y);
    })};
    const values = await train(model, 2);
    optimizer.learningRate = 0.1;
    values.push(...await train(model, 2));
    optimizer.beta1 = 0.5;
    return [...values, ...await train(model, 2)];
  }));

  for (const [name, decayAt] of Object.entries({
    'a cap': rate => Math.min(rate, 0.005), 'a floor': rate => Math.max(rate, 0.01), 'a threshold': rate => rate > 0.05 ? 0.1 : 0,
  })) {
    it(`follows a rate that the function puts through ${name}`, () => expectSameAsPlain(async wrap => {
      const optimizer = tf.train.adam(0.02);
      const {variables, step} = learner(optimizer);
      const model = {variables, step: wrap((x, y) => {
        for (const variable of variables) variable.assign(variable.sub(variable.mul(decayAt(optimizer.learningRate))));
        return step(x, y);
      })};
      const values = [];
      for (const rate of [0.02, 0.001, 0.1]) {
        optimizer.learningRate = rate;
        values.push(...await train(model, 2));
      }
      const {learningRate, applyGradients} = Object.getOwnPropertyDescriptors(optimizer);
      expect([learningRate, applyGradients]).toEqual([{value: 0.1, writable: true, enumerable: true, configurable: true}, undefined]);
      return values;
    }));
  }

  it('keeps the rates of two optimizers apart, though they start equal', () => expectSameAsPlain(async wrap => {
    const optimizers = [tf.train.adam(0.02), tf.train.rmsprop(0.02)];
    const [first, second] = optimizers.map(learner);
    const model = {variables: [...first.variables, ...second.variables], step: wrap((x, y) => first.step(x, y).add(second.step(x, y)))};
    const values = await train(model, 2);
    optimizers[1].learningRate = 0.001;
    return [...values, ...await train(model, 2)];
  }));

  it('follows trainable, and keeps a recording for each state', async () => {
    let calls;
    await expectSameAsPlain(async wrap => {
      const {variables, step} = learner(tf.train.sgd(0.1));
      const model = {variables, step: wrap((x, y) => (calls++, step(x, y)))};
      const values = [];
      for (let i = 0; i < 6; i++) {
        if (i === 2) calls = 0;
        variables[0].trainable = i % 2 === 0;
        values.push(...await train(model, 1));
      }
      expect(calls).toBe(wrap === capture ? 0 : 4);
      return values;
    });
  });

  it('refuses a schedule inside the function, which a replay would freeze', () => {
    const optimizer = tf.train.adam(0.02);
    const {step} = learner(optimizer);
    const scheduled = capture((x, y) => {
      optimizer.learningRate = 0.02 * 0.5 ** Math.floor(optimizer.iterations / 10000);
      return step(x, y);
    });
    expect(() => scheduled(random([5, 6]), random([5, 2]))).toThrowError(/capture.*iterations/);
    expect(optimizer.iterations).toBe(0);
  });

  const SETTERS = {
    'a rate that it has already': ['adam', /learningRate/, (step, optimizer) => (optimizer.learningRate = 0.02, step())],
    'a rate after the step': ['adam', /learningRate/, (step, optimizer) => (step(), optimizer.learningRate = 0.5, null)],
    'a rate by setLearningRate': ['sgd', /learningRate/, (step, optimizer) => (optimizer.setLearningRate(0.1), step())],
    'another setting': ['adam', /beta1/, (step, optimizer) => (optimizer.beta1 = 0.9, step())],
    'trainable': ['sgd', /trainable/, (step, optimizer, variable) => (step(), variable.trainable = false, null)],
    'trainable to what it is': ['sgd', /trainable/, (step, optimizer, variable) => (variable.trainable = true, step())],
  };
  for (const [name, [kind, cause, fn]] of Object.entries(SETTERS)) {
    it(`refuses a function that sets ${name}, and changes nothing`, async () => {
      const optimizer = OPTIMIZERS[kind]();
      const model = learner(optimizer);
      const captured = capture((x, y) => fn(() => model.step(x, y), optimizer, model.variables[0]));
      expect(() => captured(random([5, 6]), random([5, 2]))).toThrowError(new RegExp(`capture.*sets ${cause.source}`));
      assertValues(await train(model, 2), await train(learner(OPTIMIZERS[kind]()), 2), 1e-6);
    });
  }

  it('counts steps rightly through warm-ups, nested captures and overlapping warm-ups', async () => {
    const optimizer = tf.train.adam(0.02);
    const model = learner(optimizer);
    const [x, y] = [random([5, 6]), random([5, 2])];
    const step = capture(model.step);
    await warmUp(() => step(x, y));
    const counts = [optimizer.iterations];
    const slowly = async () => {
      for (let i = 0; i < 2; i++) await step(x, y).data();
    };
    await Promise.all([warmUp(slowly), warmUp(slowly), warmUp(() => step(x, y)), warmUp(() => warmUp(slowly))]);
    counts.push(optimizer.iterations);
    assertValues(await train({...model, step}, 3), await train(learner(tf.train.adam(0.02)), 3), 1e-5);
    const twice = capture((a, b) => [step(a, b), step(a, b)]);
    for (let i = 0; i < 2; i++) counts.push((twice(x, y), optimizer.iterations));
    expect(counts).toEqual([0, 0, 5, 7]);
  });

  it('looks at each of the engine\'s variables a fixed number of times', () => {
    const start = tf.scalar(0);
    const variables = Array.from({length: 300}, () => tf.variable(start));
    let looks = 0;
    const {state} = tf.engine();
    const registered = state.registeredVariables;
    state.registeredVariables = new Proxy(registered, {get: (target, name) => (looks++, target[name])});
    const step = capture(x => variables.forEach(variable => variable.assign(x)));
    step(start);
    const [toRecord, count] = [looks, Object.keys(registered).length];
    step(start);
    state.registeredVariables = registered;
    tf.dispose(variables);
    expect(toRecord).toBeLessThan(10 * count);
    expect(looks).toBe(toRecord);
  });
});

describeOnGpu('capture and the world outside', {WEBGPU_CPU_FORWARD: true}, () => {
  const USES = {
    'an op': (state, x) => state.add(x),
    'arithmetic on the host': (state, x) => state.mul(2).add(x),
    'a read': (state, x) => x.add(state.dataSync()[0]),
  };
  for (const [name, use] of Object.entries(USES)) {
    for (const isClone of [false, true]) {
      it(`records again when a ${isClone ? 'clone' : 'tensor'} that went into ${name} is replaced`, async () => {
        const first = tf.tensor1d([1]);
        let state = isClone ? first.clone() : tf.tensor1d([1]);
        let calls = 0;
        const x = tf.tensor1d([10]);
        const fn = input => (calls++, use(state, input.mul(first)));
        const step = capture(fn);
        for (const next of [2, 3]) {
          step(x);
          state.dispose();
          state = tf.tensor1d([next]);
          expect(await listOf(step(x))).toEqual(await listOf(fn(x)));
        }
        calls = 0;
        step(x);
        expect(calls).toBe(0);
        state.dispose();
        expect(() => step(x)).toThrowError(/disposed/);
      });
    }
  }

  it('records again when a variable that gave only its shape is replaced', () => expectSameAsPlain(async wrap => {
    let weights = tf.variable(tf.zeros([20]));
    const count = wrap(() => tf.sum(tf.onesLike(weights)));
    const before = await listOf(count());
    weights.dispose();
    weights = tf.variable(tf.zeros([30]));
    return [...before, ...await listOf(count())];
  }));

  for (const kind of ['sgd', 'adam']) {
    it(`records again when ${kind} is disposed and replaced`, () => expectSameAsPlain(async wrap => {
      const weight = tf.variable(tf.scalar(0));
      let optimizer;
      const step = wrap(() => void optimizer.minimize(() => weight.sub(100).square(), false, [weight]));
      for (const rate of [0.1, 0.05]) {
        optimizer = tf.train[kind](rate);
        step();
        step();
        optimizer.dispose();
      }
      return listOf(weight);
    }));
  }

  it('takes a Sequential that has not run yet, and then its replacement', () => expectSameAsPlain(async wrap => {
    let model;
    const predict = wrap(x => model.predict(x));
    const results = [];
    for (const value of [2, 3]) {
      const kernelInitializer = layers.initializers.constant({value});
      model = layers.sequential({layers: [layers.layers.dense({units: 1, inputShape: [1], kernelInitializer})]});
      results.push(...await listOf(predict(tf.ones([1, 1]))));
      model.dispose();
    }
    return results;
  }));

  it('does not record again when variables get new values, by a replay or from elsewhere', async () => {
    const unrelated = tf.tidy(() => tf.variable(tf.scalar(1)));
    const {variables, step} = learner(tf.train.adam(0.02));
    let calls = 0;
    const model = {variables, step: capture((x, y) => (calls++, step(x, y)))};
    await train(model, 2);
    unrelated.assign(tf.scalar(2));
    await train(model, 2);
    expect(calls).toBe(3);
  });

  const ASYNCHRONOUS = {
    'trainOnBatch on its inputs': model => (x, y) => model.trainOnBatch(x, y),
    'trainOnBatch on other tensors': (model, x, y) => () => model.trainOnBatch(x, y),
    'fit': (model, x, y) => () => model.fit(x, y, {verbose: 0}),
    'an async function': (model, x, y) => async () => (await pause(), model.trainOnBatch(x, y)),
    'a step after a read': (model, x, y) => () => model.predict(x).data().then(() => model.trainOnBatch(x, y)),
  };
  for (const [name, makeFunction] of Object.entries(ASYNCHRONOUS)) {
    it(`changes nothing when it refuses ${name}, and leaves the caller's own work alone`, async () => {
      const model = layers.sequential({layers: [layers.layers.dense({units: 2, inputShape: [6]})]});
      model.compile({optimizer: 'sgd', loss: 'meanSquaredError'});
      const [x, y] = [random([5, 6]), random([5, 2])];
      const before = await listOf(model.getWeights()[0]);
      const own = tf.variable(tf.scalar(1));
      expect(() => capture(makeFunction(model, x, y))(x, y)).toThrowError(/capture.*asynchronous/);
      for (let i = 0; i < 30; i++) await own.assign(own.add(1));
      await x.neg().data();
      await pause();
      await pause();
      expect([await listOf(model.getWeights()[0]), model.optimizer.iterations, await listOf(own)]).toEqual([before, 0, [31]]);
    });
  }

  it('undoes a custom program\'s output, in a refusal and in a warm-up', async () => {
    const [counter, variable] = [tf.tensor1d([1, 2]), tf.variable(tf.tensor1d([3, 4]))];
    expect(() => capture(x => (increment(counter), x.neg()))(tf.scalar(1))).toThrowError(/capture.*overwrites a tensor from outside/);
    expect(() => capture(x => void increment(x))(counter)).toThrowError(/capture.*overwrites an input/);
    await warmUp(() => void [counter, variable].forEach(increment));
    expect([await listOf(counter), await listOf(variable)]).toEqual([[1, 2], [3, 4]]);
  });

  it('sees a tensor that a custom program overwrote between calls', async () => {
    const counter = tf.tensor1d([1, 2]);
    const step = capture(x => x.add(counter));
    step(tf.scalar(10));
    increment(counter);
    expect(await listOf(step(tf.scalar(10)))).toEqual([12, 13]);
  });

  it('updates a variable that is a custom program\'s output, and not what it was made from', async () => {
    const start = tf.tensor1d([1, 2]);
    const [first, second] = [tf.variable(start), tf.variable(start)];
    const copy = first.clone();
    increment(increment(first));
    expect(await Promise.all([first, second, copy, start].map(listOf))).toEqual([[3, 4], [1, 2], [1, 2], [1, 2]]);
  });

  const inKernel = work => x => tf.engine().runKernelFunc({forwardFunc: () => work(x), inputs: {x}});
  for (const [where, update] of Object.entries({'by itself': increment, 'in a kernel': inKernel(increment)})) {
    it(`leaves the clones, reshapes and variables of an output alone, ${where}`, async () => {
      const count = () => [tf.memory().numTensors, tf.memory().numDataBuffers, tf.backend().numDataIds()];
      const before = count();
      const output = tf.tensor1d([1, 2]);
      const others = [output.clone(), output.reshape([2, 1]), tf.variable(output)];
      const step = capture(x => x.add(output));
      tf.tidy(() => void step(output.neg()));
      await warmUp(() => void update(others[0]));
      tf.tidy(() => void [update(output), update(output), update(others[2])]);
      const all = [output, ...others, tf.tidy(() => step(tf.zeros([2])))];
      expect(await Promise.all(all.map(listOf))).toEqual([[3, 4], [1, 2], [1, 2], [2, 3], [3, 4]]);
      tf.dispose(all);
      expect(count()).toEqual(before);
    });
  }

  it('updates an output that a kernel has counted or described, and refuses if that would change a clone', async () => {
    const counted = inKernel(x => (tf.backend().incRef(x.dataId), tf.engine().makeTensorFromTensorInfo(increment(x))));
    const described = ({dataId, shape, dtype, size}) => increment({dataId, shape, dtype, size});
    const output = tf.tensor1d([1, 2]);
    counted(output).dispose();
    described(output);
    const copy = output.clone();
    for (const update of [described, counted]) expect(() => update(output)).toThrowError(/shares its data/);
    expect([await listOf(output), await listOf(copy)]).toEqual([[3, 4], [3, 4]]);
  });

  it('returns maps, sets and instances of classes whole, replayed or not', async () => {
    class Box {
      constructor(tensor) {
        this.tensor = tensor;
        this.self = this;
      }
      get first() {
        return this.tensor;
      }
    }
    const made = new Date(0);
    const step = capture(x => ({map: new Map([['y', x.add(1)]]), set: new Set([x.add(2)]), box: new Box(x.add(3)), made, big: 1n}));
    const check = async ({map, set, box, ...rest}) => {
      expect(await Promise.all([map.get('y'), ...set, box.self.first].map(listOf))).toEqual([[2], [3], [4]]);
      expect([box instanceof Box, rest]).toEqual([true, {made, big: 1n}]);
    };
    await check(step(tf.tensor1d([1])));
    await check(capture(x => step(x))(tf.tensor1d([1])));
    await tf.setBackend('cpu');
    await check(step(tf.tensor1d([1])));
    await tf.setBackend(BACKEND);
  });
});
