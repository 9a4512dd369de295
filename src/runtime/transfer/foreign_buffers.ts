/** Copies between the pool and buffers that the application can see. */
import {roundUp} from '../../arithmetic';
import type {DeviceBuffer} from '../memory/device_buffer';
import type {Plan} from '../plan';
import type {Runtime} from '../runtime';

/** Reads the first `bytes` of the application's buffer in place. */
export function borrow(runtime: Runtime, source: GPUBuffer, bytes: number): DeviceBuffer {
  const padded = roundUp(bytes, 16);
  runtime.sharesBuffers = true;
  return runtime.pool.borrow(source, source.size >= padded ? padded : bytes);
}

/** A pooled copy of what the application's buffer holds now. It gives up one reference to `source`. */
export function copyIn(runtime: Runtime, source: DeviceBuffer, bytes: number): DeviceBuffer {
  if (source.failure !== null) return source;
  const target = copy(runtime, 'the copy of a GPUBuffer', source, runtime.pool.acquire(bytes), bytes);
  runtime.pool.release(source);
  return target;
}

/** A copy for the application to use, which is destroyed, not pooled, when it is released. */
export function copyOut(runtime: Runtime, source: DeviceBuffer, bytes: number): DeviceBuffer {
  runtime.submitNow();
  source.throwIfFailed();
  runtime.sharesBuffers = true;
  return copy(runtime, 'dataToGPU', source, runtime.pool.lend(bytes), bytes);
}

/** Shaders load four elements at a time, so they read a copy of a buffer that ends sooner. Returns whether any is read in place. */
export function padForeignInputs(runtime: Runtime, plan: Plan, buffers: DeviceBuffer[]): boolean {
  for (const slot of plan.inputs) {
    if (buffers[slot].bytes % 16 !== 0) buffers[slot] = copyIn(runtime, buffers[slot], buffers[slot].bytes);
  }
  return plan.inputs.some(slot => buffers[slot].isForeign);
}

function copy(runtime: Runtime, label: string, source: DeviceBuffer, target: DeviceBuffer, bytes: number): DeviceBuffer {
  runtime.submitForeign(label, [source], [target], encoder => encoder.copyBufferToBuffer(source.gpuBuffer, 0, target.gpuBuffer, 0, bytes));
  return target;
}
