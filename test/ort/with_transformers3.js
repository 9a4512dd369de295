/** transformers.js 3 as it is. With `globalOrt` it takes that for onnxruntime. */
import {runPipeline} from './pipelines.js';

export async function run(job, globalOrt) {
  if (globalOrt !== undefined) globalThis[Symbol.for('onnxruntime')] = globalOrt;
  const transformers = await import('@huggingface/transformers');
  transformers.env.backends.onnx.wasm.wasmPaths = new URL('wasm/transformers3/', location).href;
  transformers.env.useBrowserCache = false;
  return runPipeline(transformers, job);
}
