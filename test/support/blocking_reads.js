/** Synchronous reads in a process of their own, whose memory nothing else moves. Prints its findings as JSON. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/node';
import {DawnSyncReader} from '../../src/node/dawn_sync_reader';

const SCENARIOS = {
  loop() {
    const x = tf.tensor1d(new Float32Array(32).fill(1));
    const residentAfter = reads => {
      for (let i = 0; i < reads; i++) tf.tidy(() => void tf.add(x, x).dataSync());
      globalThis.gc();
      return process.memoryUsage.rss();
    };
    const before = residentAfter(1000);
    return {bytesPerRead: (residentAfter(3000) - before) / 3000};
  },

  /** The buffer stands in for one that is ready at once. */
  async manyReads() {
    const warnings = [];
    console.warn = text => warnings.push(text);
    const staging = {mapAsync: async () => undefined, mapState: 'mapped', getMappedRange: () => new ArrayBuffer(4), unmap() {}};
    const reader = new DawnSyncReader([]);
    const counts = [];
    for (const reads of [20000, 20000, 60000, 60000]) {
      for (let i = 0; i < reads; i++) reader.read(staging, 4, () => undefined);
      counts.push(warnings.length);
      await new Promise(setImmediate);
    }
    return {counts, warning: warnings[0]};
  },

  /** The buffer stands in for one that the GPU takes three seconds to fill. */
  longRead() {
    let polls = 0;
    const end = performance.now() + 3000;
    const staging = {
      mapAsync: async () => undefined,
      get mapState() {
        return performance.now() < end ? 'pending' : 'mapped';
      },
      getMappedRange: () => new ArrayBuffer(4),
      unmap() {},
    };
    let bytes = 0;
    new DawnSyncReader([() => polls++]).read(staging, 4, data => bytes = data.byteLength);
    return {polls, bytes};
  },
};

tf.env().set('WEBGPU_CPU_FORWARD', false);
tf.setBackend('webgpu-custom').then(async () => console.log(JSON.stringify(await SCENARIOS[process.argv[2]]())));
