import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {middleCandidates} from '../../src/tuning/middle_gemm';
import {assertValues, describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {forAll, random, randomValues} from '../support/inputs.js';
import {withVariant} from '../support/tunable.js';

const side = fc.oneof(fc.integer({min: 1, max: 70}), fc.constantFrom(1, 4, 16, 64));

describeOnBothDevices('matMul', () => {
  it('agrees with the cpu backend for any sizes, transposes, batches and dtypes', () => forAll(
      fc.tuple(side, side, side, fc.boolean(), fc.boolean(), fc.constantFrom([1, 1], [3, 3], [1, 2], [2, 1]),
          fc.constantFrom('float32', 'int32')),
      ([m, n, k, ta, tb, [batchA, batchB], dtype]) => expectSameAsCpu(() =>
        tf.matMul(random([batchA, ...ta ? [k, m] : [m, k]], 1, dtype), random([batchB, ...tb ? [n, k] : [k, n]], 2, dtype), ta, tb))));

  it('is right for large, skinny and deep products', () => expectSameAsCpu(
      () => [[260, 270, 257], [1, 300, 2100], [3, 5, 20001], [2500, 3, 5]].map(([m, n, k]) =>
          tf.matMul(random([m, k], 1), random([k, n], 2))), 1e-3));

  it('is right where teams share the depth of a tile, with work fused into the store', async () => {
    const candidates = middleCandidates(tf.backend().graph.profile);
    const wide = {...candidates.at(-1), columnThreads: 8, columnQuads: 2};
    for (const [i, config] of [...candidates, wide].entries()) {
      const [m, n, k, isTransposed] = [67 + i, 72 - i, 140 + 3 * i, i % 2 === 1];
      await withVariant({...config, splits: i === 4 ? 2 : 1}, () => expectSameAsCpu(() => tf.relu(tf.add(
          tf.matMul(random([2, m, k], 1), random(isTransposed ? [2, n, k] : [2, k, n], 2), false, isTransposed), random([n], 3))), 1e-4));
    }
  });

  it('combines each sum of a tile with its own elements of other tensors, up to every edge', async () => {
    const config =
        {kind: 'tiled', rowThreads: 8, columnThreads: 8, rowQuads: 2, columnQuads: 2, tileDepth: 8, doubleBuffered: false, splits: 1};
    for (const shape of [[2, 67, 76], [1, 70, 33]]) {
      const [batches, m, n] = shape;
      await withVariant(config, () => expectSameAsCpu(() => {
        const [residual, steps] = [random(shape, 3), random(shape, 4, 'int32')];
        const sum = tf.add(tf.matMul(random([batches, m, 20], 1), random([batches, 20, n], 2)), residual);
        return [sum, tf.mul(tf.sub(sum, tf.cast(steps, 'float32')), residual)];
      }, 1e-4));
    }
  });

  it('is right with teams for int32, and as a convolution', async () => {
    const [first, second] = middleCandidates(tf.backend().graph.profile);
    await withVariant(first, () => expectSameAsCpu(() => tf.matMul(random([133, 37], 1, 'int32'), random([133, 35], 2, 'int32'), true), 0));
    await withVariant(second, () => expectSameAsCpu(() => tf.conv2d(random([2, 7, 5, 15], 1), random([3, 3, 15, 33], 2), 2, 'same')));
  });

  it('broadcasts batches both ways', async () => {
    const [a, b] = [random([2, 1, 3, 5], 1), random([1, 3, 5, 2], 2)];
    const pairs = tf.unstack(a).flatMap(left => tf.unstack(b, 1).map(right => tf.matMul(left, right)));
    assertValues(await tf.matMul(a, b).data(), await tf.concat(pairs).data(), 1e-6);
  });

  it('sums int32 exactly, and wraps', async () => {
    const product = tf.matMul(tf.tensor2d([[16777217, 1664525]], [1, 2], 'int32'), tf.tensor2d([[3, 0], [0, 1013904223]], [2, 2], 'int32'));
    assertValues(await product.data(), [50331651, Math.imul(1664525, 1013904223)]);
  });

  it('keeps NaN and infinity in their own row and column', () => expectSameAsCpu(() => {
    const a = randomValues(5 * 7, 1);
    [a[7], a[20]] = [NaN, Infinity];
    return tf.matMul(tf.tensor2d(a, [5, 7]), tf.add(tf.abs(random([7, 3], 2)), 1));
  }));

  it('gives zeros for an empty depth', async () => {
    assertValues(await tf.matMul(tf.zeros([3, 0]), tf.zeros([0, 2])).data(), [0, 0, 0, 0, 0, 0]);
  });

  it('multiplies 1.5 million batches of 3x3', async () => {
    const batches = 1500000;
    const tiled = seed => tf.tile(random([7, 3, 3], seed), [Math.ceil(batches / 7), 1, 1]).slice(0, batches);
    const [got, wanted] =
        await Promise.all([tf.matMul(tiled(1), tiled(2)).data(), tf.matMul(random([7, 3, 3], 1), random([7, 3, 3], 2)).data()]);
    expect(got.length).toBe(batches * 9);
    expect(got.findIndex((value, i) => Math.abs(value - wanted[i % 63]) > 1e-6)).toBe(-1);
  });
});
