/** Finds out which GPU the browser offers, or why it offers none. */
const SOFTWARE = /swiftshader|llvmpipe|lavapipe|basic render|software/i;
const REPORTED_LIMITS = [
  'maxStorageBufferBindingSize', 'maxStorageBuffersPerShaderStage', 'maxComputeWorkgroupStorageSize', 'maxComputeInvocationsPerWorkgroup',
];

async function findWebGpu() {
  if (!isSecureContext) return {missing: 'Browsers offer it only to pages from https or localhost, and this page is from neither.'};
  if (navigator.gpu === undefined) return {missing: 'This browser does not have it, or has it turned off. Try a current Chrome or Edge.'};
  const request = () => navigator.gpu.requestAdapter({powerPreference: 'high-performance'});
  // Chromium on Linux can answer null while its GPU process is still starting.
  const adapter = await request() ?? await request();
  if (adapter === null) {
    return {missing: 'The browser has it, but offers no adapter. Its graphics acceleration may be off, or it may not accept this driver.'};
  }
  const {vendor, architecture, description, isFallbackAdapter} = adapter.info ?? {};
  const name = description || [vendor, architecture].join(' ').trim() || 'An unnamed adapter';
  return {
    name,
    isSoftware: Boolean(isFallbackAdapter) || SOFTWARE.test(name),
    features: [...adapter.features].sort(),
    limits: Object.fromEntries(REPORTED_LIMITS.map(limit => [limit, adapter.limits[limit]])),
    largestBindingBytes: adapter.limits.maxStorageBufferBindingSize,
  };
}

/** A machine with two GPUs may give WebGL the other one. */
function findWebGl() {
  const gl = new OffscreenCanvas(1, 1).getContext('webgl2');
  if (gl === null) return null;
  const name = gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
  gl.getExtension('WEBGL_lose_context')?.loseContext();
  return {name, isSoftware: SOFTWARE.test(name)};
}

export async function findAdapter() {
  const webGpu = await findWebGpu().catch(error => ({missing: `Asking for an adapter failed: ${error.message}`}));
  return {...webGpu, webgl: findWebGl()};
}

export const hasWebGpu = adapter => adapter.missing === undefined;
export const canRace = adapter => hasWebGpu(adapter) || adapter.webgl !== null;

export function softwareWarning(adapter) {
  const inSoftware = [adapter.isSoftware && 'WebGPU', adapter.webgl?.isSoftware && 'WebGL'].filter(Boolean);
  if (inSoftware.length === 0) return undefined;
  return `${inSoftware.join(' and ')} ${inSoftware.length > 1 ? 'run' : 'runs'} on a software adapter here, ` +
      'so these times say nothing about a GPU.';
}
