import * as tf from '@tensorflow/tfjs-core';
import {capture, registerBackend, WebGPUCustomBackend, webgpu_util} from 'tfjs-backend-webgpu-custom';
import {nanMean} from 'tfjs-backend-webgpu-custom/node';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {queueOf} from './typed_library.cjs';

const backend = tf.backend() as WebGPUCustomBackend;
registerBackend({device: backend.device});
queueOf(backend).submit([]);
const model = await loadOnnxModel('model.onnx');
const predict = capture((input: tf.Tensor) => nanMean(model.execute({input}).output));
export const shape: number[] = predict(tf.ones([1])).shape;
const session: InferenceSession = await InferenceSession.create('model.onnx', {preferredOutputLocation: 'gpu-buffer'});
export const dims: readonly number[] = (await session.run({input: new Tensor('float32', [1])})).output.dims;

// @ts-expect-error A type that did not resolve would allow these.
registerBackend({device: 1});
// @ts-expect-error
predict('image');
// @ts-expect-error
model.inputs[0].dtype = 'string';
// @ts-expect-error
webgpu_util.flatDispatchLayout(1);
// @ts-expect-error
new Tensor('float31', [1]);
// @ts-expect-error The inner members are no part of the API.
backend.graph;
