/** onnxruntime-web's WebGPU provider, as the peer for an ONNX model. Its files are in the site, and only this requests them. */
import {ONNXRUNTIME_FILES} from '../../../bench/onnx/names.js';
import {onnxRuntimeEngine} from '../../../bench/onnx/worker/onnxruntime_engine.js';
import {valuesOf} from './frames.js';

/** JavaScript has no array of these, or onnxruntime-web takes none. */
const TYPES_WITH_NO_ARRAY = ['bfloat16', 'int4', 'uint4'];

const unavailable = error => Promise.reject(new Error(`onnxruntime-web could not be downloaded or started: ${error.message}`));

export const importOnnxRuntime = () => import(new URL(ONNXRUNTIME_FILES.script, location).href).catch(unavailable);

export async function startOnnxRuntime() {
  return onnxRuntimeEngine(await importOnnxRuntime(), false).catch(unavailable);
}

/** Gives a `frame`, and `numbersOf(outputs)`, which converts what it gave outside the timing. The model is from `readOnnx`. */
export async function loadOnOnnxRuntime(engine, {bytes, found, outputNames}, inputs) {
  const odd = inputs.find(({type}) => TYPES_WITH_NO_ARRAY.includes(type));
  if (odd !== undefined) throw new Error(`onnxruntime-web cannot be given the input ${odd.name}, of type ${odd.type}`);
  const external = await Promise.all([...found].map(async ([path, {file}]) => [path, new Uint8Array(await file.arrayBuffer())]));
  const session = await engine.load(bytes, external, []).catch(error => {
    throw new Error(`onnxruntime-web refuses this model: ${error.message ?? error}`);
  });
  const feeds = inputs.map((input, seed) => session.feed(input.name, valuesOf(input, seed), input.shape));
  return {
    frame: async () => (await session.run(feeds)).read(outputNames),
    numbersOf: outputs => outputs.map(values => Float64Array.from(values(), Number)),
  };
}
