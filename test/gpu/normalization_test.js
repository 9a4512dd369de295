import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {forAll, random, shapes} from '../support/inputs.js';

describeOnBothDevices('normalization', () => {
  it('by batch statistics agrees with the cpu backend', () =>
    forAll(fc.tuple(shapes({minRank: 1}), fc.integer({min: 1, max: 2}), fc.boolean(), fc.boolean()), ([shape, axes, shifts, scales]) =>
      expectSameAsCpu(() => {
        const [mean, deviation, offset, scale] = [1, 2, 3, 4].map(seed => random(shape.slice(-axes), seed));
        return tf.batchNorm(random(shape), mean, deviation.square(), shifts ? offset : undefined, scales ? scale : undefined, 0.01);
      }), 5));

  it('by local response, and its gradient, agree with the cpu backend', () =>
    forAll(fc.tuple(shapes({minRank: 4, maxRank: 4}), fc.nat(9), fc.constantFrom(0.5, 0.75, 1)), ([shape, radius, beta]) =>
      expectSameAsCpu(() => {
        const {value, grad} = tf.valueAndGrad(x => tf.localResponseNormalization(x, radius, 2, 0.3, beta))(random(shape), random(shape, 1));
        return [value, grad];
      }), 4));
});
