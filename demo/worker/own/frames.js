/** A contender's frames: making their inputs, timing them, and checking their outputs. */
import * as tf from '@tensorflow/tfjs-core';
import {relativeError} from '../../../bench/frames.js';
import {hash} from '../../../bench/seeded.js';
import {elapsedMs, medianMs} from '../../../bench/timing.js';
import {areAllZero, withGpuUse} from '../evidence.js';

export const ARRAYS = {float32: Float32Array, int32: Int32Array, bool: Uint8Array};
/** A browser rounds its clock to as much as 1 ms, so quick frames are timed several together. */
const LEAST_TIMED_MS = 10;
/** The second frame shows whether the first one's state was kept. */
const STATEFUL_FRAMES = 2;

/** Rounds toward 0 to a normal number that 16 bits hold, so that every engine gets the same value. */
function toHalf(value) {
  if (value < 0) return -toHalf(-value);
  const step = 2 ** (Math.floor(Math.log2(value)) - 10);
  return value < 2 ** -14 ? 0 : Math.floor(value / step) * step;
}

/** The same on every engine: the `fixed` values, which repeat, or else random ones from 0 to `largest`. */
export function valuesOf({shape, dtype, type, isWhole, fixed, largest}, seed) {
  const round = isWhole ? Math.floor : type === 'float16' ? toHalf : value => value;
  const scale = isWhole ? largest + 1 : largest;
  return new ARRAYS[dtype](tf.util.sizeFromShape(shape))
      .map((_, i) => round(fixed === undefined ? hash(i, seed) / 2 ** 32 * scale : fixed[i % fixed.length]));
}

/** Gives a frame: a function that makes the inputs, runs `execute`, and reads every output. */
export function tfjsFrame(inputs, execute) {
  const arrays = inputs.map(valuesOf);
  return async () => {
    const tensors = inputs.map(({shape, dtype}, i) => tf.tensor(arrays[i], shape, dtype));
    const outputs = await execute(tensors);
    const values = await Promise.all(outputs.map(output => output.data()));
    tf.dispose([tensors, outputs]);
    return values;
  };
}

/** The outputs that engines are compared by. A stateful model starts afresh, as each engine has run it a different number of times. */
export async function outputsToCheck(frame, resetStates) {
  resetStates?.();
  const outputs = [];
  for (let i = 0; i < (resetStates === undefined ? 1 : STATEFUL_FRAMES); i++) outputs.push(...await frame());
  return outputs;
}

/** Gives `ms` and `usedGpu`. */
export async function timeFrames(frame, budgetMs) {
  const frames = Math.ceil(LEAST_TIMED_MS / Math.max(await elapsedMs(frame), 0.2));
  const {value, usedGpu} = await withGpuUse(() => medianMs(async () => {
    for (let i = 0; i < frames; i++) await frame();
  }, budgetMs));
  return {ms: value / frames, usedGpu};
}

/** Compares any number of runs with the `reference`, if there is one. `first` takes a first frame, and `all` takes `outputsToCheck`. */
export function checker(reference, tolerance) {
  let error = 0;
  const compare = (outputs, count) => reference && (error = Math.max(error, relativeError(outputs, reference.slice(0, count))));
  return {
    first: outputs => compare(outputs, outputs.length),
    all: outputs => compare(outputs),
    verdict() {
      if (reference === undefined) return {check: 'none'};
      return {error, check: !(error <= tolerance) ? 'differs' : areAllZero(reference) ? 'zeros' : 'passed'};
    },
  };
}
