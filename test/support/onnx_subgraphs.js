/** Writes ONNX models that have subgraphs and functions, and runs them in every way that a model can run. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults} from './backends.js';
import {contentsOf, modelBytes, node, runOnOnnxRuntime, tensorsOf} from './onnx_models.js';

const decoded = graph => fromBinary(ModelProtoSchema, modelBytes(graph));

/** As `modelBytes` takes a graph, but an output may also be {type, shape}. */
export function subgraph({nodes = [], inputs = {}, weights = {}, outputs}) {
  const described = Object.entries(outputs).map(([name, type]) => [name, type?.type === undefined ? {type} : type]);
  const {graph} = decoded({nodes, inputs, weights});
  graph.output = decoded({nodes: [], inputs: Object.fromEntries(described)}).graph.input;
  return graph;
}

/** `graphs` are attributes too, each as `subgraph` takes it. */
export function nodeWithGraphs(opType, input, output, graphs, attributes = {}, fields = {}) {
  const plain = node(opType, input, output, attributes, fields);
  plain.attribute.push(...Object.entries(graphs).map(([name, graph]) => ({name, type: Kind.GRAPH, g: subgraph(graph)})));
  return plain;
}

export const ifNode = (condition, output, then_branch, else_branch) =>
  nodeWithGraphs('If', [condition], output, {then_branch, else_branch});
export const loopNode = (input, output, body) => nodeWithGraphs('Loop', input, output, {body});

/** A graph of one node, whose output is the graph's. */
export function branch(opType, input, output, attributes) {
  return {nodes: [node(opType, input, output, attributes)], outputs: {[output]: null}};
}

export const LOCAL = 'local';

/** `functions` are FunctionProtos with an `opset` in place of their imports. */
export function bytesWithFunctions({functions, ...graph}) {
  const imports = opset => [{domain: '', version: BigInt(opset)}, {domain: LOCAL, version: 1n}];
  const model = decoded(graph);
  const added = create(ModelProtoSchema, {
    opsetImport: imports(graph.opset ?? 21),
    functions: functions.map(({opset = graph.opset ?? 21, ...rest}) => ({domain: LOCAL, opsetImport: imports(opset), ...rest})),
  });
  return toBinary(ModelProtoSchema, Object.assign(model, {opsetImport: added.opsetImport, functions: added.functions}));
}

/** The same values, computed on the GPU. It needs WEBGPU_CPU_FORWARD to be off. */
export function onGpu(tensor) {
  return tensor.dtype === 'bool' ? tf.logicalOr(tensor, tensor) : tf.maximum(tensor, tensor);
}

export async function contentsIn(model, outputs) {
  return contentsOf(model.outputs.map(({name}) => outputs[name]));
}

/** Runs `work` and counts the reads of tensors that have no copy on the host. */
export async function countReads(work) {
  const {reader} = tf.backend();
  const counts = {blocking: 0, awaited: 0};
  for (const [method, kind] of [['readSync', 'blocking'], ['read', 'awaited']]) {
    const original = reader[method];
    reader[method] = value => {
      if (value.host === null && reader.graph.recorder === null) counts[kind]++;
      return original.call(reader, value);
    };
  }
  try {
    return {result: await work(), reads: counts};
  } finally {
    delete reader.readSync;
    delete reader.read;
  }
}

/**
 * The outputs of `execute` with inputs on the host and on the GPU, and of `executeAsync` with them on the GPU.
 * Fails if the last blocks, or if anything leaks.
 */
async function runEveryWay(bytes, inputs) {
  const before = tf.memory().numTensors;
  const model = await loadOnnxModel(bytes);
  const results = [];
  for (const [method, place] of [['execute', tf.clone], ['execute', onGpu], ['executeAsync', onGpu]]) {
    const tensors = tf.tidy(() => Object.fromEntries(Object.entries(tensorsOf(inputs)).map(([name, tensor]) => [name, place(tensor)])));
    const {result, reads} = await countReads(() => model[method](tensors));
    if (method === 'executeAsync') expect(reads.blocking).withContext('blocking reads').toBe(0);
    results.push(await contentsIn(model, result));
    tf.dispose([tensors, result]);
  }
  model.dispose();
  expect(tf.memory().numTensors).withContext('tensors').toBe(before);
  return results;
}

/** With onnxruntime, in every way to run. */
export async function expectAgreement(graph) {
  const bytes = modelBytes(graph);
  const wanted = await runOnOnnxRuntime(bytes, graph.inputs);
  for (const got of await runEveryWay(bytes, graph.inputs)) assertSameResults(got, wanted, 1e-4);
}
