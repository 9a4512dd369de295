/** The rows of single operators, at common sizes. */
import * as tf from '@tensorflow/tfjs-core';
import {burstMs} from '../timing.js';
import * as kinds from './operator_kinds.js';

const M16 = 2 ** 24;
const resNetBlock = kinds.convolution([32, 56, 56, 64], 3, 64);

const COMMON = [
  ['matmul 1024³', kinds.matMul(1024, 1024, 1024)],
  ['matmul 4096³', kinds.matMul(4096, 4096, 4096)],
  ['matmul 1023³', kinds.matMul(1023, 1023, 1023)],
  ['matmul 1x4096 by 4096x4096', kinds.matMul(1, 4096, 4096)],
  ['matmul 96x512x64, B transposed', kinds.matMul(512, 64, 512, {batches: 96, transposeB: true})],
  ['conv 3x3, 32x56x56x64 to 64', resNetBlock.forward],
  ['conv 3x3, its filter gradient', resNetBlock.filterGradient],
  ['conv 3x3, its input gradient', resNetBlock.inputGradient],
  ['conv 7x7 stride 2, 32x224x224x3 to 64', kinds.convolution([32, 224, 224, 3], 7, 64, 2).forward],
  ['depthwise 3x3, 32x112x112x32', kinds.convolution([32, 112, 112, 32], 3, 32).depthwise],
  ['add 16M', kinds.add(M16)],
  ['tanh GELU as 9 ops, 16M', kinds.gelu(M16)],
  ['layer norm 16384x1024', kinds.layerNorm(16384, 1024)],
  ['softmax 16384x1024', kinds.softmax(16384, 1024)],
  ['attention 12x2048x64', kinds.attention(12, 2048, 64)],
  ['sum 16M', kinds.sumOverAxis([1, M16], 1)],
  ['sum over axis 0, 4096x4096', kinds.sumOverAxis([4096, 4096], 0)],
  ['argMax 16M', kinds.argMax(1, M16)],
  ['argMax of rows, 512x32768', kinds.argMax(512, 32768)],
  ['transpose 16x128x128x64 to NCHW', kinds.transpose([16, 128, 128, 64], [0, 3, 1, 2])],
  ['cumsum 16M', kinds.cumsum(1, M16)],
  ['topk 40 of 64x50000', kinds.topK(64, 50000, 40)],
  ['abs of rfft, 256x4096', kinds.spectrum(256, 4096)],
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

export function operatorRow(group, name, {shapes, prepare, run, at, flops}) {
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
    group, name, flops, tolerance: TOLERANCE,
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

export const OPERATOR_ROWS = COMMON.map(row => operatorRow('operators', ...row));
