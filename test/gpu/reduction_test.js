import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {dtypes, forAll, random, shapes} from '../support/inputs.js';

const withAxes = shapes({minRank: 1, maxRank: 8}).chain(shape =>
    fc.tuple(fc.constant(shape), fc.subarray(shape.map((_, i) => i), {minLength: 1})));
const ints = values => tf.tensor(values, undefined, 'int32');

describeOnBothDevices('a reduction', () => {
  it('agrees with the cpu backend over any axes and dtype', () => forAll(
      fc.tuple(withAxes, fc.constantFrom('sum', 'mean', 'max', 'min'), dtypes, fc.boolean()),
      ([[shape, axes], op, dtype, keepDims]) => expectSameAsCpu(() => tf[op](random(shape, 1, dtype), axes, keepDims)), 20));

  it('agrees with the cpu backend for prod, all, any and the arg reductions', () => forAll(
      fc.tuple(withAxes, dtypes), ([[shape, axes], dtype]) => expectSameAsCpu(() => [
        tf.prod(tf.add(tf.mul(random(shape), 0.01), 1), axes), tf.all(random(shape, 2, 'bool'), axes[0]),
            tf.any(random(shape, 3, 'bool'), axes),
        tf.argMax(random(shape, 4, dtype), axes[0]), tf.argMin(random(shape, 5, dtype), axes.at(-1)),
      ], 1e-3), 5));

  it('is right where a long axis is shared among workgroups', () => forAll(
      fc.constantFrom([1, 100003, 1], [2, 70000, 1], [1, 40001, 3], [2, 9000, 8], [1, 3000, 65]),
      shape => expectSameAsCpu(() => {
        const x = random(shape, 1, 'int32');
        return [tf.sum(x, 1), tf.argMax(x, 1), tf.mean(x, 1), tf.argMin(random(shape, 2), 1)];
      }), 5));

  it('has the cpu backend\'s gradients for sum and mean, with no array of ones to upload', async () => {
    const gradient = x => tf.grad(t => t.mean([0, 2], true).square().sum(1).exp().sum().add(t.sum(-1).square().mean()))(x);
    await expectSameAsCpu(() => gradient(random([3, 4, 5])));
    const x = random([30, 40, 50]);
    const write = spyOn(tf.backend(), 'write').and.callThrough();
    gradient(x);
    expect(Math.max(...write.calls.allArgs().map(([values]) => values.length))).toBe(1);
  });

  it('keeps int32 exact', async () => {
    const results = [
      tf.sum(ints(new Array(1025).fill(16385))), tf.prod(ints([4097, 4097])), tf.max(ints([16777217, 16777216])),
      tf.min(ints([-2147483647, -2147483648])), tf.argMax(ints([16777216, 16777217])), tf.argMin(ints([-2147483647, -2147483648])),
    ];
    assertValues(await tf.stack(results).data(), [1025 * 16385, 4097 * 4097, 16777217, -2147483648, 1, 1]);
  });

  it('treats NaN, infinities and ties as the cpu backend does', () => expectSameAsCpu(() => {
    const rows = [[1, NaN, 3, 2], [NaN, 5, 1, 0], [-Infinity, -Infinity, -Infinity, -Infinity], [0, -0, Infinity, Infinity], [1, 5, 5, 1]];
    const inputs = [tf.tensor(rows), tf.tile(rows, [1, 300]), tf.transpose(tf.tile(rows, [1, 50]))];
    return inputs.flatMap((x, i) => ['sum', 'max', 'min', 'argMax', 'argMin'].map(op => tf[op](x, i === 2 ? 0 : 1)));
  }));

  it('gives the identity for an empty axis, whatever the buffer held', async () => {
    await tf.add(random([64, 4]), 7).data();
    assertValues(await tf.concat([tf.sum(tf.zeros([2, 0]), 1), tf.prod(tf.zeros([0, 2]), 0), tf.mean(tf.zeros([1, 0]), 1)]).data(),
        [0, 0, 1, 1, NaN]);
    const none = tf.zeros([2, 0], 'bool');
    assertValues(await tf.concat([tf.all(none, 1), tf.any(none, 1)]).data(), [1, 1, 0, 0]);
  });

  it('gives softmax and log-softmax of masked, large, short and long rows', () => expectSameAsCpu(() => [
    tf.softmax(tf.tensor2d([[0, -Infinity, 1, -Infinity], [1000, 999, -1000, 0]])), tf.logSoftmax(tf.tensor2d([[1000, 999, -1000, 0]])),
    tf.softmax(random([3, 1001])), tf.mul(tf.softmax(random([1, 50000])), 50000), tf.logSumExp(random([5, 64]), 1),
  ]));
});
