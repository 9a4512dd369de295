/** transformers.js on this engine, through the global. */
import {runPipeline, serve} from './pipelines.js';
import * as ort from 'tfjs-backend-webgpu-custom/ort';

globalThis[Symbol.for('onnxruntime')] = ort;
const transformers = await import('@huggingface/transformers');
transformers.env.useBrowserCache = false;

export const run = job => runPipeline(transformers, job);
serve(run);
