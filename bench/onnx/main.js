/**
 * npm run bench:onnx -- MODEL.onnx[:1x3x224x224]...: races onnxruntime-web's WebGPU provider. A frame makes the input
 * from a typed array, executes, and reads every output.
 */
import {readFileSync} from 'node:fs';
import {basename} from 'node:path';
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom/node';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {randomValues} from '../seeded.js';
import {relativeError, runFrame} from '../frames.js';
import {CUSTOM, startEngine} from '../engines.js';
import {elapsedMs, medianMs} from '../timing.js';
import {startOnnxRuntime} from './onnxruntime.js';

const BUDGET_MS = 4000;
const TOLERANCE = 1e-3;

/** The outputs of the first frame and of the last, and the times. */
async function timeFrames(frame) {
  let first;
  const firstMs = await elapsedMs(async () => first = await frame());
  return {firstMs, ms: await medianMs(frame, BUDGET_MS), outputs: [first, await frame()]};
}

async function measureOurs(argument) {
  const [, path, sizes] = /^(.*?)(?::([\dx]+))?$/.exec(argument);
  const model = await loadOnnxModel(path);
  const [{name, shape: declared, dtype}, ...others] = model.inputs;
  const shape = sizes?.split('x').map(Number) ?? declared;
  if (others.length > 0 || dtype !== 'float32') throw new Error(`${path} does not have just one float input.`);
  if (shape === null || shape.includes(-1)) throw new Error(`${path} has a dynamic input. Name a shape, as in ${path}:1x3x224x224.`);
  const values = randomValues(tf.util.sizeFromShape(shape), 7).map(value => 0.5 + value / 2);
  const execute = input => {
    const outputs = model.execute({[name]: input});
    return model.outputs.map(output => outputs[output.name]);
  };
  const step = capture(execute);
  const plain = await timeFrames(() => runFrame(execute, () => tf.tensor(values, shape)));
  const captured = await timeFrames(() => runFrame(step, () => tf.tensor(values, shape)));
  step.dispose();
  model.dispose();
  return {path, name, shape, values, plain, captured};
}

async function measureTheirs(ort, {path, name, shape, values}) {
  const session = await ort.InferenceSession.create(readFileSync(path), {executionProviders: ['webgpu'], logSeverityLevel: 3});
  const timed = await timeFrames(async () => {
    const outputs = await session.run({[name]: new ort.Tensor('float32', values, shape)});
    return session.outputNames.map(output => outputs[output].data);
  });
  await session.release();
  return timed;
}

async function main(models) {
  if (models.length === 0) throw new Error('usage: npm run bench:onnx -- MODEL.onnx[:1x3x224x224]...');
  const {adapter} = await startEngine(CUSTOM);
  const rows = [];
  for (const model of models) rows.push(await measureOurs(model));
  const ort = await startOnnxRuntime();
  console.log(`Adapter: ${adapter.name}. onnxruntime-web ${ort.env.versions.web}. Times in ms.\n`);
  console.log('| Model | onnxruntime | Here | Captured | First frame there | First frame here | Difference |');
  console.log(`|${'---|'.repeat(7)}`);
  let agrees = true;
  for (const row of rows) {
    const {plain, captured} = row;
    const theirs = await measureTheirs(ort, row);
    const error = Math.max(...[...plain.outputs, ...captured.outputs].map(outputs => relativeError(outputs, theirs.outputs[1])));
    const against = ({ms}) => `${ms.toFixed(2)} (${(theirs.ms / ms).toFixed(1)}x)`;
    const cells = [theirs.ms.toFixed(2), against(plain), against(captured), theirs.firstMs.toFixed(0), plain.firstMs.toFixed(0)];
    console.log(`| ${basename(row.path, '.onnx')} | ${cells.join(' | ')} | ${error.toExponential(0)} |`);
    agrees &&= error <= TOLERANCE;
  }
  if (!agrees) throw new Error(`Some results differ by more than ${TOLERANCE} of the largest output.`);
}

main(process.argv.slice(2)).then(() => process.exit(0), error => {
  console.error(error.message ?? error);
  process.exit(1);
});
