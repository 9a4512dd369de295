/** onnxruntime has its operators for diffusion models only on GPUs, so it runs the standard nodes that each of them replaces. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {int64, modelBytes, node, noise, runHere, runOnOnnxRuntime} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';

const microsoft = (op, inputs, outputs, attributes) => node(op, inputs, outputs, attributes, {domain: 'com.microsoft'});
const toFirst = (x, y) => node('Transpose', [x], y, {perm: [0, 3, 1, 2]});
const toLast = (x, y) => node('Transpose', [x], y, {perm: [0, 2, 3, 1]});
const silu = (x, y) => [node('Sigmoid', [x], 'gate'), node('Mul', [x, 'gate'], y)];
const normalized = (x, y, epsilon) => node('GroupNormalization', [x, 'gain', 'shift'], y, {num_groups: 2, epsilon});

const WEIGHTS = {
  gain: noise([6], 1), shift: noise([6], 2), bias: noise([6], 3), filter: noise([6, 3, 2, 6], 4), middle: int64(1, 2),
};
const X = noise([2, 3, 5, 6]);

const afterSkip = (skip, ...widened) => [
  microsoft('SkipGroupNorm', ['x', 'gain', 'shift', 'skip', 'bias'], ['y', 'sum'], {groups: 2, activation: 0}),
  [
    ...widened, node('Sum', ['x', widened.length > 0 ? 'wide' : 'skip', 'bias'], 'sum'),
    toFirst('sum', 'a'), normalized('a', 'b'), toLast('b', 'y'),
  ],
  {x: X, skip},
];

/** The node, the standard nodes, and the inputs. */
const CASES = {
  'GroupNorm': [
    microsoft('GroupNorm', ['x', 'gain', 'shift'], 'y', {groups: 2, activation: 1}),
    [toFirst('x', 'a'), normalized('a', 'b'), ...silu('b', 'c'), toLast('c', 'y')], {x: X},
  ],
  'GroupNorm with channels first': [
    microsoft('GroupNorm', ['x', 'gain', 'shift'], 'y', {groups: 2, activation: 0, channels_last: 0, epsilon: 0.5}),
    [normalized('x', 'y', 0.5)], {x: noise([2, 6, 3, 5])},
  ],
  'SkipGroupNorm': afterSkip(noise(X.shape, 5)),
  'SkipGroupNorm with a skip for each channel': afterSkip(noise([2, 6], 5), node('Unsqueeze', ['skip', 'middle'], 'wide')),
  'NhwcConv': [
    microsoft('NhwcConv', ['x', 'filter', 'bias'], 'y', {pads: [1, 0, 1, 1]}),
    [toFirst('x', 'a'), toFirst('filter', 'w'), node('Conv', ['a', 'w', 'bias'], 'b', {pads: [1, 0, 1, 1]}), toLast('b', 'y')], {x: X},
  ],
  'BiasAdd': [
    microsoft('BiasAdd', ['x', 'bias', 'skip'], 'y'), [node('Sum', ['x', 'bias', 'skip'], 'y')],
    {x: noise([2, 5, 6]), skip: noise([2, 5, 6], 5)},
  ],
  'BiasSplitGelu': [
    microsoft('BiasSplitGelu', ['x', 'bias'], 'y'),
    [
      node('Add', ['x', 'bias'], 'a'), node('Split', ['a'], ['left', 'right'], {axis: -1, num_outputs: 2}), node('Gelu', ['right'], 'b'),
      node('Mul', ['left', 'b'], 'y'),
    ],
    {x: noise([2, 5, 6])},
  ],
};

describeOnGpu('the operators of diffusion models', {}, () => {
  for (const [name, [fused, standard, inputs]] of Object.entries(CASES)) {
    it(`agree with their standard nodes: ${name}`, async () => {
      const outputs = Object.fromEntries(fused.output.map(output => [output, 'float32']));
      const [bytes, reference] = [[fused], standard].map(nodes => modelBytes({nodes, inputs, weights: WEIGHTS, outputs}));
      const wanted = await runOnOnnxRuntime(reference, inputs);
      for (const backend of ['cpu', BACKEND]) {
        await tf.setBackend(backend);
        assertSameResults(await runHere(bytes, inputs), wanted, 1e-4);
      }
    });
  }

  it('are recorded once for every size', () => {
    const nodes = [
      microsoft('NhwcConv', ['x', 'filter', 'bias'], 'a', {pads: [1, 0, 1, 1]}),
      microsoft('SkipGroupNorm', ['a', 'gain', 'shift', 'x'], 'b', {groups: 2, activation: 1}),
      microsoft('BiasAdd', ['b', 'bias', 'x'], 'c'), microsoft('BiasSplitGelu', ['c', 'bias'], 'y'),
    ];
    const bytes = modelBytes({nodes, weights: WEIGHTS, inputs: {x: {type: 'float32', shape: ['batch', 'height', 'width', 6]}}});
    return expectOneRecording(bytes, [[2, 3, 5], [3, 8, 4], [2, 7, 9]].map((sizes, i) => ({x: noise([...sizes, 6], i)})));
  });
});
