import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';

describeOnGpu('concurrent use', {}, () => {
  it('gives 600 overlapping reads their own values, though each tensor is disposed at once', async () => {
    const reads = [];
    for (let i = 0; i < 600; i++) {
      const y = tf.tidy(() => tf.tensor1d(new Float32Array(i % 50 === 0 ? 20000 : 1 + i % 3).fill(i)).neg());
      reads.push(y.data());
      y.dispose();
      if (i % 2 === 0) await Promise.resolve();
      if (i % 97 === 0) assertValues(tf.scalar(i).neg().dataSync(), [-i]);
    }
    assertValues((await Promise.all(reads)).map(values => values.at(-1)), reads.map((_, i) => -i));
  });

  it('reads synchronously while the same shader, and another, compile asynchronously', async () => {
    const x = tf.tensor1d([1.5, -2.5]);
    const chain = input => input.ceil().square().neg().floor().abs();
    const reads = [tf.tidy(() => chain(x)).data()];
    await Promise.resolve();
    reads.push(tf.tidy(() => chain(x).sign().neg().sum()).data());
    await Promise.resolve();
    expect(tf.backend().graph.runtime.queue.isEmpty).toBeFalse();
    assertValues(tf.tidy(() => chain(tf.tensor1d([3, 0.5]))).dataSync(), [9, 1]);
    assertValues((await Promise.all(reads)).flatMap(values => [...values]), [4, 4, -2]);
  });

  it('keeps two models apart that take turns, one eager and one captured', async () => {
    const modelOf = scale => {
      const weights = tf.tensor2d([[scale, 0], [0, scale]]);
      return x => tf.tidy(() => x.matMul(weights).add(scale).matMul(weights));
    };
    const captured = capture(modelOf(3));
    await Promise.all([[modelOf(2), 2], [captured, 3]].map(async ([model, scale]) => {
      for (let i = 0; i < 40; i++) {
        const y = tf.tidy(() => model(tf.tensor2d([[i, -i]])));
        if (i % scale === 0) await new Promise(resolve => setTimeout(resolve));
        assertValues(await y.data(), [i, -i].map(value => (value + 1) * scale * scale));
        y.dispose();
      }
    }));
    captured.dispose();
  });

  it('uploads arrays that are backed by a SharedArrayBuffer', async () => {
    // A page that is not isolated has no SharedArrayBuffer by name.
    const {buffer} = new WebAssembly.Memory({initial: 2, maximum: 2, shared: true});
    for (const Type of [Float32Array, Int32Array]) {
      for (const size of [3, 20000]) {
        const values = new Type(buffer, 8, size).fill(7);
        const x = tf.tensor1d(values);
        values.fill(0);
        assertValues(await x.neg().data(), new Type(size).fill(-7));
      }
    }
  });
});
