/** The attention of float16 and quantized models on subgroup matrices, against the composed ops of the cpu backend. */
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {randomValues} from '../support/inputs.js';
import {expectAsOnCpu, FLAGS, hereAndOnCpu, mapped, withLooseSubgroups, withProfile} from '../support/matrices.js';
import {Batch, decoderBytes} from '../support/onnx_decoders.js';
import {modelBytes, node, noise, scalar} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {itOnPath, itWhereOffered, PATHS} from '../support/optional_paths.js';
import {inFloat16} from '../support/short_floats.js';

const PATH = {...PATHS.subgroupMatrix, name: 'attention on subgroup matrices', marker: /fn largestLogitOf/};
/** A few of f16's roundings. */
const TOLERANCE = 2e-3;

/** Its inputs are fed as float32, and so may hold anything. */
function attention(inputs, type = 'float16') {
  const nodes = [
    node('Transpose', ['k'], 'columns', {perm: [0, 2, 1]}), node('MatMul', ['q', 'columns'], 'scores'),
    node('Mul', ['scores', 'scale'], inputs.mask ? 'scaled' : 'logits'), ...inputs.mask ? [node('Add', ['scaled', 'mask'], 'logits')] : [],
    node('Softmax', ['logits'], 'weights'), node('MatMul', ['weights', 'v'], 'y'),
  ];
  return {
    nodes, inputs: Object.fromEntries(Object.entries(inputs).map(([name, tensor]) => [name, {...tensor, type}])),
    weights: {scale: type === 'float16' ? inFloat16(scalar(0.5)) : scalar(0.5)}, outputs: {y: type},
  };
}

function operands(batches, queries, keys, headSize, valueSize) {
  return {q: noise([batches, queries, headSize], 1), k: noise([batches, keys, headSize], 2), v: noise([batches, keys, valueSize], 3)};
}

/** Hides the first keys, so that a later tile brings a far larger logit, and a few others. */
function maskOf(queries, keys) {
  return mapped(noise([queries, keys], 4), (value, i) => i % keys < keys / 2 ? -3e38 : i % 7 === 0 ? -Infinity : 4 * value);
}

describeOnGpu('attention on subgroup matrices', FLAGS, () => {
  const spec = (name, body) => itOnPath(PATH, name, body);
  beforeAll(() => {
    // So the device seems to be one for which any attention is large, and any head fits its registers.
    Object.assign(tf.backend().graph.profile, {threadsToFill: 4, attentionSums: 64});
  });

  for (const seed of [1, 2, 3]) {
    spec(`is right on random shapes, ${seed}`, () => {
      const draws = randomValues(5, seed, 'float32');
      const [batches, queries, keys, headSize, valueSize] = [[1, 3], [24, 80], [24, 150], [3, 20], [3, 20]]
          .map(([least, most], i) => least + Math.floor(Math.abs(draws[i]) * 1e5) % (most - least + 1));
      const inputs = {...operands(batches, queries, keys, headSize, valueSize), ...seed > 1 && {mask: maskOf(queries, keys)}};
      return expectAsOnCpu(attention(inputs), TOLERANCE);
    });
  }

  spec('is right for values that are wider than a tile of keys', () => {
    const {depth} = tf.backend().graph.profile.matrixUnits.shape;
    return expectAsOnCpu(attention({...operands(1, 33, 72, 4, 2 * depth + 4), mask: maskOf(33, 72)}), TOLERANCE);
  });

  spec('is right with the keys split, and where subgroups are smaller than they might be', () => {
    const threadsToFill = 32 * tf.backend().graph.profile.matrixUnits.lanes.max;
    // With a mask and more keys, attention stays float32.
    const keys = Math.min(threadsToFill + 45, 1021);
    const graph = attention({...operands(1, 32, keys, 12, 20), mask: maskOf(32, keys)});
    return withProfile({threadsToFill, ...withLooseSubgroups()}, () => expectAsOnCpu(graph, TOLERANCE));
  });

  spec('gives float32\'s result where Q, K or V is outside float16\'s range', async () => {
    const {q, k, v} = operands(2, 40, 50, 8, 8);
    const times = (tensor, factor) => mapped(tensor, value => value * factor);
    const withOne = (tensor, special) => mapped(tensor, (value, i) => i === 333 ? special : value);
    for (const changes of [{q: times(q, 1e6), k: times(k, 1e-6)}, {k: withOne(k, 1e5)}, {q: withOne(q, NaN)}, {v: withOne(v, Infinity)}]) {
      await expectAsOnCpu(attention({q, k, v, ...changes}), TOLERANCE);
    }
    for (const factor of [1e-12, 1e20]) {
      const results = await hereAndOnCpu(attention({q, k, v: times(v, factor)}));
      assertSameResults(...results.map(([result]) => [times(result, 1 / factor)]), 1e-5);
    }
  });

  spec('takes scores that float16 could not hold', () => {
    const {q, k, v} = operands(2, 40, 50, 8, 8);
    const [large, larger] = [q, k].map(tensor => mapped(tensor, value => Math.round(value * 400)));
    return expectAsOnCpu(attention({q: large, k: larger, v}), TOLERANCE);
  });

  spec('serves every size with one recording', () => {
    const open = name => ({shape: ['batch', name, 8]});
    const bytes = modelBytes(attention({q: open('queries'), k: open('keys'), v: open('keys')}));
    const feeds = [[2, 40, 48], [3, 65, 33], [2, 31, 129], [2, 2, 3], [4, 64, 64]].map(sizes => operands(...sizes, 8, 8));
    return expectOneRecording(bytes, feeds, {tolerance: TOLERANCE});
  });

  spec('is right for a prompt and its continuation, with grouped heads, a window, sinks, padding and a cache', async () => {
    const bytes = decoderBytes({
      type: 'float16', layers: 1, heads: 2, kvHeads: 1, headSize: 8, hasSinks: true, attributes: {local_window_size: 37},
    });
    const logitsOn = async backend => {
      await tf.setBackend(backend);
      const model = await loadOnnxModel(bytes);
      const batches = [Batch.empty(model, [0, 3]), Batch.empty(model)];
      batches.push(batches[0].extended(70), batches[1].extended(45));
      batches.push(batches[3].extended(41));
      const [[padded], [first], [second]] = await Promise.all(batches.slice(2).map(batch => batch.read(1)));
      for (const each of [...batches, model]) each.dispose();
      return [padded, first, second];
    };
    const wanted = await logitsOn('cpu');
    assertSameResults(await logitsOn(BACKEND), wanted, TOLERANCE);
  });

  itWhereOffered(PATH, 'leaves a float32 model alone', () => expectAsOnCpu(attention(operands(2, 40, 50, 8, 8), 'float32'), 2e-6));
});
