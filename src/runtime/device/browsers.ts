/** Nothing in WebGPU tells how commands reach the GPU or how it is polled, so the browser's name has to. */

const userAgent = globalThis.navigator?.userAgent ?? '';

/** It runs WebGPU in another process, and sends the commands there at a submit or when the script ends. */
export const IS_CHROMIUM = userAgent.includes('Chrome/');
export const IS_FIREFOX = userAgent.includes('Firefox');
