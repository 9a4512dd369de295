/** Operators that might need their inputs' elements in JavaScript must not: a replay on other data gives onnxruntime's results. */
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {ATTENTION_CASES} from '../support/onnx_attention_cases.js';
import {choicesFrom, ONNX_CASES} from '../support/onnx_cases.js';
import {execute, modelBytes, node, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';
import {SIGNAL_CASES} from '../support/onnx_signal_cases.js';
import {kernelsOf, settle} from '../support/replays.js';

const {GridSample, RoiAlign, DFT, STFT} = SIGNAL_CASES;
const {ScatterElements, bitwise} = ONNX_CASES;
const CASES = {...ATTENTION_CASES, GridSample, RoiAlign, DFT, STFT, ScatterElements, bitwise};

describeOnGpu('ONNX operators replay', {}, () => {
  for (const [name, makeCase] of Object.entries(CASES)) {
    it(name, async () => {
      const {op, domain, opset, attributes, inputs, outputs = ['float32']} = makeCase(choicesFrom(7));
      const graph = {opset, inputs: {}, weights: {}, outputs: Object.fromEntries(outputs.map((type, i) => [`y${i}`, type]))};
      // The scalars are sizes.
      inputs.forEach((tensor, i) => tensor && (graph[tensor.shape.length > 0 ? 'inputs' : 'weights'][`x${i}`] = tensor));
      const names = inputs.map((tensor, i) => tensor ? `x${i}` : '');
      const bytes = modelBytes({...graph, nodes: [node(op, names, Object.keys(graph.outputs), attributes, {domain})]});
      const model = await loadOnnxModel(bytes);
      const zeros = tensorsOf(Object.fromEntries(Object.entries(graph.inputs).map(([key, tensor]) =>
        [key, {...tensor, values: tensor.values.map(() => 0)}])));
      expect(await settle(model, () => model.execute(zeros))).toBeNull();
      let results;
      expect(await kernelsOf(async () => results = await execute(model, graph.inputs))).toEqual([]);
      assertSameResults(results, await runOnOnnxRuntime(bytes, graph.inputs), 1e-4);
      model.dispose();
    });
  }
});
