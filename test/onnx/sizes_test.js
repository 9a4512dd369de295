/** Sizes are exact, and those that come only from shapes and constants need no read. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, int64, modelBytes, node, scalar, tensorsOf, typeCode} from '../support/onnx_models.js';

const INT64_MAX = 2n ** 63n - 1n;
const counting = (...shape) => data('float32', new Array(tf.util.sizeFromShape(shape)).keys(), shape);
const castTo = (type, from, to) => node('Cast', [from], to, {to: typeCode(type)});

/** The result of a replay. `capture` throws if the model reads a tensor. */
async function replayed(graph) {
  const model = await loadOnnxModel(modelBytes(graph));
  const names = Object.keys(graph.inputs);
  const step = capture((...tensors) => model.execute(Object.fromEntries(names.map((name, i) => [name, tensors[i]]))).y);
  try {
    step(...Object.values(tensorsOf(graph.inputs)));
    const y = step(...Object.values(tensorsOf(graph.inputs)));
    return {shape: y.shape, values: [...await y.data()]};
  } finally {
    step.dispose();
    model.dispose();
  }
}

const CONSTANTS = {
  zero: scalar(0, 'int64'), one: scalar(1, 'int64'), zeros: int64(0), ones: int64(1), last: int64(-1), huge: int64(INT64_MAX),
  ends: int64(0, 1), table: int64(...new Array(500).keys()), row: data('int64', [1, 2, 3], [1, 3]), half: scalar(0.5),
  factor: scalar(0.7, 'float64'), pads: int64(1, 1), square: data('int64', [1, 2, 3, 4], [2, 2]),
};
const POSITIONS = [node('Size', ['x'], 'count'), node('Range', ['zero', 'count', 'one'], 'positions')];

/** Each turns `shape`, which is [90, 6, 4], into `sizes`. */
const SIZES = {
  'a product of no sizes': [[1], node('Slice', ['shape', 'zeros', 'zeros'], 'none'), node('ReduceProd', ['none'], 'sizes')],
  'a sum of no sizes': [[0], node('Slice', ['shape', 'zeros', 'zeros'], 'none'), node('ReduceSum', ['none'], 'sizes')],
  'the last of a long range': [[2159], ...POSITIONS, node('Gather', ['positions', 'last'], 'sizes')],
  'a count over a long range': [[4], ...POSITIONS, node('ReduceMin', ['shape'], 'least'), node('Less', ['positions', 'least'], 'isLess'),
    castTo('int64', 'isLess', 'flags'), node('CumSum', ['flags', 'zero'], 'sums'), node('Slice', ['sums', 'last', 'huge'], 'sizes')],
  'a long table': [[90, 6, 4], node('Gather', ['table', 'shape'], 'sizes')],
  'a mean': [[33], node('ReduceMean', ['shape'], 'sizes')],
  'a norm': [[90], node('ReduceL2', ['shape'], 'sizes')],
  'a reduction of one axis': [[90, 12, 12], node('Mul', ['row', 'shape'], 'matrix'),
    node('ReduceMax', ['matrix', 'zeros'], 'sizes', {keepdims: 0})],
  'ArgMin': [[2], node('ArgMin', ['shape'], 'sizes')],
  'TopK': [[4], node('TopK', ['shape', 'ones'], ['sizes', 'place'], {largest: 0})],
  'GatherElements': [[90, 6], node('GatherElements', ['shape', 'ends'], 'sizes')],
  'Pad': [[1, 90, 6, 4, 1], node('Pad', ['shape', 'pads', 'one'], 'sizes')],
  'MatMul': [[114], node('MatMul', ['row', 'shape'], 'sizes')],
  'Einsum': [[114], node('Einsum', ['row', 'shape'], 'sizes', {equation: 'ij,j->i'})],
  'OneHot': [[0, 1, 0], node('Size', ['shape'], 'rank'), node('OneHot', ['one', 'rank', 'ends'], 'sizes')],
  'Trilu': [[1, 6], node('Trilu', ['square'], 'upper'), node('ReduceSum', ['upper', 'zeros'], 'sizes', {keepdims: 0})],
  'a root': [[9, 2, 2], node('Pow', ['shape', 'half'], 'sizes')],
  'a product of doubles': [[62, 4, 2], castTo('float64', 'shape', 'real'), node('Mul', ['real', 'factor'], 'scaled'),
    node('Floor', ['scaled'], 'whole'), castTo('int64', 'whole', 'sizes')],
  'differences near the end of int64': [[90, 6, 4], node('Sub', ['huge', 'shape'], 'near'), node('Sub', ['huge', 'near'], 'sizes')],
  'a comparison near the end of int64': [[90, 6, 4], node('Sub', ['huge', 'shape'], 'near'), node('Less', ['near', 'huge'], 'isLess'),
    node('Where', ['isLess', 'shape', 'ones'], 'sizes')],
  'an int64 that wraps': [[90, 6, 4], node('Add', ['huge', 'shape'], 'past'), node('Sub', ['past', 'huge'], 'sizes')],
};

/** tf2onnx turns a size of -1 into an end near INT64_MAX. */
const SLICE_BY_SIZE = [
  node('Equal', ['size', 'last'], 'toEnd'), castTo('int64', 'toEnd', 'flags'), node('Mul', ['flags', 'huge'], 'surplus'),
  node('Add', ['surplus', 'size'], 'lengths'), node('Add', ['ends', 'lengths'], 'stops'), node('Slice', ['x', 'ends', 'stops'], 'y'),
];

describeOnGpu('ONNX sizes', {WEBGPU_CPU_FORWARD: false}, () => {
  for (const [name, [wanted, ...steps]] of Object.entries(SIZES)) {
    it(`are captured where they come from ${name}`, async () => {
      const nodes = [node('Shape', ['x'], 'shape'), ...steps, node('Expand', ['seed', 'sizes'], 'y')];
      expect((await replayed({nodes, weights: CONSTANTS, inputs: {x: counting(90, 6, 4), seed: scalar(1)}})).shape).toEqual(wanted);
    });
  }

  it('slice as tf2onnx does, by a size from a shape or from an input', async () => {
    const x = counting(3, 4);
    for (const [size, values] of [[[2, 2], [1, 2, 5, 6]], [[2, 1], [1, 5]], [[1, -1], [1, 2, 3]], [[-1, 1], [1, 5, 9]]]) {
      expect((await firstOutputOf({nodes: SLICE_BY_SIZE, weights: CONSTANTS, inputs: {x, size: int64(...size)}})).values).toEqual(values);
      const nodes = [node('Shape', ['x'], 'shape'), node('Sub', ['shape', 'margin'], 'size'), ...SLICE_BY_SIZE];
      const weights = {...CONSTANTS, margin: int64(3 - size[0], 4 - size[1])};
      expect((await replayed({nodes, weights, inputs: {x}})).values).toEqual(values);
    }
  });

  it('join "no limit" with an end that comes from data', async () => {
    const nodes = [
      node('Constant', [], 'open', {value_ints: [INT64_MAX]}), node('ReduceSum', ['mask'], 'count'),
      node('Concat', ['open', 'count'], 'stops', {axis: 0}), node('Slice', ['x', 'starts', 'stops'], 'y'),
    ];
    const inputs = {x: counting(2, 4), mask: int64(1, 1, 0, 0)};
    expect((await firstOutputOf({nodes, inputs, weights: {starts: int64(0, 0)}})).values).toEqual([0, 1, 4, 5]);
  });

  it('keep the precision of doubles where they come from data, and of floats', async () => {
    for (const [type, width] of [['float64', 62], ['float32', 63]]) {
      const nodes = [
        castTo(type, 'size', 'real'), node('Mul', ['real', 'factors'], 'scaled'), node('Floor', ['scaled'], 'whole'),
        castTo('int64', 'whole', 'sizes'), node('Resize', ['x', '', '', 'sizes'], 'y'),
      ];
      const graph = {nodes, inputs: {x: counting(1, 90), size: int64(1, 90)}, weights: {factors: data(type, [1, 0.7])}};
      expect((await firstOutputOf(graph)).shape).toEqual([1, width]);
    }
  });

  it('do not include the value of a Pad', async () => {
    const graph = {nodes: [node('Pad', ['x', 'pads', 'fill'], 'y')], weights: {pads: int64(2, -1)}};
    expect((await replayed({...graph, inputs: {x: counting(3), fill: scalar(-Infinity)}})).values).toEqual([-Infinity, -Infinity, 0, 1]);
  });
});
