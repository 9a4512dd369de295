/** Recurrent layers, scatters, scans, transforms and sizes from data, at sizes that their recording has not seen. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {contentsOf, data, int64, modelBytes, node, noise, scalar, tensorsOf} from '../support/onnx_models.js';
import {loopNode, nodeWithGraphs} from '../support/onnx_subgraphs.js';
import {expectOneRecording, kernelsOfCall} from '../support/onnx_symbolic.js';

const SIZES = [[12, 3], [7, 2], [1, 4], [33, 1], [4, 5], [130, 2]];
const LONG = [[40, 3], [7, 2], [1, 4], [4096, 1], [20001, 2]];

const listOf = (count, at) => Array.from({length: count}, (_, i) => at(i));
const scaled = (tensor, factor) => ({...tensor, values: tensor.values.map(value => value * factor)});
const indices = (shape, at) => data('int64', listOf(tf.util.sizeFromShape(shape), at), shape);

/** `inputs` makes the feeds for a length and a batch. The file leaves open each size that follows those. */
function bytesOf({nodes, inputs, weights, outputs = ['y'], opset}) {
  const [base, longer, wider] = [inputs(11, 3), inputs(13, 3), inputs(11, 5)];
  const declared = Object.entries(base).map(([name, {type, shape}]) => [name, {type, shape: shape.map((size, axis) =>
      size === longer[name].shape[axis] && size === wider[name].shape[axis] ? size : `size${size}`)}]);
  return modelBytes({opset, nodes, weights, inputs: Object.fromEntries(declared),
      outputs: Object.fromEntries(outputs.map(name => [name, null]))});
}

function recurrent(op, hidden, {peepholes = false, lengths = false, ...attributes} = {}) {
  const [gates, states] = [{RNN: 1, GRU: 3, LSTM: 4}[op], op === 'LSTM' ? ['h', 'c'] : ['h']];
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const inLayout = (first, batch, last) => attributes.layout ? [batch, first, last] : [first, batch, last];
  const weight = (seed, ...shape) => scaled(noise([directions, ...shape], seed), 0.3 / Math.sqrt(shape[1] ?? 1));
  const outputs = ['y', ...states.map(name => `last_${name}`)];
  return {
    nodes: [node(op, ['x', 'w', 'r', 'b', lengths ? 'lengths' : '', ...states, ...peepholes ? ['p'] : []], outputs,
        {hidden_size: hidden, ...attributes})],
    weights: {w: weight(1, gates * hidden, 5), r: weight(2, gates * hidden, hidden), b: weight(3, 2 * gates * hidden),
        p: weight(4, 3 * hidden)},
    inputs: (n, batch) => ({
      x: noise(inLayout(n, batch, 5), n),
      ...Object.fromEntries(states.map((name, i) => [name, noise(inLayout(directions, batch, hidden), 5 + i)])),
      ...lengths && {lengths: data('int32', listOf(batch, i => [n, 0, n >> 1][i % 3]))},
    }),
    outputs,
    sizes: hidden > 100 ? [[6, 2], [3, 3], [1, 2], [9, 1]] : [...SIZES, [601, 2]],
  };
}

function quantizedLstm(hidden) {
  const steps = (rows, seed) => data('int8', listOf(2 * rows * 4 * hidden, i => (i * 37 + seed) % 101 - 50), [2, rows, 4 * hidden]);
  return {
    nodes: [node('DynamicQuantizeLSTM', ['x', 'w', 'r', '', '', '', '', '', 'scale', 'zero', 'scale', 'zero'], 'y',
        {hidden_size: hidden, direction: 'bidirectional'}, {domain: 'com.microsoft'})],
    weights: {w: steps(5, 1), r: steps(hidden, 2), scale: data('float32', [0.01, 0.008]), zero: data('int8', [0, 0])},
    inputs: (n, batch) => ({x: noise([n, batch, 5], n)}),
    sizes: [[5, 3], [3, 2], [7, 1], [2, 4]],
  };
}

function scatter(reduction, type = 'float32') {
  return {
    opset: 29,
    nodes: [node('ScatterND', ['x', 'at', 'updates'], 'y', {reduction})],
    inputs: (n, batch) =>
        ({x: noise([n + 1, batch], 1, type), at: indices([2 * n, 1], i => i * i % n - 1), updates: noise([2 * n, batch], 2, type)}),
    sizes: SIZES.slice(0, -1),
  };
}

const one = (op, attributes, shapeOf, {weights = {}, ...rest} = {}) => ({
  nodes: [node(op, ['x', ...Object.keys(weights)], rest.outputs ?? 'y', attributes)],
  weights,
  inputs: (n, batch) => ({x: noise(shapeOf(n, batch), n, rest.type)}),
  ...rest,
});

const lengthOf = (axis, name) => node('Shape', ['x'], name, {start: axis, end: axis + 1});

const CASES = {
  'a bidirectional LSTM with peepholes and lengths': recurrent('LSTM', 6, {direction: 'bidirectional', peepholes: true, lengths: true}),
  'an LSTM with coupled gates, a clip, and its batch first': recurrent('LSTM', 20, {input_forget: 1, clip: 0.7, layout: 1}),
  'an LSTM whose units several workgroups share': recurrent('LSTM', 190, {direction: 'bidirectional', lengths: true}),
  'a GRU that resets first': recurrent('GRU', 7, {direction: 'bidirectional', lengths: true}),
  'a GRU that resets first, in several workgroups': recurrent('GRU', 213, {direction: 'reverse'}),
  'a GRU that resets its product': recurrent('GRU', 33, {direction: 'bidirectional', linear_before_reset: 1}),
  'an LSTM with other activations': recurrent('LSTM', 5, {
    direction: 'bidirectional', activations: ['HardSigmoid', 'ScaledTanh', 'Softsign', 'Sigmoid', 'Elu', 'Affine'],
    activation_alpha: [0.3, 0.9, 0.8, 0.4], activation_beta: [0.4, 1.2, 0.1],
  }),
  'an RNN with rectifiers': recurrent('RNN', 3, {direction: 'bidirectional', activations: ['Relu', 'LeakyRelu']}),
  'an RNN with a threshold':
      recurrent('RNN', 3, {direction: 'bidirectional', activations: ['Softplus', 'ThresholdedRelu'], activation_alpha: [0.1]}),
  'a quantized LSTM': quantizedLstm(6),
  'a GRU of two steps': {...recurrent('GRU', 4), inputs: (_, batch) => recurrent('GRU', 4).inputs(2, batch)},

  ...Object.fromEntries(['none', 'add', 'mul', 'max', 'min', 'mean'].map(reduction => [`ScatterND with ${reduction}`, scatter(reduction)])),
  'ScatterND of integers with max': scatter('max', 'int32'),
  'ScatterElements': {
    nodes: [node('ScatterElements', ['x', 'at', 'x'], 'y', {axis: 1, reduction: 'add'})],
    inputs: (n, batch) => ({x: noise([batch, n]), at: indices([batch, n], i => -(i * 3 % n))}),
  },
  'TensorScatter': {
    opset: 24,
    nodes: [node('TensorScatter', ['x', 'rows', 'at'], 'y', {mode: 'circular'})],
    inputs: (n, batch) => ({x: noise([batch, n + 3, 4]), rows: noise([batch, n, 4], 1), at: indices([batch], i => 2 * i)}),
  },
  'GatherElements and GatherND': {
    nodes: [node('GatherElements', ['x', 'at'], 'y', {axis: 1}), node('GatherND', ['x', 'at'], 'z', {batch_dims: 1})],
    inputs: (n, batch) => ({x: noise([batch, n]), at: indices([batch, 1], i => -(i % n))}),
    outputs: ['y', 'z'],
  },
  'Gather of a middle axis': one('Gather', {axis: 1}, (n, batch) => [batch, 3, n], {weights: {at: int64(2, 0)}}),

  'CumSum of rows': one('CumSum', {}, (n, batch) => [batch, n], {weights: {axis: scalar(1, 'int64')}, sizes: LONG, type: 'int32'}),
  'CumSum of rows that start long':
      one('CumSum', {reverse: 1}, (n, batch) => [batch, n], {weights: {axis: scalar(1, 'int64')}, sizes: LONG.toReversed(), type: 'int32'}),
  'CumSum of columns': one('CumSum', {exclusive: 1}, (n, batch) => [n, batch], {weights: {axis: scalar(0, 'int64')}}),
  'CumSum of columns that start long':
      one('CumSum', {}, (n, batch) => [n, batch], {weights: {axis: scalar(0, 'int64')}, sizes: LONG.toReversed(), type: 'int32'}),
  'TopK': one('TopK', {}, (n, batch) => [batch, n + 4], {weights: {k: int64(5)}, outputs: ['y', 'at'], sizes: LONG}),
  'TopK of as many as there are': {
    nodes: [lengthOf(1, 'n'), node('TopK', ['x', 'n'], ['y', 'at'], {largest: 0})],
    inputs: (n, batch) => ({x: noise([batch, n], n)}),
    outputs: ['y', 'at'],
  },
  'OneHot of a depth that is a size': {
    nodes: [lengthOf(0, 'n'), node('OneHot', ['x', 'n', 'values'], 'y')],
    weights: {values: data('float32', [2, 5])},
    inputs: (n, batch) => ({x: indices([n, batch], i => i % 5 - 2)}),
  },
  'Trilu': one('Trilu', {}, (n, batch) => [n, batch]),
  'Hardmax': one('Hardmax', {}, (n, batch) => [batch, n]),
  'ReverseSequence': {
    nodes: [node('ReverseSequence', ['x', 'lengths'], 'y')],
    inputs: (n, batch) => ({x: noise([n, batch, 2]), lengths: indices([batch], i => Math.max(n - i, 0))}),
  },

  'STFT': one('STFT', {}, (n, batch) => [batch, 20 + 3 * n, 1], {weights: {step: scalar(5, 'int64'), window: noise([20])}}),
  'a DFT of a prime length': one('DFT', {}, (n, batch) => [n, batch, 11, 2]),
  'an inverse DFT of half a spectrum': one('DFT', {inverse: 1, onesided: 1}, (n, batch) => [n, batch, 9, 2]),
  'Einsum': {
    nodes: [node('Einsum', ['x', 'other'], 'y', {equation: 'bnd,bmd->bnm'})],
    inputs: (n, batch) => ({x: noise([batch, n, 6]), other: noise([batch, n + 1, 6], 1)}),
  },
  'bitwise operators': {
    nodes: [node('BitwiseXor', ['x', 'row'], 'mixed'), node('BitwiseOr', ['mixed', 'row'], 'y')],
    inputs: (n, batch) => ({x: noise([batch, n], 1, 'int32'), row: noise([n], 2, 'int32')}),
  },
  'a power of int64': one('Pow', {}, (n, batch) => [batch, n], {weights: {exponent: scalar(2, 'int64')}, type: 'int64'}),
  'a sequence of parts': {
    nodes: [node('SplitToSequence', ['x'], 'parts', {axis: 1, keepdims: 0}),
        node('ConcatFromSequence', ['parts'], 'y', {axis: 2, new_axis: 1})],
    inputs: (n, batch) => ({x: noise([batch, 3, n])}),
  },
  'random numbers, of which only the shape is compared': {
    nodes: [node('RandomNormalLike', ['x'], 'a'), node('RandomUniformLike', ['x'], 'b'), node('Add', ['a', 'b'], 'c'),
        node('IsNaN', ['c'], 'y')],
    inputs: (n, batch) => ({x: noise([batch, n])}),
  },
};

/** PyTorch's `y[x > 0] = exp(x[x > 0])` and `y[x <= 0] = x[x <= 0]`. */
const MASKED = {
  nodes: [
    node('Greater', ['x', 'zero'], 'above'), node('NonZero', ['above'], 'found'), node('Transpose', ['found'], 'at'),
    node('GatherND', ['x', 'at'], 'picked'), node('Exp', ['picked'], 'changed'), node('Neg', ['x'], 'negated'),
    node('ScatterND', ['negated', 'at', 'changed'], 'half'),
    node('Not', ['above'], 'below'), node('Shape', ['half'], 'shape'), node('Expand', ['below', 'shape'], 'mask'),
    node('NonZero', ['mask'], 'others'), node('Transpose', ['others'], 'there'),
    node('GatherND', ['x', 'there'], 'kept'), node('ScatterND', ['half', 'there', 'kept'], 'y'),
  ],
  weights: {zero: scalar(0)},
  inputs: (n, batch) => ({x: data('float32', listOf(batch * n, i => i % 3 === 0 ? -i : 1 / i), [batch, n])}),
};

const ROW = {type: 'float32'};
/** Each makes a trip for each row of x, with a running total. */
const LOOPS = {
  Loop: [lengthOf(0, 'n'), loopNode(['n', '', 'start'], 'y', {
    nodes: [node('Gather', ['x', 'i'], 'row'), node('Add', ['total', 'row'], 'sum'), node('Tanh', ['sum'], 'next')],
    inputs: {i: {type: 'int64', shape: []}, goes: {type: 'bool', shape: []}, total: ROW},
    outputs: {goes: null, next: null},
  })],
  Scan: [nodeWithGraphs('Scan', ['start', 'x'], 'y', {body: {
    nodes: [node('Add', ['total', 'row'], 'sum'), node('Tanh', ['sum'], 'next')],
    inputs: {total: ROW, row: ROW},
    outputs: {next: null},
  }}, {num_scan_inputs: 1})],
};

describeOnGpu('one recording of an ONNX model', {WEBGPU_CPU_FORWARD: false}, () => {
  for (const [name, graph] of Object.entries(CASES)) {
    it(`serves every size of ${name}`, () =>
        expectOneRecording(bytesOf(graph), (graph.sizes ?? SIZES).map(sizes => graph.inputs(...sizes))));
  }

  for (const [name, nodes] of Object.entries(LOOPS)) {
    it(`serves the body of a ${name} at any count of trips`, () => {
      const graph = {nodes, inputs: n => ({x: noise([n, 4], n), start: noise([4])})};
      // A Scan cuts each trip's row with two kernels.
      return expectOneRecording(bytesOf(graph), [3, 4, 5, 6, 7, 2, 9].map(graph.inputs),
          {learningCalls: 5, kernels: name === 'Scan' ? 2 * 9 : 0});
    });
  }

  it('serves every count that NonZero finds', () =>
      expectOneRecording(bytesOf(MASKED), [[90, 3], [70, 2], [131, 1], [100, 5]].map(sizes => MASKED.inputs(...sizes))));

  it('is made at load for what follows a mask', () => {
    const nodes = [...MASKED.nodes.slice(0, 4), node('Cast', ['picked'], 'ids', {to: 6}), node('Gather', ['table', 'ids'], 'y')];
    const graph = {...MASKED, nodes, weights: {...MASKED.weights, table: noise([2 ** 16, 4])}};
    return expectOneRecording(bytesOf(graph), [[90, 1], [70, 1]].map(sizes => graph.inputs(...sizes)), {learningCalls: 0});
  });

  it('reads the inputs of independent NonZeros in one round trip', async () => {
    const [backend, model] = [tf.backend(), await loadOnnxModel(bytesOf(MASKED))];
    const {read} = backend;
    const events = [];
    spyOn(backend, 'read').and.callFake(dataId => (events.push('ask'), read.call(backend, dataId).finally(() => events.push('have'))));
    const inputs = tensorsOf(MASKED.inputs(90, 3));
    tf.dispose([await model.executeAsync(inputs), inputs]);
    model.dispose();
    expect(events).toEqual(['ask', 'ask', 'have', 'have']);
  });

  it('draws anew at each size', async () => {
    const graph = one('RandomUniformLike', {}, (n, batch) => [batch, n]);
    const model = await loadOnnxModel(bytesOf(graph));
    const drawn = [];
    for (const n of [100, 301, 57]) {
      const inputs = tensorsOf(graph.inputs(n, 2));
      const kernels = await kernelsOfCall(async () => {
        const {y} = await model.executeAsync(inputs);
        drawn.push(...(await contentsOf([y]))[0].values);
        tf.dispose([y, inputs]);
      });
      if (n !== 100) expect(kernels).toEqual([]);
    }
    model.dispose();
    expect(drawn.length).toBe(916);
    expect(new Set(drawn).size).toBeGreaterThan(910);
  });
});

describeOnGpu('a recurrence with more work than one submit may have', {WEBGPU_CUSTOM_MAX_DISPATCH_WORK: 2 ** 24}, () => {
  for (const hidden of [6, 190]) {
    it(`goes on where it left off, with ${hidden} units`, () => {
      const graph = recurrent('LSTM', hidden, {direction: 'bidirectional'});
      return expectOneRecording(bytesOf(graph), [[11, 2], [2, 3], [17, 2]].map(sizes => graph.inputs(...sizes)));
    });
  }
});
