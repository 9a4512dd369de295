/** Loads the stock backend beside this one. */
import * as tf from '@tensorflow/tfjs-core';

export const STOCK = 'webgpu';

/** Its exports. In Node it gets its adapter from `requestAdapter`. */
export function loadStock(requestAdapter) {
  if (globalThis.navigator?.gpu === undefined) {
    Object.defineProperty(globalThis, 'navigator', {value: {gpu: {requestAdapter}}, configurable: true});
  }
  return require('@tensorflow/tfjs-backend-webgpu');
}

/** Runs a program as an application does, and gives a tensor. */
export function run(program, inputs, ...rest) {
  return tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, inputs, ...rest));
}
