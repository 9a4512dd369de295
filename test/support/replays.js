/** For specs of models that replay by themselves. */
import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';

/** The names of the kernels that `work` calls. tf.profile would turn replays off. */
export async function kernelsOf(work) {
  const engine = tf.engine();
  const names = [];
  const {runKernel} = engine;
  engine.runKernel = (name, ...rest) => (names.push(name), runKernel.call(engine, name, ...rest));
  try {
    await work();
  } finally {
    delete engine.runKernel;
  }
  return names;
}

/** The same form, with the dtype, shape and values of each tensor in its place. */
export async function contentsOf(result) {
  if (result instanceof tf.Tensor) return {dtype: result.dtype, shape: result.shape, values: [...await result.data()]};
  if (Array.isArray(result)) return Promise.all(result.map(contentsOf));
  return Object.fromEntries(await Promise.all(Object.entries(result).map(async ([name, each]) => [name, await contentsOf(each)])));
}

/** Calls `step` until the model replays, or has a lasting reason not to, which is returned. */
export async function settle(model, step) {
  for (let calls = 0; calls < 2000; calls++) {
    await contentsOf(await step());
    const reason = whyEager(model);
    if (!/often enough|still compiling/.test(reason)) return reason;
    await new Promise(resolve => setTimeout(resolve, 5));
  }
  throw new Error(`The model did not settle: ${whyEager(model)}`);
}

/** Floats may differ by rounding, as a replay fuses more. */
export function expectSameContents(got, wanted) {
  const rounded = (item, like) => {
    if (typeof item === 'number') return Math.abs(item - like) <= 1e-4 * (1 + Math.abs(like)) ? like : item;
    if (typeof item !== 'object') return item;
    const entries = Object.entries(item).map(([key, each]) => [key, rounded(each, like?.[key])]);
    return Array.isArray(item) ? entries.map(([, each]) => each) : Object.fromEntries(entries);
  };
  expect(rounded(got, wanted)).toEqual(wanted);
}
