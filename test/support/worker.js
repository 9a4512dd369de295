/** Answers a message with a result that it computes and reads synchronously. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom';

self.onmessage = async ({data: values}) => {
  try {
    await tf.setBackend('webgpu-custom');
    self.postMessage({backend: tf.getBackend(), squares: tf.square(tf.tensor1d(values)).dataSync()});
  } catch (error) {
    self.postMessage({error: String(error)});
  }
};
