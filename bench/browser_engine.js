/** Starts either WebGPU backend in a page or a worker. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom';
import {STOCK} from './backend_names.js';
import {faultOf} from './device_watch.js';
import {startWebGpuEngine} from './webgpu_engine.js';

/** The engine of a row, with `guard(promise)`, which also waits for the GPU and rejects on any fault of it. */
export async function startBrowserEngine(name, flags) {
  if (name === STOCK) await import('@tensorflow/tfjs-backend-webgpu');
  const engine = await startWebGpuEngine(name, flags);
  const fault = faultOf(tf.backend().device);
  return {...engine, guard: work => Promise.race([fault, work.finally(engine.finished)])};
}
