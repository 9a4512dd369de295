/** The kernels behind ONNX's quantized operators, against the same arithmetic in JavaScript. */
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/onnx';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {randomValues} from '../support/inputs.js';

const run = (name, inputs, attrs) => tf.engine().runKernel(name, inputs, attrs);
const roundHalfToEven = number => Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);

async function valuesOf(make) {
  const tensor = tf.tidy(make);
  try {
    return await tensor.data();
  } finally {
    tensor.dispose();
  }
}

describeOnGpu('Quantization', {}, () => {
  it('divides as IEEE 754 does', async () => {
    const [a, b] = [1, 2].map(seed =>
      Float32Array.from(randomValues(20000, seed, 'float32'), (value, i) => value * 10 ** (i * seed % 21 - 10) || 1));
    assertValues(await valuesOf(() => run('ExactDiv', {a: tf.tensor(a), b: tf.tensor(b)})), a.map((value, i) => value / b[i]), 0);
  });

  // Each depth gives a thread another number of rows, and the last has its scale found in two passes.
  for (const [rows, depth, columns] of [[1, 8, 3], [67, 20, 70], [5, 1028, 8], [33, 4096, 4]]) {
    it(`scales, quantizes and multiplies ${rows}x${depth}x${columns}`, async () => {
      const x = Float32Array.from(randomValues(rows * depth, 3, 'float32'), value => value * 3 + 0.4);
      const weights = Int32Array.from({length: depth * columns}, (_, i) => i * 7919 % 255 - 127);
      const [below, above] = [Math.min, Math.max].map(extreme => Math.abs(x.reduce((a, b) => extreme(a, b), 0)));
      const scale = Math.fround(Math.fround(below + above) / 255);
      const zeroPoint = roundHalfToEven(Math.fround(below / scale));
      const steps = x.map(value => Math.max(Math.min(roundHalfToEven(Math.fround(value / scale)), 255 - zeroPoint), -zeroPoint));
      const wanted = Int32Array.from({length: rows * columns}, (_, i) => steps.subarray(Math.floor(i / columns) * depth).subarray(0, depth)
          .reduce((sum, step, k) => sum + step * weights[k * columns + i % columns], 0));
      assertValues(await valuesOf(() => {
        const input = tf.tensor(x, [rows, depth]);
        const [step, offset] = tf.unstack(run('ByteScale', {x: input}));
        const bytes = run('Quantize', {x: input, scale: step, zeroPoint: offset}, {least: 0, most: 255});
        return tf.matMul(tf.sub(bytes, tf.cast(offset, 'int32')), tf.tensor(weights, [depth, columns]));
      }), wanted, 0);
    });
  }
});
