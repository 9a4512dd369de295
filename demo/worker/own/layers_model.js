/** A TF.js layers model. */
import * as tf from '@tensorflow/tfjs-core';
import {tableRowsOf} from './index_inputs.js';

const KERAS_3 = 'it was saved by Keras 3, whose layers TF.js cannot read. Export it as ONNX, or as a SavedModel for ' +
    'tensorflowjs_converter, or save it with Keras 2 (tf_keras).';
const KEEPS_VALUES = /^(Reshape|Flatten|Permute|Masking|Dropout|RepeatVector)$/;
const MODEL_CLASS = /^(Model|Functional|Sequential)$/;

const classOf = layer => layer?.class_name ?? layer?.className;
const callsOf = layer => layer.inbound_nodes ?? layer.inboundNodes ?? [];

/** TF.js waits for ever for a layer's input that never comes. */
function checkConnections(layers) {
  const names = new Set(layers.map(({name}) => name));
  let waiting = layers.flatMap(layer => callsOf(layer).map(reads => ({name: layer.name, reads})));
  for (const {name, reads} of waiting) {
    if (!Array.isArray(reads) || !reads.every(Array.isArray)) throw new Error(`the inbound_nodes of the layer ${name} are not lists.`);
    const unknown = reads.find(([source]) => !names.has(source));
    if (unknown !== undefined) throw new Error(`the layer ${name} reads ${unknown[0]}, and no layer has that name.`);
  }
  // An input and a model have a result before any call.
  const results = new Map(layers.map(layer => [layer.name, Number(classOf(layer) === 'InputLayer' || MODEL_CLASS.test(classOf(layer)))]));
  while (waiting.length > 0) {
    const rest = [];
    for (const call of waiting) {
      if (call.reads.every(([source, index]) => index < results.get(source))) results.set(call.name, results.get(call.name) + 1);
      else rest.push(call);
    }
    if (rest.length === waiting.length) throw new Error(`the layer ${rest[0].name} reads a result that no layer before it gives.`);
    waiting = rest;
  }
}

function checkModel({config}) {
  const layers = Array.isArray(config) ? config : config?.layers;
  if (!Array.isArray(layers) || layers.length === 0) throw new Error('it has no layers.');
  for (const [i, layer] of layers.entries()) {
    if (typeof classOf(layer) !== 'string' || layer.config == null) throw new Error(`layer ${i + 1} has no class_name or no config.`);
    if (layer.config.batch_shape !== undefined || callsOf(layer)[0]?.args !== undefined) throw new Error(KERAS_3);
    if (MODEL_CLASS.test(classOf(layer))) checkModel(layer);
  }
  checkConnections(layers);
  for (const [name] of [config.input_layers, config.output_layers].flat().filter(Array.isArray)) {
    if (!layers.some(layer => layer.name === name)) throw new Error(`it lists ${name} as an input or output, and no layer has that name.`);
  }
}

function stepsOf(model) {
  return model.layers.flatMap(layer => layer.inboundNodes.flatMap(({inputTensors, outputTensors}) => {
    const inner = layer.getClassName() === 'TimeDistributed' ? layer.layer : layer;
    if (inner.layers !== undefined) return inputTensors.map((from, i) => ({from, rows: tableRowsOf(inner.inputs[i], stepsOf(inner))}));
    if (inner.getClassName() === 'Embedding') return {from: inputTensors[0], rows: inner.inputDim};
    if (inner.getClassName() === 'CategoryEncoding') return {from: inputTensors[0], rows: inner.numTokens};
    return KEEPS_VALUES.test(inner.getClassName()) ? {from: inputTensors[0], to: outputTensors[0]} : [];
  }));
}

export async function loadLayers(artifacts) {
  const topology = artifacts.modelTopology;
  checkModel(topology.model_config ?? topology);
  const {loadLayersModel} = await import('@tensorflow/tfjs-layers');
  const model = await loadLayersModel(tf.io.fromMemory(artifacts)).catch(error => {
    throw parseInt(topology.keras_version) >= 3 ? new Error(`${KERAS_3} TF.js says: ${error.message}`) : error;
  });
  const steps = stepsOf(model);
  return {
    format: 'TF.js layers', model, execute: tensors => [model.predictOnBatch(tensors)].flat(),
    resetStates: model.stateful ? () => model.resetStates() : undefined,
    inputs: model.inputs.map(input => ({name: input.name, shape: input.shape, dtype: input.dtype, tableRows: tableRowsOf(input, steps)})),
  };
}
