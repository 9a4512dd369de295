import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {describeOnBothDevices, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {cycled, expectResults, sequence} from '../support/indexing.js';
import {dtypes, forAll, random, randomValues, shapes} from '../support/inputs.js';

const modes = fc.tuple(fc.boolean(), fc.boolean());
const lengths = fc.oneof(fc.integer({min: 17, max: 300}), fc.integer({min: 300, max: 6000}), fc.integer({min: 16385, max: 30000}));
const longAxes = fc.tuple(fc.integer({min: 1, max: 3}), lengths, fc.boolean(), fc.constantFrom(1, 1, 1, 3, 4))
    .map(([outer, length, isAligned, inner]) => [outer, isAligned ? length - length % 4 : length, inner]);

/** Powers of two whose running product stays small, so that it is exact in any order. */
function factors(shape) {
  const signs = randomValues(tf.util.sizeFromShape(shape), 0, 'bool');
  const sizeAt = i => [2, 4, 0.25, 1, 0.5][Math.floor(i / shape[2]) % 5];
  return tf.tensor(Float32Array.from(signs, (sign, i) => sign ? -sizeAt(i) : sizeAt(i)), shape);
}

describeOnBothDevices('scans agree with the cpu backend', () => {
  it('along any axis', () => forAll(
      fc.tuple(shapes({minRank: 1, maxRank: 8, minSide: 0}), fc.nat(7), dtypes, modes, fc.constantFrom('cumsum', 'cumprod')),
      ([shape, axis, dtype, mode, op]) => expectSameAsCpu(() => tf[op](random(shape, 0, dtype), axis % shape.length, ...mode)), 10));

  it('in long sums', () => forAll(fc.tuple(longAxes, fc.constantFrom('float32', 'int32'), modes), ([shape, dtype, mode]) =>
    expectSameAsCpu(() => tf.cumsum(random(shape, 0, 'int32').cast(dtype), 1, ...mode), 0), 5));

  it('in long products', () => forAll(fc.tuple(longAxes, modes), ([shape, mode]) =>
    expectSameAsCpu(() => tf.cumprod(factors(shape), 1, ...mode), 0), 3));
});

describeOnGpu('scans', {}, () => {
  it('carry across workgroups, in rows and in columns', () => expectSameAsCpu(() => [
    tf.cumsum(random([2, 2200000], 0, 'int32'), 1), tf.cumsum(random([70001], 0, 'int32'), 0, true, true),
    tf.cumsum(random([2, 5000, 4], 0, 'int32'), 1, false, true),
    tf.cumprod(factors([2, 20000, 1]), 1), tf.cumprod(factors([1, 5000, 2]), 1),
  ], 0));

  it('keep large integers exact', async () => {
    await expectSameAsCpu(() => tf.cumsum(cycled([16777216, 1, 1, 1], [256, 4], 'int32'), 1));
    let product = 1;
    const wrapped = sequence(40, () => product = Math.imul(product, 1664525));
    await expectResults(() => tf.cumprod(cycled([1664525], [40], 'int32')), [['int32', [40], wrapped]]);
  });

  it('spread NaN and infinities only onwards', () => expectSameAsCpu(() => {
    const x = tf.tensor(sequence(3, row => sequence(100, i => ({30: [NaN, Infinity, 0][row], 70: -Infinity})[i] ?? 1)));
    return [tf.cumsum(x, 1, true), tf.cumprod(x, 1)];
  }, 0));

  it('give zero after a zero, however large the factors that follow', () => expectSameAsCpu(() =>
    [tf.cumprod(tf.tensor(sequence(100, i => i))), tf.cumprod(tf.tensor(sequence(20000, i => i)))], 0));

  it('overflow and underflow as a serial product does', () => expectSameAsCpu(() =>
    tf.cumprod(tf.tensor([sequence(100, () => -1024), sequence(100, () => 2 ** -40)]), 1), 0));

  it('take a negative axis, and refuse one out of range', async () => {
    await expectResults(() => tf.cumsum([[1, 2], [3, 4]], -1), [['float32', [2, 2], [1, 3, 3, 7]]]);
    expect(() => tf.cumsum([1, 2], 1)).toThrowError(/axis/);
  });

  it('fuse with the work around them', () => expectSameAsCpu(() => [[3, 40], [30, 5]].map(shape =>
    tf.add(tf.cumsum(tf.square(tf.transpose(random(shape))), 0), tf.cumsum(tf.abs(random(shape)), 1).transpose()))));
});
