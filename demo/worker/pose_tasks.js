/** MoveNet, a frame at a time. */
import * as tf from '@tensorflow/tfjs-core';
import {accelerate, capture} from 'tfjs-backend-webgpu-custom';
import {startEngine} from './engines.js';
import {loadModel} from '../../bench/site_models.js';

let predict;

export async function startPose({backend, isCaptured, isAccelerated}) {
  await startEngine(backend);
  const model = await loadModel('movenet-lightning');
  if (isAccelerated) accelerate(model);
  const execute = image => model.execute(tf.expandDims(image));
  predict = isCaptured ? capture(execute) : execute;
}

/** Gives y, x and a score for each of 17 joints, and the time from the pixels to them. */
export async function findPose({pixels}) {
  const start = performance.now();
  const output = tf.tidy(() => predict(tf.browser.fromPixels(pixels)));
  const joints = await output.data();
  output.dispose();
  return {joints, ms: performance.now() - start};
}
