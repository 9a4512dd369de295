/** Reads a TF.js model from the user's files, and names what is wrong with them. */
import * as tf from '@tensorflow/tfjs-core';
import {refuseBadDownload, refuseBadWeights} from './bad_downloads.js';
import {listed, textOf} from './choice.js';
import {findWeightFiles, weightsError} from './weight_files.js';

/** Strings have no declared size. */
const BYTES = {float32: 4, int32: 4, complex64: 8, bool: 1, string: NaN};
const QUANTIZED_BYTES = {uint8: 1, uint16: 2, float16: 2};

const isListOf = (list, isItem) => Array.isArray(list) && list.every(isItem);

export async function readJson(file) {
  if (file.size === 0) throw new Error('the file is empty.');
  await refuseBadDownload(file);
  const text = await textOf(file);
  let json;
  try {
    json = JSON.parse(text);
  } catch (error) {
    throw new Error(`it is not JSON, or is cut short: ${error.message}`);
  }
  if (json?.class_name !== undefined) throw new Error('it is a Keras config, with no weights. Export the model as ONNX or for TF.js.');
  if (json?.modelTopology == null) throw new Error('it is not a TF.js model: it has no modelTopology.');
  checkManifest(json.weightsManifest);
  return json;
}

function checkWeight(weight, group) {
  if (typeof weight?.name !== 'string') throw new Error(`a weight of ${group} has no name.`);
  const {name, shape, dtype, quantization} = weight;
  if (!isListOf(shape, size => Number.isInteger(size) && size >= 0)) throw new Error(`the weight ${name} has no shape of whole numbers.`);
  if (!Object.hasOwn(BYTES, dtype)) throw new Error(`the weight ${name} has the dtype ${dtype}, which TF.js does not read.`);
  if (quantization !== undefined && !Object.hasOwn(QUANTIZED_BYTES, quantization?.dtype)) {
    throw new Error(`the weight ${name} is quantized to ${quantization?.dtype}, which TF.js does not read.`);
  }
}

function checkManifest(manifest) {
  if (!Array.isArray(manifest)) throw new Error('it has no weightsManifest.');
  for (const [i, entry] of manifest.entries()) {
    const group = `group ${i + 1} of its weightsManifest`;
    if (!Array.isArray(entry?.weights)) throw new Error(`${group} has no list of weights.`);
    const hasPaths = isListOf(entry.paths, path => typeof path === 'string') && (entry.paths.length > 0 || entry.weights.length === 0);
    if (!hasPaths) throw new Error(`${group} has no list of paths.`);
    for (const weight of entry.weights) checkWeight(weight, group);
  }
}

async function readGroup({paths, weights}, found) {
  const shards = paths.map(path => found.get(path));
  for (const shard of shards) await refuseBadWeights(shard);
  const blob = new Blob(shards.map(({file}) => file));
  const wanted = weights.reduce((sum, {shape, dtype, quantization}) =>
    sum + tf.util.sizeFromShape(shape) * (QUANTIZED_BYTES[quantization?.dtype] ?? BYTES[dtype]), 0);
  if (Number.isNaN(wanted) || blob.size === wanted) return blob.arrayBuffer();
  // All shards but the last have one size, so the smallest are the likeliest to be cut short.
  const names = listed(shards.toSorted((a, b) => a.file.size - b.file.size).map(({path}) => path));
  throw weightsError(`the weights in ${names} have ${blob.size} bytes, and the model declares ${wanted}.`, shards);
}

/** Gives the `artifacts`, and the weight files that were `found` for them. */
export async function readArtifacts(json, model, files) {
  const found = findWeightFiles(json.weightsManifest.flatMap(({paths}) => paths), model, files);
  const artifacts = await tf.io.getModelArtifactsForJSON(json, async manifest =>
    [tf.io.getWeightSpecs(manifest), await Promise.all(manifest.map(group => readGroup(group, found)))]);
  return {artifacts, found};
}
