/** Odd, skinny, batched and small-channel shapes. None should be slower than stock. */
import * as kinds from './operator_kinds.js';
import {operatorRow} from './operators.js';

const MAT_MULS = [
  [37, 41, 43], [255, 257, 253], [511, 513, 515], [2047, 1025, 1535], [8, 4096, 4096], [4096, 4096, 1], [4096, 4096, 7], [33, 8192, 33],
  [100000, 16, 16], [100000, 3, 64], [2048, 8, 2048], [1, 4095, 1001],
  [1, 4096, 4096, {transposeB: true}], [1000, 1000, 1000, {transposeA: true}], [1001, 999, 1003, {transposeA: true, transposeB: true}],
  [3, 3, 3, {batches: 60000}], [16, 16, 16, {batches: 4096}], [197, 197, 64, {batches: 48}], [1, 64, 512, {batches: 256, transposeB: true}],
];

/** The input, the filter's side, the filters and the stride. */
const CONVOLUTIONS = [
  [[1, 224, 224, 3], 3, 32, 2], [[16, 97, 97, 1], 5, 6, 1], [[8, 61, 61, 5], 3, 7, 1], [[8, 28, 28, 130], 3, 67, 2],
  [[1, 7, 7, 512], 3, 512, 1], [[32, 14, 14, 1024], 1, 256, 1], [[4, 256, 256, 16], 3, 3, 1],
];
const DEPTHWISE =
    [[[16, 57, 57, 30], 3, 30, 1], [[16, 56, 56, 144], 5, 144, 2], [[8, 28, 28, 192], 7, 192, 1], [[32, 112, 112, 32], 3, 32, 1]];

const ROW_SHAPES = [[1000003, 3], [65537, 77], [7, 1000003]];

function matMulRow([rows, depth, columns, options = {}]) {
  const notes = [options.batches && `${options.batches} batches`, options.transposeA && 'Aᵀ', options.transposeB && 'Bᵀ'].filter(Boolean);
  return [[`matmul ${rows}x${depth}x${columns}`, ...notes].join(', '), kinds.matMul(rows, depth, columns, options)];
}

function windowRows(label, parts) {
  return ([shape, size, filters, stride]) => Object.entries(parts).map(([part, suffix]) =>
    [`${label} ${size}x${size}/${stride}, ${shape.join('x')} to ${filters}${suffix}`,
        kinds.convolution(shape, size, filters, stride)[part]]);
}

export const SWEEP_ROWS = [
  ...MAT_MULS.map(matMulRow),
  ...CONVOLUTIONS.flatMap(windowRows('conv', {forward: '', filterGradient: ', dW', inputGradient: ', dX'})),
  ...DEPTHWISE.flatMap(windowRows('depthwise', {depthwise: '', depthwiseFilterGradient: ', dW', depthwiseInputGradient: ', dX'})),
  ...ROW_SHAPES.flatMap(shape => Object.entries({
    'softmax': kinds.softmax(...shape),
    'sum of rows': kinds.sumOverAxis(shape, 1),
    'sum of columns': kinds.sumOverAxis(shape, 0),
    'argMax': kinds.argMax(...shape),
    'cumsum': kinds.cumsum(...shape),
    'transpose': kinds.transpose(shape, [1, 0]),
  }).map(([name, kind]) => [`${name} ${shape.join('x')}`, kind])),
  ['transpose 4095x4097', kinds.transpose([4095, 4097], [1, 0])],
  ['transpose 32x3x224x224 to NHWC', kinds.transpose([32, 3, 224, 224], [0, 2, 3, 1])],
  ['add 1000003', kinds.add(1000003)],
  ['topk 5 of 10000x1000', kinds.topK(10000, 1000, 5)],
  ['abs of rfft, 300x1000', kinds.spectrum(300, 1000)],
].map(([name, kind]) => operatorRow('sweep', name, kind));
