/** Writes host data to a buffer. */
import {NO_CHECKS} from '../errors/checks';
import {catchGpuErrors} from '../errors/scopes';
import type {DeviceBuffer} from '../memory/device_buffer';

/** Each write needs staging memory of its size in one piece. */
const MAX_WRITE_ELEMENTS = 2 ** 24;

/** It overtakes commands that are not submitted. */
export function writeToBuffer(device: GPUDevice, buffer: DeviceBuffer, values: Float32Array|Int32Array): void {
  if (buffer.failure !== null) return;
  const write = (): void => {
    for (let start = 0; start < values.length; start += MAX_WRITE_ELEMENTS) {
      const part = values.length > MAX_WRITE_ELEMENTS ? values.subarray(start, start + MAX_WRITE_ELEMENTS) : values;
      device.queue.writeBuffer(buffer.gpuBuffer, start * 4, part as Float32Array<ArrayBuffer>);
    }
  };
  buffer.checks = NO_CHECKS;
  buffer.isTouched = true;
  // If the allocation failed, that is the error to report.
  if (buffer.allocating === null) write();
  else void catchGpuErrors(device, write, ['validation']);
}
