/** Random nodes of the operators that transformers use, in the form of `ONNX_CASES`. */
import {filled, maybe, microsoft, times} from './case_parts.js';

const floats = count => times(count, () => 'float32');

function sizesOf(r) {
  return {batch: r.int(1, 2), heads: r.int(1, 3), queries: r.pick([1, 3, 10]), past: r.pick([0, 0, 2, 33]), size: r.pick([3, 4, 8])};
}

/** Every query sees the first key: where it sees none, adding the penalty leaves only rounding errors. */
function paddingMasks(r, batch, queries, keys) {
  const counts = shape => filled('int32', shape, i => i % keys === 0 ? 1 : r.bit());
  return [null, filled('int32', [batch], () => r.int(1, keys)), counts([batch, keys]), counts([batch, queries, keys])];
}

function microsoftAttributes(r, heads) {
  return {num_heads: heads, scale: r.pick([undefined, 0.3]), mask_filter_value: r.pick([undefined, -3])};
}

export const ATTENTION_CASES = {
  'Attention'(r) {
    const [{batch, heads: groups, queries, past, size}, isFlat, isCausal, valueSize] = [sizesOf(r), r.bit(), r.bit(), r.pick([2, 4])];
    const [heads, added] = [groups * r.int(1, 2), isCausal ? queries : r.int(1, 6)];
    const part = (count, tokens, width) => r.noise(isFlat ? [batch, tokens, count * width] : [batch, count, tokens, width]);
    const maskShape = [...r.pick([[], [batch, 1], [1, heads], [batch, heads]]), queries, past + added];
    const mask = r.pick([null, r.noise(maskShape), filled('bool', maskShape, i => i % (past + added) === 0 ? 1 : r.bit())]);
    const cache = past > 0 ? [size, valueSize].map(width => r.noise([batch, groups, past, width])) : [];
    return {
      op: 'Attention', opset: 23, outputs: floats(past > 0 ? 3 : 1),
      attributes: {is_causal: isCausal, scale: r.pick([undefined, 0.3]), softcap: r.pick([undefined, 1.5]),
        ...isFlat && {q_num_heads: heads, kv_num_heads: groups}},
      inputs: [part(heads, queries, size), part(groups, added, size), part(groups, added, valueSize), mask, ...cache],
    };
  },
  'com.microsoft.Attention'(r) {
    const {batch, heads, queries, past, size} = sizesOf(r);
    const [keys, hidden] = [past + queries, heads * size];
    const valueHidden = past > 0 || r.bit() ? hidden : heads * 2;
    const bounds = filled('int32', [2 * batch], i => i < batch ? r.int(2, keys + 1) - 1 : 0);
    const bias = past > 0 ? null : maybe(r, r.noise([r.pick([1, batch]), r.pick([1, heads]), queries, keys]));
    return microsoft('Attention', {
      outputs: floats(past > 0 ? 2 : 1),
      attributes: {...microsoftAttributes(r, heads), unidirectional: r.bit(),
        qkv_hidden_sizes: valueHidden === hidden ? undefined : [hidden, hidden, valueHidden]},
      inputs: [r.noise([batch, queries, 3]), r.noise([3, 2 * hidden + valueHidden]), r.noise([2 * hidden + valueHidden]),
        r.pick([bounds, ...paddingMasks(r, batch, queries, keys)]), past > 0 ? r.noise([2, batch, heads, past, size]) : null, bias],
    });
  },
  'com.microsoft.MultiHeadAttention'(r) {
    const [{batch, heads, queries, past, size}, isCausal] = [sizesOf(r), r.bit()];
    const [added, isCached] = [isCausal ? queries : r.int(1, 6), past === 0 && r.bit()];
    const part = () => r.noise(isCached ? [batch, heads, added, size] : [batch, added, heads * size]);
    const cache = past > 0 ? times(2, () => r.noise([batch, heads, past, size])) : [];
    return microsoft('MultiHeadAttention', {
      outputs: floats(past > 0 ? 3 : 1),
      attributes: {...microsoftAttributes(r, heads), unidirectional: isCausal},
      inputs: [r.noise([batch, queries, heads * size]), part(), part(), maybe(r, r.noise([3 * heads * size])),
        r.pick(paddingMasks(r, batch, queries, past + added)), maybe(r, r.noise([1, heads, queries, past + added])), ...cache],
    });
  },
  'com.microsoft.EmbedLayerNormalization'(r) {
    const [shape, width, hasSegments] = [[r.int(1, 3), r.int(1, 5)], r.pick([6, 8]), r.bit()];
    const ids = (rows, idShape = shape) => filled('int32', idShape, () => r.int(0, rows - 1));
    const lengths = times(shape[0], () => r.int(0, shape[1]));
    const mask = filled('int32', shape, i => Number(i % shape[1] < lengths[Math.floor(i / shape[1])]));
    return microsoft('EmbedLayerNormalization', {
      outputs: ['float32', 'int32', ...floats(r.bit())], attributes: {epsilon: r.pick([undefined, 0.01])},
      inputs: [ids(11), hasSegments ? ids(2) : null, r.noise([11, width]), r.noise([7, width]), hasSegments ? r.noise([2, width]) : null,
        r.noise([width]), r.noise([width]), maybe(r, mask), maybe(r, ids(7, [r.pick([1, shape[0]]), shape[1]]))],
    });
  },
  'the Gelus of com.microsoft'(r) {
    const shape = r.shape(1, 3);
    const [x, bias] = [r.noise(shape), r.noise(shape.slice(-1))];
    return r.pick([
      microsoft('Gelu', {inputs: [x]}), microsoft('BiasGelu', {inputs: [x, bias]}), microsoft('FastGelu', {inputs: [x, maybe(r, bias)]}),
      microsoft('QuickGelu', {inputs: [x], attributes: {alpha: r.pick([undefined, 1, 0.4])}}),
    ]);
  },
  'com.microsoft.FusedMatMul'(r) {
    const [transA, transB, transBatchA, transBatchB] = times(4, r.bit);
    const [batch, rows, depth, columns] = [r.shape(1, 2), r.int(1, 4), r.int(1, 5), r.int(1, 4)];
    const operand = (sides, swaps, hasRowsFirst) => {
      const [first, last] = swaps ? sides.reverse() : sides;
      return r.noise(hasRowsFirst ? [first, ...batch, last] : [...batch, first, last]);
    };
    return microsoft('FusedMatMul', {attributes: {transA, transB, transBatchA, transBatchB, alpha: r.pick([undefined, 0.25])},
      inputs: [operand([rows, depth], transA, transBatchA), operand([depth, columns], transB, transBatchB)]});
  },
  'com.microsoft.FusedConv and FusedGemm'(r) {
    const [activation, parameters] =
        r.pick([['Relu'], ['Tanh'], ['Sigmoid'], ['LeakyRelu', [0.2]], ['HardSigmoid', [0.3, 0.4]], ['Clip', [-0.5, 1]]]);
    const convolution = microsoft('FusedConv', {attributes: {activation, activation_params: parameters, pads: [1, 1, 1, 1]},
      inputs: [r.noise([2, 3, 4, 5]), r.noise([4, 3, 3, 3]), maybe(r, r.noise([4])), maybe(r, r.noise([2, 4, 4, 5]))]});
    return activation === 'Clip' || r.bit() ? convolution : microsoft('FusedGemm', {
      attributes: {activation, activation_alpha: parameters?.[0], activation_beta: parameters?.[1], transB: 1},
      inputs: [r.noise([3, 5]), r.noise([4, 5]), r.noise([4])],
    });
  },
};
