/** ONNX nodes with packed weights. */
import {util} from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {data, modelBytes, node, noise} from './onnx_models.js';
import {randomStored} from './packed.js';

export const contrib = (op, inputs, output, attributes) => node(op, inputs, output, attributes, {domain: 'com.microsoft'});

/** Of any type, as raw data. */
export function stored(format, shape, seed = 0) {
  const rawData = new Uint8Array(randomStored(format, util.sizeFromShape(shape), seed).stored.buffer);
  return {type: 'uint8', shape, values: [], fields: {dataType: Code[format.replace('32', '').toUpperCase()], rawData}};
}

export const smallScales = (shape, seed) => data('float32', noise(shape, seed).values.map(value => value / 256), shape);

export function nBits(
    {bits = 4, block = 32, K, N, zeroPoints = null, hasBias = false, batch = [1], isFlat = false, seed = 0}, attributes = {}) {
  const blocks = Math.ceil(K / block);
  const shaped = length => isFlat ? [N * length] : [N, length];
  const weights = {b: stored('uint8', [N, blocks, block * bits / 8], seed), s: smallScales(shaped(blocks), seed + 1)};
  if (zeroPoints === 'packed') weights.z = stored('uint8', shaped(Math.ceil(blocks * bits / 8)), seed + 2);
  if (zeroPoints === 'float') weights.z = noise(shaped(blocks), seed + 2);
  if (hasBias) weights.c = noise([N], seed + 3);
  const names = ['a', 'b', 's', weights.z ? 'z' : '', '', hasBias ? 'c' : ''];
  const nodes = [contrib('MatMulNBits', names, 'y', {K, N, bits, block_size: block, ...attributes})];
  return {nodes, inputs: {a: noise([...batch, K], 4)}, weights};
}

export function bnb4({type = 1, block = 64, K, N, batch = [1]}, attributes = {}) {
  const weights = {b: stored('uint8', [Math.ceil(K * N / 2)]), s: noise([Math.ceil(K * N / block)], 1)};
  const nodes = [contrib('MatMulBnb4', ['a', 'b', 's'], 'y', {K, N, quant_type: type, block_size: block, ...attributes})];
  return {nodes, inputs: {a: noise([...batch, K], 4)}, weights};
}

/** Each block of 32 is a whole number of its own step, and reaches 127 of them, so rounding it to bytes changes nothing. */
export function onSteps(shape) {
  const stepOf = i => 2 ** -(3 + (i >> 5) % 5);
  return data('float32', noise(shape, 9).values.map((_, i) => (i % 32 === (i >> 5) % 32 ? -127 : i * 7919 % 255 - 127) * stepOf(i)), shape);
}

/** The nodes and weights of y = a times a weight, at `accuracy_level` 4. */
export function roundingDense(a, y, settings) {
  const {weights} = nBits(settings);
  const {K, N, bits = 4} = settings;
  const named = letter => letter in weights ? `${y}.${letter}` : '';
  const inputs = [a, named('b'), named('s'), named('z'), '', named('c')];
  return {
    nodes: [contrib('MatMulNBits', inputs, y, {K, N, bits, block_size: settings.block ?? 32, accuracy_level: 4})],
    weights: Object.fromEntries(Object.entries(weights).map(([letter, weight]) => [named(letter), weight])),
  };
}

export const rowsOf = depth => ({type: 'float32', shape: ['rows', depth]});

/** A model of several parts' nodes and weights, whose outputs are floats. */
export function joined(parts, inputs, names) {
  const weights = Object.assign({}, ...parts.map(part => part.weights));
  const outputs = Object.fromEntries(names.map(name => [name, 'float32']));
  return modelBytes({nodes: parts.flatMap(part => part.nodes), weights, inputs, outputs});
}

/** The last bit of a float can take an element to the next byte, which moves a few rows by far more than the others. */
export function expectSameBytes(got, wanted, columns) {
  const errors = Array.from({length: wanted.length / columns}, (_, row) => {
    const [a, b] = [got, wanted].map(values => values.slice(row * columns, (row + 1) * columns));
    return Math.hypot(...a.map((value, i) => value - b[i])) / Math.hypot(...b);
  });
  expect(Math.max(...errors)).withContext('the worst row').toBeLessThan(1e-2);
  expect(errors.sort((a, b) => a - b)[Math.floor(errors.length * 2 / 3)]).withContext('most rows').toBeLessThan(1e-5);
}
