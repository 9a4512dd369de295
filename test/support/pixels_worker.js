/** Answers an ImageBitmap with its values, after they have been through a tensor and a canvas. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom';

self.onmessage = async ({data: bitmap}) => {
  try {
    if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
    const canvas = new OffscreenCanvas(1, 1);
    tf.browser.draw(tf.browser.fromPixels(bitmap), canvas);
    self.postMessage({values: await tf.browser.fromPixels(canvas, 4).data()});
  } catch (error) {
    self.postMessage({error: String(error)});
  }
};
