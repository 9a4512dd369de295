/** WebGPU reports errors through scopes, and only asynchronously. */

const ALL_ERRORS: readonly GPUErrorFilter[] = ['validation', 'internal', 'out-of-memory'];

/** Runs `work` and resolves to the first GPU error that it causes. */
export function catchGpuErrors(device: GPUDevice, work: () => void, filters = ALL_ERRORS): Promise<GPUError|null> {
  for (const filter of filters) device.pushErrorScope(filter);
  let errors: Promise<GPUError|null>[];
  try {
    work();
  } finally {
    errors = filters.map(() => device.popErrorScope().catch(() => null));
  }
  return Promise.all(errors).then(found => found.find(error => error !== null) ?? null);
}
