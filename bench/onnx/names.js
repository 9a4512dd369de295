/** What the driver and its workers both name. */
export const REFERENCE = 'ort';
export const OURS = 'ours';
/** In the order of a race. The reference is first, so that each later result can be checked as it comes. */
export const ENGINES = [REFERENCE, 'ort-capture', OURS, 'ours-capture'];
export const USUAL_ENGINES = ENGINES.slice(0, 3);
/** Any other name is that of another source tree. */
export const isOurs = engine => engine !== REFERENCE && engine !== 'ort-capture';
export const captures = engine => engine === 'ort-capture' || engine === 'ours-capture';

export const ONNXRUNTIME_FILES = {script: 'ort.webgpu.bundle.min.mjs', wasm: 'ort-wasm-simd-threaded.asyncify.wasm'};
