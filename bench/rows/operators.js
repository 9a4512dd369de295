/** The operator rows, with their targets in ms on an H100. */
import * as tf from '@tensorflow/tfjs-core';
import {burstMs} from '../timing.js';
import * as kinds from './operator_kinds.js';

const M16 = 2 ** 24;
const resNetBlock = kinds.convolution([32, 56, 56, 64], 3, 64);

const TARGETED = [
  ['matmul 1024³', 0.085, kinds.matMul(1024, 1024, 1024)],
  ['matmul 4096³', 3.4, kinds.matMul(4096, 4096, 4096)],
  ['matmul 1023³', 0.11, kinds.matMul(1023, 1023, 1023)],
  ['matmul 1x4096 by 4096x4096', 0.035, kinds.matMul(1, 4096, 4096)],
  ['matmul 96x512x64, B transposed', 0.13, kinds.matMul(512, 64, 512, {batches: 96, transposeB: true})],
  ['conv 3x3, 32x56x56x64 to 64', 0.24, resNetBlock.forward],
  ['conv 3x3, its filter gradient', 0.35, resNetBlock.filterGradient],
  ['conv 3x3, its input gradient', 0.27, resNetBlock.inputGradient],
  ['conv 7x7 stride 2, 32x224x224x3 to 64', 0.32, kinds.convolution([32, 224, 224, 3], 7, 64, 2).forward],
  ['depthwise 3x3, 32x112x112x32', 0.055, kinds.convolution([32, 112, 112, 32], 3, 32).depthwise],
  ['add 16M', 0.08, kinds.add(M16)],
  ['tanh GELU as 9 ops, 16M', 0.06, kinds.gelu(M16)],
  ['layer norm 16384x1024', 0.07, kinds.layerNorm(16384, 1024)],
  ['softmax 16384x1024', 0.065, kinds.softmax(16384, 1024)],
  ['attention 12x2048x64', 0.6, kinds.attention(12, 2048, 64)],
  ['sum 16M', 0.04, kinds.sumOverAxis([1, M16], 1)],
  ['sum over axis 0, 4096x4096', 0.045, kinds.sumOverAxis([4096, 4096], 0)],
  ['argMax 16M', 0.045, kinds.argMax(1, M16)],
  ['argMax of rows, 512x32768', 0.04, kinds.argMax(512, 32768)],
  ['transpose 16x128x128x64 to NCHW', 0.065, kinds.transpose([16, 128, 128, 64], [0, 3, 1, 2])],
  ['cumsum 16M', 0.1, kinds.cumsum(1, M16)],
  ['topk 40 of 64x50000', 0.2, kinds.topK(64, 50000, 40)],
  ['abs of rfft, 256x4096', 0.15, kinds.spectrum(256, 4096)],
];

const SAMPLES = 48;
const TOLERANCE = 1e-3;

function randomArray(size, seed) {
  const values = new Float32Array(size);
  for (let i = 0, state = seed * 7919 + 1; i < size; i++) {
    state = Math.imul(state, 1664525) + 1013904223 | 0;
    values[i] = (state >> 8) / 2 ** 23;
  }
  return values;
}

/** The largest error of the first, the last and some other elements, as a share of the largest of them. */
function sampledError(output, at) {
  const indices =
      new Set(Array.from({length: SAMPLES}, (_, i) => i === 1 ? output.length - 1 : Math.floor(output.length * (i * 0.618034 % 1))));
  const pairs = [...indices].map(i => [output[i], at(i)]);
  const difference = Math.max(...pairs.map(([got, wanted]) => Math.abs(got - wanted)));
  if (output instanceof Int32Array) return difference;
  return difference / Math.max(...pairs.map(([, wanted]) => Math.abs(wanted)));
}

export function operatorRow(group, name, targetMs, {shapes, prepare, run, at, flops}) {
  const makeInputs = () => {
    const arrays = shapes.map((shape, i) => randomArray(tf.util.sizeFromShape(shape), i));
    prepare?.(...arrays);
    return {arrays, inputs: shapes.map((shape, i) => tf.tensor(arrays[i], shape))};
  };
  const runAndDrop = (engine, inputs) => {
    const result = tf.tidy(() => run(...inputs));
    engine.flush();
    tf.dispose(result);
  };
  return {
    group, name, targetMs, flops, tolerance: TOLERANCE,
    async measure(engine, {budgetMs}) {
      const {arrays, inputs} = makeInputs();
      try {
        const outputs = [tf.tidy(() => run(...inputs))].flat();
        const error = sampledError(await outputs[0].data(), i => at(i, ...arrays));
        tf.dispose(outputs);
        if (!(error <= TOLERANCE)) throw new Error(`wrong result, off by ${error}`);
        return {error, ms: await burstMs(engine, () => runAndDrop(engine, inputs), budgetMs)};
      } finally {
        tf.dispose(inputs);
      }
    },
    async rehearse(engine) {
      const {inputs} = makeInputs();
      runAndDrop(engine, inputs);
      tf.dispose(inputs);
      await engine.finished();
    },
  };
}

export const OPERATOR_ROWS = TARGETED.map(row => operatorRow('operators', ...row));
