import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches} from 'tfjs-backend-webgpu-custom';
import {describeOnBothDevices} from '../support/backends.js';
import {random} from '../support/inputs.js';

describeOnBothDevices('listDispatches', () => {
  const layer = x => tf.softmax(tf.relu(tf.matMul(x, x)));
  const opsOf = async fn => (await listDispatches(fn)).map(({ops}) => ops.join(' '));
  const LAYER_OPS = ['BatchMatMul Relu', 'Softmax'];

  it('gives the fused ops, shader and time of each dispatch, without earlier work, and leaks nothing', async () => {
    const x = tf.neg(random([8, 8]));
    const before = tf.memory().numTensors;
    const dispatches = await listDispatches(() => layer(x));
    expect(tf.memory().numTensors).toBe(before);
    expect(dispatches.map(({ops}) => ops.join(' '))).toEqual(LAYER_OPS);
    expect(dispatches.map(({wgsl}) => [/@compute/.test(wgsl), /Relu/.test(wgsl)])).toEqual([[true, true], [true, false]]);
    for (const {gpuMs, workgroups} of dispatches) {
      expect(workgroups).toEqual([1, 1, 1]);
      if (tf.backend().device.features.has('timestamp-query')) expect(gpuMs).toBeGreaterThanOrEqual(0);
      else expect(gpuMs).toBeNull();
    }
  });

  it('follows a captured function, and an asynchronous one across its reads', async () => {
    const x = random([8, 8]);
    const step = capture(layer);
    step(x);
    expect(await opsOf(() => step(x))).toEqual(LAYER_OPS);
    step.dispose();
    expect(await opsOf(async () => {
      await tf.tidy(() => layer(x)).data();
      return tf.neg(x);
    })).toEqual([...LAYER_OPS, 'Neg']);
  });

  it('passes an error on and can run again, but not twice at once or on another backend', async () => {
    const x = random([8, 8]);
    await expectAsync(listDispatches(() => tf.reshape(x, [3]))).toBeRejectedWithError(/Size/);
    await expectAsync(listDispatches(() => Promise.reject(new Error('later')))).toBeRejectedWithError('later');
    const first = opsOf(() => tf.neg(x));
    await expectAsync(listDispatches(() => x)).toBeRejectedWithError(/already running/);
    expect(await first).toEqual(['Neg']);
    await tf.setBackend('cpu');
    await expectAsync(listDispatches(() => x)).toBeRejectedWithError(/active backend is 'cpu'/);
  });
});
