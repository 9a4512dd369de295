/** What the specs of products and of attention on subgroup matrices share. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, BACKEND} from './backends.js';
import {modelBytes, runHere} from './onnx_models.js';

export const FLAGS = {WEBGPU_CPU_FORWARD: false, WEBGPU_CUSTOM_TUNING: false};

export const mapped = (tensor, change) => ({...tensor, values: tensor.values.map(change)});
export const run = graph => runHere(modelBytes(graph), graph.inputs);

export async function hereAndOnCpu(graph) {
  const got = await run(graph);
  await tf.setBackend('cpu');
  const wanted = await run(graph);
  await tf.setBackend(BACKEND);
  return [got, wanted];
}

export async function expectAsOnCpu(graph, tolerance = 0) {
  assertSameResults(...await hereAndOnCpu(graph), tolerance);
}

export async function withProfile(changes, work) {
  const {profile} = tf.backend().graph;
  const before = {...profile};
  Object.assign(profile, changes);
  try {
    await work();
  } finally {
    Object.assign(profile, before);
  }
}

/** A profile for which the device's subgroups are smaller than they might be. */
export function withLooseSubgroups() {
  const {shape, lanes} = tf.backend().graph.profile.matrixUnits;
  return {matrixUnits: {shape, lanes: {min: 4, max: lanes.max * 2}}};
}
