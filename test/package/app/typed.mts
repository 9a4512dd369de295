import * as tf from '@tensorflow/tfjs-core';
import {capture, registerBackend, WebGPUCustomBackend, webgpu_util} from 'tfjs-backend-webgpu-custom';
import {nanMean} from 'tfjs-backend-webgpu-custom/node';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {queueOf} from './typed_library.cjs';

const backend = tf.backend() as WebGPUCustomBackend;
registerBackend({device: backend.device});
queueOf(backend).submit([]);
const model = await loadOnnxModel('model.onnx');
const predict = capture((input: tf.Tensor) => nanMean(model.execute({input}).output));
export const shape: number[] = predict(tf.ones([1])).shape;

// @ts-expect-error A type that did not resolve would allow these.
registerBackend({device: 1});
// @ts-expect-error
predict('image');
// @ts-expect-error
model.inputs[0].dtype = 'string';
// @ts-expect-error
webgpu_util.flatDispatchLayout(1);
// @ts-expect-error The inner members are no part of the API.
backend.graph;
