/** Watches a real device's buffers, and makes it run out of memory. */

const INVALID_USAGE = 0;

/**
 * Until `stop`, buffers that would take the device's new buffers past `budget` bytes, or that `refuses` picks, fail as
 * WebGPU fails them: they are invalid, and the error comes later.
 */
export function meterMemory(device) {
  const {createBuffer} = device;
  const meter = {bytes: 0, budget: Infinity, refuses: () => false, refusals: 0, stop: () => device.createBuffer = createBuffer};
  device.createBuffer = descriptor => {
    const {size} = descriptor;
    if (meter.bytes + size > meter.budget || meter.refuses(descriptor)) {
      meter.refusals++;
      return createBuffer.call(device, {size, usage: INVALID_USAGE});
    }
    const buffer = createBuffer.call(device, descriptor);
    const {destroy} = buffer;
    let held = size;
    meter.bytes += size;
    buffer.destroy = () => {
      meter.bytes -= held;
      held = 0;
      destroy.call(buffer);
    };
    return buffer;
  };
  return meter;
}
