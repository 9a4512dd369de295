/** Races the user's model, with a frame like that of the model rows. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {CUSTOM} from '../../bench/backend_names.js';
import {elapsedMs, medianMs} from '../../bench/timing.js';
import {relativeError} from '../../bench/frames.js';
import {hash} from '../../bench/seeded.js';
import {makeShadersCold} from './cold_shaders.js';
import {startCpu, startEngine} from './engines.js';
import {loadOwnModel} from './own_model.js';

const TOLERANCE = 1e-3;
const ARRAYS = {float32: Float32Array, int32: Int32Array, bool: Uint8Array};
/** A browser rounds its clock to as much as 1 ms, so quick frames are timed several together. */
const LEAST_TIMED_MS = 10;

export async function inspectOwnModel({files}) {
  await startCpu();
  const {name, format, inputs} = await loadOwnModel(files);
  const described = inputs.map(({name, shape, dtype = 'float32'}) => ({name, dtype, shape: shape?.map(size => size ?? -1) ?? null}));
  const odd = described.find(({dtype}) => !(dtype in ARRAYS));
  if (odd !== undefined) throw new Error(`The input ${odd.name} is of type ${odd.dtype}, and this page can make only numbers.`);
  return {name, format, inputs: described};
}

/** The same on every backend, from 0 to `largest`. */
function noise({shape, dtype, largest}, seed) {
  const scale = dtype === 'float32' ? largest : Math.floor(largest) + 1;
  return new ARRAYS[dtype](tf.util.sizeFromShape(shape)).map((_, i) => hash(i, seed) / 2 ** 32 * scale);
}

function frameRunner(inputs) {
  const arrays = inputs.map(noise);
  return async execute => {
    const tensors = inputs.map(({shape, dtype}, i) => tf.tensor(arrays[i], shape, dtype));
    const outputs = await execute(tensors);
    const values = await Promise.all(outputs.map(output => output.data()));
    tf.dispose([tensors, outputs]);
    return values;
  };
}

export async function ownModelReference({files, inputs}) {
  await startCpu();
  const outputs = await frameRunner(inputs)((await loadOwnModel(files)).execute);
  if (outputs.every(values => values.length === 0)) throw new Error('its outputs are empty');
  if (!outputs.every(values => values.every(Number.isFinite))) throw new Error('its outputs are not all finite numbers');
  return outputs;
}

async function frameMs(frame, budgetMs) {
  const frames = Math.ceil(LEAST_TIMED_MS / Math.max(await elapsedMs(frame), 0.2));
  return await medianMs(async () => {
    for (let i = 0; i < frames; i++) await frame();
  }, budgetMs) / frames;
}

async function measure(engine, {files, inputs, budgetMs, reference}) {
  const {execute, isAsync} = await loadOwnModel(files);
  const frame = frameRunner(inputs);
  const errors = [];
  const compare = outputs => reference !== undefined && errors.push(relativeError(outputs, reference));
  let first;
  const result = {firstMs: await elapsedMs(async () => first = await frame(execute))};
  compare(first);
  result.ms = await frameMs(() => frame(execute), budgetMs * 2);
  compare(await frame(execute));
  if (engine.name === CUSTOM) {
    const step = capture((...tensors) => execute(tensors));
    const replay = () => frame(tensors => step(...tensors));
    try {
      if (isAsync?.()) throw new Error('capture cannot record a model that needs executeAsync');
      compare(await replay());
      result.capturedMs = await frameMs(replay, budgetMs);
      compare(await replay());
    } catch (error) {
      result.captureFailure = error.message;
    }
  }
  if (errors.length === 0) return {...result, check: 'none'};
  const error = Math.max(...errors);
  return {...result, error, check: error <= TOLERANCE ? 'passed' : 'differs'};
}

export async function measureOwnModel(options) {
  makeShadersCold();
  const engine = await startEngine(options.backend);
  return engine.guard(measure(engine, options));
}
