/** Starts either backend over Dawn, with the same toggles and each one's default flags, unless a row asks for others. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import 'tfjs-backend-webgpu-custom/node';
import {requestDawnAdapter} from '../src/node/dawn_adapter';

export const CUSTOM = 'webgpu-custom';
export const STOCK = 'webgpu';

/** Counts the bytes of every live GPUBuffer, whichever backend made it. */
function trackMemory(device) {
  const memory = {bytes: 0, peakBytes: 0};
  const createBuffer = device.createBuffer.bind(device);
  device.createBuffer = descriptor => {
    const buffer = createBuffer(descriptor);
    let {size} = descriptor;
    memory.peakBytes = Math.max(memory.peakBytes, memory.bytes += size);
    const destroy = buffer.destroy.bind(buffer);
    buffer.destroy = () => {
      memory.bytes -= size;
      size = 0;
      destroy();
    };
    return buffer;
  };
  return memory;
}

export async function startEngine(name, customFlags = {}) {
  if (name === CUSTOM) for (const [flag, value] of Object.entries(customFlags)) tf.env().set(flag, value);
  if (name === STOCK) {
    Object.defineProperty(globalThis, 'navigator', {value: {gpu: {requestAdapter: requestDawnAdapter}}, configurable: true});
    require('@tensorflow/tfjs-backend-webgpu');
  }
  if (!await tf.setBackend(name)) throw new Error(`The backend ${name} did not start.`);
  const backend = tf.backend();
  const {device} = backend;
  const {vendor, device: model, description, isFallbackAdapter} = device.adapterInfo;
  const flushStock = () => {
    if (backend.commandEncoder == null) return;
    backend.endComputePassEncoder();
    backend.submitQueue();
  };
  return {
    name,
    adapter: {name: `${vendor} ${model} (${description})`, isSoftware: isFallbackAdapter},
    memory: trackMemory(device),
    flush: name === STOCK ? flushStock : () => backend.flush(),
    finished: () => device.queue.onSubmittedWorkDone(),
  };
}
