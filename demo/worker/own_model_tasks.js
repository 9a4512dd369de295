/** Races the user's model, with a frame like that of the model rows. */
import {accelerate, capture, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {elapsedMs} from '../../bench/timing.js';
import {makeShadersCold} from './cold_shaders.js';
import {startCpu, startEngine} from './engines.js';
import {causeOf, causeOfRun} from './own/causes.js';
import {isOnnx} from './own/choice.js';
import {NOTHING_LEFT, readWith, withChoice, withoutTaken} from './own/earlier_choices.js';
import {ARRAYS, checker, outputsToCheck, tfjsFrame, timeFrames} from './own/frames.js';
import {loadOnnx, readOnnx} from './own/onnx_model.js';
import {loadOnOnnxRuntime, startOnnxRuntime} from './own/onnxruntime.js';
import {remarksOn} from './own/weight_files.js';
import {loadOwnModel} from './own_model.js';

const TOLERANCE = 1e-3;
const RANDOM = 'It draws random numbers, so no two backends will agree: turn the check off to compare their speed.';

function describeInput({name, shape, dtype = 'float32', type, dims, tableRows}) {
  if (!(dtype in ARRAYS)) throw new Error(`its input ${name} is of type ${dtype}, and this page can make only real numbers.`);
  return {name, dtype, type, dims, tableRows, shape: shape?.map(size => size ?? -1) ?? null};
}

async function inspect(model, files) {
  const read = await (isOnnx(model) ? readOnnx : loadOwnModel)(model, files);
  const refusal = isOnnx(model) ? await loadOnnx(read).then(() => undefined, causeOf) : undefined;
  return {
    model, found: read.found, format: read.format, inputs: read.inputs.map(describeInput), tolerance: TOLERANCE,
    remarks: [...remarksOn(read.found, model), ...read.isRandom ? [RANDOM] : []],
    problem: refusal && `${model.path}: this backend’s loader refuses it, so only onnxruntime-web can try it. The cause: ${refusal}`,
  };
}

/**
 * `files` is the latest choice, and `passed` has those that it overtook. Gives what is `left` for the next, and what is known: a
 * `problem`, `choices` among several models, or the `model` with its `files` and `inputs`.
 */
export async function inspectOwnModel({files: chosen, passed, left: before = NOTHING_LEFT}) {
  await startCpu();
  for (const files of passed.filter(({length}) => length > 0)) before = await withChoice(before, files);
  const {error: unclear, ...atHand} = await withChoice(before, chosen);
  if (unclear !== undefined) return {left: atHand, choices: unclear.choices, problem: causeOf(unclear)};
  const {value, files, error, left} = await readWith(atHand, inspect);
  if (error !== undefined) return {left, problem: `${atHand.model.path}: ${causeOf(error)}`};
  const {found, ...inspected} = value;
  return {...inspected, files, left: inspected.problem === undefined ? withoutTaken(left, found) : left};
}

const explaining = (running, options) => running.catch(error => Promise.reject(new Error(causeOfRun(error, options))));

async function referenceOf({model, files, inputs}) {
  await startCpu();
  const {execute, resetStates} = await loadOwnModel(model, files);
  const outputs = await outputsToCheck(tfjsFrame(inputs, execute), resetStates);
  if (outputs.every(values => values.length === 0)) throw new Error('its outputs are empty');
  if (!outputs.every(values => values.every(Number.isFinite))) throw new Error('its outputs are not all finite numbers');
  return outputs;
}

export function ownModelReference(options) {
  return explaining(referenceOf(options), options);
}

/** `settle` comes between the first frame and the steady ones. */
async function measureFrames({frame, resetStates, numbersOf = outputs => outputs, settle}, check, budgetMs) {
  let first;
  const firstMs = await elapsedMs(async () => first = await frame());
  check.first(numbersOf(first));
  await settle?.();
  const steady = await timeFrames(frame, budgetMs * 2);
  check.all(numbersOf(await outputsToCheck(frame, resetStates)));
  return {firstMs, ...steady};
}

async function measureCaptured({execute, isAsync, resetStates}, check, {inputs, budgetMs}) {
  const step = capture((...tensors) => execute(tensors));
  const frame = tfjsFrame(inputs, tensors => step(...tensors));
  try {
    if (isAsync?.()) throw new Error('capture cannot record a model that needs executeAsync');
    check.all(await outputsToCheck(frame, resetStates));
    await warmUp(frame);
    const {ms, usedGpu} = await timeFrames(frame, budgetMs);
    check.all(await outputsToCheck(frame, resetStates));
    return {capturedMs: ms, capturedUsedGpu: usedGpu};
  } catch (error) {
    return {captureFailure: error.message};
  }
}

async function measureOnTfjs(options) {
  const {key, model, files, inputs, budgetMs, reference} = options;
  const loaded = await loadOwnModel(model, files);
  const [frame, check] = [tfjsFrame(inputs, loaded.execute), checker(reference, TOLERANCE)];
  if (key === 'accelerated') accelerate(loaded.model);
  // Replays begin only once their shaders are compiled, which could take much of the timing.
  const settle = () => warmUp(frame);
  const replays = key === 'accelerated' || (key === 'custom' && isOnnx(model));
  const result = await measureFrames({frame, resetStates: loaded.resetStates, settle: replays ? settle : undefined}, check, budgetMs);
  if (key === 'accelerated' && whyEager(loaded.model) !== null) return {skipped: `it does not replay, as ${whyEager(loaded.model)}`};
  return {...result, ...key === 'custom' && await measureCaptured(loaded, check, options), ...check.verdict()};
}

async function measureOnOnnxRuntime({model, files, inputs, budgetMs, reference}, engine) {
  const check = checker(reference, TOLERANCE);
  const result = await measureFrames(await loadOnOnnxRuntime(engine, await readOnnx(model, files), inputs), check, budgetMs);
  return {...result, ...check.verdict(), version: engine.version};
}

export async function measureOwnModel(options) {
  makeShadersCold();
  const isPeer = options.key === 'onnxruntime';
  const engine = await (isPeer ? startOnnxRuntime() : startEngine(options.backend));
  return engine.guard(explaining((isPeer ? measureOnOnnxRuntime : measureOnTfjs)(options, engine), options));
}
