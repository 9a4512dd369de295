/** What each patch of src/backend/patches.ts takes for granted about the other side. A failure here means that a patch must change. */
import * as tf from '@tensorflow/tfjs-core';
import {GraphModel} from '@tensorflow/tfjs-converter';
import * as tfl from '@tensorflow/tfjs-layers';
import {unsortedSegmentSumGradConfig} from '@tensorflow/tfjs-core/dist/gradients/UnsortedSegmentSum_grad';
import {sumGradConfig} from '@tensorflow/tfjs-core/dist/gradients/Sum_grad';
import {meanGradConfig} from '@tensorflow/tfjs-core/dist/gradients/Mean_grad';
import {observeTraining, watchRateReads, withMathRandom} from '../../src/backend/patches';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {graphModel} from '../support/graph_models.js';
import {random} from '../support/inputs.js';
import {OPTIMIZERS} from '../support/training.js';

function observed(work) {
  const events = [];
  const stop = observeTraining({
    variableMade: variable => events.push(variable),
    optimizerUsed: (_, countsStep) => events.push(countsStep ? 'step' : 'gradients'),
    statesUsed: layer => events.push(layer.states_.slice()),
  });
  try {
    work();
  } finally {
    stop();
  }
  return events;
}

describeOnGpu('the patches assume that', {}, () => {
  it('every variable is made by engine().makeVariable', () => {
    const layer = tfl.layers.dense({units: 1, useBias: false});
    const made = [];
    const events = observed(() => {
      made.push(tf.variable(tf.scalar(1)), tf.scalar(2).variable());
      layer.build([null, 1]);
    });
    expect(events.map(({id}) => id)).toEqual([...made, layer.weights[0].read()].map(({id}) => id));
  });

  for (const [name, makeOptimizer] of Object.entries(OPTIMIZERS)) {
    it(`${name} announces its gradients and its step, counts in iterations_, and reads its rate only in applyGradients`, () => {
      const optimizer = makeOptimizer();
      const weight = tf.variable(tf.scalar(1));
      const step = () => optimizer.minimize(() => weight.square(), false, [weight]);
      expect(observed(step).filter(event => typeof event === 'string')).toEqual(['gradients', 'step']);
      optimizer.iterations_ += 10;
      expect(optimizer.iterations).toBe(11);
      let reads = 0;
      const stop = watchRateReads(optimizer, () => reads++);
      step();
      expect([optimizer.learningRate > 0, reads]).toEqual([true, 1]);
      stop();
      optimizer.dispose();
    });
  }

  it('every unseeded random op calls Math.random, and no seeded one does', () => {
    const x = tf.ones([1, 4]);
    const draws = [
      seed => tf.randomUniform([2], 0, 1, 'float32', seed), seed => tf.randomUniformInt([2], 0, 9, seed),
      seed => tf.randomNormal([2], 0, 1, 'float32', seed), seed => tf.truncatedNormal([2], 0, 1, 'float32', seed),
      seed => tf.randomGamma([2], 1, 1, 'float32', seed), seed => tf.dropout(x, 0.5, undefined, seed),
      seed => tf.multinomial(x, 2, seed),
    ];
    const asks = work => {
      let calls = 0;
      withMathRandom(() => (calls++, 0.5), work);
      return calls > 0;
    };
    expect(draws.map(draw => [asks(() => draw()), asks(() => draw(7))])).toEqual(draws.map(() => [true, false]));
  });

  it('core\'s gradients of Sum and Mean save x, and give what their replacements give', async () => {
    for (const original of [sumGradConfig, meanGradConfig]) {
      const replacement = tf.getGradient(original.kernelName);
      expect([original.inputsToSave, replacement.gradFunc === original.gradFunc]).toEqual([['x'], false]);
      const x = random([2, 3, 4]);
      for (const attrs of [{axis: null}, {axis: -1}, {axis: [0, 2], keepDims: true}]) {
        const dy = x.sum(attrs.axis, attrs.keepDims);
        const [got, wanted] = [replacement, original].map(({gradFunc}) => gradFunc(dy, [x], attrs).x());
        expect(got.shape).toEqual(wanted.shape);
        assertValues(await got.data(), await wanted.data(), 1e-6);
      }
    }
  });

  it('core\'s gradient of UnsortedSegmentSum saves the ids, and gives what its replacement gives with no upload', async () => {
    const [replacement, original] = [tf.getGradient(tf.UnsortedSegmentSum), unsortedSegmentSumGradConfig];
    expect(original.inputsToSave).toEqual(['segmentIds']);
    const ids = tf.tensor1d([2, -1, 0, 2], 'int32');
    const write = spyOn(tf.backend(), 'write').and.callThrough();
    for (const shape of [[3], [3, 4], [3, 2, 50]]) {
      const dy = random(shape);
      write.calls.reset();
      const got = replacement.gradFunc(dy, [ids], {}).x();
      expect(write.calls.allArgs().every(([values]) => values.length === 1)).toBeTrue();
      const wanted = original.gradFunc(dy, [ids], {}).x();
      expect(got.shape).toEqual(wanted.shape);
      assertValues(await got.data(), await wanted.data());
    }
  });

  it('a stateful layer is heard of before it replaces states_, which is all the state that it has', () => {
    const options = {stateful: true, recurrentInitializer: 'ones'};
    const cases = [
      [tfl.layers.gru({...options, units: 2}), [1, 1, 2]],
      [tfl.layers.convLstm2d({...options, filters: 1, kernelSize: 1}), [1, 1, 2, 2, 1]],
    ];
    for (const [layer, batchShape] of cases) {
      layer.apply(tfl.input({batchShape}));
      for (const use of [() => layer.apply(tf.ones(batchShape)), () => layer.resetStates()]) {
        const before = layer.states_.slice();
        const fields = {...layer};
        const [heard] = observed(use);
        expect(heard.map(({id, isDisposed}) => [id, isDisposed])).toEqual(before.map(({id}) => [id, true]));
        expect(layer.states_.every(state => state.kept)).toBeTrue();
        expect(Object.keys(layer).filter(name => layer[name] !== fields[name] && name !== 'keptStates')).toEqual(['states_']);
      }
    }
  });

  it('a Sequential predicts by predictLoop of the inner model that build makes', () => {
    const model = tfl.sequential({layers: [tfl.layers.dense({units: 1, inputShape: [2]})]});
    model.build();
    const predictLoop = spyOn(model.model, 'predictLoop');
    const x = tf.ones([3, 2]);
    model.predict(x);
    model.predictOnBatch(x);
    expect(predictLoop.calls.allArgs().map(([, batchSize]) => batchSize)).toEqual([32, 3]);
  });

  it('a GraphModel predicts by execute and executeAsync, and its nodes have these categories', async () => {
    const ops = {Switch: 'control', Where: 'dynamic', LookupTableSizeV2: 'hash_table'};
    const nodes = Object.fromEntries(Object.keys(ops).map(op => [op, [op, ['x', 'w']]]));
    const model = graphModel({inputs: {x: 'float32'}, weights: {w: [[1], [1]]}, nodes});
    expect(Object.keys(ops).map(op => model.executor.graph.nodes[op].category)).toEqual(Object.values(ops));
    expect(model.executor.weightMap).toBe(model.weights);
    const spies = ['execute', 'executeAsync'].map(name => spyOn(GraphModel.prototype, name));
    model.predict(tf.ones([1]));
    await model.predictAsync(tf.ones([1]));
    expect(spies.map(spy => spy.calls.count())).toEqual([1, 1]);
  });
});
