/** What a case leaves behind, as one more of its results. */
import * as tf from '@tensorflow/tfjs-core';

const leaks = values => ['leaked [tensors, data ids, GPU bytes]', {shape: [3], dtype: 'counts', values, tolerance: 0}];

export const NO_LEAKS = leaks([0, 0, 0]);

function footprint() {
  const {numTensors, numBytesInGPU} = tf.memory();
  return [numTensors, tf.backend().numDataIds(), numBytesInGPU];
}

/** Runs `work` under these flags. Gives a Map of its labelled results, and of what it leaked. */
export async function withLeaks(flags, work) {
  const flagsBefore = Object.keys(flags).map(name => [name, tf.env().get(name)]);
  const before = footprint();
  try {
    for (const [name, value] of Object.entries(flags)) tf.env().set(name, value);
    return new Map([...await work(), leaks(footprint().map((count, i) => count - before[i]))]);
  } finally {
    for (const [name, value] of flagsBefore) tf.env().set(name, value);
  }
}
