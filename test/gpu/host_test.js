import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertSameResults, BACKEND, countWork, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {forAll, random, randomIndices} from '../support/inputs.js';

const ints = values => tf.tensor(values, undefined, 'int32');
/** Many of core's ops refuse strings before they reach a kernel. */
const runKernel = (...args) => tf.engine().runKernel(...args);

describeOnGpu('host kernels', {WEBGPU_CPU_FORWARD: false}, () => {
  it('take inputs that exist only on the GPU', () => expectSameAsCpu(() => {
    const boxes = tf.tensor2d(Array.from({length: 12}, (_, i) => [i * 0.3, 0, i * 0.3 + 1, 1]));
    const scores = tf.sigmoid(random([12]));
    const ragged = tf.raggedGather([ints([0, 2, 3]).abs()], random([3]).neg(), ints([1, 0]), 1);
    return [
      ...Object.values(tf.unique(randomIndices([200], 10).neg())), ...ragged.outputNestedSplits, ragged.outputDenseValues,
      tf.image.nonMaxSuppression(boxes, scores, 5, 0.4, 0),
      ...Object.values(tf.image.nonMaxSuppressionPadded(boxes, scores, 8, 0.4, 0, true)),
    ];
  }));

  it('move strings, whatever their bytes', async () => {
    const [a, b, none] = [Uint8Array.of(0xff, 0xfe), Uint8Array.of(98), new Uint8Array(0)];
    const x = tf.tensor([a, b], [2], 'string');
    const onGpu = values => ints(values).abs();
    const splits = ints([0, 1, 2]);
    const rows = {shape: ints([2, 2]), values: x, defaultValue: tf.scalar(''), rowPartitionTensors: [splits]};
    const sparse = {indices: ints([[0, 0], [2, 0]]), values: x, denseShape: ints([3, 1]), defaultValue: tf.scalar('b')};
    const cases = [
      [runKernel(tf.GatherV2, {x, indices: onGpu([1, 0, 0])}, {axis: 0}), [b, a, a]],
      [tf.gatherND(x, onGpu([[0]])), [a]],
      [tf.concat([x, x]), [a, b, a, b]],
      [runKernel(tf.Select, {condition: onGpu([0, 1]).cast('bool'), t: x, e: tf.tensor(['b', 'c'])}), [b, b]],
      [runKernel(tf.ScatterNd, {indices: onGpu([[2], [0]]), updates: x}, {shape: [3]}), [b, none, a]],
      [runKernel(tf.TensorScatterUpdate, {tensor: x, indices: onGpu([[1]]), updates: x.slice(0, 1)}), [a, a]],
      [tf.sparseToDense(onGpu([2, 0]), x, [3], 'b'), [b, b, a]],
      [runKernel(tf.RaggedGather, {paramsNestedSplits: [splits], paramsDenseValues: x, indices: ints([1, 0])}, {})[1], [b, a]],
      [runKernel(tf.RaggedTensorToTensor, rows, {rowPartitionTypes: ['ROW_SPLITS']}), [a, none, b, none]],
      [runKernel(tf.SparseFillEmptyRows, sparse)[1], [a, b, b]],
    ];
    for (const [tensor, wanted] of cases) expect(await tensor.bytes()).toEqual(wanted);
  });

  it('refuse what strings cannot do', () => {
    const x = tf.tensor(['a', 'b']);
    expect(() => runKernel(tf.ScatterNd, {indices: ints([[0], [0]]), updates: x}, {shape: [2]})).toThrowError(/cannot add strings/);
    expect(() => tf.concat([x, ints([1])])).toThrowError(/cannot mix string and int32/);
  });
});

describeOnGpu('forwarding to the host', {WEBGPU_CPU_FORWARD: true}, () => {
  const BINARY = ['add', 'sub', 'mul', 'floorDiv', 'mod', 'minimum', 'maximum', 'equal', 'less', 'greaterEqual'];
  const UNARY = ['neg', 'sum', 'prod', 'min', 'max'];

  it('does shape arithmetic with no dispatch', async () => {
    const {dispatches} = await countWork(async () => {
      const shape = ints([2, 30, 41]);
      const halves = shape.cast('float32').div(2).ceil().cast('int32');
      const results = [
        ...BINARY.map(name => tf[name](shape, halves)), ...UNARY.map(name => tf[name](shape)),
        tf.where(shape.greater(halves).logicalNot(), shape, tf.range(0, 3, 1, 'int32')), shape.minimum(ints(2 ** 31 - 1)),
      ];
      await Promise.all(results.map(result => result.data()));
      expect(await halves.array()).toEqual([1, 15, 21]);
    });
    expect(dispatches).toBe(0);
  });

  it('leaves a large result of small inputs to the GPU', async () => {
    const {dispatches} = await countWork(() => tf.add(random([900, 1], 0, 'int32'), random([900], 1, 'int32')));
    expect(dispatches).toBe(1);
  });

  it('changes no result', () => {
    const listsOf = (dtype, values) => fc.tuple(fc.constant(dtype), fc.array(fc.constantFrom(...values), {minLength: 6, maxLength: 6}));
    const lists = fc.oneof(
        listsOf('int32', [0, 1, -7, 3, 4097, 16777217, 2 ** 31 - 1, -(2 ** 31)]), listsOf('bool', [0, 1]),
        listsOf('float32', [0, 1, -7, 3, 41, 4097]), listsOf('float32', [0.1, -2.5, 16777216, 1, -1e-15, NaN, Infinity]));
    return forAll(lists, async ([dtype, values]) => {
      const build = () => {
        const [a, b] = [values.slice(0, 3), values.slice(3)].map(some => tf.tensor1d(some, dtype));
        return [...BINARY.map(name => tf[name](a, b)), ...UNARY.map(name => tf[name](a)), a.cast('int32'), a.cast('bool')];
      };
      const forwarded = await resultsOn(BACKEND, build);
      tf.env().set('WEBGPU_CPU_FORWARD', false);
      try {
        assertSameResults(forwarded, await resultsOn(BACKEND, build), 0);
      } finally {
        tf.env().set('WEBGPU_CPU_FORWARD', true);
      }
    });
  });
});
