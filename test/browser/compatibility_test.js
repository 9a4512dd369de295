import * as tf from '@tensorflow/tfjs-core';
import {onBackend, onDevice, requestAdapter, withLimits} from '../support/adapters.js';
import {assertSameResults, assertValues, describeOnGpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';

const adapterOptions = {featureLevel: 'compatibility'};

function families() {
  const [image, matrix] = [random([1, 9, 9, 8], 1), random([40, 300], 2)];
  return [
    tf.conv2d(image, random([3, 3, 8, 4], 3), 1, 'same'), tf.depthwiseConv2d(image, random([3, 3, 8, 1], 4), 2, 'same'),
    tf.maxPool(image, 2, 2, 'valid'), tf.matMul(matrix, matrix, false, true), tf.softmax(matrix), tf.sum(matrix, 0),
    tf.cumsum(matrix, 1), tf.topk(matrix, 5).values, tf.real(tf.spectral.rfft(random([2, 64], 5))),
    tf.unsortedSegmentSum(matrix, tf.mod(tf.range(0, 40, 1, 'int32'), tf.scalar(3, 'int32')), 3),
  ];
}

for (const defaultLimits of [false, true]) {
  describeOnGpu(`compatibility mode${defaultLimits ? ', on default limits' : ''}`, {WEBGPU_CUSTOM_DEFAULT_LIMITS: defaultLimits}, () => {
    it('gives the values of the cpu backend', async () => {
      const wanted = await resultsOn('cpu', families);
      assertSameResults(await onBackend({adapterOptions}, () => resultsOn(tf.getBackend(), families)), wanted, 1e-3);
    });

    it('reads synchronously, and takes and draws pixels', () => onBackend({adapterOptions}, async () => {
      assertValues(tf.sum(tf.range(0, 2000)).dataSync(), [1999000]);
      const canvas = document.createElement('canvas');
      tf.browser.draw(tf.fill([2, 2, 3], 77, 'int32'), canvas);
      assertValues(await tf.browser.fromPixels(canvas).data(), new Array(12).fill(77));
    }));
  });
}

describeOnGpu('a device whose fragment shaders have no storage buffers', {}, () => {
  it('refuses dataSync by name, and reads asynchronously', async () => {
    const device = withLimits(await (await requestAdapter()).requestDevice(), {maxStorageBuffersInFragmentStage: 0});
    await onDevice(device, async () => {
      const sum = tf.sum(tf.range(0, 2000));
      expect(() => sum.dataSync()).toThrowError(/maxStorageBuffersInFragmentStage.*await tensor.data\(\)/);
      assertValues(await sum.data(), [1999000]);
    });
  });
});
