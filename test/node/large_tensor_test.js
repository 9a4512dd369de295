import * as tf from '@tensorflow/tfjs-core';
import {assertValues, describeOnGpu} from '../support/backends.js';

const COLUMNS = 4096;

/** Just past WebGPU's default limit. With LARGEST_TENSORS=1 they are a row short of the adapter's, and more ops run. */
describeOnGpu('a tensor past 128 MiB', {}, () => {
  const isLargest = process.env.LARGEST_TENSORS === '1';
  const at = (row, column) => (row * 3 + column) % 1000;
  let x, rows;
  beforeAll(() => {
    const {maxBindingBytes} = tf.backend().graph.profile;
    rows = Math.floor(Math.min(maxBindingBytes, isLargest ? Infinity : 129 * 2 ** 20) / 4 / COLUMNS) - 1;
    const values = new Float32Array(rows * COLUMNS);
    for (let i = 0; i < values.length; i++) values[i] = at(i >>> 12, i & 4095);
    x = tf.tensor2d(values, [rows, COLUMNS]);
  });

  const sum = (count, term) => Array.from({length: count}, (_, i) => term(i)).reduce((a, b) => a + b);
  const rowSum = row => sum(COLUMNS, column => at(row, column));
  const image = () => x.reshape([1, rows, COLUMNS / 4, 4]);
  const cases = {
    'an elementwise op': [() => x.neg(), (row, column) => -at(row, column)],
    'a gather': [() => x.gather([0, rows - 1]), (row, column) => at(row * (rows - 1), column)],
    ...isLargest && {
      'a sum of rows': [() => x.sum(1, true), rowSum],
      'a product from it': [() => x.matMul(tf.ones([COLUMNS, 1])), rowSum],
      'a product into it': [() => x.slice(0, [rows, 1]).matMul(x.slice(0, 1)), (row, column) => at(row, 0) * at(0, column)],
      'a transpose': [() => x.transpose(), (row, column) => at(column, row)],
      'a concat': [() => tf.concat([x.slice(1), x.slice(0, 1)]), (row, column) => at((row + 1) % rows, column)],
      'a maximum of columns': [() => x.max(0, true), () => 999],
      'a maximum of all': [() => x.max().reshape([1, 1]), () => 999],
      'a scan': [() => x.cumsum(1), (row, column) => sum(column + 1, i => at(row, i))],
      'a convolution': [() => image().conv2d(tf.eye(4).reshape([1, 1, 4, 4]), 1, 'same').reshape(x.shape), at],
      'a depthwise convolution': [() => image().depthwiseConv2d(tf.ones([1, 1, 4, 1]), 1, 'same').reshape(x.shape), at],
      'a pool': [() => image().maxPool([1, 2], 1, 'same').reshape(x.shape),
        (row, column) => Math.max(at(row, column), column + 4 < COLUMNS ? at(row, column + 4) : 0)],
      'a scatter': [() => tf.scatterND([[rows - 1]], x.slice(0, 1), x.shape), (row, column) => row === rows - 1 ? at(0, column) : 0],
    },
  };

  for (const [name, [build, wanted]] of Object.entries(cases)) {
    it(`is right in ${name}`, async () => {
      const result = tf.tidy(build);
      const [height, width] = result.shape;
      const values = await result.data();
      const corners = [0, height >> 1, height - 1].flatMap(row => [0, width >> 1, width - 1].map(column => [row, column]));
      assertValues(corners.map(([row, column]) => values[row * width + column]), corners.map(corner => wanted(...corner)));
    });
  }
});
