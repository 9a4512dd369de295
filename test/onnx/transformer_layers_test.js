/** Random nodes of a decoder's operators against onnxruntime. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {choicesFrom} from '../support/onnx_cases.js';
import {angleTables} from '../support/onnx_decoders.js';
import {data, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar} from '../support/onnx_models.js';

const count = length => Array.from({length}, (_, i) => i);

function groupQuery(r) {
  const [batch, kvHeads, group, headSize] = [r.int(1, 2), r.int(1, 2), r.int(1, 3), r.pick([16, 32, 48])];
  const [heads, isPrompt, rotates] = [kvHeads * group, r.bit(), r.bit()];
  // onnxruntime takes several tokens after a past for one sequence only.
  const tokens = isPrompt || batch === 1 ? r.pick([1, 3, 9, 70]) : 1;
  const total = tokens + (isPrompt ? 0 : r.pick([1, 6, 80, 300]));
  const pastRows = r.pick([total - tokens, total - tokens, total + 3]);
  const lasts = count(batch).map(row => total - 1 - (row === 0 || isPrompt ? 0 : r.int(0, total - 2)));
  const flat = (seed, some) => noise([batch, tokens, some * headSize], seed);
  const qkv = r.bit() ? [flat(1, heads + 2 * kvHeads), null, null] : [flat(1, heads), flat(2, kvHeads), flat(3, kvHeads)];
  const window = r.pick([undefined, 1, 5, 66]);
  const positions = count(batch * tokens).map(() => r.int(0, isPrompt ? 2 : total));
  return {
    op: 'com.microsoft.GroupQueryAttention',
    attributes: {
      num_heads: heads, kv_num_heads: kvHeads, do_rotary: Number(rotates), rotary_interleaved: Number(r.bit()),
      local_window_size: window, softcap: r.pick([undefined, 2]), scale: r.pick([undefined, 0.05]),
      causal: window === undefined ? Number(r.bit()) : 1, smooth_softmax: Number(r.bit()),
    },
    inputs: [
      ...qkv, ...[4, 5].map(seed => noise([batch, kvHeads, pastRows, headSize], seed)), data('int32', lasts), scalar(total, 'int32'),
      ...rotates ? angleTables(total + 2, r.pick([8, headSize / 2])) : [null, null],
      rotates && r.bit() ? data('int64', positions, [batch, tokens]) : null,
      r.bit() ? noise([r.pick([1, batch]), r.pick([1, heads]), tokens, total], 6) : null, r.bit() ? noise([heads], 7) : null,
    ],
    outputs: ['y', 'keys', 'values'],
  };
}

function rotary(r, isStandard) {
  const [batch, heads, tokens, headSize] = [r.int(1, 2), r.int(1, 3), r.int(1, 5), r.pick([4, 6, 16])];
  const pairs = r.pick([headSize / 2, 1]);
  const x = noise(r.bit() ? [batch, heads, tokens, headSize] : [batch, tokens, heads * headSize]);
  const ids = data('int64', count(batch * tokens).map(() => r.int(0, 8)), [batch, tokens]);
  const attributes = {interleaved: Number(r.bit()), num_heads: heads, rotary_embedding_dim: pairs === 1 ? 2 : undefined};
  const tables = angleTables(9, pairs);
  if (!isStandard) return {op: 'com.microsoft.RotaryEmbedding', attributes, inputs: [x, r.bit() ? ids : data('int64', [3]), ...tables]};
  const inputs = r.bit() ? [x, ...tables, ids] : [x, ...[1, 2].map(seed => noise([batch, tokens, pairs], seed))];
  return {op: 'RotaryEmbedding', attributes, inputs};
}

function rotaryBySections(r) {
  const [batch, heads, tokens, pairs] = [r.int(1, 2), r.int(1, 3), r.int(1, 5), r.pick([3, 8])];
  const [headSize, height] = [2 * pairs + r.pick([0, 4]), r.int(0, 3)];
  const width = r.int(0, pairs - height);
  const attributes = {
    interleaved: Number(r.bit()), num_heads: heads, rotary_embedding_dim: 2 * pairs, mrope_layout: Number(r.bit()),
    mrope_section: [pairs - height - width, height, width],
  };
  const x = noise(r.bit() ? [batch, heads, tokens, headSize] : [batch, tokens, heads * headSize]);
  const ids = data('int64', count(3 * batch * tokens).map(() => r.int(0, 8)), [3, batch, tokens]);
  return {op: 'com.microsoft.MRotaryEmbedding', attributes, inputs: [x, ids, ...angleTables(9, pairs)]};
}

function rootMeanSquare(r, op) {
  const shape = count(r.int(1, 3)).map(() => r.int(1, 9));
  const axis = r.int(-shape.length, -1);
  return {op, attributes: {axis, epsilon: r.pick([undefined, 0.1])}, inputs: [noise(shape), noise(shape.slice(axis), 1)]};
}

function afterSkip(r, op, optionalInputs) {
  const shape = [r.int(1, 3), r.int(1, 4), r.int(2, 33)];
  const vectors = count(1 + optionalInputs).map(i => i === 0 || r.bit() ? noise([shape[2]], i + 2) : null);
  const inputs = [noise(shape), noise(r.pick([shape, [1, ...shape.slice(1)], shape.slice(1)]), 1), ...vectors];
  const outputs = r.pick([['y'], ['y', '', '', 'sum'], ['y', 'mean', 'inverse', 'sum']]);
  return {op, attributes: {epsilon: r.pick([undefined, 0.1])}, inputs, outputs};
}

const CASES = {
  'GroupQueryAttention': groupQuery,
  'RotaryEmbedding': r => rotary(r, true),
  'RotaryEmbedding of com.microsoft': r => rotary(r, false),
  'MRotaryEmbedding': rotaryBySections,
  'RMSNormalization': r => rootMeanSquare(r, 'RMSNormalization'),
  'SimplifiedLayerNormalization': r => rootMeanSquare(r, 'SimplifiedLayerNormalization'),
  'SkipLayerNormalization': r => afterSkip(r, 'com.microsoft.SkipLayerNormalization', 2),
  'SkipSimplifiedLayerNormalization': r => afterSkip(r, 'com.microsoft.SkipSimplifiedLayerNormalization', 1),
};

function graphOf({op, attributes, inputs, outputs = ['y']}) {
  const names = inputs.map((tensor, i) => tensor === null ? '' : `x${i}`);
  const domain = op.split('.').slice(0, -1).join('.');
  return {
    opset: op.startsWith('R') ? 23 : 21,
    nodes: [node(op.split('.').pop(), names, outputs, attributes, {domain})],
    inputs: Object.fromEntries(names.map((name, i) => [name, inputs[i]]).filter(([name]) => name !== '')),
    outputs: Object.fromEntries(outputs.filter(name => name !== '').map(name => [name, 'float32'])),
  };
}

async function agreesWithOnnxRuntime(chosen) {
  const graph = graphOf(chosen);
  const bytes = modelBytes(graph);
  try {
    assertSameResults(await runHere(bytes, graph.inputs), await runOnOnnxRuntime(bytes, graph.inputs), 2e-4);
  } catch (error) {
    const shown = JSON.stringify(chosen, (key, value) => key === 'values' && value.length > 8 ? undefined : value);
    throw new Error(`${error.message}\n${shown}`, {cause: error});
  }
}

describeOnGpu('the operators of decoders', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  for (const [backend, runs] of [['cpu', 8], [BACKEND, 3]]) {
    for (const [name, makeCase] of Object.entries(CASES)) {
      it(`agree with onnxruntime on ${backend}: ${name}`, async () => {
        await tf.setBackend(backend);
        for (const seed of count(runs * (makeCase === groupQuery ? 2 : 1))) await agreesWithOnnxRuntime(makeCase(choicesFrom(seed)));
        expect(tf.getBackend()).toBe(backend);
      });
    }
  }

  it('name what they do not support, and what does not fit', async () => {
    const qkv = [1, 2, 3].map(seed => noise([1, 2, 16], seed));
    const refusal = (attributes, rest, total = 2) => {
      const inputs = [...qkv, null, null, data('int32', [1]), scalar(total, 'int32'), ...rest];
      const graph = graphOf({op: 'com.microsoft.GroupQueryAttention', attributes: {num_heads: 1, kv_num_heads: 1, ...attributes}, inputs});
      return expectAsync(runHere(modelBytes(graph), graph.inputs));
    };
    const from = (position, ...given) => [...new Array(position - 7).fill(null), ...given];
    await refusal({k_quant_type: 'PER_TENSOR'}, []).toBeRejectedWithError(/quantized caches are not supported/);
    await refusal({}, from(16, data('int32', [2]))).toBeRejectedWithError(/query_seqlens is not supported/);
    await refusal({}, from(11, noise([2]))).toBeRejectedWithError(/head_sink must have the shape \[1\], not \[2\]/);
    await refusal({}, from(14, noise([16]))).toBeRejectedWithError(/needs both its inputs 14 and 15/);
    await refusal({}, from(14, noise([16]), noise([1]))).toBeRejectedWithError(/k_norm_weight must have the shape \[16\]/);
    await refusal({causal: 0, local_window_size: 2}, []).toBeRejectedWithError(/causal=0 it can have no local_window_size/);
    await refusal({sliding_window_cache: 1}, []).toBeRejectedWithError(/sliding_window_cache needs a local_window_size/);
    await refusal({kv_num_heads: 2}, []).toBeRejectedWithError(/1 heads do not make 2 groups/);
    await refusal({do_rotary: 1}, angleTables(1, 8)).toBeRejectedWithError(/2 tokens is longer than its 1 rows of angles/);
    await refusal({}, [], 9).toBeRejectedWithError(/total_sequence_length is 9, with 2 tokens after a past of 0/);
  });
});
