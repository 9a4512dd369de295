/** An application that never chooses a backend, and computes while a session loads and runs. */
import * as tf from '@tensorflow/tfjs';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';

export async function run() {
  const found = new Set();
  const compute = () => found.add(`${tf.tidy(() => tf.ones([200]).add(1).sum().arraySync())} on ${tf.getBackend()}`);
  compute();
  const timer = setInterval(compute, 20);
  const session = await InferenceSession.create('model.onnx');
  const running = session.run({input: new Tensor('float32', new Float32Array(3 * 224 * 224).fill(2), [1, 3, 224, 224])});
  compute();
  const {output} = await running;
  clearInterval(timer);
  compute();
  return {found: [...found], output: [...output.data], backends: Object.keys(tf.engine().registryFactory).sort()};
}
