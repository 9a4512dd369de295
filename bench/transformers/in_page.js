/** What the driver can ask of a page, which runs one pipeline on one engine. */
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {ONNXRUNTIME_FILES, OURS} from '../onnx/names.js';
import {whenPageIsReady} from '../worker/page_ready.js';
import {measureAdapter} from './adapter.js';
import {measureEmbeddings, measureGeneration} from './pipelines.js';

const BATCH_SIZE = 8;
let pipe, seed;

globalThis.benchTasks = {
  async start({engine, library, task, dtype}) {
    await whenPageIsReady();
    if (engine === OURS) globalThis[Symbol.for('onnxruntime')] = ort;
    const {env, pipeline, random} = await import(new URL(library, location).href);
    seed = () => random.seed(1);
    Object.assign(env, {allowLocalModels: true, allowRemoteModels: false, localModelPath: '/models/', useBrowserCache: false});
    env.backends.onnx.wasm.wasmPaths = {wasm: new URL(ONNXRUNTIME_FILES.wasm, location).href};
    pipe = await pipeline(task, 'model', {dtype, device: engine === OURS ? 'auto' : 'webgpu'});
    const {vendor, architecture} = (await navigator.gpu.requestAdapter()).info;
    return {adapter: `${vendor} ${architecture}`};
  },
  texts: settings => measureEmbeddings(pipe, 1, settings),
  batches: settings => measureEmbeddings(pipe, BATCH_SIZE, settings),
  generation: settings => measureGeneration(pipe, settings),
  sampling: settings => measureGeneration(pipe, settings, seed),
  adapter: settings => measureAdapter(pipe.model.sessions.model, settings),
};
