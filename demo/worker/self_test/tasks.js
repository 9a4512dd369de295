/** Runs the checks of the self-test, through the public API alone. A worker serves one group. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {CUSTOM} from '../../../bench/backend_names.js';
import {version} from '../../../package.json';
import {startCpu, startEngine} from '../engines.js';
import {differenceOf} from './difference.js';
import {GROUPS} from './groups.js';

const TOLERANCE = 1e-4;

let engine;

export function listChecks() {
  return {
    versions: {backend: version, tfjs: tf.version_core},
    groups: Object.entries(GROUPS).map(([name, {checks, features = []}]) => ({name, features, checks: Object.keys(checks)})),
  };
}

async function resultOf(compute, read = tensor => tensor.data()) {
  tf.engine().startScope();
  try {
    const tensors = [await compute()].flat();
    return await Promise.all(tensors.map(async tensor => ({shape: tensor.shape, dtype: tensor.dtype, values: await read(tensor)})));
  } finally {
    tf.engine().endScope();
  }
}

/** Gives the `status` 'passed', 'failed' or 'not run', with a `detail` for the last two. It throws what the backend throws. */
export async function runCheck({group, name}) {
  const {checks, flags, marker} = GROUPS[group];
  const {run, reference = run, read, tolerance = TOLERANCE} = checks[name];
  // Otherwise small tensors would stay on the host, and test no shader.
  engine ??= await startEngine(CUSTOM, {WEBGPU_CPU_FORWARD: false, ...flags});
  await startCpu();
  const wanted = await resultOf(reference);
  await tf.setBackend(CUSTOM);
  const detail = differenceOf(await engine.guard(resultOf(run, read)), wanted, tolerance);
  if (detail !== undefined) return {status: 'failed', detail};
  if (marker === undefined || (await listDispatches(() => tf.tidy(run))).some(({wgsl}) => marker.test(wgsl))) return {status: 'passed'};
  return {status: 'not run', detail: 'the backend does not use this path on this device'};
}
