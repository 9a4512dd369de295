/** Runs a page's samples in order, in a browser or in Node. Each sees what the ones before it declared. */
import * as tf from '@tensorflow/tfjs';

const TOLERANCE = 1e-4;

function share(name, get) {
  Object.defineProperty(globalThis, name, {get, configurable: true});
}

function isAlike(got, wanted) {
  if (Number.isFinite(wanted) && typeof got === 'number') return Math.abs(got - wanted) <= TOLERANCE * Math.abs(wanted);
  if (typeof wanted !== 'object' || wanted === null || got === null || typeof got !== 'object') return Object.is(got, wanted);
  return Object.keys(got).length === Object.keys(wanted).length && Object.keys(wanted).every(key => isAlike(got[key], wanted[key]));
}

/** What a sample may take for granted, unless it starts the backend itself. */
async function provideGivens() {
  if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
  const model = typeof window === 'undefined' ? undefined : await tf.loadGraphModel('model.json');
  for (const [name, value] of Object.entries({tf, model, image: tf.ones([1, 192, 192, 3])})) {
    if (!(name in globalThis)) share(name, () => value);
  }
}

/** Each sample is {url, place, startsBackend}. Returns how many stated values were checked. */
export async function runSamples(samples) {
  const checks = [];
  globalThis.expectStated = (values, wanted, statement) =>
    checks.push(Promise.all(values.map(value => value instanceof tf.Tensor ? value.array() : value)).then(got => {
      if (!isAlike(got, wanted)) throw new Error(`${statement} gives ${JSON.stringify(got)}, not ${JSON.stringify(wanted)}`);
    }));
  for (const {url, place, startsBackend} of samples) {
    try {
      if (!startsBackend && !('image' in globalThis)) await provideGivens();
      for (const [name, get] of Object.entries((await import(url)).declared)) share(name, get);
      await Promise.all(checks);
      // This also runs the work that the sample did not read, and rejects if any of it fails.
      await tf.backend().checkCompileCompletionAsync();
    } catch (error) {
      throw new Error(`${place}: ${error.message}`, {cause: error});
    }
  }
  return checks.length;
}
