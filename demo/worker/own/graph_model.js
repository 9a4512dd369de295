/** A TF.js graph model. */
import * as tf from '@tensorflow/tfjs-core';
import {tableRowsOf} from './index_inputs.js';

const KEEPS_VALUES = /^(Cast|Identity|Reshape|Squeeze|ExpandDims|Transpose|Slice|StridedSlice|Tile|StopGradient)$/;
const DRAWS = /^(Random|TruncatedNormal|Multinomial)/;

/** An input is a node's name, with ^ before it if it only orders the nodes, and perhaps an output after it. */
const nodeNameOf = input => input.replace(/^\^/, '').split(':')[0];

/** TF.js takes a graph on trust, and fails later with no word of the cause. */
function checkGraph({modelTopology: {node: nodes}, weightSpecs, signature, userDefinedMetadata}) {
  if (!Array.isArray(nodes) || nodes.length === 0) throw new Error('its graph has no nodes.');
  const ops = new Map();
  for (const [i, node] of nodes.entries()) {
    if (typeof node?.name !== 'string') throw new Error(`node ${i + 1} of its graph has no name.`);
    const {name, op, input} = node;
    if (typeof op !== 'string') throw new Error(`the node ${name} has no op.`);
    if (ops.has(name)) throw new Error(`two nodes are named ${name}.`);
    const hasInputs = input == null || (Array.isArray(input) && input.every(each => typeof each === 'string'));
    if (!hasInputs) throw new Error(`the input of the node ${name} is not a list of names.`);
    ops.set(name, op);
  }
  const weights = new Set(weightSpecs.map(({name}) => name));
  const checkRead = (reader, input) => {
    const name = nodeNameOf(input);
    if (!ops.has(name)) throw new Error(`${reader} ${name}, and no node has that name.`);
    if (ops.get(name) === 'Const' && !input.startsWith('^') && !weights.has(name)) {
      throw new Error(`the constant ${name} is not in its weightsManifest.`);
    }
  };
  for (const {name, input} of nodes) for (const each of input ?? []) checkRead(`the node ${name} reads`, each);
  // Inputs that nothing reads are pruned from a graph, and stay in its signature.
  const {outputs} = userDefinedMetadata?.signature ?? signature ?? {};
  for (const [key, output] of Object.entries(outputs ?? {})) checkRead('its signature has the output', String(output?.name ?? key));
}

function stepsOf({modelTopology, weightSpecs}) {
  const shapes = new Map(weightSpecs.map(({name, shape}) => [name, shape]));
  return modelTopology.node.flatMap(({name, op, input}) => {
    const [first, second] = (input ?? []).map(nodeNameOf);
    if (/^Gather(V2)?$/.test(op)) return {from: second, rows: shapes.get(first)?.[0]};
    return KEEPS_VALUES.test(op) ? {from: first, to: name} : [];
  });
}

export async function loadGraph(artifacts) {
  checkGraph(artifacts);
  const {loadGraphModel} = await import('@tensorflow/tfjs-converter');
  const model = await loadGraphModel(tf.io.fromMemory(artifacts));
  if (model.outputs.length === 0) throw new Error('its graph has no outputs.');
  const names = model.inputs.map(({name}) => name);
  // A constant output is the model's own tensor, which the caller must not dispose.
  const weights = new Set(Object.values(model.weights).flat());
  const owned = outputs => [outputs].flat().map(output => weights.has(output) ? tf.clone(output) : output);
  let isAsync = false;
  const execute = tensors => {
    const inputs = Object.fromEntries(names.map((name, i) => [name, tensors[i]]));
    try {
      if (!isAsync) return owned(model.execute(inputs));
    } catch (error) {
      // This is the converter's only way to say that a graph has control flow or dynamic shapes.
      isAsync = error.message.includes('executeAsync');
      if (!isAsync) throw error;
    }
    return model.executeAsync(inputs).then(owned);
  };
  const steps = stepsOf(artifacts);
  return {
    format: 'TF.js graph', model, execute, isAsync: () => isAsync, isRandom: artifacts.modelTopology.node.some(({op}) => DRAWS.test(op)),
    inputs: model.inputs.map(input => ({...input, tableRows: tableRowsOf(input.name, steps)})),
  };
}
