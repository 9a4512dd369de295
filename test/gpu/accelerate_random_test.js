import * as tf from '@tensorflow/tfjs-core';
import * as tfl from '@tensorflow/tfjs-layers';
import {accelerate, capture, whyEager} from 'tfjs-backend-webgpu-custom';
import {describeOnGpu} from '../support/backends.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const {layers} = tfl;
const SHAPE = [4, 8, 128];
const SELU_LIMIT = -1.7580993408473766;

const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;
const deviation = values => Math.sqrt(mean(values.map(value => value ** 2)) - mean(values) ** 2);
const shareOf = (values, wanted) => mean(values.map(value => Math.abs(value - wanted) < 1e-4));

/** Adds a bias of zero to an input of ones, so that a step of SGD at rate 1 shows the layer's gradient. */
class Bias extends layers.Layer {
  static className = 'BiasForNoise';

  build() {
    this.bias = this.addWeight('bias', SHAPE, 'float32', tfl.initializers.zeros());
    this.built = true;
  }

  call(inputs) {
    return tf.add([inputs].flat()[0], this.bias.read());
  }
}

/** The layer's output and gradient in each of three replayed steps, and the model. */
async function replaysOf(layer) {
  const seen = tf.variable(tf.zeros(SHAPE), false);
  const model = tfl.sequential({layers: [new Bias({batchInputShape: SHAPE}), layer]});
  model.compile({optimizer: tf.train.sgd(1), loss: (_, output) => (seen.assign(output), tf.sum(output))});
  accelerate(model, {replayCustomCode: true});
  const ones = tf.ones(SHAPE);
  const step = async () => {
    model.setWeights([tf.zeros(SHAPE)]);
    await model.trainOnBatch(ones, ones);
    return {output: [...await seen.data()], gradient: [...await tf.neg(model.getWeights()[0]).data()]};
  };
  await step();
  const replays = [await step(), await step(), await step()];
  expect(whyEager(model)).toBeNull();
  return {replays, model};
}

describeOnGpu('random layers of an accelerated model', {WEBGPU_CPU_FORWARD: true}, () => {
  // Each bound is over five standard errors wide.
  const expectNear = (got, wanted, bound = 0.05) => expect(Math.abs(got - wanted)).withContext(`${got} for ${wanted}`).toBeLessThan(bound);
  const expectDropped = (rate, bound) => ({output, gradient}) => {
    expectNear(shareOf(output, 0), rate, bound);
    expect(shareOf(output, 0) + shareOf(output, 1 / (1 - rate))).toBe(1);
    expectSameContents(gradient, output);
  };
  const expectSharedOverTime = replay => {
    expectDropped(0.5, 0.13)(replay);
    const rows = tf.tensor(replay.output, SHAPE).arraySync();
    for (const sample of rows) expect(sample).toEqual(sample.map(() => sample[0]));
    expect(rows[0]).not.toEqual(rows[1]);
  };
  const CASES = {
    'Dropout': [() => layers.dropout({rate: 0.25}), expectDropped(0.25)],
    'Dropout with a noise shape': [() => layers.dropout({rate: 0.5, noiseShape: [null, 1, null]}), expectSharedOverTime],
    'SpatialDropout1D': [() => layers.spatialDropout1d({rate: 0.5}), expectSharedOverTime],
    'Dropout in TimeDistributed': [() => layers.timeDistributed({layer: layers.dropout({rate: 0.25})}), expectDropped(0.25)],
    'GaussianNoise': [() => layers.gaussianNoise({stddev: 0.4}), ({output, gradient}) => {
      expectNear(mean(output), 1);
      expectNear(deviation(output), 0.4);
      expect(shareOf(gradient, 1)).toBe(1);
    }],
    'GaussianDropout': [() => layers.gaussianDropout({rate: 0.2}), ({output, gradient}) => {
      expectNear(mean(output), 1);
      expectNear(deviation(output), 0.5, 0.04);
      expectSameContents(gradient, output);
    }],
    'AlphaDropout': [() => layers.alphaDropout({rate: 0.25}), ({output, gradient}) => {
      const plain = layers.alphaDropout({rate: 0.25}).apply(tf.ones([256]), {training: true}).dataSync();
      const [kept, dropped] = [Math.min(...plain), Math.max(...plain)];
      expectNear(shareOf(output, dropped), 0.25);
      expect(shareOf(output, dropped) + shareOf(output, kept)).toBe(1);
      const slope = (0.75 * (1 + 0.25 * SELU_LIMIT ** 2)) ** -0.5;
      expectSameContents(gradient, output.map(value => Math.abs(value - kept) < 1e-4 ? slope : 0));
    }],
  };
  for (const [name, [make, check]] of Object.entries(CASES)) {
    it(`draws ${name} anew in each replay, and only in training`, async () => {
      const {replays, model} = await replaysOf(make());
      replays.forEach(check);
      expect(new Set(replays.map(({output}) => String(output))).size).toBe(3);
      model.setWeights([tf.zeros(SHAPE)]);
      const ones = tf.ones(SHAPE);
      expect(shareOf([...await model.predict(ones).data()], 1)).toBe(1);
      for (let i = 0; i < 3; i++) expect(await model.evaluate(ones, ones).array()).toBe(ones.size);
    });
  }

  it('repeats the mask of a seed, as TF.js does', async () => {
    const outputsFor = async seed => (await replaysOf(layers.dropout({rate: 0.5, seed}))).replays.map(({output}) => String(output));
    const [first, again, other] = [await outputsFor(7), await outputsFor(7), await outputsFor(8)];
    expect(new Set([...first, ...again]).size).toBe(1);
    expect(other[0]).not.toBe(first[0]);
  });

  it('drops nothing at a rate of 0 or 1, and follows a new rate', async () => {
    const {replays, model} = await replaysOf(layers.dropout({rate: 0}));
    expect(shareOf(replays[2].output, 1)).toBe(1);
    const ones = tf.ones(SHAPE);
    for (const [rate, isWhole] of [[0.5, false], [1, true]]) {
      model.layers[1].rate = rate;
      const sums = [];
      while (sums.length < 5) {
        model.setWeights([tf.zeros(SHAPE)]);
        sums.push(await model.trainOnBatch(ones, ones));
      }
      expect(sums.every(sum => sum === ones.size)).toBe(isWhole);
      expect(whyEager(model)).toBeNull();
    }
  });

  const cell = {units: 3, recurrentInitializer: 'glorotUniform'};
  const RECURRENT = {
    'SimpleRNN': [[2, 4], rates => layers.simpleRNN({...cell, ...rates})],
    'GRU': [[2, 4], rates => layers.gru({...cell, ...rates})],
    'a bidirectional LSTM': [[2, 4], rates => layers.bidirectional({layer: layers.lstm({...cell, ...rates})})],
    'stacked cells': [[2, 4], rates => layers.rnn({cell: [0, 1].map(() => layers.simpleRNNCell({...cell, ...rates}))})],
    'ConvLSTM2D': [[2, 2, 2, 2], rates => layers.convLstm2d({...cell, filters: 1, kernelSize: 1, ...rates})],
  };
  for (const [name, [inputShape, make]] of Object.entries(RECURRENT)) {
    it(`draws the masks of ${name} anew in each replay, and only in training`, async () => {
      const x = tf.randomUniform([16, ...inputShape], 0.5, 1, 'float32', 1);
      const [plain, ...models] = [{}, {dropout: 0.5}, {recurrentDropout: 0.5}].map(rates => {
        const model = tfl.sequential({layers: [layers.inputLayer({inputShape}), make(rates)]});
        model.compile({optimizer: tf.train.sgd(0), loss: 'meanSquaredError'});
        return model;
      });
      const y = tf.onesLike(plain.predict(x));
      for (const model of models) {
        accelerate(model).setWeights(plain.getWeights());
        const losses = [];
        while (losses.length < 4) losses.push(await model.trainOnBatch(x, y));
        expect(whyEager(model)).toBeNull();
        expect(new Set(losses).size).toBe(4);
        for (const call of [each => each.evaluate(x, y), each => each.predict(x)]) {
          expect(await settle(model, async () => [call(model)])).toBeNull();
          expectSameContents(await contentsOf(call(model)), await contentsOf(call(plain)));
        }
      }
    });
  }

  it('leaves the layers of other models to TF.js', async () => {
    const make = () => tfl.sequential({layers: [layers.dropout({rate: 0.5, seed: 3, inputShape: [64]})]});
    const ones = tf.ones([1, 64]);
    const wanted = await tf.dropout(ones, 0.5, undefined, 3).array();
    expect(await accelerate(make()).apply(ones, {training: true}).array()).not.toEqual(wanted);
    expect(await make().apply(ones, {training: true}).array()).toEqual(wanted);
  });

  it('lets a loop of the application capture the model', async () => {
    const model = accelerate(tfl.sequential({layers: [layers.dropout({rate: 0.5, inputShape: [64]})]}));
    const step = capture(x => model.apply(x, {training: true}));
    const ones = tf.ones([1, 64]);
    const first = await step(ones).array();
    expect(await kernelsOf(async () => expect(await step(ones).array()).not.toEqual(first))).toEqual([]);
    step.dispose();
  });
});
