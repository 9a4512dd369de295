/** Finds out whether a time or a check means what it seems to. */

/** Every way in which an engine has the GPU compute. */
const GPU_CALLS = {
  GPUComputePassEncoder: ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect'],
  WebGL2RenderingContext: ['drawElements', 'drawArrays'],
};

/** Gives the `value` of `work`, and `usedGpu`. Backends do small work on the CPU, and its time says nothing about them. */
export async function withGpuUse(work) {
  let usedGpu = false;
  const calls = Object.entries(GPU_CALLS).filter(([type]) => type in globalThis).flatMap(([type, names]) =>
    names.map(name => ({prototype: globalThis[type].prototype, name, original: globalThis[type].prototype[name]})));
  const restore = () => calls.forEach(({prototype, name, original}) => prototype[name] = original);
  for (const {prototype, name, original} of calls) {
    prototype[name] = function(...args) {
      usedGpu = true;
      // The rest of the work is timed with nothing in its way.
      restore();
      return original.apply(this, args);
    };
  }
  try {
    return {value: await work(), usedGpu};
  } finally {
    restore();
  }
}

/** A backend that computed nothing would agree with such outputs. They may be nested in lists. */
export function areAllZero(outputs) {
  return typeof outputs === 'number' ? outputs === 0 : outputs.every(areAllZero);
}
