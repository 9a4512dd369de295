/**
 * Random nodes against onnxruntime. Here each input is, at random, a constant or stored with its axes in another order, and
 * attributes that are left out may be written at their defaults.
 */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {ATTENTION_CASES} from '../support/onnx_attention_cases.js';
import {choicesFrom, ONNX_CASES} from '../support/onnx_cases.js';
import {IMAGE_CASES} from '../support/onnx_image_cases.js';
import {modelBytes, node, runHere, runOnOnnxRuntime} from '../support/onnx_models.js';
import {defaultsMissingFrom} from '../support/onnx_schemas.js';
import {SIGNAL_CASES} from '../support/onnx_signal_cases.js';

function permuted({type, shape, values}, perm) {
  const strides = shape.map((_, axis) => tf.util.sizeFromShape(shape.slice(axis + 1)));
  const indices = perm.reduce((starts, axis) =>
    starts.flatMap(start => Array.from({length: shape[axis]}, (_, i) => start + i * strides[axis])), [0]);
  return {type, shape: perm.map(axis => shape[axis]), values: indices.map(index => values[index])};
}

function graphOf({opset = 21, op, domain = '', attributes, inputs, outputs = ['float32']}, r) {
  const graph = {opset, nodes: [], inputs: {}, weights: {}, outputs: Object.fromEntries(outputs.map((type, i) => [`y${i}`, type]))};
  const names = inputs.map((tensor, i) => {
    if (tensor === null) return '';
    const perm = r?.shuffled(tensor.shape.length) ?? [];
    graph[r?.bit() ? 'weights' : 'inputs'][`x${i}`] = perm.length > 1 ? permuted(tensor, perm) : tensor;
    if (perm.length <= 1) return `x${i}`;
    graph.nodes.push(node('Transpose', [`x${i}`], `moved${i}`, {perm: perm.map((_, axis) => perm.indexOf(axis))}));
    return `moved${i}`;
  });
  const tested = node(op, names, Object.keys(graph.outputs), attributes, {domain});
  if (r?.bit()) tested.attribute.push(...defaultsMissingFrom(tested, opset));
  graph.nodes.push(tested);
  return graph;
}

async function agreesWithOnnxRuntime(makeCase, seed) {
  const r = choicesFrom(seed);
  const chosen = makeCase(r);
  const [plain, disguised] = [graphOf(chosen), graphOf(chosen, r)];
  try {
    const wanted = await runOnOnnxRuntime(modelBytes(plain), plain.inputs);
    assertSameResults(await runHere(modelBytes(disguised), disguised.inputs), wanted, 1e-4);
  } catch (error) {
    const shown = JSON.stringify(chosen, (key, value) => key === 'values' && value.length > 8 ? undefined : value);
    throw new Error(`${error.message}\n${shown}`, {cause: error});
  }
}

describeOnGpu('ONNX operators agree with onnxruntime', {}, () => {
  // The cpu backend compiles nothing, so it can try many more.
  for (const [backend, runs] of [['cpu', 60], [BACKEND, 5]]) {
    for (const [name, makeCase] of Object.entries({...ONNX_CASES, ...ATTENTION_CASES, ...IMAGE_CASES, ...SIGNAL_CASES})) {
      it(`on ${backend}: ${name}`, async () => {
        await tf.setBackend(backend);
        await forAll(fc.noBias(fc.nat()), seed => agreesWithOnnxRuntime(makeCase, seed), runs);
      });
    }
  }
});
