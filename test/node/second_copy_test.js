/** npm may nest a copy of tfjs-core, and libraries bundle one. It shares the engine, and has classes of its own. */
import * as tf from '@tensorflow/tfjs-core';
import * as layers from '@tensorflow/tfjs-layers';
import {accelerate, capture, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {newCopy} from '../support/second_copy.js';
import {listOf} from '../support/training.js';

function halveRate(optimizer) {
  if (optimizer.setLearningRate) optimizer.setLearningRate(optimizer.learningRate / 2);
  else optimizer.learningRate /= 2;
}

/** The weight and the count of steps after each of five steps, at rates that halve. */
async function descend(optimizer, weight, step) {
  const values = [];
  for (let i = 0; i < 5; i++) {
    await step();
    values.push(...await listOf(weight), optimizer.iterations);
    halveRate(optimizer);
  }
  return values;
}

describeOnGpu('with a second copy of tfjs-core', {WEBGPU_CPU_FORWARD: true}, () => {
  const LOOPS = {
    fit: (model, x, y) => model.fit(x, y, {verbose: 0}),
    trainOnBatch: (model, x, y) => model.trainOnBatch(x, y),
  };
  for (const [name, train] of Object.entries(LOOPS)) {
    it(`${name} replays, and follows the rate`, async () => {
      const copy = newCopy();
      const run = async (library, wrap) => {
        // Each copy of tfjs-layers counts names by itself.
        const layerName = wrap === accelerate ? 'accelerated' : 'plain';
        const dense = library.layers.dense({name: layerName, units: 1, inputShape: [1], useBias: false, kernelInitializer: 'zeros'});
        const model = library.sequential({layers: [dense]});
        const optimizer = copy.train.adam(1);
        model.compile({optimizer, loss: 'meanSquaredError'});
        const step = () => train(model, tf.ones([1, 1]), tf.fill([1, 1], 100));
        await step();
        wrap(model);
        return [await descend(optimizer, dense.weights[0].read(), step), whyEager(model)];
      };
      const [wanted] = await run(layers, () => undefined);
      const [got, reason] = await run(name === 'fit' ? copy : layers, accelerate);
      assertValues(got, wanted, 1e-5);
      expect(reason).toBeNull();
    });
  }

  const HISTORIES = {
    'is new': [true, () => undefined],
    'is new, after a warm-up': [true, (copy, step, captured) => captured && warmUp(step)],
    'has stepped': [false, (copy, step) => step()],
    'has stepped, and its TF.js was given to accelerate': [true, (copy, step) => (step(), accelerate(copy))],
  };
  for (const [history, [replays, prepare]] of Object.entries(HISTORIES)) {
    for (const kind of ['adam', 'sgd']) {
      it(`capture follows the rate and the count of ${kind} that ${history}`, async () => {
        let calls = 0;
        const run = async captured => {
          const copy = newCopy();
          const [optimizer, weight] = [copy.train[kind](0.25), tf.variable(tf.scalar(0))];
          const plain = () => (calls++, optimizer.minimize(() => weight.sub(100).square(), true, [weight]));
          await prepare(copy, plain, captured);
          const step = captured ? capture(plain) : plain;
          const first = await listOf(step());
          const {numTensors} = tf.memory();
          calls = 0;
          return [...first, ...await descend(optimizer, weight, () => step().dispose()), tf.memory().numTensors - numTensors];
        };
        const wanted = await run(false);
        assertValues(await run(true), wanted, 1e-5);
        expect([calls, 'iterations_' in {}]).toEqual([replays ? 0 : 5, false]);
      });
    }
  }

  it('capture still replays a step that computes gradients itself', async () => {
    const [a, b] = [tf.variable(tf.scalar(1)), tf.variable(tf.scalar(1))];
    const optimizer = tf.train.sgd(0.25);
    let calls = 0;
    const step = capture(() => {
      calls++;
      a.assign(a.sub(tf.variableGrads(() => a.square()).grads[a.name].mul(0.25)));
      optimizer.applyGradients(tf.variableGrads(() => b.square()).grads);
    });
    for (let i = 0; i < 4; i++) step();
    expect([await a.array(), await b.array(), optimizer.iterations, calls]).toEqual([1 / 16, 1 / 16, 4, 3]);
  });

  for (const target of ['the model', 'its TF.js']) {
    it(`warmUp and capture know the states of a recurrent layer, once ${target} was given to accelerate`, async () => {
      const copy = newCopy();
      const options = {units: 1, stateful: true, batchInputShape: [1, 1, 1], kernelInitializer: 'ones', recurrentInitializer: 'ones'};
      const [plain, model] = [0, 1].map(() => copy.sequential({layers: [copy.layers.simpleRNN({...options, activation: 'linear'})]}));
      accelerate(target === 'the model' ? model : copy);
      const x = tf.ones([1, 1, 1]);
      await warmUp(() => model.predict(x));
      const step = capture(input => model.predict(input));
      for (let i = 1; i < 4; i++) expect([await listOf(step(x)), await listOf(plain.predict(x))]).toEqual([[i], [i]]);
    });
  }
});
