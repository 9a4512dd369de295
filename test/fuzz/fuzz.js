/**
 * Compares this backend with the cpu backend on a seeded case, and shrinks a case that fails. A kind of case has
 * - generate(seed, options) and expected(case), which run on the cpu backend, and actual(case), which runs on this one.
 *   The last two give Maps from a label to {shape, dtype, values}, and what is expected also has a tolerance.
 *   A result that was refused is {refusal}, with the error's message;
 * - smaller(case), which yields cases with something left out, and print(case).
 */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {registerBackend} from 'tfjs-backend-webgpu-custom';
import {graphs} from './graphs.js';
import {firstDifference, Unjudgeable} from './reference.js';
import {training} from './training.js';

const BACKEND = 'webgpu-custom';

export const KINDS = {graphs, training};
export const DEFAULT_OPTIONS = {maxElements: 20000, shrinkSeconds: 60};

async function use(backend) {
  if (!await tf.setBackend(backend)) throw new Error(`The backend ${backend} did not start.`);
}

/** Forgets the plans of earlier cases. Compiled shaders stay. */
function replaceBackend() {
  tf.removeBackend(BACKEND);
  registerBackend({name: BACKEND});
}

function differenceBetween(got, wanted) {
  const typeOf = ({dtype, shape, values}) => `${dtype}[${shape}] with ${values.length} values`;
  if (got === undefined) return 'it is missing';
  if (wanted.refusal !== undefined) return got.refusal === undefined ? `it is given, but the reference says: ${wanted.refusal}` : null;
  if (got.refusal !== undefined) return `it is refused: ${got.refusal}`;
  if (typeOf(got) !== typeOf(wanted)) return `it is ${typeOf(got)}, not ${typeOf(wanted)}`;
  const at = firstDifference(got.values, wanted.values, wanted.tolerance);
  return at < 0 ? null : `element ${at} is ${got.values[at]}, not ${wanted.values[at]}`;
}

/** Gives {threw, message}, or null if the case passes. */
async function failureOf(kind, testCase) {
  await use('cpu');
  const expected = await kind.expected(testCase);
  await use(BACKEND);
  let actual;
  try {
    actual = await kind.actual(testCase);
  } catch (error) {
    return {threw: true, message: error.stack};
  }
  for (const [label, wanted] of expected) {
    const difference = differenceBetween(actual.get(label), wanted);
    if (difference !== null) return {threw: false, message: `${label}: ${difference}`};
  }
  return null;
}

async function failureAlone(kind, testCase) {
  replaceBackend();
  try {
    return await failureOf(kind, testCase);
  } catch (error) {
    if (error instanceof Unjudgeable) return null;
    throw error;
  }
}

/** Takes the first smaller case that fails in the same way, until there is none or the time is up. */
async function shrink(kind, testCase, failure, deadline) {
  for (const candidate of kind.smaller(testCase)) {
    if (Date.now() > deadline) break;
    const found = await failureAlone(kind, candidate);
    if (found?.threw === failure.threw) return shrink(kind, candidate, found, deadline);
  }
  return {testCase, failure};
}

export async function generate(kind, seed, options = DEFAULT_OPTIONS) {
  await use('cpu');
  return kind.generate(seed, options);
}

/** Gives null if the seed's case passes, and otherwise the smallest failing case that was found, and a report of it. */
export async function fuzz(kind, seed, options = DEFAULT_OPTIONS) {
  const whole = await generate(kind, seed, options);
  const first = await failureOf(kind, whole);
  if (first === null) return null;
  const alone = await failureAlone(kind, whole);
  if (alone === null) {
    return {testCase: whole, report: `${first.message}\nIt passes on a new backend, so it needs the earlier seeds, or a race.`};
  }
  const {testCase, failure} = await shrink(kind, whole, alone, Date.now() + options.shrinkSeconds * 1000);
  return {testCase, report: `${failure.message}\n${kind.print(testCase)}`};
}
