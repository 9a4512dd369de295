/** From `MODEL.onnx[:SHAPES]` to what the race needs to know of a model. */
import {existsSync, readdirSync, readFileSync, statSync} from 'node:fs';
import {basename, dirname, resolve} from 'node:path';

/** onnxruntime computes in 16 bits where this backend has 32, and a last bit may round an activation to another of 256 steps. */
const IS_COARSE = /fp?16|q8|int8|quantized/;
const FIELDS_BY_TABLE = {sizes: ['calls'], chat: ['prompts', 'tokens', 'longPrompt', 'laterPrompts'], heavy: ['calls']};

/** By input name. The shape of the name '' serves every other input of its rank. */
function parseShapes(text) {
  return Object.fromEntries((text?.split(',') ?? []).map(part => {
    const [, name = '', sizes] = /^(?:(.+)=)?(\d+(?:x\d+)*)$/.exec(part) ?? [];
    if (sizes === undefined) throw new Error(`A shape is written as 1x128 or input_ids=1x128, not ${part}.`);
    return [name, sizes.split('x').map(Number)];
  }));
}

/** The list of calls beside a model, if it has one. */
function workloadOf(modelPath) {
  const path = `${modelPath.replace(/\.onnx$/, '')}.calls.json`;
  if (!existsSync(path)) return undefined;
  try {
    const workload = JSON.parse(readFileSync(path, 'utf8'));
    if (!Object.hasOwn(FIELDS_BY_TABLE, workload.table)) throw new Error(`its table must be one of ${Object.keys(FIELDS_BY_TABLE)}`);
    const missing = FIELDS_BY_TABLE[workload.table].find(field => workload[field] === undefined);
    if (missing !== undefined) throw new Error(`it has no ${missing}`);
    return workload;
  } catch (error) {
    throw new Error(`${path} is no list of calls: ${error.message}.`);
  }
}

export function describeModel(argument, tolerance) {
  const [, path = argument, shapes] = /^(.+\.onnx):(.+)$/.exec(argument) ?? [];
  if (!existsSync(path) || !statSync(path).isFile()) throw new Error(`There is no file ${path}.`);
  const [folder, file] = [dirname(path), basename(path)];
  const externalFiles = readdirSync(folder).filter(name => name.startsWith(file) && /^[._]data/.test(name.slice(file.length)));
  const paths = [file, ...externalFiles].map(name => resolve(folder, name));
  const workload = workloadOf(path);
  return {
    name: basename(path, '.onnx'), paths, shapes: parseShapes(shapes), workload,
    fileBytes: paths.reduce((sum, each) => sum + statSync(each).size, 0),
    tolerance: tolerance ?? workload?.tolerance ?? (IS_COARSE.test(file) ? 5e-2 : 1e-3),
  };
}
