import * as tf from '@tensorflow/tfjs-core';
import * as tfl from '@tensorflow/tfjs-layers';
import {accelerate, capture, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {inspectLayers} from '../../src/capture/accelerate/layers';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const {layers} = tfl;

/** A plain model, and an accelerated one with the same weights. */
function twins(make, options) {
  const [plain, model] = [make(), make()];
  model.setWeights(plain.getWeights());
  return [plain, accelerate(model, options)];
}

async function expectSame([plain, model], call) {
  expectSameContents(await contentsOf(call(model)), await contentsOf(call(plain)));
}

const stack = (...list) => tfl.sequential({layers: list});
const dense = () => stack(layers.dense({units: 4, inputShape: [3], activation: 'tanh'}), layers.dropout({rate: 0.5}),
    layers.batchNormalization(), layers.dense({units: 2, activation: 'softmax'}));

function functional() {
  const [a, b] = [tfl.input({shape: [3]}), tfl.input({shape: [3]})];
  const joined = layers.add().apply([layers.dense({units: 4}).apply(a), layers.dense({units: 4}).apply(b)]);
  return tfl.model({inputs: [a, b], outputs: [joined, layers.reLU().apply(joined)]});
}

function nested() {
  const input = tfl.input({shape: [3]});
  const shared = stack(layers.dense({units: 3, inputShape: [3]}));
  return tfl.model({inputs: input, outputs: shared.apply(shared.apply(input))});
}

const recurrent = {units: 2, stateful: true, recurrentInitializer: 'glorotUniform'};
const STATEFUL = {
  'an LSTM': [[2, 2, 5], () => stack(layers.lstm({...recurrent, batchInputShape: [2, 2, 5]}))],
  'a bidirectional RNN': [[2, 2, 5], () => stack(
      layers.inputLayer({batchInputShape: [2, 2, 5]}), layers.bidirectional({layer: layers.simpleRNN(recurrent)}))],
  'a ConvLSTM2D': [[1, 1, 3, 3, 2], () => stack(
      layers.convLstm2d({...recurrent, filters: 1, kernelSize: 1, batchInputShape: [1, 1, 3, 3, 2]}))],
};
const recurrentLayersOf = model => model.layers.flatMap(layer => layer.forwardLayer ? [layer.forwardLayer, layer.backwardLayer] : layer)
    .filter(layer => layer.stateful);
const reset = model => recurrentLayersOf(model).forEach(layer => layer.resetStates());
const simpleRnn = () => stack(layers.simpleRNN({...recurrent, batchInputShape: [2, 2, 5]}));

describeOnGpu('accelerate, of a LayersModel', {WEBGPU_CPU_FORWARD: true}, () => {
  const CALLS = {
    'predict': [dense, (model, x) => model.predict(x)],
    'predict in three batches': [dense, (model, x) => model.predict(x, {batchSize: 8})],
    'predictOnBatch': [dense, (model, x) => model.predictOnBatch(x)],
    'execute': [dense, (model, x) => model.execute(x, model.layers[0].output.name)],
    'several inputs and outputs': [functional, (model, x, y) => model.predict([x, y])],
    'a model inside a model': [nested, (model, x) => model.predict(x)],
    'execute with names': [functional, (model, x, y) =>
      model.execute({[model.inputs[1].name]: y, [model.inputs[0].name]: x}, [model.outputs[1].name])],
  };
  for (const [name, [make, call]] of Object.entries(CALLS)) {
    it(`replays ${name}`, async () => {
      const both = twins(make);
      const [x, y] = [random([20, 3]), random([20, 3]).neg()];
      expect(await settle(both[1], () => call(both[1], y, x))).toBeNull();
      expect(await kernelsOf(() => call(both[1], x, y))).toEqual([]);
      await expectSame(both, each => call(each, x, y));
    });
  }

  it('replays a long prediction in parts', async () => {
    const both = twins(functional);
    const inputs = [random([50, 3]), random([50, 3]).neg()];
    const call = model => model.predict(inputs, {batchSize: 2});
    expect(await settle(both[1], () => call(both[1]))).toBeNull();
    expect(new Set(await kernelsOf(() => call(both[1])))).toEqual(new Set(['Slice', 'Concat']));
    await expectSame(both, call);
  });

  it('sees new weights, training, changed layers and added layers', async () => {
    const both = twins(dense);
    const x = random([20, 3]);
    const changes = [
      model => model.setWeights(model.getWeights().map(weight => weight.abs().add(0.5))),
      model => model.layers[3].activation = layers.activation({activation: 'linear'}).activation,
      async model => {
        model.layers[1].rate = 0;
        model.compile({optimizer: 'sgd', loss: 'meanSquaredError'});
        await model.trainOnBatch(x, tf.ones([20, 2]));
      },
      model => model.layers[0].activation = model.layers[3].activation,
      model => model.add(layers.rescaling({scale: 3, offset: 1})),
    ];
    for (const change of changes) {
      expect(await settle(both[1], () => both[1].predict(x))).toBeNull();
      for (const model of both) await change(model);
      await expectSame(both, model => model.predict(x));
    }
    expect(await settle(both[1], () => both[1].predict(x))).toBeNull();
  });

  it('does not freeze weights that are on another backend when it records', async () => {
    const both = twins(dense);
    const x = random([20, 3]);
    both[1].predict(x);
    await tf.setBackend('cpu');
    both[1].setWeights(both[0].getWeights().map(weight => tf.tensor(weight.dataSync(), weight.shape)));
    await tf.setBackend(BACKEND);
    expect(await settle(both[1], () => both[1].predict(x))).toBeNull();
    for (const model of both) model.setWeights(model.getWeights().map(weight => weight.abs()));
    await expectSame(both, model => model.predict(x));
  });

  it('runs its ops while they are tuned, and records them anew', async () => {
    const both = twins(() => stack(layers.dense({units: 5, inputShape: [7], useBias: false})));
    const x = random([3, 7]);
    expect(await settle(both[1], () => both[1].predict(x))).toBeNull();
    const {choices} = tf.backend().graph.runtime;
    const tuned = choices.winners.size;
    await warmUp(() => both[1].predict(x), {tune: true});
    expect(choices.winners.size).toBe(tuned + 1);
    await expectSame(both, model => model.predict(x));
    expect(whyEager(both[1])).toBeNull();
  });

  it('throws for a token that is out of range, a bad batch size and a disposed model', async () => {
    const both = twins(() => stack(layers.embedding({inputDim: 5, outputDim: 8, inputLength: 3})));
    const [, model] = both;
    const tokens = last => tf.tensor2d([[0, 4, last]], [1, 3], 'int32');
    expect(await settle(model, () => model.predict(tokens(1)))).toBeNull();
    for (const each of [...both, model]) {
      expect(() => each.predict(tokens(5)).dataSync()).toThrowError(/index value 5/);
      expect(() => each.predict(tokens(1), {batchSize: 0})).toThrowError(/batchSize/);
    }
    await expectSame(both, each => each.predict(tokens(2)));
    expect(whyEager(model)).toBeNull();
    for (const each of both) {
      each.dispose();
      expect(() => each.predict(tokens(1))).toThrowError(/disposed/);
    }
  });

  it('runs a custom layer each time, unless it is told that it may replay it, and then watches its fields', async () => {
    let outside = 1;
    class Gain extends layers.Layer {
      static className = 'Gain';
      gain = 1;
      call([x]) {
        return x.mul(this.gain * outside);
      }
    }
    const model = accelerate(stack(layers.inputLayer({inputShape: [20]}), new Gain({name: 'gain'})));
    const first = async () => (await model.predict(tf.ones([1, 20])).data())[0];
    for (outside = 1; outside < 5; outside++) expect(await first()).toBe(outside);
    expect(whyEager(model)).toMatch(/custom layer gain/);
    accelerate(model, {replayCustomCode: true});
    expect(await settle(model, () => model.predict(tf.ones([1, 20])))).toBeNull();
    model.layers.at(-1).gain = 2;
    expect(await first()).toBe(10);
  });

  it('takes a subclass for custom code, even under the name of its parent', async () => {
    let outside = 1;
    class LoudReLU extends layers.reLU().constructor {
      static className = 'ReLU';
      call(inputs) {
        return super.call(inputs).mul(outside);
      }
    }
    const model = accelerate(stack(new LoudReLU({name: 'loud', inputShape: [20]})));
    expect(await settle(model, () => model.predict(tf.ones([1, 20])))).toMatch(/custom layer loud/);
    outside = 2;
    expect((await model.predict(tf.ones([1, 20])).data())[0]).toBe(2);
  });

  it('takes an unrelated class for custom code, even under a built-in name', async () => {
    class Rescaling extends layers.Layer {
      static className = 'Rescaling';
      call([x]) {
        return x.neg();
      }
    }
    const model = accelerate(stack(layers.inputLayer({inputShape: [20]}), new Rescaling({name: 'own'})));
    expect(await settle(model, () => model.predict(tf.ones([1, 20])))).toMatch(/custom layer own/);
  });

  it('knows every layer of tfjs-layers but the one that counts its calls', async () => {
    const classes = [...new Set(Object.values(tf.serialization.SerializationMap.getMap().classNameMap).map(([Class]) => Class))]
        .filter(Class => Class.prototype instanceof layers.Layer && !(Class.prototype instanceof tfl.LayersModel));
    const isCustom = Class => inspectLayers({layers: [Object.create(Class.prototype, {weights: {value: []}})]}).customCode !== null;
    expect(classes.length).toBeGreaterThan(50);
    expect(classes.filter(isCustom).map(({className}) => className)).toEqual(['RandomWidth']);
  });

  it('reaches the Sequential and functional models of a class', async () => {
    class LayersModel extends tfl.LayersModel {}
    class Sequential extends tfl.Sequential {}
    accelerate({LayersModel, Sequential});
    const input = tfl.input({shape: [3]});
    const models = [
      new LayersModel({inputs: input, outputs: layers.dense({units: 2}).apply(input)}),
      new Sequential({layers: [layers.dense({units: 2, inputShape: [3]})]}),
    ];
    for (const model of models) expect(await settle(model, () => model.predict(random([20, 3])))).toBeNull();
  });

  for (const [name, [shape, make]] of Object.entries(STATEFUL)) {
    it(`passes on the states of ${name}, through resets, and leaks none`, async () => {
      const both = twins(make);
      const x = random(shape);
      const step = () => expectSame(both, model => model.predict(x));
      expect(await settle(both[1], async () => (await step(), []))).toBeNull();
      await step();
      both.forEach(reset);
      await step();
      await expectSame(both, model => recurrentLayersOf(model).map(layer => layer.states));
      const {numTensors} = tf.memory();
      expect(await kernelsOf(() => both[1].predict(x).dispose())).toEqual([]);
      expect(tf.memory().numTensors).toBe(numTensors);
    });
  }

  it('starts from states that are given to a layer, and from those before a warmUp', async () => {
    const both = twins(simpleRnn);
    const x = random([2, 2, 5]);
    await warmUp(() => both[1].predict(x));
    await expectSame(both, model => model.predict(x));
    expect(whyEager(both[1])).toBeNull();
    await warmUp(() => both[1].predict(x));
    await expectSame(both, model => model.predict(x));
    for (const model of both) model.layers[0].resetStates([tf.fill([2, 2], 0.5)]);
    await expectSame(both, model => model.predict(x));
    expect(whyEager(both[1])).toBeNull();
  });
});

describeOnGpu('capture, of stateful layers', {WEBGPU_CPU_FORWARD: true}, () => {
  const STEPS = {
    'steps': (model, x) => model.predict(x),
    'resets, and steps twice': (model, x) => (model.resetStates(), model.predict(x), model.predict(x)),
    'reads the states first': (model, x) => model.layers[0].states[0].neg().add(model.predict(x)),
  };
  for (const [name, step] of Object.entries(STEPS)) {
    it(`replays a function that ${name}`, async () => {
      const [plain, model] = [simpleRnn(), simpleRnn()];
      model.setWeights(plain.getWeights());
      const warn = spyOn(console, 'warn');
      const captured = capture(x => step(model, x));
      for (let i = 0; i < 5; i++) {
        if (i === 3) [plain, model].forEach(reset);
        const x = random([2, 2, 5]).add(i / 5);
        const {numTensors} = tf.memory();
        const result = captured(x);
        expect(tf.memory().numTensors).toBe(numTensors + 1);
        expectSameContents(await contentsOf([result, model.layers[0].states]), await contentsOf([step(plain, x), plain.layers[0].states]));
      }
      expect(warn).not.toHaveBeenCalled();
      captured.dispose();
    });
  }

  it('leaves the states alone when it refuses', async () => {
    const model = simpleRnn();
    const x = random([2, 2, 5]);
    model.predict(x);
    const before = await contentsOf(model.layers[0].states);
    expect(() => capture(input => model.predict(input).dataSync())(x)).toThrowError(/reads a tensor/);
    expect(await contentsOf(model.layers[0].states)).toEqual(before);
  });
});
