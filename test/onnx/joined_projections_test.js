import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {modelBytes, node, noise, runHere, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';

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

const CASES = {
  'a batch of texts': [layer(), 1],
  'a vector': [layer({inputs: {x: noise([20])}}), 1],
  'a product that is also wanted without its bias': [layer({outputs: {xq: null}}), 1],
  'a bias that broadcasts': [layer({weights: {bv: noise([1], 5)}}), 1],
  'a weight that is also read elsewhere': [layer({outputs: {wk: null}}), 3],
};

describeOnGpu('three products of one ONNX value', {}, () => {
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
});
