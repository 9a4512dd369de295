/** Waits until a page of Chromium can be timed. */
const ADAPTER_WAIT_MS = 10000;

/** A Chromium that has just started offers no adapter until its GPU process is up. */
export async function whenPageIsReady() {
  if (!crossOriginIsolated) throw new Error('the page is not isolated, so its clock is too coarse');
  const deadline = performance.now() + ADAPTER_WAIT_MS;
  while (await navigator.gpu.requestAdapter() === null) {
    if (performance.now() > deadline) throw new Error('Chromium offers no WebGPU adapter');
    await new Promise(resolve => setTimeout(resolve, 100));
  }
}
