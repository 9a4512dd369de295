/**
 * Loads the user's model, of any format. It has a `format`, `inputs`, the weight files that were `found`, the library's own `model`,
 * and `execute`, which takes and gives lists of tensors. A graph model also has `isAsync()`, which is known once it has run, and
 * a stateful one `resetStates()`.
 */
import {isOnnx} from './own/choice.js';
import {loadGraph} from './own/graph_model.js';
import {loadLayers} from './own/layers_model.js';
import {loadOnnx, readOnnx} from './own/onnx_model.js';
import {readArtifacts, readJson} from './own/tfjs_files.js';

async function loadTfjs(model, files) {
  const json = await readJson(model.file);
  const {format, modelTopology: topology} = json;
  const isLayers = ['model_config', 'class_name', 'className'].some(key => topology[key] !== undefined) || format === 'layers-model';
  const {artifacts, found} = await readArtifacts(json, model, files);
  return {found, ...await (isLayers ? loadLayers : loadGraph)(artifacts)};
}

/** `model` is one of `files`, a list of `{path, file}`. The weights go to the active backend. */
export async function loadOwnModel(model, files) {
  if (!isOnnx(model)) return loadTfjs(model, files);
  const read = await readOnnx(model, files);
  return {...read, ...await loadOnnx(read)};
}
