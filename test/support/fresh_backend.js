/** Specs that each need a backend with empty caches. */
import * as tf from '@tensorflow/tfjs-core';
import {registerBackend} from 'tfjs-backend-webgpu-custom';
import {describeOnGpu} from './backends.js';

export const MIB = 2 ** 20;
export const FRESH = 'fresh';

/** Like `describeOnGpu`, with a new backend for each spec. It shares the usual device unless `options` say otherwise. */
export function describeOnFreshBackends(name, options, specs) {
  describeOnGpu(name, {}, () => {
    beforeEach(async () => {
      registerBackend({name: FRESH, priority: 0, ...options});
      expect(await tf.setBackend(FRESH)).toBeTrue();
    });
    afterEach(() => {
      if (tf.findBackendFactory(FRESH) !== null) tf.removeBackend(FRESH);
    });
    specs();
  });
}

/** A tensor that is on the device only. */
export function uploaded(bytes, value = 0) {
  return tf.tensor1d(new Float32Array(bytes / 4).fill(value));
}
