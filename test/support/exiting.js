/** Scripts that end with something still going on. Each prints what was true as the process ended. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/node';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';

const SCENARIOS = {
  async byItself() {
    const kept = tf.tensor1d(new Float32Array(2 ** 18));
    tf.tensor1d(new Float32Array(2 ** 23)).dispose();
    await tf.neg(kept).data();
    // The pool's timer would have emptied it, had the process waited for that.
    return () => tf.memory().numBytesPooledInGPU >= 2 ** 25;
  },

  withCompilesQueued() {
    const {queue} = PipelineCache.of(tf.backend().device);
    let started = 0;
    for (let i = 0; i < 1000; i++) queue.add(() => new Promise(resolve => setTimeout(resolve, 20 + started++ % 50)));
    return () => started > 0 && started < 1000;
  },

  whileWorking() {
    tf.neg(tf.tensor1d(new Float32Array(2 ** 20)));
    tf.backend().flush();
    const {device} = tf.backend();
    const buffer = device.createBuffer({size: 4, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST});
    device.queue.writeBuffer(buffer, 0, new Int32Array(1));
    void buffer.mapAsync(GPUMapMode.READ);
    return () => buffer.mapState === 'mapped';
  },

  whileCompiling() {
    const {device, reader} = tf.backend();
    const {destroy} = device;
    let hasWaited = false;
    device.destroy = () => {
      destroy.call(device);
      hasWaited = true;
    };
    void tf.neg(tf.tensor1d(new Float32Array(2000))).data();
    reader.sendRequests();
    return () => hasWaited;
  },
};

const scenario = process.argv[2];
tf.setBackend('webgpu-custom').then(async () => {
  const result = SCENARIOS[scenario]();
  const isAsExpected = result instanceof Promise ? await result : result;
  process.on('exit', () => console.log(isAsExpected()));
  if (scenario.startsWith('while')) process.exit(0);
});
