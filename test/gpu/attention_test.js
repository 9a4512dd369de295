import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnBothDevices, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {withVariant} from '../support/tunable.js';

const LEAST_FLOAT = -3.4028234663852886e38;

function operands(batch, queries, keys, headSize, valueSize = headSize, keyBatch = batch) {
  return [random([...batch, queries, headSize], 1), random([...keyBatch, keys, headSize], 2), random([...keyBatch, keys, valueSize], 3)];
}

function attend([q, k, v], adjust = scores => scores.mul(0.3)) {
  return tf.matMul(tf.softmax(adjust(tf.matMul(q, k, false, true))), v);
}

/** True where a query may not see a key. */
const future = (queries, keys) => tf.greater(tf.range(0, keys), tf.range(keys - queries, keys).reshape([queries, 1]));

async function fusesAttention(build) {
  return (await listDispatches(build)).some(({wgsl}) => wgsl.includes('logitOf'));
}

async function expectFusedAndRight(build) {
  expect(await fusesAttention(build)).toBe(true);
  await expectSameAsCpu(build, 2e-5);
}

describeOnBothDevices('attention', () => {
  const SHAPES = [
    [[3], 1, 1, 8], [[2], 1, 255, 64], [[], 3, 257, 20, 7], [[2], 8, 700, 3, 256], [[1], 2, 70, 256, 33],
    [[2], 9, 33, 16], [[], 70, 129, 64], [[2, 2], 17, 64, 13, 70], [[1], 20, 600, 8, 5], [[], 33, 68, 256], [[24], 130, 40, 4, 80],
  ];
  for (const shape of SHAPES) {
    it(`equals its ops for batch, queries, keys and head sizes of ${JSON.stringify(shape)}`, () =>
      expectFusedAndRight(() => attend(operands(...shape))));
  }

  for (const [queries, keys] of [[4, 300], [40, 132], [40, 131]]) {
    it(`takes every kind of mask as its ops do, for ${queries} queries and ${keys} keys`, async () => {
      // The first query sees nothing, and the second nothing in the first 64 keys.
      const firstSeen = () => tf.pad(tf.tensor2d([[keys], [64]]), [[0, queries - 2], [0, 0]]);
      const hidden = () => tf.logicalOr(future(queries, keys), tf.less(tf.range(0, keys), firstSeen()));
      for (const low of [-1e9, -Infinity, LEAST_FLOAT]) {
        const added = scores => scores.div(4).add(tf.where(hidden(), tf.scalar(low), tf.scalar(0)));
        const selected = scores => tf.where(hidden(), tf.scalar(low), scores.mul(0.25));
        for (const adjust of [added, selected]) await expectFusedAndRight(() => attend(operands([2], queries, keys, 8), adjust));
      }
    });
  }

  it('zeroes the rows that see nothing, as PyTorch\'s exports do', async () => {
    for (const [queries, keys] of [[3, 40], [3, 300], [12, 40]]) {
      await expectFusedAndRight(() => {
        const [q, k, v] = operands([2], queries, keys, 8);
        const mask = tf.tensor2d(Array.from({length: queries}, (_, i) => [0, -Infinity, NaN][i % 3]), [queries, 1]);
        const weights = tf.softmax(tf.matMul(q, k, false, true).add(mask));
        return tf.matMul(tf.where(tf.isNaN(weights), 0, weights), v);
      });
    }
  });

  it('skips the tiles that a mask hides, unless their scores or values would show through it', async () => {
    const queries = 40;
    for (const keys of [512, 515]) {
      // Each query sees a few keys at the start, the first none, and one also a key far on.
      const hidden = () => tf.tensor2d(Array.from({length: queries * keys}, (_, i) =>
        i % keys >= Math.floor(i / keys) * 3 && i !== 21 * keys + 202), [queries, keys]);
      const withOne = (x, index, number) => tf.where(tf.range(0, x.size).reshape(x.shape).equal(index), number, x);
      for (const low of [-1e4, -Infinity]) {
        const adjust = scores => scores.mul(0.25).add(tf.where(hidden(), tf.scalar(low), tf.scalar(0)));
        const plain = () => operands([1], queries, keys, 8);
        expect((await listDispatches(() => attend(plain(), adjust))).some(({wgsl}) => wgsl.includes('isHidden'))).toBe(true);
        for (const [input, number] of [[0, 0], [1, 1e9], [1, NaN], [2, NaN]]) {
          await expectSameAsCpu(() => attend(plain().map((x, i) => i === input ? withOne(x, 8 * 150, number) : x), adjust), 2e-3);
        }
      }
    }
  });

  it('skips no key of a query whose logits are all far below its neighbours\'', async () => {
    const [queries, keys, low] = [40, 512, 21];
    const logitOf = (query, key) => key < 3 || (query === low && [136, 205].includes(key)) ? query === low ? -500 : 0 : -Infinity;
    const logits = Array.from({length: queries * keys}, (_, i) => logitOf(Math.floor(i / keys), i % keys));
    const mask = () => tf.tensor2d(logits, [queries, keys]);
    await expectSameAsCpu(() => attend(operands([1], queries, keys, 8), scores => scores.mul(0.25).add(mask())), 2e-4);
  });

  it('caps scores, adds a bias for each head, and spreads NaN and Infinity along their rows only', async () => {
    for (const queries of [3, 12]) {
      const bias = () => random([3, 1, 40], 4);
      await expectFusedAndRight(() => attend(operands([2, 3], queries, 40, 8), scores => scores.div(2).tanh().mul(2).add(bias())));
      const spoilt = () => tf.tensor2d(Array.from({length: queries * 40}, (_, i) => ({5: NaN, 47: Infinity})[i] ?? 0), [queries, 40]);
      await expectFusedAndRight(() => attend(operands([2], queries, 40, 8), scores => scores.add(spoilt())));
    }
  });

  it('finds its operands behind transposes, and shares keys among heads', async () => {
    const heads = (x, order) => x.reshape([2, -1, 3, 8]).transpose(order);
    const x = seed => random([2, 35, 24], seed);
    await expectFusedAndRight(() =>
      tf.matMul(tf.softmax(tf.matMul(heads(x(1), [0, 2, 1, 3]), heads(x(2), [0, 2, 3, 1]))), heads(x(3), [0, 2, 1, 3])).add(1));
    await expectFusedAndRight(() => tf.matMul(tf.softmax(tf.matMul(random([2, 10, 6], 1), random([2, 6, 37], 2))), random([2, 37, 4], 3)));
    await expectFusedAndRight(() => attend(operands([4], 5, 33, 8, 8, [1])));
    expect(await fusesAttention(() => attend(operands([2, 3], 5, 33, 8, 8, [2, 1])))).toBe(true);
    const grouped = attend(operands([2, 3], 5, 33, 8, 8, [2, 1]));
    const repeated = attend(operands([2, 3], 5, 33, 8, 8, [2, 1]).map((each, i) => i === 0 ? each : tf.concat([each, each, each], 1)));
    assertValues(await grouped.data(), await repeated.data(), 1e-6);
  });
});

describeOnGpu('attention that fills a large GPU', {WEBGPU_CUSTOM_GPU_FAMILY: 'nvidia'}, () => {
  beforeAll(() => void Object.assign(tf.backend().graph.profile, {threadsToFill: 256}));

  it('takes six queries a thread in a long text', async () => {
    const build = () => attend(operands([], 1030, 70, 64));
    const [{wgsl}] = await listDispatches(build);
    expect([5, 6].map(query => wgsl.includes(`let query${query} =`))).toEqual([true, false]);
    await expectSameAsCpu(build, 2e-5);
  });

  it('is right with six queries a thread for small and odd heads, hidden tiles and splits', async () => {
    for (const [keys, headSize, valueSize, stagedQuads, splits] of [[33, 1, 3, 1, 1], [97, 6, 64, 2, 1], [515, 37, 21, 8, 2]]) {
      const config = {queriesPerThread: 6, stagedQuads, stagedKeys: 32, splits, width: 1, loadFusion: 'views'};
      const hidden = () => tf.greater(tf.range(0, keys), tf.range(0, 53).mul(6).reshape([53, 1]));
      const adjust = scores => tf.where(hidden(), tf.scalar(-Infinity), scores.mul(0.25));
      await withVariant(config, () => expectFusedAndRight(() => attend(operands([2], 53, keys, headSize, valueSize), adjust)));
    }
  });

  it('takes five queries a thread where that leaves the last tile fuller', async () => {
    const build = () => attend([1, 2, 3].map(seed => random([77, 3, 12], seed).transpose([1, 0, 2])));
    const [{wgsl}] = await listDispatches(build);
    expect([4, 5].map(query => wgsl.includes(`let query${query} =`))).toEqual([true, false]);
    await expectSameAsCpu(build, 2e-5);
  });

  it('reads the views of a large batch in place', async () => {
    const build = () => attend([1, 2, 3].map(seed => random([65, 4, 12], seed).transpose([1, 0, 2])));
    expect((await listDispatches(build)).length).toBe(1);
    await expectFusedAndRight(build);
  });
});

describeOnGpu('attention, and what is around it', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('stays unfused where its weights are wanted, or a gradient is', async () => {
    const withWeights = () => {
      const [q, k, v] = operands([2], 9, 33, 8);
      const weights = tf.softmax(tf.matMul(q, k, false, true));
      return [weights, tf.matMul(weights, v)];
    };
    const gradients = () => tf.grads((...inputs) => attend(inputs).square().sum())(operands([2], 9, 33, 8));
    for (const build of [withWeights, gradients]) {
      expect(await fusesAttention(build)).toBe(false);
      await expectSameAsCpu(build);
    }
  });

  it('is fused in every layer of a model that is cut into batches, and its weights can still be read', async () => {
    let firstWeights;
    const model = () => {
      let [x] = operands([2], 9, 9, 8);
      for (let layer = 0; layer < 40; layer++) {
        const weights = tf.softmax(tf.matMul(x, x, false, true));
        if (layer === 0) firstWeights = weights;
        x = tf.matMul(weights, x);
      }
      return x;
    };
    expect((await listDispatches(model)).length).toBe(40);
    await expectSameAsCpu(() => [model(), firstWeights]);
  });

  it('is right at every length of a growing text, and replayed', async () => {
    const replayed = capture((...inputs) => attend(inputs));
    for (const keys of [1, 2, 3, 4, 5, 64, 256, 257, 513]) {
      for (const queries of [1, keys % 50 + 8]) await expectSameAsCpu(() => attend(operands([2], queries, keys, 8)));
    }
    await expectSameAsCpu(() => replayed(...operands([2], 20, 50, 8)));
  });

  describe('with more scores than a buffer holds', () => {
    const LENGTH = 5800;
    const limit = /maxStorageBufferBindingSize/;

    it('runs', async () => {
      const [q, k, v] = operands([], LENGTH, LENGTH, 8, 4);
      const mask = random([LENGTH], 4);
      const adjust = scores => scores.mul(0.3).add(mask);
      const all = tf.tidy(() => attend([q, k, v], adjust));
      const last = attend([q.slice(LENGTH - 3), k, v], adjust);
      assertValues(await all.slice(LENGTH - 3).data(), await last.data(), 1e-5);
    });

    it('names the limit wherever they would have to be stored', async () => {
      const [q, k, v] = operands([], LENGTH, LENGTH, 8, 4);
      const scores = tf.matMul(q, k, false, true);
      expect(() => scores.sum()).toThrowError(limit);
      expect(() => scores.slice(0, 1)).toThrowError(limit);
      await expectAsync(scores.data()).toBeRejectedWithError(limit);
      expect(() => scores.dataSync()).toThrowError(limit);
      await expectAsync(tf.matMul(scores, v).data()).toBeRejectedWithError(limit);
      expect(await q.slice([0, 0], [1, 1]).mul(0).array()).toEqual([[jasmine.any(Number)]]);
    });
  });
});
