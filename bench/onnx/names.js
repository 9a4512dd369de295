/** What the driver and its workers both name. */
export const REFERENCE = 'ort';
export const OURS = 'ours';
/** In the order of a race. The reference is first, so that each later result can be checked as it comes. */
export const ENGINES = [REFERENCE, 'ort-capture', OURS, 'ours-capture'];
export const isOurs = engine => engine.startsWith(OURS);
export const captures = engine => engine.endsWith('-capture');

export const ONNXRUNTIME_FILES = {script: 'ort.webgpu.bundle.min.mjs', wasm: 'ort-wasm-simd-threaded.asyncify.wasm'};
