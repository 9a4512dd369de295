/** Counts what any engine asks of a GPUDevice, and notices its faults. */

/** The bytes of every live GPUBuffer. */
export function trackMemory(device) {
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

/** `done` resolves when the pipelines that were asked for so far have compiled. */
export function countCompiles(device) {
  const compiled = {count: 0, done: Promise.resolve()};
  for (const method of ['createComputePipeline', 'createComputePipelineAsync']) {
    const create = device[method].bind(device);
    device[method] = descriptor => {
      const pipeline = create(descriptor);
      compiled.count++;
      compiled.done = Promise.allSettled([compiled.done, pipeline]).then(() => {});
      return pipeline;
    };
  }
  return compiled;
}

/** Work that a device refuses or loses ends at once, and would be timed as very fast. */
export function faultOf(device) {
  return new Promise((_, reject) => {
    device.addEventListener('uncapturederror', event => reject(new Error(event.error.message)));
    device.lost.then(info => reject(new Error(`the GPU device was lost: ${info.message}`)));
  });
}

export function describeAdapter(device) {
  const {vendor, architecture, device: model, description, isFallbackAdapter} = device.adapterInfo ?? {};
  const name = [vendor, model || architecture, description && `(${description})`].filter(Boolean).join(' ');
  return {name, isSoftware: isFallbackAdapter};
}
