import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';

const START = 40;

/** Each element says where it belongs, and `mark` tells two texts apart. */
function entries([outer, inner], from, to, mark = 0, dtype = 'float32') {
  const values = [];
  for (let row = 0; row < outer; row++) {
    for (let i = from * inner; i < to * inner; i++) values.push(row * 1e6 + i + (i >= START * inner ? mark : 0));
  }
  return {values, tensor: () => tf.tensor(values, [outer, to - from, inner], dtype)};
}

async function expectCache(cache, sizes, mark) {
  assertValues(await cache.data(), entries(sizes, 0, cache.shape[1], mark).values);
}

/** Disposes `past`, as a loop over tokens does. */
function grow(past, sizes, count = 1, mark = 0) {
  const length = past.shape[1];
  const grown = tf.tidy(() => tf.concat([past, entries(sizes, length, length + count, mark, past.dtype).tensor().neg().neg()], 1));
  past.dispose();
  tf.backend().flush();
  return grown;
}

function cacheOf(sizes, length, dtype) {
  let cache = entries(sizes, 0, length - 3, 0, dtype).tensor();
  for (let i = 0; i < 3; i++) cache = grow(cache, sizes);
  return cache;
}

const writesOnlyWhatIsAdded = dispatches => dispatches.some(({wgsl}) => wgsl.includes('loadAdded')) &&
    !dispatches.some(({wgsl}) => wgsl.includes('loadPart'));

describeOnGpu('a cache that grows by concat', {}, () => {
  // So that small caches count as large.
  beforeAll(() => void (tf.backend().graph.profile.threadsToFill = 4));

  for (const [sizes, dtype] of [[[1, 8], 'float32'], [[3, 4], 'float32'], [[5, 1], 'int32'], [[2, 7], 'float32']]) {
    it(`is right at every length, with ${sizes[0]} rows and entries of ${sizes[1]} ${dtype}, and is seldom copied`, async () => {
      let cache = cacheOf(sizes, START, dtype);
      let copies = 0;
      for (let step = 0; step < 60; step++) {
        if (!writesOnlyWhatIsAdded(await listDispatches(() => void tf.keep(cache = grow(cache, sizes, 1 + step % 2))))) copies++;
        // A sum reads the view and leaves it pending, whereas reading the cache itself computes it.
        const wanted = entries(sizes, 0, cache.shape[1]).values.reduce((sum, value) => sum + value % 7, 0);
        assertValues(await tf.tidy(() => cache.mod(tf.scalar(7, dtype)).sum()).data(), [wanted]);
      }
      expect(copies).toBeLessThan(9);
      await expectCache(cache, sizes);
      await expectCache(grow(grow(cache, sizes), sizes), sizes);
    });
  }

  it('leaves old versions as they were, and lets two texts branch', async () => {
    const sizes = [3, 4];
    const trunk = cacheOf(sizes, START);
    let [first, second] = [100, 200].map(mark => grow(trunk.clone(), sizes, 1, mark));
    const early = first.clone();
    for (let i = 0; i < 3; i++) [first, second] = [grow(first, sizes, 1, 100), grow(second, sizes, 1, 200)];
    await Promise.all([expectCache(trunk, sizes), expectCache(early, sizes, 100), expectCache(first, sizes, 100)]);
    assertValues(second.dataSync(), entries(sizes, 0, START + 4, 200).values);
  });

  it('takes several steps in one flush, and an entry that is made of the cache itself', async () => {
    const sizes = [3, 4];
    const step = past => tf.concat([past, past.slice([0, past.shape[1] - 1, 0]).add(4)], 1);
    const cache = cacheOf(sizes, START);
    await expectCache(tf.tidy(() => step(step(step(cache)))), sizes);
  });

  it('feeds attention, gradients and replays', async () => {
    const sizes = [3, 4];
    const [cache, plain] = [cacheOf(sizes, START), entries(sizes, 0, START).tensor()];
    const query = tf.fill([3, 1, 4], 1e-3);
    const attend = keys => tf.matMul(tf.softmax(tf.matMul(query, keys, false, true)), keys);
    const extend = past => tf.concat([past, query], 1);
    for (const use of [attend, tf.grad(past => extend(past).square().sum()), capture(past => attend(extend(past)))]) {
      assertValues(await use(cache).data(), await use(plain).data(), 1e-5);
    }
  });

  it('frees its store', async () => {
    tf.backend().flush();
    const {numBytesInGPU} = tf.memory();
    const cache = grow(cacheOf([3, 4], START), [3, 4]);
    expect(tf.memory().numBytesInGPU).toBeGreaterThan(numBytesInGPU);
    cache.dispose();
    expect(tf.memory().numBytesInGPU).toBe(numBytesInGPU);
  });
});
