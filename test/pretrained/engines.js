/**
 * This backend and onnxruntime's CPU provider behind one interface, so that one piece of code drives a model on both. A model has
 * `inputs`, as `{name, shape}` with the names of dynamic sizes, `run(inputs)` and `dispose()`. Its tensors come from
 * `tensor(name, values, shape)` or from a run. One of this backend also has its `onnxModel`.
 */
import {readFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import * as ourOrt from 'tfjs-backend-webgpu-custom/ort';
import {fromElements, toElements} from '../../bench/onnx/worker/onnxruntime_elements.js';
import {MODELS_FOLDER} from './files.js';

/** The reference rounds no operand, whatever the files' accuracy_level allows. */
export const EXACT_PRODUCTS = {WEBGPU_CUSTOM_BYTE_DOTS: false, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false};

/** These packages are not bundled, because they find files beside themselves. */
const requireInstalled = createRequire(resolve('package.json'));

export function loadTokenizer(repository) {
  const {AutoTokenizer} = requireInstalled('@huggingface/transformers');
  return AutoTokenizer.from_pretrained(resolve(MODELS_FOLDER, repository), {local_files_only: true});
}

export async function loadHere(path) {
  const model = await loadOnnxModel(path);
  return {
    onnxModel: model,
    inputs: model.declared.inputs.map(({name, dims}) => ({name, shape: dims})),
    tensor: (name, values, shape) => tf.tensor(values, shape, model.inputs.find(input => input.name === name).dtype),
    run: inputs => model.execute(inputs),
    read: async tensor => ({shape: tensor.shape, values: await tensor.data()}),
    dispose: () => model.dispose(),
  };
}

function modelOfSession(ort, session) {
  return {
    inputs: session.inputMetadata,
    tensor(name, values, shape) {
      const {type} = session.inputMetadata.find(input => input.name === name);
      return new ort.Tensor(type, toElements(type, values), shape);
    },
    run: inputs => session.run(inputs),
    read: ({type, dims, data}) => ({shape: dims, values: fromElements(type, data)}),
    dispose: () => session.release(),
  };
}

export async function loadThroughOrt(path) {
  const session = await ourOrt.InferenceSession.create(readFileSync(path));
  return {...modelOfSession(ourOrt, session), onnxModel: session.handler.model};
}

export async function loadOnOnnxRuntime(path) {
  const ort = requireInstalled('onnxruntime-web');
  ort.env.wasm.numThreads = 1;
  return modelOfSession(ort, await ort.InferenceSession.create(readFileSync(path), {executionProviders: ['wasm'], logSeverityLevel: 4}));
}

export async function withModel(load, path, work) {
  const model = await load(path);
  try {
    return await work(model);
  } finally {
    await model.dispose();
  }
}

/** Runs a model once, on inputs that are `{values, shape}` by name, and reads one output. */
export async function outputOf(model, inputs, output) {
  const tensors = Object.entries(inputs).map(([name, {values, shape}]) => [name, model.tensor(name, values, shape)]);
  return model.read((await model.run(Object.fromEntries(tensors)))[output]);
}
