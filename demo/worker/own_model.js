/**
 * Loads the user's model, of any format, as `{name, format, inputs, execute}`. `execute` takes and gives lists of tensors.
 * A graph model also has `isAsync()`, which is known once it has run.
 */
import * as tf from '@tensorflow/tfjs-core';
import {readArtifacts} from './tfjs_files.js';

const byName = (inputs, tensors) => Object.fromEntries(inputs.map(({name}, i) => [name, tensors[i]]));

async function loadOnnx(file, others) {
  const {loadOnnxModel} = await import('tfjs-backend-webgpu-custom/onnx');
  const model = await loadOnnxModel(file, {externalData: Object.fromEntries(others)}).catch(error => {
    throw new Error(error.message.replace(/the model has no folder.*/, 'it is missing. Choose it with the model, or choose their folder.'));
  });
  return {format: 'ONNX', inputs: model.inputs, execute: tensors => Object.values(model.execute(byName(model.inputs, tensors)))};
}

async function loadGraph(artifacts) {
  const {loadGraphModel} = await import('@tensorflow/tfjs-converter');
  const model = await loadGraphModel(tf.io.fromMemory(artifacts));
  let isAsync = false;
  const execute = tensors => {
    const inputs = byName(model.inputs, tensors);
    try {
      if (!isAsync) return [model.execute(inputs)].flat();
    } catch (error) {
      // This is the converter's only way to say that a graph has control flow or dynamic shapes.
      isAsync = error.message.includes('executeAsync');
      if (!isAsync) throw error;
    }
    return model.executeAsync(inputs).then(outputs => [outputs].flat());
  };
  return {format: 'TF.js graph', inputs: model.inputs, execute, isAsync: () => isAsync};
}

async function loadLayers(artifacts) {
  const {loadLayersModel} = await import('@tensorflow/tfjs-layers');
  const model = await loadLayersModel(tf.io.fromMemory(artifacts));
  return {format: 'TF.js layers', inputs: model.inputs, execute: tensors => [model.predictOnBatch(tensors)].flat()};
}

async function loadTfjs(file, others) {
  const artifacts = await readArtifacts(file, others);
  return Array.isArray(artifacts.modelTopology.node) ? loadGraph(artifacts) : loadLayers(artifacts);
}

/** A model's folder often has other JSON files, such as labels. */
function modelAmong(files) {
  const candidates = [/\.onnx$/i, /(^|\/)model\.json$/i, /\.json$/i].map(pattern => files.filter(({path}) => pattern.test(path)));
  const found = candidates.find(each => each.length > 0);
  const paths = some => some.slice(0, 5).map(({path}) => path).join(', ') + (some.length > 5 ? ', …' : '');
  if (found === undefined) throw new Error(`There is no .onnx or .json file among: ${paths(files)}. For a folder, use its button.`);
  if (found.length > 1) throw new Error(`Choose one model at a time, not ${paths(found)}`);
  return found[0];
}

/** `files` is a list of `{path, file}`. The weights go to the active backend. */
export async function loadOwnModel(files) {
  const main = modelAmong(files);
  const folder = main.path.replace(/[^/]*$/, '');
  const others = new Map(files.filter(({path}) => path.startsWith(folder)).map(({path, file}) => [path.slice(folder.length), file]));
  return {name: main.path, ...await (/\.onnx$/i.test(main.path) ? loadOnnx : loadTfjs)(main.file, others)};
}
