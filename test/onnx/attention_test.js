import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {data, int64, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar, tensorsOf} from '../support/onnx_models.js';

const heads = (name, perm) => [
  node('MatMul', ['x', `${name}Weights`], `${name}Flat`), node('Reshape', [`${name}Flat`, 'split'], `${name}Split`),
  node('Transpose', [`${name}Split`], name, {perm}),
];

/** A layer as PyTorch exports it. */
const LAYER = {
  inputs: {x: noise([2, 37, 24]), mask: noise([2, 1, 1, 37], 1)},
  weights: {
    qWeights: noise([24, 24], 2), kWeights: noise([24, 24], 3), vWeights: noise([24, 24], 4), outWeights: noise([24, 24], 5),
    split: int64(0, 0, 3, 8), joined: int64(0, 0, 24), root: scalar(8 ** 0.5),
  },
  nodes: [
    ...heads('q', [0, 2, 1, 3]), ...heads('k', [0, 2, 3, 1]), ...heads('v', [0, 2, 1, 3]),
    node('MatMul', ['q', 'k'], 'scores'), node('Div', ['scores', 'root'], 'scaled'), node('Add', ['scaled', 'mask'], 'logits'),
    node('Softmax', ['logits'], 'weights', {axis: -1}), node('MatMul', ['weights', 'v'], 'mixed'),
    node('Transpose', ['mixed'], 'byToken', {perm: [0, 2, 1, 3]}), node('Reshape', ['byToken', 'joined'], 'flat'),
    node('MatMul', ['flat', 'outWeights'], 'y'),
  ],
};

const MICROSOFT = {domain: 'com.microsoft'};
const [TOKENS, CACHE] = [noise([2, 37, 24]), noise([2, 3, 5, 8], 1)];
const COUNTS = data('int32', Array.from({length: 2 * 42}, (_, i) => Number(i % 42 < 40)), [2, 42]);

/** Each has all that might stand between its two products. */
const OPERATORS = {
  'Attention': {
    opset: 23, inputs: {q: noise([2, 37, 48], 2), k: TOKENS, v: noise([2, 37, 24], 3), mask: noise([37, 42]), past: CACHE},
    nodes: [node('Attention', ['q', 'k', 'v', 'mask', 'past', 'past'], ['y', 'keys', 'values'],
        {q_num_heads: 6, kv_num_heads: 3, is_causal: 1, softcap: 2})],
  },
  'com.microsoft.MultiHeadAttention': {
    inputs: {x: TOKENS, bias: noise([72]), mask: COUNTS, scoreBias: noise([1, 3, 37, 42]), past: CACHE},
    nodes: [node('MultiHeadAttention', ['x', 'x', 'x', 'bias', 'mask', 'scoreBias', 'past', 'past'], ['y', 'keys', 'values'],
        {num_heads: 3, unidirectional: 1}, MICROSOFT)],
  },
  'com.microsoft.Attention': {
    inputs: {x: TOKENS, lengths: data('int32', [37, 20])}, weights: {w: noise([24, 72], 4), bias: noise([72])},
    nodes: [node('Attention', ['x', 'w', 'bias', 'lengths'], 'y', {num_heads: 3}, MICROSOFT)],
  },
};

describeOnGpu('attention in an ONNX graph', {}, () => {
  it('is one dispatch between the projections, and agrees with onnxruntime', async () => {
    const bytes = modelBytes(LAYER);
    assertSameResults(await runHere(bytes, LAYER.inputs), await runOnOnnxRuntime(bytes, LAYER.inputs), 1e-4);
    const model = await loadOnnxModel(bytes);
    const dispatches = await listDispatches(() => model.execute(tensorsOf(LAYER.inputs)));
    expect(dispatches.map(({wgsl}) => wgsl.includes('logitOf'))).toEqual([false, true, false]);
    model.dispose();
  });

  for (const [name, graph] of Object.entries(OPERATORS)) {
    it(`fuses in ${name}`, async () => {
      const bytes = modelBytes(graph);
      assertSameResults(await runHere(bytes, graph.inputs), await runOnOnnxRuntime(bytes, graph.inputs), 1e-4);
      const model = await loadOnnxModel(bytes);
      const dispatches = await listDispatches(() => model.execute(tensorsOf(graph.inputs)));
      expect(dispatches.filter(({wgsl}) => wgsl.includes('logitOf')).length).toBe(1);
      model.dispose();
    });
  }

  it('builds no mask where attention is only causal', async () => {
    const inputs = {q: noise([2, 6, 37, 8], 2), k: noise([2, 3, 37, 8]), v: noise([2, 3, 37, 8], 3)};
    const bytes = modelBytes({opset: 23, inputs, nodes: [node('Attention', ['q', 'k', 'v'], 'y', {is_causal: 1})]});
    assertSameResults(await runHere(bytes, inputs), await runOnOnnxRuntime(bytes, inputs), 1e-4);
    const model = await loadOnnxModel(bytes);
    expect((await listDispatches(() => model.execute(tensorsOf(inputs)))).length).toBe(1);
    model.dispose();
  });

  it('takes queries, keys and values that are packed, as it takes them apart', async () => {
    const part = (name, start, end, shape) => [
      node('Slice', ['packed', start, end, 'three'], `${name}Part`), node('Reshape', [`${name}Part`, shape], name),
    ];
    const attention = (inputs, output) => node('MultiHeadAttention', inputs, output, {num_heads: 2}, MICROSOFT);
    const inputs = {packed: noise([2, 5, 2, 3, 4])};
    const [apart, ...packed] = await runHere(modelBytes({
      inputs, outputs: {apart: null, all: null, pairs: null},
      weights: {zero: int64(0), one: int64(1), two: int64(2), three: int64(3), flat: int64(2, 5, 8), paired: int64(2, 5, 2, 2, 4)},
      nodes: [
        ...part('q', 'zero', 'one', 'flat'), ...part('k', 'one', 'two', 'flat'), ...part('v', 'two', 'three', 'flat'),
        ...part('kv', 'one', 'three', 'paired'),
        attention(['q', 'k', 'v'], 'apart'), attention(['packed'], 'all'), attention(['q', 'kv'], 'pairs'),
      ],
    }), inputs);
    assertSameResults(packed, [apart, apart], 1e-5);
  });
});
