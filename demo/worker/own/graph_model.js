/** A TF.js graph model. */
import * as tf from '@tensorflow/tfjs-core';
import {checkGraph, checkOps, nodeNameOf} from './graph_checks.js';
import {tableRowsOf} from './index_inputs.js';

const KEEPS_VALUES = /^(Cast|Identity|Reshape|Squeeze|ExpandDims|Transpose|Slice|StridedSlice|Tile|StopGradient)$/;
const DRAWS = /^(Random|TruncatedNormal|Multinomial)/;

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
  checkOps(model, artifacts.modelTopology);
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
