import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {data, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar, tensorsOf} from '../support/onnx_models.js';
import {nodeWithGraphs} from '../support/onnx_subgraphs.js';

/** The keys are narrower and have no bias, and the values' bias comes first. */
function layer({inputs = {x: noise([2, 13, 20])}, weights, outputs} = {}) {
  return {
    inputs,
    outputs: {q: null, k: null, v: null, ...outputs},
    weights: {wq: noise([20, 24], 1), wk: noise([20, 7], 2), wv: noise([20, 16], 3), bq: noise([24], 4), bv: noise([16], 5), ...weights},
    nodes: [
      node('MatMul', ['x', 'wq'], 'xq'), node('Add', ['xq', 'bq'], 'q'), node('MatMul', ['x', 'wk'], 'k'),
      node('MatMul', ['x', 'wv'], 'xv'), node('Add', ['bv', 'xv'], 'v'),
    ],
  };
}

const codes = (shape, seed, type = 'uint8') =>
  data(type, Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => (i * i + 37 * seed) % 251 - (type === 'int8' ? 125 : 0)), shape);
const scales = (shape, seed) => data('float32', noise(shape, seed).values.map(value => value / 100), shape);

/** `project` gets an output's name, its width, a seed and a function that adds a weight. It returns the output's nodes. */
function projections(project, widths = [32, 8, 16], x = noise([3, 64])) {
  const weights = {};
  const weight = tensor => {
    const name = `w${Object.keys(weights).length}`;
    weights[name] = tensor;
    return name;
  };
  const nodes = widths.flatMap((width, i) => project(`y${i}`, width, i + 1, weight));
  return {inputs: {x}, weights, nodes, outputs: Object.fromEntries(widths.map((_, i) => [`y${i}`, 'float32']))};
}

const inBlocks = (extras = () => []) => (y, N, seed, weight) => node(
    'MatMulNBits', ['x', weight(codes([N, 2, 16], seed)), weight(scales([N * 2], seed)), ...extras(N, seed, weight)], y,
    {K: 64, N, bits: 4, block_size: 32}, {domain: 'com.microsoft'});
const inNf4 = block => (y, N, seed, weight) => node(
    'MatMulBnb4', ['x', weight(codes([N * 32], seed)), weight(scales([N * 64 / block], seed))], y,
    {K: 64, N, quant_type: 1, block_size: block}, {domain: 'com.microsoft'});
const prepared = (op, weightsOf, attributes) => (y, width, seed, weight) =>
  [node(op, weightsOf(width, seed).map(weight), `${y}w`, attributes), node('MatMul', ['x', `${y}w`], y)];
const plain = (y, width, seed, weight) => node('MatMul', ['x', weight(noise([64, width], seed))], y);

function inBothBranches({inputs, weights, nodes, outputs}) {
  const names = Object.keys(outputs).map(name => `${name} chosen`);
  return {
    inputs: {...inputs, c: data('bool', [1])}, weights, outputs: Object.fromEntries(names.map(name => [name, 'float32'])),
    nodes: [nodeWithGraphs('If', ['c'], names, {then_branch: {nodes, outputs}, else_branch: {nodes, outputs}})],
  };
}

const CASES = {
  'MatMulNBits': [projections(inBlocks()), 1],
  'MatMulNBits in a prefill': [projections(inBlocks(), undefined, noise([2, 30, 64])), 1],
  'MatMulNBits with zero points and biases': [
    projections(inBlocks((N, seed, weight) => [weight(codes([N], seed + 5)), '', weight(noise([N], seed))])), 1,
  ],
  'MatMulNBits of which one has zero points': [projections(inBlocks((N, seed, weight) => seed === 2 ? [weight(codes([N], 1))] : [])), 2],
  'MatMulBnb4': [projections(inNf4(32)), 1],
  'MatMulBnb4 whose blocks span rows': [projections(inNf4(128)), 3],
  'Gemm': [projections((y, width, seed, weight) =>
    node('Gemm', ['x', weight(noise([width, 64], seed)), weight(noise([width], seed))], y, {transB: 1, alpha: 0.5})), 1],
  'Gemm with different factors': [projections((y, width, seed, weight) =>
    node('Gemm', ['x', weight(noise([64, width], seed))], y, {alpha: seed})), 3],
  'transposed weights': [projections(prepared('Transpose', (width, seed) => [noise([width, 64], seed)])), 1],
  'a scale for each weight': [projections(prepared('DequantizeLinear', (width, seed) =>
    [codes([64, width], seed, 'int8'), scalar(seed / 100), scalar(seed, 'int8')], {axis: 0})), 1],
  'a scale for each column': [
    projections(prepared('DequantizeLinear', (width, seed) => [codes([64, width], seed, 'int8'), scales([width], seed)])), 1,
  ],
  'a scale for each row': [projections(
      prepared('DequantizeLinear', (width, seed) => [codes([64, width], seed, 'int8'), scales([64], seed)], {axis: 0}), [64, 64, 64]), 3],
  'a scale for each block': [projections(prepared('DequantizeLinear', (width, seed) =>
    [codes([64, width], seed, 'int8'), scales([2, width], seed)], {axis: 0, block_size: 32})), 1],
  'a parallel MLP': [projections(plain, [32, 8, 8, 40]), 1],
  'a parallel gated MLP': [projections(plain, [32, 8, 8, 40, 40]), 3],
  'the branches of an If': [inBothBranches(projections(inBlocks())), 1],
  'a batch': [layer(), 1],
  'a vector': [layer({inputs: {x: noise([20])}}), 1],
  'a product that is also wanted without its bias': [layer({outputs: {xq: null}}), 1],
  'a bias that broadcasts': [layer({weights: {bv: noise([1], 5)}}), 1],
  'a weight that is also read elsewhere': [layer({outputs: {wk: null}}), 3],
};

describeOnGpu('products of one ONNX value', {}, () => {
  for (const [name, [graph, products]] of Object.entries(CASES)) {
    it(`agree with onnxruntime, in ${products} dispatches, for ${name}`, async () => {
      const bytes = modelBytes(graph);
      assertSameResults(await runHere(bytes, graph.inputs), await runOnOnnxRuntime(bytes, graph.inputs), 1e-5);
      const model = await loadOnnxModel(bytes);
      const dispatches = await listDispatches(() => model.execute(tensorsOf(graph.inputs)));
      expect(dispatches.filter(({ops}) => ops.includes('BatchMatMul')).length).toBe(products);
      model.dispose();
    });
  }

  it('are stored once for both branches of an If', async () => {
    const {numBytes} = tf.memory();
    const model = await loadOnnxModel(modelBytes(inBothBranches(projections(plain))));
    expect(tf.memory().numBytes - numBytes).toBe(64 * 56 * 4);
    model.dispose();
  });
});
