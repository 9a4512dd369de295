import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {int64, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar, tensorsOf} from '../support/onnx_models.js';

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

describeOnGpu('attention in an ONNX graph', {}, () => {
  it('is one dispatch between the projections, and agrees with onnxruntime', async () => {
    const bytes = modelBytes(LAYER);
    assertSameResults(await runHere(bytes, LAYER.inputs), await runOnOnnxRuntime(bytes, LAYER.inputs), 1e-4);
    const model = await loadOnnxModel(bytes);
    const dispatches = await listDispatches(() => model.execute(tensorsOf(LAYER.inputs)));
    expect(dispatches.map(({wgsl}) => wgsl.includes('logitOf'))).toEqual([false, false, false, true, false]);
    model.dispose();
  });
});
