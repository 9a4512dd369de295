/** Reads a session's options. Those that only tune onnxruntime have no meaning here, and are passed over. */
import type {InferenceSession} from 'onnxruntime-common';
import {check, checkSupported, within} from '../onnx/errors';
import type {OnnxSource} from '../onnx/load';
import type {DeclaredTensor} from '../onnx/lowering/signature';
import {typeNameOf} from './elements';
import type {Port} from './feeds';
import {GPU_TYPES} from './resident';

type Options = InferenceSession.SessionOptions;

/** Settings in `extra` that change what onnxruntime computes, unless they are off. */
const UNHONOURED_EXTRAS = [
  'optimization.enable_gelu_approximation', 'session.set_denormal_as_zero', 'session.model_external_initializers_file_folder_path',
];

/** Keys may be nested or have dots. */
function flatEntries(settings: object, prefix = ''): [string, unknown][] {
  return Object.entries(settings).flatMap(([key, value]) =>
      typeof value === 'object' && value !== null ? flatEntries(value as object, `${prefix}${key}.`) : [[prefix + key, value]]);
}

export function checkOptions({extra = {}, optimizedModelFilePath, freeDimensionOverrides = {}, preferredOutputLocation}: Options): void {
  for (const [name, size] of Object.entries(freeDimensionOverrides)) {
    check(Number.isInteger(size) && size >= 0, () => `freeDimensionOverrides.${name} must be a whole number from 0, not ${size}`);
  }
  const asked = preferredOutputLocation ?? {};
  for (const location of typeof asked === 'string' ? [asked] : Object.values(asked)) {
    check(['cpu', 'cpu-pinned', 'gpu-buffer'].includes(location), () =>
        `preferredOutputLocation must be 'cpu' or 'gpu-buffer', not '${location}'`);
  }
  checkSupported(!optimizedModelFilePath, () => 'optimizedModelFilePath is not supported, as there is no optimized model to write');
  for (const [key, value] of flatEntries(extra)) {
    const isOff = ['0', 'false', ''].includes(String(value));
    checkSupported(isOff || !UNHONOURED_EXTRAS.includes(key), () => `extra.${key} is not supported`);
  }
}

export function deviceIn({executionProviders = []}: Options): GPUDevice|undefined {
  return executionProviders.map(provider => (provider as {device?: GPUDevice}).device).find(device => typeof device === 'object');
}

export function externalDataIn({externalData = []}: Options): Record<string, OnnxSource> {
  check(Array.isArray(externalData), () => 'externalData must be a list');
  return Object.fromEntries(externalData.map(entry => {
    const {path, data} = typeof entry === 'string' ? {path: entry, data: entry} : entry as {path: string, data: OnnxSource};
    check(typeof path === 'string' && data != null, () => 'an entry of externalData must be a path, or have a path and data');
    return [path, data];
  }));
}

export function portOf({name, type, dims}: DeclaredTensor, {freeDimensionOverrides: sizes = {}}: Options): Port {
  const shape = (dims ?? []).map(size => typeof size === 'string' && Object.hasOwn(sizes, size) ? sizes[size] : size);
  return {type, metadata: {name, isTensor: true, type: within(`'${name}'`, () => typeNameOf(type)), shape}};
}

/** Where an output goes. A cache is on the GPU, and comes to the host if its data is asked for. */
export type Place = 'cpu'|'gpu-buffer'|'cache';

export function locationAskedFor(name: string, {preferredOutputLocation: asked}: Options): string|undefined {
  return typeof asked === 'string' ? asked : asked != null && Object.hasOwn(asked, name) ? asked[name] : undefined;
}

export function placeOf({metadata: {name, type}}: Port, isCache: boolean, options: Options): Place {
  const location = locationAskedFor(name, options);
  if (location === undefined) return isCache && GPU_TYPES.has(type) ? 'cache' : 'cpu';
  if (location !== 'gpu-buffer') return 'cpu';
  check(GPU_TYPES.has(type), () => `the output '${name}' cannot stay in a GPUBuffer, as onnxruntime's Tensor has none of ${type}`);
  return location;
}
