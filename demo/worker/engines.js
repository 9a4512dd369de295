/** Starts one backend in this worker. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import 'tfjs-backend-webgpu-custom';
import {STOCK, WEBGL} from '../../bench/backend_names.js';
import {startWebGpuEngine} from '../../bench/webgpu_engine.js';
import {startWebGlEngine} from './webgl_engine.js';

/** Work that a device refuses or loses ends at once, and would be timed as very fast. */
function faultOf(device) {
  return new Promise((_, reject) => {
    device.addEventListener('uncapturederror', event => reject(new Error(event.error.message)));
    device.lost.then(info => reject(new Error(`the GPU device was lost: ${info.message}`)));
  });
}

/** The engine of a row, with `guard(promise)`, which also waits for the GPU and rejects on any fault of it. */
export async function startEngine(name, flags) {
  if (name === STOCK) await import('@tensorflow/tfjs-backend-webgpu');
  const engine = await (name === WEBGL ? startWebGlEngine() : startWebGpuEngine(name, flags));
  const faults = name === WEBGL ? [] : [faultOf(tf.backend().device)];
  return {...engine, guard: work => Promise.race([...faults, work.finally(engine.finished)])};
}

export function startCpu() {
  return tf.setBackend('cpu');
}
