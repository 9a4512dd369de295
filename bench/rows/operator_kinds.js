/**
 * Operators to race. Each has the shapes of its inputs, `run` on tensors, and `at(i, ...arrays)`: the right value of
 * its i-th output element, computed in doubles.
 */
import * as tf from '@tensorflow/tfjs-core';

export function sum(count, term) {
  let total = 0;
  for (let i = 0; i < count; i++) total += term(i);
  return total;
}

function coordinates(index, shape) {
  return shape.map((size, axis) => Math.floor(index / tf.util.sizeFromShape(shape.slice(axis + 1))) % size);
}

export function matMul(rows, depth, columns, {batches = 1, transposeA = false, transposeB = false} = {}) {
  const batch = batches > 1 ? [batches] : [];
  return {
    shapes: [[...batch, ...transposeA ? [depth, rows] : [rows, depth]], [...batch, ...transposeB ? [columns, depth] : [depth, columns]]],
    flops: 2 * batches * rows * depth * columns,
    run: (a, b) => tf.matMul(a, b, transposeA, transposeB),
    at(i, a, b) {
      const [n, row, column] = coordinates(i, [batches, rows, columns]);
      return sum(depth, k => a[n * rows * depth + (transposeA ? k * rows + row : row * depth + k)] *
          b[n * depth * columns + (transposeB ? column * depth + k : k * columns + column)]);
    },
  };
}

/** A square 'same' convolution in NHWC: `forward`, its `filterGradient` and `inputGradient`, and the same for depthwise. */
export function convolution([batch, side, , channels], size, filters, stride = 1) {
  const out = Math.ceil(side / stride);
  const pad = Math.floor(Math.max((out - 1) * stride + size - side, 0) / 2);
  const [x, w, y] = [[batch, side, side, channels], [size, size, channels, filters], [batch, out, out, filters]];
  const flops = 2 * batch * out * out * filters * size * size * channels;
  const read = (values, [, height, width, depth], n, row, column, c) =>
    Number.isInteger(row) && Number.isInteger(column) && row >= 0 && row < height && column >= 0 && column < width ?
      values[((n * height + row) * width + column) * depth + c] : 0;
  const overTaps = term => sum(size * size, tap => term(Math.floor(tap / size), tap % size, tap));
  const overPixels = term => sum(batch, n => sum(out, row => sum(out, column => term(n, row, column))));
  const input = (values, n, row, column, i, j, c) => read(values, x, n, row * stride + i - pad, column * stride + j - pad, c);
  const gradient = (values, shape, n, row, column, i, j, c) =>
    read(values, shape, n, (row + pad - i) / stride, (column + pad - j) / stride, c);
  const [dw, dy] = [[size, size, channels, 1], [batch, out, out, channels]];
  const at = (shape, value) => (index, a, b) => value(coordinates(index, shape), a, b);
  const depthwiseAttrs = {strides: stride, dilations: 1, pad: 'same'};
  return {
    forward: {
      shapes: [x, w], flops, run: (a, b) => tf.conv2d(a, b, stride, 'same'),
      at: at(y, ([n, row, column, f], a, b) =>
        overTaps((i, j, tap) => sum(channels, c => input(a, n, row, column, i, j, c) * b[(tap * channels + c) * filters + f]))),
    },
    filterGradient: {
      shapes: [x, y], flops,
      run: (a, b) => tf.engine().runKernel(tf.Conv2DBackpropFilter, {x: a, dy: b},
          {strides: stride, pad: 'same', dataFormat: 'NHWC', filterShape: w}),
      at: at(w, ([i, j, c, f], a, b) => overPixels((n, row, column) => input(a, n, row, column, i, j, c) * read(b, y, n, row, column, f))),
    },
    inputGradient: {
      shapes: [y, w], flops, run: (a, b) => tf.conv2dTranspose(a, b, x, stride, 'same'),
      at: at(x, ([n, row, column, c], a, b) =>
        overTaps((i, j, tap) => sum(filters, f => gradient(a, y, n, row, column, i, j, f) * b[(tap * channels + c) * filters + f]))),
    },
    depthwise: {
      shapes: [x, dw], run: (a, b) => tf.depthwiseConv2d(a, b, stride, 'same'),
      at: at(dy, ([n, row, column, c], a, b) => overTaps((i, j, tap) => input(a, n, row, column, i, j, c) * b[tap * channels + c])),
    },
    depthwiseFilterGradient: {
      shapes: [x, dy],
      run: (a, b) => tf.engine().runKernel(tf.DepthwiseConv2dNativeBackpropFilter, {x: a, dy: b}, {...depthwiseAttrs, filterShape: dw}),
      at: at(dw, ([i, j, c], a, b) => overPixels((n, row, column) => input(a, n, row, column, i, j, c) * read(b, dy, n, row, column, c))),
    },
    depthwiseInputGradient: {
      shapes: [dy, dw],
      run: (a, b) => tf.engine().runKernel(tf.DepthwiseConv2dNativeBackpropInput, {dy: a, filter: b}, {...depthwiseAttrs, inputShape: x}),
      at: at(x, ([n, row, column, c], a, b) => overTaps((i, j, tap) => gradient(a, dy, n, row, column, i, j, c) * b[tap * channels + c])),
    },
  };
}

const rowOf = (values, row, length) => values.subarray(row * length, (row + 1) * length);

export function add(size) {
  return {shapes: [[size], [size]], run: tf.add, at: (i, a, b) => a[i] + b[i]};
}

export function gelu(size) {
  const scale = Math.sqrt(2 / Math.PI);
  return {
    shapes: [[size]],
    run: x => tf.mul(tf.mul(x, 0.5), tf.add(tf.tanh(tf.mul(tf.add(x, tf.mul(tf.mul(tf.mul(x, x), x), 0.044715)), scale)), 1)),
    at: (i, x) => 0.5 * x[i] * (1 + Math.tanh(scale * (x[i] + 0.044715 * x[i] ** 3))),
  };
}

export function layerNorm(rows, length) {
  return {
    shapes: [[rows, length]],
    run(x) {
      const {mean, variance} = tf.moments(x, -1, true);
      return tf.mul(tf.sub(x, mean), tf.rsqrt(tf.add(variance, 1e-5)));
    },
    at(i, x) {
      const row = rowOf(x, Math.floor(i / length), length);
      const mean = sum(length, j => row[j]) / length;
      return (x[i] - mean) / Math.sqrt(sum(length, j => (row[j] - mean) ** 2) / length + 1e-5);
    },
  };
}

export function softmax(rows, length) {
  return {
    shapes: [[rows, length]],
    run: x => tf.softmax(x),
    at: (i, x) => Math.exp(x[i]) / sum(length, j => Math.exp(x[i - i % length + j])),
  };
}

/** As users write it, from four ops. */
export function attention(heads, length, size) {
  const scale = size ** -0.5;
  return {
    shapes: [0, 1, 2].map(() => [heads, length, size]),
    flops: 4 * heads * length * length * size,
    run: (q, k, v) => tf.matMul(tf.softmax(tf.mul(tf.matMul(q, k, false, true), scale)), v),
    at(i, q, k, v) {
      const [column, query, head] = [i % size, i - i % size, i - i % (length * size)];
      const weights = Array.from({length}, (_, key) => Math.exp(scale * sum(size, j => q[query + j] * k[head + key * size + j])));
      return sum(length, key => weights[key] * v[head + key * size + column]) / sum(length, key => weights[key]);
    },
  };
}

export function sumOverAxis([rows, columns], axis) {
  return {
    shapes: [[rows, columns]],
    run: x => tf.sum(x, axis),
    at: (i, x) => axis === 0 ? sum(rows, j => x[j * columns + i]) : sum(columns, j => x[i * columns + j]),
  };
}

export function argMax(rows, length) {
  return {
    shapes: [rows === 1 ? [length] : [rows, length]],
    // So many random floats tie, and stock does not take the first.
    prepare: x => Array.from({length: rows}, (_, row) => x[row * length + (row + 1) * 7654321 % length] = 2),
    run: x => tf.argMax(x, -1),
    at: (i, x) => rowOf(x, i, length).reduce((best, value, j, row) => value > row[best] ? j : best, 0),
  };
}

export function transpose(shape, perm) {
  const strides = [...tf.util.computeStrides(shape), 1];
  return {
    shapes: [shape],
    run: x => tf.transpose(x, perm),
    at: (i, x) => x[coordinates(i, perm.map(axis => shape[axis])).reduce((index, at, axis) => index + at * strides[perm[axis]], 0)],
  };
}

export function cumsum(rows, length) {
  return {shapes: [[rows, length]], run: x => tf.cumsum(x, 1), at: (i, x) => sum(i % length + 1, j => x[i - j])};
}

export function topK(rows, length, k) {
  return {
    shapes: [[rows, length]],
    run: x => Object.values(tf.topk(x, k)),
    at: (i, x) => rowOf(x, Math.floor(i / k), length).slice().sort()[length - 1 - i % k],
  };
}

export function spectrum(rows, length) {
  const bins = Math.floor(length / 2) + 1;
  return {
    shapes: [[rows, length]],
    run: x => tf.abs(tf.spectral.rfft(x)),
    at(i, x) {
      const row = rowOf(x, Math.floor(i / bins), length);
      const step = 2 * Math.PI * (i % bins) / length;
      return Math.hypot(sum(length, j => row[j] * Math.cos(step * j)), sum(length, j => row[j] * Math.sin(step * j)));
    },
  };
}
