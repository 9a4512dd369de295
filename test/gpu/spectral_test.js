import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, countWork, describeOnBothDevices} from '../support/backends.js';
import {forAll, random, randomValues} from '../support/inputs.js';

/** Compares up to 64 bins of each row with sums in doubles. The cpu backend is quadratic, and rounds its twiddles. */
async function expectTransform(rows, length, isInverse) {
  const [real, imag] = [1, 2].map(seed => randomValues(rows * length, seed));
  const x = tf.complex(tf.tensor(real, [rows, length]), tf.tensor(imag, [rows, length]));
  const result = await (isInverse ? tf.ifft(x) : tf.fft(x)).data();
  const [got, wanted] = [[], []];
  for (let start = 0; start < rows * length; start += length) {
    for (let bin = 0; bin < Math.min(length, 64); bin++) {
      const k = length <= 64 ? bin : (length - 1 + bin * 104729) % length;
      const sum = [0, 0];
      for (let j = 0; j < length; j++) {
        const angle = (isInverse ? 2 : -2) * Math.PI * (j * k % length) / length;
        sum[0] += real[start + j] * Math.cos(angle) - imag[start + j] * Math.sin(angle);
        sum[1] += real[start + j] * Math.sin(angle) + imag[start + j] * Math.cos(angle);
      }
      got.push(...[0, 1].map(part => result[2 * (start + k) + part] * (isInverse ? length : 1) / Math.sqrt(length)));
      wanted.push(...sum.map(part => part / Math.sqrt(length)));
    }
  }
  assertValues(got, wanted, 3e-6, `the transform of ${rows} rows of ${length}`);
}

describeOnBothDevices('the Fourier transform', () => {
  it('is accurate for short rows', () =>
    forAll(fc.tuple(fc.integer({min: 1, max: 70}), fc.integer({min: 1, max: 64}), fc.boolean()), args => expectTransform(...args), 4));

  for (const [length, how] of [[420, 'every butterfly'], [4096, 'a full workgroup'], [2 ** 17, 'three passes'], [10007, 'a prime']]) {
    it(`is accurate for ${how}`, () => expectTransform(length > 20000 ? 1 : 3, length, length === 420));
  }

  it('takes one dispatch for rows that fit a workgroup, and one for what follows', async () => {
    const x = random([4, 1024]);
    expect((await countWork(() => tf.tidy(() => tf.abs(tf.spectral.rfft(x))))).dispatches).toBe(2);
  });

  it('takes empty tensors', () => {
    expect(tf.fft(tf.complex(tf.zeros([0, 8]), tf.zeros([0, 8]))).shape).toEqual([0, 8]);
  });
});
