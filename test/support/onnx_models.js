/** Writes small ONNX models, and runs models here and on onnxruntime-web's wasm provider. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {dtypeOf, modelBytes, node, typedArrayOf} from '../../bench/onnx/model_writer.js';

export * from '../../bench/onnx/model_writer.js';

export function tensorsOf(inputs) {
  return Object.fromEntries(Object.entries(inputs).map(([name, {type, shape, values}]) => [name, tf.tensor(values, shape, dtypeOf(type))]));
}

/** The tensors as `assertSameResults` takes them. */
export function contentsOf(tensors) {
  return Promise.all(tensors.map(async tensor => ({shape: tensor.shape, dtype: tensor.dtype, values: await tensor.data()})));
}

/** The contents of the outputs, in their order. */
export async function execute(model, inputs) {
  const tensors = tensorsOf(inputs);
  let outputs = {};
  try {
    outputs = model.execute(tensors);
    return await contentsOf(model.outputs.map(({name}) => outputs[name]));
  } finally {
    tf.dispose([Object.values(tensors), Object.values(outputs)]);
  }
}

/** Fails if loading, executing or disposing leaks a tensor. */
export async function runHere(source, inputs, options) {
  const before = tf.memory().numTensors;
  let model;
  try {
    model = await loadOnnxModel(source, options);
    return await execute(model, inputs);
  } finally {
    model?.dispose();
    expect(tf.memory().numTensors).withContext('tensors').toBe(before);
  }
}

/** A model of one node, whose inputs are in `place`: 'inputs' or 'weights'. A null input is left out. */
export function oneNode(op, tensors, attributes, {place = 'inputs', outputs = ['y'], opset} = {}) {
  const names = tensors.map((tensor, i) => tensor === null ? '' : `x${i}`);
  const given = Object.fromEntries(names.map((name, i) => [name, tensors[i]]).filter(([name]) => name !== ''));
  const undeclared = Object.fromEntries(outputs.map(name => [name, null]));
  return {opset, nodes: [node(op, names, outputs, attributes)], inputs: {}, [place]: given, outputs: undeclared};
}

/** The shape, dtype and values of a graph's first output. */
export async function firstOutputOf(graph) {
  const [{shape, dtype, values}] = await runHere(modelBytes(graph), graph.inputs ?? {});
  return {shape, dtype, values: [...values]};
}

export function runOnOnnxRuntime(bytes, inputs) {
  return withOnnxRuntime(bytes, run => run(inputs));
}

/** `work` is given a function that runs the model, in one session. */
export async function withOnnxRuntime(bytes, work) {
  // Not bundled, because it finds its wasm beside itself. Nor is Node's module imported, so that browsers can run other specs.
  const ort = process.getBuiltinModule('node:module').createRequire(`${process.cwd()}/`)('onnxruntime-web');
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = 'fatal';
  const session = await ort.InferenceSession.create(bytes, {executionProviders: ['wasm'], logSeverityLevel: 4});
  try {
    return await work(async inputs => {
      const outputs = await session.run(Object.fromEntries(Object.entries(inputs).map(([name, tensor]) =>
        [name, new ort.Tensor(tensor.type, typedArrayOf(tensor), tensor.shape)])));
      return session.outputNames.map(name => outputs[name]).map(({dims, type, data: values}) =>
        ({shape: dims, dtype: dtypeOf(type), values: Array.from(values, Number)}));
    });
  } finally {
    await session.release();
  }
}
