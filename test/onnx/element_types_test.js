/** Results that a float32 or an int32 in the place of the model's own type would get wrong, and empty operands. */
import * as tf from '@tensorflow/tfjs-core';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {
  data, firstOutputOf, int64, modelBytes, noise, oneNode, runHere, runOnOnnxRuntime, scalar, typeCode,
} from '../support/onnx_models.js';

const [INT32_MIN, INT32_MAX] = [-(2 ** 31), 2 ** 31 - 1];
const [floats, int32] = ['float32', 'int32'].map(type => (...values) => data(type, values));
const empty = (...shape) => data('float32', [], shape);

// Small weights are computed in JavaScript.
for (const [backend, place] of [[BACKEND, 'inputs'], ['cpu', 'inputs'], ['cpu', 'weights']]) {
  describeOnGpu(`ONNX element types, of ${place} on ${backend}:`, {WEBGPU_CPU_FORWARD: false}, () => {
    beforeEach(() => tf.setBackend(backend));
    const resultOf = (op, tensors, attributes, options) => firstOutputOf(oneNode(op, tensors, attributes, {place, ...options}));
    const expectValues = async (wanted, ...rest) => assertValues((await resultOf(...rest)).values, wanted, 0, rest[0]);

    it('a mean of integers is exact where their sum does not fit', async () => {
      await expectValues([1e6], 'ReduceMean', [data('int32', new Array(3000).fill(1e6))]);
      const rows = [INT32_MAX, INT32_MAX, INT32_MAX - 1, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, 2, -3, -1, 0];
      await expectValues([INT32_MAX - 1, INT32_MIN, -1431655764, -1], 'ReduceMean', [data('int32', rows, [4, 3]), int64(1)]);
    });

    it('a root of an integer is truncated, however near it is to the next', async () => {
      await expectValues([1233, 1234, 46339, 0, 1], 'Pow', [int32(1522755, 1522756, 46340 ** 2 - 1, 0, 3), scalar(0.5)]);
      await expectValues([99, 100, 199, 200, 1000, 0], 'Pow',
          [int32(999999, 1e6, 200 ** 4 - 1, 200 ** 4, 100, 4), floats(1 / 3, 1 / 3, 0.25, 0.25, 1.5, -0.5)]);
      await expectValues([2999, 3000], 'ReduceL2', [data('int32', [2999, 77, 8, 2, 1800, 2400, 0, 0], [2, 4]), int64(1)]);
    });

    it('an odd exponent keeps the sign of its base', async () => {
      await expectValues([-1, 1, -1, -Infinity, -8, 1], 'Pow',
          [floats(-1, -1, -1, -2, -2, 1), int32(INT32_MAX, INT32_MAX - 1, -INT32_MAX, 2 ** 24 + 1, 3, INT32_MAX)]);
    });

    it('ScatterND and Einsum stay within their type', async () => {
      const scatter = (wanted, type, reduction, x, updates) =>
        expectValues(wanted, 'ScatterND', [data(type, x), data('int64', [1, 1], [2, 1]), data(type, updates)], {reduction});
      await scatter([5, 54], 'uint8', 'add', [5, 200], [100, 10]);
      await scatter([5, -56], 'int8', 'mul', [5, 50], [2, 2]);
      await scatter([0, 1], 'bool', 'add', [0, 1], [1, 1]);
      await scatter([1, 0], 'bool', 'mul', [1, 1], [1, 0]);
      await scatter([0, 1], 'bool', 'max', [0, 0], [1, 0]);
      await expectValues([44], 'Einsum', [data('uint8', [200, 100])], {equation: 'i->'});
    });

    it('a pool of bytes gives integers', async () => {
      const cube = data('uint8', new Array(8).keys(), [1, 1, 2, 2, 2]);
      expect(await resultOf('MaxPool', [cube], {kernel_shape: [2, 2, 2]})).toEqual({shape: [1, 1, 1, 1, 1], dtype: 'int32', values: [7]});
    });

    it('a Cast to a 16-bit float rounds to even, and overflows', async () => {
      await expectValues([2048, 2052, 0, 2 ** -24, 65504, Infinity, -Infinity, NaN, -0.0999755859375], 'Cast',
          [floats(2049, 2051, 1e-10, 4e-8, 65519, 65520, -7e4, NaN, -0.1)], {to: typeCode('float16')});
      await expectValues([256, 260, 2 ** 100, -(2 ** -100), Infinity, 0], 'Cast',
          [floats(257, 259, 1.001 * 2 ** 100, -1.001 * 2 ** -100, 3.4e38, 0)], {to: typeCode('bfloat16')});
      await expectValues([4096], 'CastLike', [int32(4097), data('float16', [])]);
    });

    it('an antialiased Resize of integers rounds', async () => {
      const attributes = {mode: 'linear', antialias: 1};
      const line = data('uint8', [0, 40, 90, 130, 200, 255], [1, 1, 1, 6]);
      await expectValues([48, 191], 'Resize', [line, null, null, int64(1, 1, 1, 2)], attributes);
      for (const [type, mode] of [['uint8', 'linear'], ['uint8', 'cubic'], ['int32', 'linear']]) {
        const picture = data(type, Array.from({length: 77}, (_, i) => i * i * 37 % 251), [1, 1, 7, 11]);
        const graph = oneNode('Resize', [picture, null, null, int64(1, 1, 3, 4)], {mode, antialias: 1}, {place});
        assertSameResults(await runHere(modelBytes(graph), graph.inputs), await runOnOnnxRuntime(modelBytes(graph), graph.inputs));
      }
    });

    it('Concat skips an empty input of any shape', async () => {
      for (const placeholder of [empty(0, 0), empty(0), empty(5, 0)]) {
        expect((await resultOf('Concat', [placeholder, noise([2, 3])], {axis: -2})).shape).toEqual([2, 3]);
      }
    });

    it('operators take an empty input', async () => {
      const cell = gates => [noise([1, 2 * gates, 3]), noise([1, 2 * gates, 2])];
      const cases = [
        [[0, 1, 2, 2], 'LSTM', [empty(0, 2, 3), ...cell(4)]], [[5, 1, 0, 2], 'GRU', [empty(5, 0, 3), ...cell(3)]],
        [[0, 4, 2], 'Conv', [empty(0, 1, 3), noise([4, 1, 2])]], [[0, 4, 4], 'ConvTranspose', [empty(0, 1, 3), noise([1, 4, 2])]],
        [[0, 1, 2], 'MaxPool', [empty(0, 1, 3)], {kernel_shape: [2]}], [[0, 1, 2], 'AveragePool', [empty(0, 1, 3)], {kernel_shape: [2]}],
        [[2, 3], 'MatMul', [empty(2, 0), empty(0, 3)]], [[0, 1], 'ArgMax', [empty(0, 3)], {axis: 1}],
        [[0, 3], 'LayerNormalization', [empty(0, 3), noise([3])]], [[0, 2, 3], 'LRN', [empty(0, 2, 3)], {size: 3}],
        [[0, 2, 1], 'GlobalAveragePool', [empty(0, 2, 3)]], [[0, 2, 1], 'GlobalMaxPool', [empty(0, 2, 3)]],
        [[0, 2], 'Gather', [empty(0, 3), int64(0, 1)], {axis: 1}], [[0, 5], 'Pad', [empty(0, 3), int64(0, 1, 0, 1)], {mode: 'edge'}],
        [[2, 0], 'TopK', [noise([2, 3]), int64(0)], {}, {outputs: ['y', 'places']}],
      ];
      for (const [shape, ...rest] of cases) expect((await resultOf(...rest)).shape).withContext(rest[0]).toEqual(shape);
    });

    it('takes what opsets 27 and 28 added', async () => {
      const options = {opset: 28};
      await expectValues([1, 3], 'Range', [scalar(1), scalar(5), scalar(2)], {stash_type: 1}, options);
      const picture = data('float32', new Array(8).keys(), [1, 2, 2, 2]);
      await expectValues([0, 1, 2, 3, 4, 5, 6, 7], 'SpaceToDepth', [picture], {blocksize: 2, mode: 'CRD'}, options);
      await expectValues([0.5, -0.5, 3, Infinity], 'Mod', [floats(-3.5, 3.5, 3, -3), floats(2, -2, Infinity, Infinity)], {}, options);
    });
  });
}
