import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {describeOnBothDevices, describeOnGpu} from '../support/backends.js';
import {expectResults, LARGE_INTEGERS, sequence} from '../support/indexing.js';
import {dtypes, forAll, randomValues, shapes} from '../support/inputs.js';

function descending(a, b) {
  if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(b) - Number.isNaN(a);
  return (a < b) - (a > b);
}

/** Compares with a stable sort, because the cpu backend misorders infinities and NaN. */
function expectTopK(values, shape, k, dtype = 'float32') {
  const length = shape.at(-1);
  const outer = shape.slice(0, -1);
  const indices = sequence(tf.util.sizeFromShape(outer), row =>
    sequence(length, i => i).sort((i, j) => descending(values[row * length + i], values[row * length + j])).slice(0, k));
  return expectResults(() => Object.values(tf.topk(tf.tensor(values, shape, dtype), k)), [
    [dtype, [...outer, k], indices.flatMap((best, row) => best.map(i => values[row * length + i]))],
    ['int32', [...outer, k], indices.flat()],
  ]);
}

function expectRandomTopK(shape, k, dtype) {
  return expectTopK(randomValues(tf.util.sizeFromShape(shape), k, dtype), shape, k, dtype);
}

describeOnBothDevices('topk agrees with a stable sort', () => {
  it('in short rows', () => forAll(fc.tuple(shapes({minRank: 1, maxRank: 8, minSide: 0}), fc.nat(40), dtypes), ([shape, k, dtype]) =>
    expectRandomTopK(shape, k % (shape.at(-1) + 1), dtype)));

  it('in long rows', () => forAll(
      fc.tuple(fc.integer({min: 1, max: 3}), fc.integer({min: 200, max: 12000}), fc.nat(14), fc.nat(20000)),
      ([rows, length, bits, k]) => expectRandomTopK([rows, length], 1 + k % Math.min(2 ** bits, length), 'float32'), 8));
});

describeOnGpu('topk', {}, () => {
  for (const [length, k] of [[1, 1], [2048, 2048], [2049, 1], [2049, 2049], [50000, 40], [20000, 512], [10000, 513], [9000, 9000]]) {
    it(`finds the best ${k} of ${length}`, () => expectRandomTopK([2, length], k, 'float32'));
  }

  it('puts NaN first, and gives ties to the lower index', async () => {
    const special = [0, -Infinity, NaN, -0, Infinity, -1.5, NaN];
    await expectTopK(sequence(2100, i => special[i % 7]), [2100], 2100);
    await expectTopK(sequence(5000, () => -Infinity), [2, 2500], 5);
  });

  it('orders large integers exactly', () =>
    expectTopK([-2147483648, ...LARGE_INTEGERS, 16777216, 2147483646, -2147483648], [11], 11, 'int32'));

  it('refuses a fractional k', () => {
    expect(() => tf.topk([1, 2], 1.5)).toThrowError(/k must be an integer/);
  });
});
