/** What the rows need of either WebGPU backend, in Node or a browser. */
import * as tf from '@tensorflow/tfjs-core';
import {CUSTOM, STOCK} from './backend_names.js';
import {countCompiles, describeAdapter, trackMemory} from './device_watch.js';

/** The backend must be registered. Each has its default flags, unless a row asks for others. */
export async function startWebGpuEngine(name, customFlags = {}) {
  if (name === CUSTOM) for (const [flag, value] of Object.entries(customFlags)) tf.env().set(flag, value);
  if (!await tf.setBackend(name)) throw new Error(`The backend ${name} did not start.`);
  const backend = tf.backend();
  const {device} = backend;
  const flushStock = () => {
    if (backend.commandEncoder == null) return;
    backend.endComputePassEncoder();
    backend.submitQueue();
  };
  return {
    name,
    adapter: describeAdapter(device),
    memory: trackMemory(device),
    compiled: countCompiles(device),
    flush: name === STOCK ? flushStock : () => backend.flush(),
    finished: () => device.queue.onSubmittedWorkDone(),
  };
}
