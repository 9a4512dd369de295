import * as tf from '@tensorflow/tfjs-core';
import * as tfl from '@tensorflow/tfjs-layers';
import {accelerate, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf} from '../support/replays.js';

const {layers, regularizers} = tfl;

const stack = (...list) => tfl.sequential({layers: list});
const hidden = more => layers.dense({units: 4, inputShape: [3], activation: 'tanh', ...more});
const classifier = (...list) => stack(...list.length > 0 ? list : [hidden()], layers.dense({units: 2, activation: 'softmax'}));

function functional() {
  const input = tfl.input({shape: [3]});
  return tfl.model({inputs: input, outputs: layers.dense({units: 2, activation: 'softmax'}).apply(hidden().apply(input))});
}

function compiled(model, more) {
  model.compile({optimizer: tf.train.adam(0.05), loss: 'categoricalCrossentropy', metrics: ['accuracy'], ...more});
  return model;
}

const CLASSES = [0, 1, 1, 0, 1, 0, 0, 0, 1, 0];
const labels = () => tf.cast(tf.oneHot(CLASSES, 2), 'float32');
const features = () => random([10, 3]);

/** Ten samples in batches of four leave a short last batch. */
async function fit(model, more, x = features(), y = labels()) {
  return (await model.fit(x, y, {epochs: 3, batchSize: 4, shuffle: false, verbose: 0, ...more})).history;
}

function batches() {
  return {
    iterator() {
      const starts = [0, 4, 8];
      const part = (tensor, start) => tf.slice(tensor, start, Math.min(4, 10 - start));
      const batchAt = start => tf.tidy(() => ({xs: part(features(), start), ys: part(labels(), start)}));
      return {next: () => starts.length === 0 ? {done: true, value: null} : {done: false, value: batchAt(starts.shift())}};
    },
  };
}

async function steps(model, count, x = features(), y = labels()) {
  const losses = [];
  while (losses.length < count) losses.push(await model.trainOnBatch(x, y));
  return losses;
}

/** Shuffling draws from Math.random, which this makes the same for both models. */
async function withFixedRandomness(work) {
  const {random: original} = Math;
  let state = 1;
  Math.random = () => (state = state * 48271 % 2147483647) / 2147483647;
  try {
    return await work();
  } finally {
    Math.random = original;
  }
}

/** Runs `train` on a plain model and on an accelerated twin. Their results, weights and step counts must agree. */
async function expectSameTraining(make, train, {options, reason = null} = {}) {
  const [plain, model] = [make(), make()];
  // Setting weights applies constraints, so both models go through it.
  const weights = plain.getWeights().map(weight => tf.clone(weight));
  for (const each of [plain, model]) each.setWeights(weights);
  accelerate(model, options);
  const outcomes = [];
  for (const each of [plain, model]) {
    const results = await withFixedRandomness(() => train(each));
    outcomes.push({results, weights: await contentsOf(each.getWeights()), steps: each.optimizer.iterations});
  }
  // Each model's outputs have names of their own.
  const [wanted, got] = outcomes.map(outcome => JSON.parse(JSON.stringify(outcome).replace(/dense_Dense\d+/g, 'output')));
  expectSameContents(got, wanted);
  expect(whyEager(model)).toEqual(reason);
}

describeOnGpu('accelerate, in training', {WEBGPU_CPU_FORWARD: true}, () => {
  const FITS = {
    'a short last batch': () => ({}),
    'shuffling': () => ({shuffle: true}),
    'validation data': () => ({validationData: [tf.neg(features()), labels()]}),
    'a validation split': () => ({validationSplit: 0.2}),
    'class weights': () => ({classWeight: {0: 0.3, 1: 2.5}}),
  };
  for (const [name, settings] of Object.entries(FITS)) {
    it(`fits with ${name}`, () => expectSameTraining(classifier, model => fit(compiled(model), settings())));
  }

  const MODELS = {
    'regularizers': () => classifier(hidden({kernelRegularizer: regularizers.l1l2({l1: 0.1, l2: 0.2}), biasRegularizer: 'l1l2'})),
    'constraints': () => classifier(hidden({kernelConstraint: 'nonNeg', biasConstraint: tfl.constraints.maxNorm({maxValue: 0.01})})),
    'batch norm': () => classifier(hidden(), layers.batchNormalization({momentum: 0.5})),
    'a frozen layer': () => classifier(hidden({trainable: false})),
    'a model inside it': () => classifier(stack(hidden())),
  };
  for (const [name, make] of Object.entries(MODELS)) {
    it(`fits a model with ${name}`, () => expectSameTraining(make, model => fit(compiled(model), {validationSplit: 0.2})));
  }

  for (const optimizer of ['sgd', 'momentum', 'rmsprop', 'adagrad', 'adadelta', 'adamax']) {
    it(`steps with ${optimizer}`, () => expectSameTraining(
        classifier, model => steps(compiled(model, {optimizer: tf.train[optimizer](0.05, ...optimizer === 'momentum' ? [0.9] : [])}), 4)));
  }

  it('fits several inputs and outputs', () => expectSameTraining(() => {
    const [a, b] = [tfl.input({shape: [3]}), tfl.input({shape: [3]})];
    const joined = layers.add().apply([hidden().apply(a), hidden().apply(b)]);
    const head = (name, activation) => layers.dense({units: 2, name, activation}).apply(joined);
    return tfl.model({inputs: [a, b], outputs: [head('kind', 'softmax'), head('size', 'linear')]});
  }, model => fit(
      compiled(model, {loss: {kind: 'categoricalCrossentropy', size: 'meanSquaredError'}}),
      {classWeight: [{0: 2, 1: 1}, null], validationSplit: 0.2}, [features(), tf.neg(features())], [labels(), random([10, 2])])));

  it('fits an embedding and a stateful RNN to sparse labels', () => expectSameTraining(
      () => classifier(layers.embedding({inputDim: 5, outputDim: 2, batchInputShape: [2, 2]}),
          layers.simpleRNN({units: 2, stateful: true, recurrentInitializer: 'glorotUniform'})),
      model => steps(compiled(model, {loss: 'sparseCategoricalCrossentropy'}), 4, tf.tensor([[0, 4], [4, 2]]), tf.tensor([1, 0]))));

  it('fits and evaluates datasets', () => expectSameTraining(classifier, async model => {
    const {history} = await compiled(model).fitDataset(
        batches(), {epochs: 3, verbose: 0, validationData: batches(), classWeight: {0: 0.3, 1: 2.5}});
    return [history, await contentsOf(await model.evaluateDataset(batches()))];
  }));

  it('evaluates with the weights of the moment', () => expectSameTraining(classifier, async model => {
    const results = [];
    compiled(model);
    for (let i = 0; i < 3; i++) results.push(await steps(model, 1), await contentsOf(model.evaluate(features(), labels(), {batchSize: 4})));
    return results;
  }));

  it('follows callbacks that change the learning rate', async () => {
    const CHANGES = {adam: (optimizer, rate) => optimizer.learningRate = rate, sgd: (optimizer, rate) => optimizer.setLearningRate(rate)};
    for (const [name, change] of Object.entries(CHANGES)) {
      await expectSameTraining(classifier, model => {
        let step = 0;
        const onBatchBegin = () => change(model.optimizer, 0.2 / ++step);
        return fit(compiled(model, {optimizer: tf.train[name](0.01)}), {callbacks: {onBatchBegin}});
      });
    }
  });

  it('stops early', async () => {
    await expectSameTraining(classifier, async model => {
      const callbacks = tfl.callbacks.earlyStopping({monitor: 'loss', minDelta: 9, patience: 2});
      const history = await fit(compiled(model), {epochs: 9, callbacks});
      expect(history.loss.length).toBe(3);
      return history;
    });
    await expectSameTraining(classifier, async model => {
      await fit(compiled(model), {callbacks: {onBatchEnd: () => model.stopTraining = model.optimizer.iterations === 5}});
      expect(model.optimizer.iterations).toBe(5);
    });
  });

  for (const [name, make] of Object.entries({sequential: classifier, functional})) {
    it(`follows a ${name} model through freezing, compiling and a new optimizer`, () => expectSameTraining(make, async model => {
      const results = [await steps(compiled(model), 3)];
      model.layers.at(-2).trainable = false;
      results.push(await steps(model, 3));
      results.push(await steps(compiled(model, {loss: 'meanSquaredError', metrics: []}), 3));
      model.layers.at(-2).trainable = true;
      results.push(await steps(compiled(model), 3));
      model.optimizer = tf.train.sgd(0.5);
      return [results, await steps(model, 3)];
    }));
  }

  it('trains two models that share a part, which one of them freezes', async () => {
    const critics = new Map();
    await expectSameTraining(() => {
      const critic = classifier();
      const whole = stack(layers.dense({units: 3, inputShape: [3]}), critic);
      critics.set(whole, critic);
      return whole;
    }, async whole => {
      const critic = compiled(critics.get(whole));
      if (whyEager(whole) !== 'it was not given to accelerate') accelerate(critic);
      critic.trainable = false;
      compiled(whole);
      const results = [];
      for (let i = 0; i < 4; i++) {
        critic.trainable = true;
        results.push(await steps(critic, 1));
        critic.trainable = false;
        results.push(await steps(whole, 1));
      }
      return results;
    });
  });

  it('saves, loads and resumes with the optimizer', async () => {
    const [plain, model] = [classifier(), classifier()];
    model.setWeights(plain.getWeights());
    const wanted = await steps(compiled(plain), 7);
    const got = await steps(compiled(accelerate(model)), 4);
    let saved;
    await model.save(tf.io.withSaveHandler(artifacts => saved = artifacts), {includeOptimizer: true});
    const resumed = accelerate(await tfl.loadLayersModel(tf.io.fromMemory(saved)));
    expectSameContents([...got, ...await steps(resumed, 3)], wanted);
    expectSameContents(await contentsOf(resumed.getWeights()), await contentsOf(plain.getWeights()));
    expect([whyEager(resumed), resumed.optimizer.iterations]).toEqual([null, 7]);
  });

  it('goes on from restored weights of the optimizer', () => expectSameTraining(classifier, async model => {
    await steps(compiled(model), 3);
    const state = (await model.optimizer.getWeights()).map(({name, tensor}) => ({name, tensor: tf.clone(tensor)}));
    await steps(model, 2);
    await model.optimizer.setWeights(state);
    return steps(model, 3);
  }));

  it('calls no kernel in a step', async () => {
    const [x, y] = [features(), labels()];
    const model = compiled(accelerate(classifier()), {loss: tf.losses.huberLoss});
    await steps(model, 2, x, y);
    expect(await kernelsOf(() => steps(model, 2, x, y))).toEqual([]);
  });

  it('holds as many tensors as a plain model', async () => {
    const [x, y] = [features(), labels()];
    const countsFor = async wrap => {
      const before = tf.memory().numTensors;
      const model = compiled(wrap(classifier()), {optimizer: 'adam'});
      const counts = [];
      for (const work of [() => steps(model, 3, x, y), () => fit(model, {validationData: [x, y]}, x, y), () => model.dispose()]) {
        await work();
        counts.push(tf.memory().numTensors - before);
      }
      return counts;
    };
    expect(await countsFor(accelerate)).toEqual(await countsFor(model => model));
  });

  it('reads the loss and the metrics of trainOnBatch in one trip', async () => {
    const model = compiled(accelerate(classifier()), {metrics: ['accuracy', 'mse']});
    await steps(model, 2);
    const read = spyOn(tf.backend().graph.runtime, 'read').and.callThrough();
    expect((await steps(model, 1))[0].length).toBe(3);
    expect(read).toHaveBeenCalledTimes(1);
  });

  it('keeps replaying while a model inside it is fitted and evaluated by itself', async () => {
    const part = compiled(functional());
    const whole = compiled(accelerate(stack(part)));
    const reasons = [];
    while (reasons.length < 4) {
      await fit(part, {epochs: 1, batchSize: 8, validationSplit: 0.2});
      await steps(whole, 1);
      reasons.push(whyEager(whole));
    }
    const record = spyOn(tf.backend().graph.plans, 'planFor').and.callThrough();
    await fit(part, {epochs: 1, batchSize: 8, validationSplit: 0.2});
    await steps(whole, 1);
    expect(reasons.slice(1)).toEqual([null, null, null]);
    expect(record.calls.allArgs().filter(([, level]) => level === 'replayed')).toEqual([]);
  });

  it('waits for the GPU now and then in a fit whose callbacks do not', async () => {
    const {runtime} = tf.backend().graph;
    const finished = runtime.finished.bind(runtime);
    let [begun, done, furthestAhead] = [0, 0, 0];
    spyOn(runtime, 'finished').and.callFake((upTo = begun) => finished().then(() => void (done = upTo)));
    const onBatchBegin = () => furthestAhead = Math.max(furthestAhead, begun++ - done);
    await fit(compiled(accelerate(classifier())), {epochs: 14, callbacks: {onBatchBegin}});
    expect(begun).toBe(42);
    expect(furthestAhead).toBeLessThanOrEqual(16);
  });

  it('replays before another task has run', async () => {
    const model = compiled(accelerate(classifier(hidden({units: 7, activation: 'softsign'}))));
    const reasons = [];
    await fit(model, {epochs: 1, batchSize: 2, callbacks: {onBatchBegin: () => void reasons.push(whyEager(model))}});
    expect(reasons.slice(2)).toEqual([null, null, null]);
  });

  it('replays the first step after warmUp, which leaves the weights alone', () => expectSameTraining(classifier, async model => {
    compiled(model);
    if (whyEager(model) !== 'it was not given to accelerate') await warmUp(() => model.trainOnBatch(features(), labels()));
    return steps(model, 1);
  }));

  it('trains on another backend and comes back', () => expectSameTraining(classifier, async model => {
    const results = [await steps(compiled(model), 3)];
    await tf.setBackend('cpu');
    results.push(await steps(model, 1));
    await tf.setBackend(BACKEND);
    return [results, await steps(model, 3)];
  }));

  it('throws the errors of a plain model, and trains on', () => expectSameTraining(
      () => classifier(layers.embedding({inputDim: 5, outputDim: 2, inputLength: 1}), layers.flatten()), async model => {
        const y = tf.tensor([[0, 1]]);
        const results = [await steps(compiled(model), 3, tf.tensor([[4]]), y)];
        await expectAsync(model.trainOnBatch(tf.tensor([[5]]), y)).toBeRejectedWithError(/index/);
        await expectAsync(model.trainOnBatch(tf.tensor([[4, 1]]), y)).toBeRejectedWithError(/expected a batch of elements/);
        return [results, await steps(model, 1, tf.tensor([[3]]), y)];
      }));

  describe('with code of the application', () => {
    // Each gets a function whose value changes between steps.
    const CUSTOM = {
      'a loss': [/function as a loss/, (model, scale) => compiled(model, {loss: (y, p) => tf.mul(tf.squaredDifference(y, p), scale())})],
      'a metric': [/or a metric/, (model, scale) => compiled(model, {metrics: [(y, p) => tf.mul(p, scale())]})],
      'an added loss': [/added loss/, (model, scale) =>
        compiled(model).layers[0].addLoss(() => tf.mul(tf.sum(model.weights[0].read()), scale()))],
      'an optimizer under the name of its parent': [/custom optimizer/, (model, scale) => {
        class Scaled extends tf.SGDOptimizer {
          static className = 'SGD';
          applyGradients(grads) {
            super.applyGradients(grads.map(({name, tensor}) => ({name, tensor: tf.mul(tensor, scale())})));
          }
        }
        compiled(model, {optimizer: new Scaled(0.1)});
      }],
      'a patched optimizer': [/custom optimizer/, (model, scale) => {
        const {optimizer} = compiled(model, {optimizer: tf.train.sgd(0.1)});
        const apply = optimizer.applyGradients.bind(optimizer);
        optimizer.applyGradients = grads => apply(grads.map(({name, tensor}) => ({name, tensor: tf.mul(tensor, scale())})));
      }],
    };
    for (const [name, [reason, setUp]] of Object.entries(CUSTOM)) {
      it(`runs ${name} eagerly, unless replays are allowed`, async () => {
        const train = growth => async model => {
          let scale = 1;
          setUp(model, () => scale);
          const results = [];
          for (; results.length < 4; scale += growth) results.push(await steps(model, 1));
          return results;
        };
        await expectSameTraining(classifier, train(1), {reason: jasmine.stringMatching(reason)});
        await expectSameTraining(classifier, train(0), {options: {replayCustomCode: true}});
      });
    }

    it('does not take the regularizer of a wrapped layer for an added loss', () => expectSameTraining(
        () => classifier(
            layers.repeatVector({n: 2, inputShape: [3]}),
            layers.timeDistributed({layer: layers.dense({units: 4, kernelRegularizer: 'l1l2'})}), layers.flatten()),
        model => steps(compiled(model), 4)));

    it('sees a loss that is added later', () => expectSameTraining(classifier, async model => {
      await steps(compiled(model), 3);
      model.layers[0].addLoss(() => tf.sum(model.weights[0].read()));
      return steps(model, 2);
    }, {reason: jasmine.stringMatching(/added loss/)}));

    it('runs a loss that reads a tensor eagerly, with no step taken twice', () => expectSameTraining(
        classifier, model => steps(compiled(model, {loss: (y, p) => tf.mul(tf.squaredDifference(y, p), p.dataSync()[0])}), 4),
        {options: {replayCustomCode: true}, reason: jasmine.stringMatching(/read/)}));
  });
});
