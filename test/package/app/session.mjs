import {createRequire} from 'node:module';
import * as tf from '@tensorflow/tfjs-core';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';

const session = await InferenceSession.create('model.onnx');
const {output} = await session.run({input: new Tensor(Float32Array.from({length: 3 * 224 * 224}, (_, i) => i), [1, 3, 224, 224])});
console.log(JSON.stringify({
  onnx: [[...output.data]], backends: Object.keys(tf.engine().registryFactory),
  isOneCopy: createRequire(import.meta.url)('tfjs-backend-webgpu-custom/ort').Tensor === Tensor,
}));
