/** Starts the backend on the platform that a message describes, and answers with what happened. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';

const {gpu} = navigator;
let requests = 0;

function withAdapter(change) {
  return {wgslLanguageFeatures: gpu.wgslLanguageFeatures, requestAdapter: async options => change(await gpu.requestAdapter(options))};
}

const GPUS = {
  real: gpu,
  missing: undefined,
  startingUp: withAdapter(adapter => requests++ === 0 ? null : adapter),
  noAdapter: withAdapter(() => null),
  refused: withAdapter(adapter => Object.assign(adapter, {requestDevice: () => Promise.reject(new Error('no more devices'))})),
  bornLost: withAdapter(adapter => ({
    features: adapter.features,
    limits: adapter.limits,
    async requestDevice() {
      const device = await adapter.requestDevice();
      device.destroy();
      await device.lost;
      return device;
    },
  })),
};

function allowsEval() {
  try {
    return new Function('return true')();
  } catch {
    return false;
  }
}

async function start(platform, flags) {
  Object.defineProperty(navigator, 'gpu', {value: GPUS[platform], configurable: true});
  const {capture} = require('tfjs-backend-webgpu-custom');
  tf.engine().reset();
  tf.env().setFlags({WEBGPU_CPU_FORWARD: false, ...flags});
  const warnings = [];
  console.warn = message => warnings.push(message);
  // Code that was written for the cpu backend never waits for it.
  if (platform === 'missing') tf.scalar(1);
  const started = await tf.setBackend('webgpu-custom');
  await tf.ready();
  const x = tf.tensor1d([1, -2, 3]);
  const values = [...tf.square(x).dataSync(), ...await capture(input => tf.sum(input))(x).data()];
  return {started, backend: tf.getBackend(), values, warnings: warnings.join('\n'), allowsEval: allowsEval()};
}

self.onmessage = ({data: {platform, flags}}) =>
  start(platform, flags).catch(error => ({error: String(error)})).then(answer => self.postMessage(answer));
