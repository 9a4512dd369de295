/** Masked rows, NaN, infinities and empty windows, where an operator must not give what the TF.js op of its name does. */
import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {data, execute, firstOutputOf, modelBytes, node, noise, oneNode, runHere, runOnOnnxRuntime, scalar} from '../support/onnx_models.js';

const LEAST_FLOAT = -3.4028234663852886e38;
const MICROSOFT = {domain: 'com.microsoft'};
const floats = (values, shape) => data('float32', values, shape);
const tabulated = (shape, valueAt) => floats(Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => valueAt(i)), shape);

async function expectAsOnnxRuntime(graph) {
  const bytes = modelBytes(graph);
  assertSameResults(await runHere(bytes, graph.inputs), await runOnOnnxRuntime(bytes, graph.inputs), 1e-4);
}

/** Two texts of one head. The bias hides the first `padding` keys of the first text. */
function groupQuery({tokens, past, padding, size = 8}, penalty) {
  const total = past + tokens;
  const [q, k, v] = [0, 1, 2].map(seed => noise([2, tokens, size], seed));
  const inputs = {
    q, k, v, pastK: noise([2, 1, past, size], 3), pastV: noise([2, 1, past, size], 4),
    lasts: data('int32', [total - 1, total - 1]), total: scalar(total, 'int32'),
    bias: tabulated([2, 1, tokens, total], i => i < tokens * total && i % total < padding ? penalty : 0),
  };
  const names = ['q', 'k', 'v', 'pastK', 'pastV', 'lasts', 'total', '', '', '', 'bias'];
  const nodes = [node('GroupQueryAttention', names, ['y', 'keys', 'values'], {num_heads: 1, kv_num_heads: 1}, MICROSOFT)];
  return {inputs, nodes, outputs: {y: 'float32', keys: 'float32', values: 'float32'}};
}

/** onnxruntime 1.32 gives zeros for the masked rows. The wasm build that is tested here is older, so it only gives the others. */
async function expectedOf(sizes) {
  const graph = groupQuery(sizes, -1e9);
  const results = await runOnOnnxRuntime(modelBytes(graph), graph.inputs);
  results[0].values.fill(0, 0, (sizes.padding - sizes.past) * (sizes.size ?? 8));
  return results;
}

const PATHS = {
  'few queries': {tokens: 4, past: 0, padding: 2},
  'many queries': {tokens: 70, past: 0, padding: 66},
  'a head too large to fuse': {tokens: 3, past: 0, padding: 1, size: 264},
  'a token': {tokens: 1, past: 5, padding: 6},
  'a token with split keys': {tokens: 1, past: 600, padding: 601},
};

describeOnGpu('special values in ONNX operators', {}, () => {
  for (const backend of ['cpu', BACKEND]) {
    describe(`on ${backend}:`, () => {
      beforeEach(() => tf.setBackend(backend));

      for (const [path, sizes] of Object.entries(PATHS)) {
        it(`GroupQueryAttention gives zeros for a wholly masked row, and keeps a NaN, with ${path}`, async () => {
          const expected = await expectedOf(sizes);
          const model = await loadOnnxModel(modelBytes(groupQuery(sizes, 0)));
          for (const penalty of [-Infinity, LEAST_FLOAT, -Infinity]) {
            assertSameResults(await execute(model, groupQuery(sizes, penalty).inputs), expected, 1e-4);
          }
          expect(whyEager(model) === null).toBe(backend === BACKEND);
          const {inputs} = groupQuery(sizes, -Infinity);
          inputs.q.values[inputs.q.values.length - 1] = NaN;
          expect((await execute(model, inputs))[0].values.at(-1)).toBeNaN();
          model.dispose();
        });
      }

      for (const penalty of [-10000, LEAST_FLOAT, -Infinity]) {
        it(`unidirectional attention on left padding of ${penalty} is as in onnxruntime`, async () => {
          const attributes = {num_heads: 2, unidirectional: 1, mask_filter_value: penalty};
          await expectAsOnnxRuntime({
            inputs: {x: tabulated([2, 4, 8], i => i % 5 / 2), mask: data('int32', [0, 0, 1, 1, 1, 1, 1, 1], [2, 4])},
            nodes: [node('MultiHeadAttention', ['x', 'x', 'x', '', 'mask'], 'y', {...attributes, scale: 0.5}, MICROSOFT)],
          });
        });
      }

      for (const low of [LEAST_FLOAT, -Infinity]) {
        it(`unidirectional attention with an attention_bias of ${low} on left padding is as in onnxruntime`, async () => {
          await expectAsOnnxRuntime({
            inputs: {x: tabulated([1, 4, 8], i => i % 5 / 2), bias: tabulated([1, 1, 4, 4], i => i % 4 < 2 ? low : 0)},
            nodes: [node('MultiHeadAttention', ['x', 'x', 'x', '', '', 'bias'], 'y', {num_heads: 2, unidirectional: 1}, MICROSOFT)],
          });
        });
      }

      it('Attention gives zeros for a wholly masked row', async () => {
        const x = floats([1, 2], [1, 1, 2, 1]);
        const graph = oneNode('Attention', [x, x, x, floats([-Infinity, 0, 0, -Infinity], [2, 2])], {is_causal: 1}, {opset: 23});
        expect((await firstOutputOf(graph)).values).toEqual([0, 1]);
      });

      for (const place of ['inputs', 'weights']) {
        it(`Pow of 1 or -1 to what is not finite is as in C, for ${place}`, async () => {
          const powers = async (...operands) => (await firstOutputOf(oneNode('Pow', operands, {}, {place}))).values;
          const exponents = floats([NaN, Infinity, -Infinity]);
          expect(await powers(floats([1, -1, 2], [3, 1]), exponents)).toEqual([1, 1, 1, NaN, 1, 1, NaN, Infinity, 0]);
          expect(await powers(data('int32', [1, -1, 1]), exponents)).toEqual([1, 1, 1]);
        });
      }

      for (const kernel of [[2], [1, 2], [1, 1, 2], [1, 1, 1, 2]]) {
        it(`MaxPool over ${kernel.length} axes is NaN where its window has one`, async () => {
          const pooled = (values, attributes, options) => {
            const x = floats(values, [1, ...kernel.map(() => 1), values.length]);
            const graph = oneNode('MaxPool', [x], {kernel_shape: kernel, strides: kernel, ...attributes}, options);
            return runHere(modelBytes(graph), graph.inputs).then(results => results.map(result => [...result.values]));
          };
          expect(await pooled([NaN, NaN, 1, NaN, NaN, 1, -Infinity, -Infinity, -2, -1], {}, {outputs: ['y', 'indices']}))
              .toEqual([[NaN, NaN, NaN, -Infinity, -1], [0, 3, 4, 6, 9]]);
          expect(await pooled([NaN, NaN])).toEqual([[NaN]]);
          expect(await pooled([1, 2, NaN], {ceil_mode: 1})).toEqual([[2, NaN]]);
        });
      }

      it('GlobalMaxPool is NaN where its channel has one', async () => {
        const graph = oneNode('GlobalMaxPool', [floats([NaN, NaN, 1, NaN, NaN, 1, 1, 2], [1, 4, 2])]);
        expect((await firstOutputOf(graph)).values).toEqual([NaN, NaN, NaN, 2]);
      });

      it('LpNormalization keeps zeros, and takes numbers whose squares overflow or vanish', async () => {
        const rows = floats([0, 0, 1.8e38, 2.4e38, 3e-37, -4e-37, Infinity, 1, NaN, 1], [5, 2]);
        const {values} = await firstOutputOf(oneNode('LpNormalization', [rows]));
        expect(values.map(value => Math.round(value * 1e4) / 1e4)).toEqual([0, 0, 0.6, 0.8, 0.6, -0.8, NaN, 0, NaN, NaN]);
      });

      it('a pool that is larger than its input has one window or none, as in onnxruntime', async () => {
        for (const [op, attributes] of [['MaxPool'], ['AveragePool'], ['AveragePool', {count_include_pad: 1}], ['LpPool']]) {
          for (const strides of [[1, 1], [2, 1]]) {
            await expectAsOnnxRuntime(oneNode(op, [noise([1, 2, 3, 4])], {kernel_shape: [4, 2], strides, ...attributes}));
          }
        }
      });

      for (const [op, gates] of [['RNN', 1], ['GRU', 3], ['LSTM', 4]]) {
        it(`${op} ends an empty sequence with zeros, as in onnxruntime`, async () => {
          const [weights, state] = [noise([1, 2 * gates, 2], 1), floats([1, 2, 3, 4], [1, 2, 2])];
          const [states, outputs] = op === 'LSTM' ? [[state, state], ['y', 'h', 'c']] : [[state], ['y', 'h']];
          const inputs = [noise([3, 2, 2]), weights, weights, null, data('int32', [0, 2]), ...states];
          await expectAsOnnxRuntime(oneNode(op, inputs, {hidden_size: 2}, {outputs}));
        });
      }
    });
  }
});
