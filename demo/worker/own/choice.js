/** Finds the model among the user's files, or says what they are instead. A file is `{path, file}`. */

/** A browser may add .txt to a page that it saves as text. */
const JSON_NAME = /\.json(\.txt)?$/i;
const ONNX_NAME = /\.onnx$/i;
/** A model's JSON names its parts well within this, and a data set beside it is not worth reading whole. */
const SNIFFED_BYTES = 2 ** 22;
const MOST_LISTED = 5;

const CONVERT = 'Convert it with tensorflowjs_converter, or export it as ONNX.';
const OTHER_FORMATS = [
  [/\.(crdownload|part|download)$/i, 'an unfinished download. Choose it when it is complete.'],
  [/\.keras$/i, 'a Keras 3 model. Export it as ONNX, or as a SavedModel for tensorflowjs_converter.'],
  [/\.(h5|hdf5)$/i, `a Keras file in HDF5. ${CONVERT}`],
  [/\.(pb|pbtxt)$/i, `a TensorFlow SavedModel or frozen graph. ${CONVERT}`],
  [/\.(tflite|task)$/i, 'a TensorFlow Lite model. Convert it to ONNX, as tf2onnx does.'],
  [/\.(pt|pth|ckpt|safetensors|gguf)$|pytorch_model\.bin$/i, 'a checkpoint of weights. Export its model as ONNX.'],
  [/\.(mlmodel|mlpackage)$/i, 'a Core ML model. Export its source as ONNX.'],
  [/\.ort$/i, 'in ONNX Runtime’s own format. Choose the .onnx file that it was made from.'],
  [/\.(zip|tar|t?gz|bz2|xz|7z|rar)$/i, 'an archive. Unpack it, and choose the files inside.'],
];

export const isOnnx = ({path}) => ONNX_NAME.test(path);
export const listed = names => names.slice(0, MOST_LISTED).join(', ') + (names.length > MOST_LISTED ? ', …' : '');
const pathsOf = files => files.map(({path}) => path);
const otherFormatOf = ({path}) => OTHER_FORMATS.find(([pattern]) => pattern.test(path))?.[1];

/** Windows tools save text as UTF-16, with a byte order mark. The decoder drops any mark. */
export async function textOf(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  const encoding = {0xfffe: 'utf-16le', 0xfeff: 'utf-16be'}[bytes[0] << 8 | bytes[1]];
  return new TextDecoder(encoding).decode(bytes);
}

async function modelsAmong(files) {
  const models = [];
  for (const each of files) {
    const isTfjs = JSON_NAME.test(each.path) && (await textOf(each.file.slice(0, SNIFFED_BYTES))).includes('"modelTopology"');
    if (isTfjs || isOnnx(each)) models.push(each);
  }
  return models;
}

export const mayBeWeights = each => !isOnnx(each) && !JSON_NAME.test(each.path) && otherFormatOf(each) === undefined;

/** A JSON file that is too damaged to be known by its contents may still have a model's name. */
const isNamedAsModel = ({path, file}) => JSON_NAME.test(path) && /^model\b/i.test(file.name);

export async function hasModel(files) {
  return files.some(isNamedAsModel) || (await modelsAmong(files)).length > 0;
}

/** With several models, the error has their paths as `choices`. */
export async function modelAmong(files) {
  const models = await modelsAmong(files);
  const choices = pathsOf(models).sort();
  if (models.length > 1) throw Object.assign(new Error(`Choose one model at a time, not ${listed(choices)}.`), {choices});
  if (models.length === 1) return models[0];
  // Reading a JSON file that should be the model says what is wrong with it.
  const jsons = files.filter(({path}) => JSON_NAME.test(path));
  const named = files.find(isNamedAsModel);
  if (named !== undefined) return named;
  const other = files.find(otherFormatOf);
  if (other !== undefined) throw new Error(`${other.path} is ${otherFormatOf(other)}`);
  if (jsons.length === 1) return jsons[0];
  if (jsons.length > 1) throw new Error(`None of ${listed(pathsOf(jsons))} is a TF.js model: they have no modelTopology.`);
  throw new Error(`There is no .onnx or .json file among: ${listed(pathsOf(files))}. If they are weights, choose their model next.`);
}
