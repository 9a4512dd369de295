import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {assertValues, countWork, describeOnGpu} from '../support/backends.js';

const IS_CHROMIUM = /Chrome/.test(globalThis.navigator?.userAgent);

describeOnGpu('what goes in pieces', {WEBGPU_CPU_FORWARD: false}, () => {
  const counting = size => new Int32Array(size).map((_, i) => i + 1);

  it('arrives whole: large and small tensors that are read together', async () => {
    const arrays = [16385, 2 ** 15, 2 ** 16 + 1, 20000, 2 ** 17 - 1].map(counting);
    const results = await Promise.all(arrays.map(values => tf.tensor1d(values, 'int32').data()));
    results.forEach((values, i) => assertValues(values, arrays[i]));
  });

  it('arrives whole: a tensor that is larger than a staging buffer', async () => {
    const values = counting(2 ** 23 + 50001);
    assertValues(await tf.tensor1d(values, 'int32').data(), values);
  });

  it('runs in order: a long replay, in four submits in Chromium', async () => {
    const shear = tf.tensor2d([[1, 1], [0, 1]]);
    const step = capture(x => Array.from({length: 51}).reduce(y => y.matMul(shear), x));
    for (const start of [1, 2, 3, 4]) {
      const x = tf.tensor2d([[start, 0], [0, start]]);
      let y;
      const {dispatches, submits} = await countWork(() => y = step(x));
      assertValues(await y.data(), [start, 51 * start, 0, start]);
      if (start === 4) expect([dispatches, submits]).toEqual([51, IS_CHROMIUM ? 4 : 1]);
      tf.dispose([x, y]);
    }
    step.dispose();
  });
});
