/** For each quantized operator, a function from a source of random choices to one node with its inputs. */
import {filled, maybe, microsoft, sizeOf} from './case_parts.js';
import {data, node, scalar} from './onnx_models.js';

const LIMITS = {int8: [-128, 127], uint8: [0, 255], int16: [-32768, 32767], int32: [-(2 ** 26), 2 ** 26]};

export const steps = (r, type, shape = []) => filled(type, shape, () => r.int(...LIMITS[type]));
export const scales = (r, shape = [], unit = 1e-4) => filled('float32', shape, () => Math.fround(r.int(100, 999) * unit));
export const byteType = r => r.pick(['uint8', 'int8']);
/** Those that onnxruntime multiplies. */
const operandTypes = r => r.pick([['uint8', 'uint8'], ['uint8', 'int8'], ['int8', 'int8']]);
export const operand = (r, type, shape, parameters = []) => [steps(r, type, shape), scales(r, parameters), steps(r, type, parameters)];
const output = (r, type, unit) => [scales(r, [], unit), steps(r, type)];

/** The model of one case. `isWeight` tells of each input, by its position, whether it is an initializer. */
export function graphOf({op, domain, attributes, inputs, outputs = ['float32']}, isWeight) {
  const graph = {inputs: {}, weights: {}, outputs: Object.fromEntries(outputs.map((type, i) => [`y${i}`, type]))};
  const names = inputs.map((tensor, i) => tensor === null ? '' : `x${i}`);
  inputs.forEach((tensor, i) => tensor === null || (graph[isWeight(i) ? 'weights' : 'inputs'][names[i]] = tensor));
  return {...graph, nodes: [node(op, names, Object.keys(graph.outputs), attributes, {domain})]};
}

/** By tensor, by axis or by block. */
function granularity(r) {
  const shape = r.shape(1, 4, 2);
  const [axis, block] = [r.axis(shape.length), r.int(1, 4)];
  const blocks = shape.map((size, i) => i === (axis + shape.length) % shape.length ? Math.ceil(size / block) : size);
  const byBlock = sizeOf(blocks) > 1 ? [[blocks, {axis, block_size: block}]] : [];
  return [shape, ...r.pick([[[], {}], [[shape.at(axis)], {axis}], ...byBlock])];
}

function matrices(r) {
  const [rows, depth, columns] = [r.pick([1, 3, 9, 70]), r.pick([3, 8, 36, 130, 1100]), r.pick([1, 6, 8, 72])];
  const batch = r.pick([[], [], [2]]);
  return [[...batch, rows, depth], [...r.bit() ? batch : [], depth, columns], r.bit() ? [] : [columns]];
}

function convolution(r) {
  const rank = r.pick([1, 2, 2, 3]);
  const each = make => Array.from({length: rank}, make);
  const [group, from, to, kernel] = [r.pick([1, 1, 2, 8]), r.pick([1, 3, 8]), r.pick([1, 4]), each(() => r.int(1, rank === 3 ? 2 : 3))];
  const pads = [...kernel, ...kernel].map(size => r.int(0, size - 1));
  const attributes = {group, pads, strides: each(() => r.int(1, 2)), dilations: each(() => r.int(1, 2))};
  return [[r.int(1, 2), group * from, ...each(() => r.int(5, 6))], [group * to, from, ...kernel], attributes];
}

/** Where onnxruntime orders the float arithmetic otherwise, a result next to a tie may be the neighbouring step. */
function throughFloats(op, shapesOf, attributesOf = () => ({})) {
  return r => {
    const [type, shapes] = [byteType(r), shapesOf(r)];
    const inputs = [...shapes.flatMap(shape => operand(r, type, shape)), ...output(r, type, op === 'QLinearSigmoid' ? 1e-5 : 2e-4)];
    return microsoft(op, {attributes: attributesOf(r), inputs, outputs: [type], mayBeOneOff: true});
  };
}

const anyShape = r => [r.shape(1, 4, 2)];
const broadcasting = r => [[2, 5, 8], r.pick([[2, 5, 8], [5, 1], [8], []])];

export const QUANTIZED_CASES = {
  QuantizeLinear(r) {
    const [[shape, parameters, attributes], type] = [granularity(r), r.pick(['uint8', 'int8', 'int16'])];
    const zeroPoint = type === 'uint8' && r.bit() ? null : steps(r, type, parameters);
    return {op: 'QuantizeLinear', attributes, inputs: [r.noise(shape), scales(r, parameters, 2e-5), zeroPoint], outputs: [type]};
  },
  DequantizeLinear(r) {
    const [[shape, parameters, attributes], type] = [granularity(r), r.pick(Object.keys(LIMITS))];
    const [x, scale, zeroPoint] = operand(r, type, shape, parameters);
    return {op: 'DequantizeLinear', attributes, inputs: [x, scale, type === 'int32' ? null : maybe(r, zeroPoint)]};
  },
  DynamicQuantizeLinear(r) {
    const {shape, values} = r.noise(r.pick([r.shape(0, 4), [3, 4100], [140000]]));
    const shaped = r.pick([x => x, x => x * 37 + 5, Math.abs, x => -Math.abs(x), () => 0]);
    return {op: 'DynamicQuantizeLinear', inputs: [data('float32', values.map(shaped), shape)], outputs: ['uint8', 'float32', 'uint8']};
  },
  MatMulInteger(r) {
    const [[a, b, parameters], [left, right]] = [matrices(r), operandTypes(r)];
    const zeroPoints = [maybe(r, steps(r, left)), maybe(r, steps(r, right, b.length === 2 ? parameters : []))];
    return {op: 'MatMulInteger', inputs: [steps(r, left, a), steps(r, right, b), ...zeroPoints], outputs: ['int32']};
  },
  QLinearMatMul(r) {
    const [[a, b, parameters], [left, right]] = [matrices(r), operandTypes(r)];
    const inputs = [...operand(r, left, a), ...operand(r, right, b, b.length === 2 ? parameters : []), ...output(r, left, 2e-4 * a.at(-1))];
    return {op: 'QLinearMatMul', inputs, outputs: [left]};
  },
  ConvInteger(r) {
    const [x, filter, attributes] = convolution(r);
    const inputs = [steps(r, 'uint8', x), steps(r, 'uint8', filter), maybe(r, steps(r, 'uint8')), maybe(r, steps(r, 'uint8'))];
    return {op: 'ConvInteger', attributes, inputs, outputs: ['int32']};
  },
  QLinearConv(r) {
    const [[x, filter, attributes], [left, right]] = [convolution(r), operandTypes(r)];
    const weights = [steps(r, right, filter), scales(r, r.bit() ? [] : [filter[0]]), r.bit() ? scalar(0, right) : steps(r, right)];
    const bias = maybe(r, filled('int32', [filter[0]], () => r.int(-9999, 9999)));
    return {op: 'QLinearConv', attributes, inputs: [...operand(r, left, x), ...weights, ...output(r, left, 5e-3), bias], outputs: [left]};
  },
  QGemm(r) {
    const [[a, b, parameters], [left, right], transA, transB] = [matrices(r), operandTypes(r), r.bit(), r.bit()];
    const oriented = (shape, transposes) => transposes ? shape.slice(-2).reverse() : shape.slice(-2);
    const bias = maybe(r, filled('int32', [b.at(-1)], () => r.int(-9999, 9999)));
    const result = r.bit() ? output(r, left, 2e-4 * a.at(-1)) : [];
    const inputs = [...operand(r, left, oriented(a, transA)), ...operand(r, right, oriented(b, transB), parameters), bias, ...result];
    return microsoft('QGemm', {attributes: {transA, transB, alpha: r.pick([1, 0.7])}, inputs, outputs: [result.length ? left : 'float32']});
  },
  DynamicQuantizeMatMul(r) {
    const [a, b, parameters] = matrices(r);
    const [weights, scale, zeroPoint] = operand(r, byteType(r), b.slice(-2), parameters);
    const inputs = [r.noise(a), weights, scale, maybe(r, zeroPoint), maybe(r, r.noise([b.at(-1)]))];
    return microsoft('DynamicQuantizeMatMul', {inputs, tolerance: 1e-5});
  },
  MatMulIntegerToFloat(r) {
    const [[a, b, parameters], [left, right]] = [matrices(r), operandTypes(r)];
    const [first, second] = [operand(r, left, a), operand(r, right, b.slice(-2), parameters)];
    const inputs = [...first.flatMap((each, i) => [each, second[i]]), maybe(r, r.noise([b.at(-1)]))];
    return microsoft('MatMulIntegerToFloat', {inputs, tolerance: 1e-5});
  },
  DynamicQuantizeLSTM(r) {
    const [type, count, batch] = [byteType(r), r.int(1, 2), r.int(1, 2)];
    const parameters = r.bit() ? [count] : [count, 32];
    const [w, recurrent] = [12, 8].map(depth => steps(r, type, [count, depth, 32]));
    const quantization = () => [scales(r, parameters, 1e-5), filled(type, parameters, () => type === 'int8' ? 0 : 120)];
    const state = () => maybe(r, r.noise([count, batch, 8]));
    return microsoft('DynamicQuantizeLSTM', {
      attributes: {hidden_size: 8, direction: count === 2 ? 'bidirectional' : r.pick(['forward', 'reverse'])},
      inputs: [
        r.noise([3, batch, 12]), w, recurrent, r.noise([count, 64]), null, state(), state(), null, ...quantization(), ...quantization(),
      ],
      outputs: ['float32', 'float32', 'float32'],
      tolerance: 1e-4,
    });
  },
  QAttention(r) {
    const [[x, scale, zeroPoint], parameters] = [operand(r, 'uint8', [2, 5, 8]), r.bit() ? [] : [48]];
    const [weights, , weightZeroPoint] = operand(r, byteType(r), [8, 48], parameters);
    const mask = maybe(r, data('int32', [5, r.int(1, 5)]));
    const inputs = [x, weights, r.noise([48]), scale, scales(r, parameters, 1e-6), mask, zeroPoint, weightZeroPoint];
    return microsoft('QAttention', {attributes: {num_heads: r.pick([1, 4]), unidirectional: r.bit()}, inputs, tolerance: 1e-4});
  },
  QEmbedLayerNormalization(r) {
    const [type, hasSegments] = [byteType(r), r.bit()];
    const below = limit => filled('int32', [2, 5], () => r.int(0, limit - 1));
    const weights = [[40, 8], [6, 8], hasSegments && [2, 8], [8], [8]].map(shape => shape ? operand(r, type, shape) : [null, null, null]);
    const [tables, ...parameters] = [0, 1, 2].map(i => weights.map(each => each[i]));
    const inputs = [below(40), hasSegments ? below(2) : null, ...tables, maybe(r, below(2)), ...parameters.flat()];
    return microsoft('QEmbedLayerNormalization', {attributes: {epsilon: 1e-5}, inputs, outputs: ['float32', 'int32'], tolerance: 1e-4});
  },
  QLinearAdd: throughFloats('QLinearAdd', broadcasting),
  QLinearMul: throughFloats('QLinearMul', broadcasting),
  QLinearSigmoid: throughFloats('QLinearSigmoid', anyShape),
  QLinearLeakyRelu: throughFloats('QLinearLeakyRelu', anyShape, () => ({alpha: 0.3})),
  QLinearGlobalAveragePool: throughFloats('QLinearGlobalAveragePool', r => [r.shape(3, 4, 2)], r => ({channels_last: r.bit()})),
  QLinearAveragePool: throughFloats('QLinearAveragePool', r => [r.shape(4, 4, 4)], r =>
    ({channels_last: r.bit(), kernel_shape: [3, 2], strides: [r.int(1, 2), 1], pads: [1, 0, 1, 1], count_include_pad: r.bit()})),
  QLinearSoftmax(r) {
    const [type, shape] = [byteType(r), r.shape(2, 4, 2)];
    const inputs = [...operand(r, type, shape), scalar(1 / 256), scalar(LIMITS[type][0], type)];
    const attributes = {axis: r.axis(shape.length), opset: r.pick([11, 13])};
    return microsoft('QLinearSoftmax', {attributes, inputs, outputs: [type], mayBeOneOff: true});
  },
  QLinearConcat(r) {
    const type = byteType(r);
    const parts = Array.from({length: r.int(2, 3)}, () => operand(r, type, [2, r.int(1, 9), 6]));
    const inputs = [...output(r, type), ...parts.flat()];
    return microsoft('QLinearConcat', {attributes: {axis: r.pick([1, -2])}, inputs, outputs: [type]});
  },
  QLinearWhere(r) {
    const {inputs, ...rest} = throughFloats('QLinearWhere', broadcasting)(r);
    return {...rest, inputs: [r.noise([5, 8], 'bool'), ...inputs]};
  },
};
