/** Tuning results as JSON text, so that an application measures once and not on every start. */
import {backend as activeBackend, backend_util} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import {adapterInfoOf} from '../runtime/device/device';

const FORMAT = 'tfjs-backend-webgpu-custom tuning';
/** Raise it when old measurements stop being true of the shaders. Files of another version are then ignored. */
const VERSION = 1;

function backendFor(caller: string): WebGPUCustomBackend {
  const backend = activeBackend();
  if (!(backend instanceof WebGPUCustomBackend)) throw new Error(`${caller} needs webgpu-custom to be the active backend.`);
  return backend;
}

const UNNAMED = 'unnamed ';
const madeUpIds = new WeakMap<GPUDevice, string>();

/** Where the browser hides which GPU it has, as Firefox does, the id fits this device and no other. */
function adapterOf({device}: WebGPUCustomBackend): string {
  const {vendor, architecture, device: model} = adapterInfoOf(device);
  const id = [vendor, architecture, model].filter(Boolean).join(' ');
  if (id !== '') return id;
  if (!madeUpIds.has(device)) madeUpIds.set(device, UNNAMED + crypto.getRandomValues(new Uint32Array(2)).join('-'));
  return madeUpIds.get(device) as string;
}

function isUnnamed(id: string): boolean {
  return id === '' || id.startsWith(UNNAMED);
}

/** What tuning has found, in the background or in `warmUp`, and what was imported. */
export function exportTuning(): string {
  const backend = backendFor('exportTuning');
  const choices = Object.fromEntries(backend.graph.runtime.choices.winners);
  return JSON.stringify({format: FORMAT, version: VERSION, adapter: adapterOf(backend), choices});
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function malformed(cause: string): never {
  throw new Error(`importTuning needs the text that exportTuning returned, but ${cause}.`);
}

function parse(text: string): Record<string, unknown> {
  if (typeof text !== 'string') malformed(`got ${text === null ? 'null' : typeof text}`);
  let file: unknown;
  try {
    // Trimming also drops the byte order mark that some editors add.
    file = JSON.parse(text.trim());
  } catch (error) {
    malformed(`this is not JSON: ${(error as Error).message}`);
  }
  return isRecord(file) && file.format === FORMAT ? file : malformed(`this JSON has no "format": "${FORMAT}"`);
}

/**
 * Returns false, with a warning, for results of another adapter or version. Nothing is applied from a malformed file.
 * Where the browser does not name its GPU, `sameGpu` is the application's word that the results were measured on this one.
 */
export function importTuning(text: string, options?: {readonly sameGpu?: boolean}): boolean {
  const backend = backendFor('importTuning');
  const {version, adapter, choices} = parse(text);
  const ignore = (cause: string): false => {
    backend_util.warn(`importTuning ignored these results: ${cause}. Run warmUp(fn, {tune: true}) again.`);
    return false;
  };
  if (typeof version !== 'number') malformed('its "version" is not a number');
  if (version !== VERSION) return ignore(`they are of version ${version}, not ${VERSION}`);
  if (typeof adapter !== 'string') malformed('its "adapter" is not a string');
  if (!isRecord(choices) || Object.values(choices).some(name => typeof name !== 'string')) {
    malformed('its "choices" is not an object of strings');
  }
  const here = adapterOf(backend);
  if (adapter !== here) {
    if (!isUnnamed(adapter) || !isUnnamed(here)) return ignore(`they were measured on "${adapter}", and this is "${here}"`);
    if (options?.sameGpu !== true) return ignore('this browser does not name its GPU. Pass {sameGpu: true} if they were measured on it');
  }
  for (const [key, name] of Object.entries(choices)) backend.graph.runtime.choices.set(key, name as string);
  return true;
}
