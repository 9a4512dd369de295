import {createRequire} from 'node:module';
import * as tf from '@tensorflow/tfjs-core';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';

tf.env().set('WEBGPU_CUSTOM_BYTE_DOTS', false);
const session = await InferenceSession.create('model.onnx');
const {output} = await session.run({input: new Tensor(Float32Array.from({length: 3 * 224 * 224}, (_, i) => i), [1, 3, 224, 224])});
console.log(JSON.stringify({
  onnx: [[...output.data]], backends: Object.keys(tf.engine().registryFactory), byteDots: tf.env().get('WEBGPU_CUSTOM_BYTE_DOTS'),
  isOneCopy: createRequire(import.meta.url)('tfjs-backend-webgpu-custom/ort').Tensor === Tensor,
}));
