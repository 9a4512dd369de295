import {loadGraphModel} from '@tensorflow/tfjs-converter';
import {fetchFile} from './fetch_file.js';

/** A model that was built into the site. Its weights go to the active backend. */
export function loadModel(name) {
  return loadGraphModel(new URL(`models/${name}.json`, location.href).href, {fetchFunc: fetchFile});
}
