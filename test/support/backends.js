/** Runs the project's specs on this backend, and compares it with the cpu backend. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import '@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops';
import '@tensorflow/tfjs-core/dist/register_all_gradients';
import {GPU_FAMILIES} from '../../src/gpu_families';
import {watchDevice} from './run_checks.js';

export const BACKEND = 'webgpu-custom';

/** For a spec whose products must count as large, whatever GPU it runs on. */
export const onSmallGpu = body => async () => {
  const {profile} = tf.backend().graph;
  const {threadsToFill} = profile;
  profile.threadsToFill = GPU_FAMILIES.default.threadsToFill;
  await body().finally(() => Object.assign(profile, {threadsToFill}));
};

/** Like `describe`, on a new backend with these flags. Each spec's tensors and variables are disposed after it. */
export function describeOnGpu(name, flags, specs) {
  describe(name, () => {
    beforeAll(async () => {
      tf.engine().reset();
      tf.env().setFlags({...globalThis.testOptions.flags, ...flags, IS_TEST: true});
      if (!await tf.setBackend(BACKEND)) throw new Error('The backend did not start.');
      watchDevice(tf.backend().device);
    });
    beforeEach(async () => {
      await tf.setBackend(BACKEND);
      tf.engine().startScope();
    });
    afterEach(() => {
      tf.engine().endScope();
      tf.disposeVariables();
    });
    afterAll(() => tf.engine().reset());
    specs();
  });
}

/**
 * The same specs on the adapter's own limits, and on WebGPU's default limits with no optional feature. A software adapter's own family is
 * lean, so the second has the other programs.
 */
export function describeOnBothDevices(name, specs) {
  describeOnGpu(name, {}, specs);
  describeOnGpu(`${name}, on default limits`, {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CUSTOM_GPU_FAMILY: 'amd'}, specs);
}

/** Shape, dtype and values of each tensor that `build` returns on a backend. */
export async function resultsOn(backend, build) {
  await tf.setBackend(backend);
  try {
    const tensors = [tf.tidy(build)].flat();
    const results =
        await Promise.all(tensors.map(async tensor => ({shape: tensor.shape, dtype: tensor.dtype, values: await tensor.data()})));
    tf.dispose(tensors);
    return results;
  } finally {
    await tf.setBackend(BACKEND);
  }
}

/** Throws unless |got - wanted| <= tolerance * (1 + |wanted|). NaN equals NaN. */
export function assertValues(got, wanted, tolerance = 0, what = 'the result') {
  if (got.length !== wanted.length) throw new Error(`${what} has ${got.length} values, not ${wanted.length}.`);
  for (let i = 0; i < got.length; i++) {
    const [a, b] = [got[i], wanted[i]];
    const agrees = a === b || Object.is(a, b) || (Number.isFinite(b) && Math.abs(a - b) <= tolerance * (1 + Math.abs(b)));
    if (!agrees) throw new Error(`${what}[${i}] is ${a}, not ${b}.`);
  }
  expect().nothing();
}

export function assertSameResults(got, wanted, tolerance) {
  const describe = results => results.map(({shape, dtype}) => `${dtype}[${shape}]`).join(' ');
  if (describe(got) !== describe(wanted)) throw new Error(`Got ${describe(got)}, not ${describe(wanted)}.`);
  got.forEach(({values, dtype}, i) =>
    assertValues(values, wanted[i].values, dtype === 'float32' || dtype === 'complex64' ? tolerance : 0, `output ${i}`));
}

/** `build` makes its own inputs and returns a tensor or a list. Only floats get the tolerance. */
export async function expectSameAsCpu(build, tolerance = 1e-4) {
  assertSameResults(await resultsOn(BACKEND, build), await resultsOn('cpu', build), tolerance);
}

/**
 * How much each of the runtime's counters rises while `work` runs and its results are submitted. Universal shaders neither compile nor
 * stand in meanwhile, since that hangs on timing and on earlier specs.
 */
export async function countWork(work) {
  const backend = tf.backend();
  const counters = () => ({...backend.graph.runtime.counters, plansMade: backend.graph.plans.plansMade});
  const {universals} = backend.graph.plans;
  backend.flush();
  const before = counters();
  Object.assign(universals, {compile: () => {}, standInsFor: () => []});
  try {
    await work();
    backend.flush();
  } finally {
    delete universals.compile;
    delete universals.standInsFor;
  }
  return Object.fromEntries(Object.entries(counters()).map(([name, count]) => [name, count - before[name]]));
}
