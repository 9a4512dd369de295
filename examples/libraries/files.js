/** TF.js has no access to files of its own, without tfjs-node. These give it some. */
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {loadPicture} from './picture.js';

/** Saves and loads a model as a JSON file, with its weights beside it. */
export function modelFile(path) {
  const beside = name => join(dirname(path), name);
  return {
    async save({weightSpecs, weightData, ...json}) {
      mkdirSync(dirname(path), {recursive: true});
      writeFileSync(path, JSON.stringify({...json, weightsManifest: [{paths: ['weights.bin'], weights: weightSpecs}]}));
      writeFileSync(beside('weights.bin'), new Uint8Array(tf.io.CompositeArrayBuffer.join(weightData)));
      return {modelArtifactsInfo: {dateSaved: new Date(), modelTopologyType: 'JSON'}};
    },
    load: () => tf.io.getModelArtifactsForJSON(JSON.parse(readFileSync(path, 'utf8')), async manifest => [
      tf.io.getWeightSpecs(manifest),
      manifest.flatMap(group => group.paths).map(name => new Uint8Array(readFileSync(beside(name))).buffer),
    ]),
  };
}

/** An int32 RGB tensor of a JPEG file, or by default of a standing figure. */
export function readPicture(path) {
  const {data, width, height} = loadPicture(path);
  return tf.tensor3d(Int32Array.from(data.filter((_, i) => i % 4 !== 3)), [height, width, 3], 'int32');
}
