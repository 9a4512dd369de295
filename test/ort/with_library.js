/** transformers.js as it is: on onnxruntime-web, or on this engine if the bundler has the alias. */
import {runPipeline, serve} from './pipelines.js';
import * as transformers from '@huggingface/transformers';

const {wasm} = transformers.env.backends.onnx;
if (wasm.wasmPaths !== undefined) wasm.wasmPaths = {wasm: new URL('ort-wasm-simd-threaded.asyncify.wasm', location).href};
transformers.env.useBrowserCache = false;

export const run = job => runPipeline(transformers, job);
serve(run);
