/** Reads a TF.js model from the user's files, and names what is wrong with them. */
import * as tf from '@tensorflow/tfjs-core';

const BYTES = {float32: 4, int32: 4, complex64: 8, bool: 1, uint8: 1, uint16: 2, float16: 2};

async function parse(file) {
  let json;
  try {
    json = JSON.parse(await file.text());
  } catch (error) {
    throw new Error(`${file.name} is not JSON: ${error.message}`);
  }
  if (json?.modelTopology == null) throw new Error(`${file.name} is not a TF.js model: it has no modelTopology.`);
  if (!Array.isArray(json.weightsManifest)) throw new Error(`${file.name} has no weightsManifest.`);
  return json;
}

function weightFile(path, others) {
  const file = others.get(path.replace(/^\.\//, '')) ?? others.get(path.split('/').pop());
  if (file === undefined) throw new Error(`The weight file ${path} is missing. Choose it together with the model.`);
  return file;
}

async function readGroup({paths, weights}, others) {
  const blob = new Blob(paths.map(path => weightFile(path, others)));
  // Strings have no declared size, and make this NaN.
  const wanted = weights.reduce((sum, {shape, dtype, quantization}) =>
    sum + tf.util.sizeFromShape(shape) * BYTES[quantization?.dtype ?? dtype], 0);
  if (blob.size < wanted || blob.size > wanted) {
    throw new Error(`The weights in ${paths.join(', ')} have ${blob.size} bytes, and the model declares ${wanted}.`);
  }
  return blob.arrayBuffer();
}

/** `others` are the files beside the model, by path. */
export async function readArtifacts(file, others) {
  return tf.io.getModelArtifactsForJSON(await parse(file), async manifest =>
    [tf.io.getWeightSpecs(manifest), await Promise.all(manifest.map(group => readGroup(group, others)))]);
}
