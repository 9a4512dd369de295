/** What the rows need of either WebGPU backend, in Node or a browser. */
import * as tf from '@tensorflow/tfjs-core';
import {CUSTOM, STOCK} from './backend_names.js';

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

function countCompiles(device) {
  const compiled = {count: 0};
  for (const method of ['createComputePipeline', 'createComputePipelineAsync']) {
    const create = device[method].bind(device);
    device[method] = descriptor => {
      compiled.count++;
      return create(descriptor);
    };
  }
  return compiled;
}

/** The backend must be registered. Each has its default flags, unless a row asks for others. */
export async function startWebGpuEngine(name, customFlags = {}) {
  if (name === CUSTOM) for (const [flag, value] of Object.entries(customFlags)) tf.env().set(flag, value);
  if (!await tf.setBackend(name)) throw new Error(`The backend ${name} did not start.`);
  const backend = tf.backend();
  const {device} = backend;
  const {vendor, architecture, device: model, description, isFallbackAdapter} = device.adapterInfo ?? {};
  const flushStock = () => {
    if (backend.commandEncoder == null) return;
    backend.endComputePassEncoder();
    backend.submitQueue();
  };
  return {
    name,
    adapter: {
      name: [vendor, model || architecture, description && `(${description})`].filter(Boolean).join(' '),
      isSoftware: isFallbackAdapter,
    },
    memory: trackMemory(device),
    compiled: countCompiles(device),
    flush: name === STOCK ? flushStock : () => backend.flush(),
    finished: () => device.queue.onSubmittedWorkDone(),
  };
}
