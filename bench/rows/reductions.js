/** Custom and NaN-skipping reductions of 16M values. Stock lacks them, so it runs the nearest ordinary ops. */
import * as tf from '@tensorflow/tfjs-core';
import {nanMax, nanMean, nanMin, nanProd, nanStd, nanSum, reduce, std} from 'tfjs-backend-webgpu-custom';
import {CUSTOM} from '../backend_names.js';
import {operatorRow} from './operators.js';


function numbersIn(values) {
  const numbers = new Float32Array(values.length);
  let count = 0;
  for (let i = 0; i < values.length; i++) {
    if (!Number.isNaN(values[i])) numbers[count++] = values[i];
  }
  return numbers.subarray(0, count);
}

const sumOf = (values, map = value => value) => values.reduce((sum, value) => sum + map(value), 0);
const leastOf = values => values.reduce((a, b) => Math.min(a, b));
const greatestOf = values => values.reduce((a, b) => Math.max(a, b));

function deviationOf(values) {
  const mean = sumOf(values) / values.length;
  return Math.sqrt(sumOf(values, value => (value - mean) ** 2) / values.length);
}

/** A sum near zero would be mostly rounding. */
const positive = values => values.forEach((value, i) => values[i] = value + 2);
const withNaN = values => values.forEach((value, i) => values[i] = i % 97 === 5 ? NaN : value + 2);
/** Mostly ones, because so many other factors would overflow or drown the result in rounding. */
const factors = values => values.forEach((value, i) => values[i] = i % 97 === 5 ? NaN : i % 65537 === 0 ? 1 + value / 8 : 1);

const replaceNaN = (x, value) => tf.where(tf.isNaN(x), tf.fill(x.shape, value), x);
const composedNanMean = x => tf.div(tf.sum(replaceNaN(x, 0)), tf.sum(tf.cast(tf.logicalNot(tf.isNaN(x)), 'float32')));

const L2_NORM = {identity: 0, map: 'x * x', combine: 'a + b', finish: 'sqrt(a)'};
const BOUNDS = {identity: [Infinity, -Infinity], combine: 'vec2(min(a.x, b.x), max(a.y, b.y))'};

/** Name, input, our function, stock's, and the result from the values that are not NaN. */
const REDUCTIONS = [
  ['tf.sum', positive, x => tf.sum(x), x => tf.sum(x), values => sumOf(values)],
  ['reduce, L2 norm', positive, x => reduce(x, L2_NORM), x => tf.norm(x), values => Math.sqrt(sumOf(values, x => x * x))],
  ['reduce, min and max', positive, x => reduce(x, BOUNDS), x => tf.stack([tf.min(x), tf.max(x)]),
    (values, i) => [leastOf, greatestOf][i](values)],
  ['nanSum', withNaN, nanSum, x => tf.sum(replaceNaN(x, 0)), values => sumOf(values)],
  ['nanProd', factors, nanProd, x => tf.prod(replaceNaN(x, 1)), values => values.reduce((a, b) => a * b)],
  ['nanMin', withNaN, nanMin, x => tf.min(replaceNaN(x, Infinity)), leastOf],
  ['nanMax', withNaN, nanMax, x => tf.max(replaceNaN(x, -Infinity)), greatestOf],
  ['nanMean', withNaN, nanMean, composedNanMean, values => sumOf(values) / values.length],
  ['nanStd', withNaN, nanStd, x => tf.sqrt(composedNanMean(tf.squaredDifference(x, composedNanMean(x)))), deviationOf],
  ['std', positive, std, x => tf.sqrt(tf.moments(x).variance), deviationOf],
];

export const REDUCTION_ROWS = REDUCTIONS.map(([name, prepare, ours, stocks, reference]) =>
  operatorRow('reductions', `${name}, 16M`, {
    shapes: [[2 ** 24]],
    prepare,
    run: x => tf.getBackend() === CUSTOM ? ours(x) : stocks(x),
    at: (i, x) => reference(numbersIn(x), i),
  }));
