import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, countWork, describeOnBothDevices, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {cycled, expectResults, LARGE_INTEGERS, onGpuOnly, sequence} from '../support/indexing.js';
import {dtypes, forAll, random, randomIndices, randomValues, shapes} from '../support/inputs.js';

const numeric = fc.constantFrom('float32', 'int32');
const seeds = fc.nat(1000);
const ints = values => tf.tensor(values, undefined, 'int32');

/** `count` tuples that index the first `depth` axes of `shape`. */
function randomTuples(count, shape, depth, seed) {
  const columns = shape.slice(0, depth).map((limit, axis) => randomIndices([count], limit, seed + axis).dataSync());
  return tf.tensor(sequence(count * depth, i => columns[i % depth][Math.floor(i / depth)]), [count, depth], 'int32');
}

const tupleCases = fc.tuple(shapes({minRank: 1, maxRank: 6, maxSize: 600}), fc.nat(5), fc.integer({min: 1, max: 300}), seeds)
    .map(([shape, depth, count, seed]) => ({shape, depth: 1 + depth % shape.length, count, seed}));

describeOnBothDevices('gathers and scatters agree with the cpu backend:', () => {
  it('gather', () => forAll(
      fc.tuple(shapes({minRank: 1, maxRank: 8, maxSize: 600}), shapes({maxRank: 2, minSide: 0, maxSize: 30}), seeds, seeds, dtypes),
      ([shape, picks, axisSeed, seed, dtype]) => {
        const axis = axisSeed % shape.length;
        const batchDims = seed % (axis + 1);
        const indexShape = [...shape.slice(0, batchDims), ...picks];
        return expectSameAsCpu(
            () => tf.gather(random(shape, seed, dtype), randomIndices(indexShape, shape[axis], seed), axis, batchDims), 0);
      }));

  it('gatherND', () => forAll(fc.tuple(tupleCases, dtypes), ([{shape, depth, count, seed}, dtype]) =>
    expectSameAsCpu(() => tf.gatherND(random(shape, seed, dtype), randomTuples(count, shape, depth, seed)), 0), 8));

  it('scatterND', () => forAll(fc.tuple(tupleCases, numeric), ([{shape, depth, count, seed}, dtype]) => expectSameAsCpu(() =>
    tf.scatterND(randomTuples(count, shape, depth, seed), random([count, ...shape.slice(depth)], seed, dtype), shape)), 6));

  it('tensorScatterUpdate', () => forAll(fc.tuple(tupleCases, dtypes), ([{shape, depth, count, seed}, dtype]) => expectSameAsCpu(() =>
    tf.tensorScatterUpdate(
        random(shape, seed + 1, dtype), randomTuples(count, shape, depth, seed),
        random([count, ...shape.slice(depth)], seed, dtype)), 0), 6));

  it('sparseToDense', () => forAll(fc.tuple(tupleCases, dtypes, fc.boolean()), ([{shape, count, seed}, dtype, isScalar]) =>
    expectSameAsCpu(() => tf.sparseToDense(
        randomTuples(count, shape, shape.length, seed), random(isScalar ? [] : [count], seed, dtype), shape,
        random([], seed + 1, dtype)), 0), 5));

  it('unsortedSegmentSum', () => forAll(fc.tuple(shapes({minRank: 1}), fc.integer({min: 1, max: 9}), seeds), ([shape, segments, seed]) =>
    expectSameAsCpu(() => tf.unsortedSegmentSum(random(shape, seed), randomIndices([shape[0]], segments + 1, seed), segments)), 6));

  it('sparseSegmentSum and sparseSegmentMean', () => forAll(
      fc.tuple(shapes({minRank: 1}), fc.array(fc.nat(12), {maxLength: 60, size: 'max'}), numeric, seeds),
      ([shape, ids, dtype, seed]) => expectSameAsCpu(() => ['sparseSegmentSum', 'sparseSegmentMean'].map(op => tf.sparse[op](
          random(shape, seed, dtype), randomIndices([ids.length], shape[0], seed),
          tf.tensor1d(ids.toSorted((a, b) => a - b), 'int32')))), 4));

  it('bincount and denseBincount', () => forAll(
      fc.tuple(shapes({minRank: 2, maxRank: 2}), fc.nat(20), numeric, fc.boolean(), fc.boolean(), seeds),
      ([shape, size, dtype, isWeighted, isBinary, seed]) => expectSameAsCpu(() => {
        const [x, weights] = [randomIndices(shape, size + 3, seed), random(isWeighted ? shape : [0], seed, dtype)];
        return [tf.bincount(x.flatten(), weights.flatten(), size), tf.denseBincount(x, weights, size, isBinary)];
      }), 5));

  it('searchSorted', () => forAll(
      fc.tuple(shapes({minRank: 3, maxRank: 3}), numeric, numeric, fc.constantFrom('left', 'right'), seeds),
      ([[rows, length, count], rowDType, valueDType, side, seed]) => expectSameAsCpu(() => {
        const sorted = sequence(rows, row => Array.from(randomValues(length, seed + row, rowDType).sort()));
        return tf.searchSorted(tf.tensor(sorted, [rows, length], rowDType), random([rows, count], seed, valueDType), side);
      }), 8));
});

describeOnGpu('gathers and scatters', {}, () => {
  it('keep large integers exact', async () => {
    await expectSameAsCpu(() => {
      const [x, tuples] = [cycled(LARGE_INTEGERS, [32, 32], 'int32'), randomTuples(32, [32], 1, 0)];
      const updated = tf.tensorScatterUpdate(cycled([16777219], [32, 32], 'int32'), tuples, x);
      return [tf.gather(x, tuples, 1), tf.gatherND(x, tuples), tf.scatterND(tuples, x, [32, 32]), updated];
    });
    await expectResults(
        () => tf.unsortedSegmentSum(cycled([32769], [1026], 'int32'), cycled([0, 1], [1026], 'int32'), 2),
        [['int32', [2], [513 * 32769, 513 * 32769]]]);
    await expectSameAsCpu(
        () => tf.sparse.sparseSegmentMean(ints([2147483000, 1, -2147483000, -1]), ints([0, 1, 2, 3]), ints([0, 0, 2, 2])));
  });

  it('refuse bad indices that have a host copy', () => {
    const x = tf.zeros([2, 2]);
    expect(() => tf.gather(x, [0, 2])).toThrowError('GatherV2: the index value 2 is not in [0, 1]');
    expect(() => tf.gatherND(x, [[0, 2]])).toThrowError('Invalid indices: 0,2 does not index into 2,2');
    expect(() => tf.scatterND([[-1]], [1], [3])).toThrowError('Invalid indices: -1 does not index into 3');
    expect(() => tf.tensorScatterUpdate(x, [[2, 0]], [1])).toThrowError(/Invalid indices: 2,0/);
    expect(() => tf.bincount(ints([-1]), [], 3)).toThrowError(/Input x must be non-negative!/);
    expect(() => tf.unsortedSegmentSum(x, [0, 0, 0], 1)).toThrowError(/must be a prefix/);
  });

  it('take complex64', () => expectResults(() => {
    const x = tf.complex([1, 2, 3], [4, 5, 6]);
    const rows = [[2], [2], [0]];
    return [tf.gather(x, [2, 0]), tf.gatherND(x, [[1]]), tf.scatterND(rows, x, [3]), tf.tensorScatterUpdate(x, rows, x)];
  }, [
    ['complex64', [2], [3, 6, 1, 4]], ['complex64', [1], [2, 5]], ['complex64', [3], [3, 6, 0, 0, 3, 9]],
    ['complex64', [3], [3, 6, 2, 5, 2, 5]],
  ]));

  it('keep NaN and infinities in their own segments', () => expectResults(
      () => tf.unsortedSegmentSum([NaN, 1, Infinity, 1, Infinity, -Infinity, 2, -2, 3], [0, 0, 1, 1, 2, 2, 3, 3, 4], 5),
      [['float32', [5], [NaN, Infinity, NaN, 0, 3]]]));

  it('sum bools as a count, and scatter them as an or', () => expectResults(
      () => [tf.unsortedSegmentSum([true, true, false], [0, 0, 1], 2), tf.scatterND([[0], [0], [1]], [true, true, false], [2])],
      [['int32', [2], [2, 0]], ['bool', [2], [1, 0]]]));

  it('honour binaryOutput for a vector', () =>
    expectResults(() => tf.denseBincount(ints([1, 1, 3]), [], 4, true), [['float32', [4], [0, 1, 0, 1]]]));

  for (const [count, slice, segments] of [[1000000, 1, 5], [4096, 64, 3], [100000, 1, 50000]]) {
    it(`lose none of ${count} updates of ${slice} floats to ${segments} segments`, async () => {
      // Small integers sum exactly in any order.
      const values = Float32Array.from(randomValues(count * slice, 1, 'int32'));
      const ids = randomIndices([count], segments);
      const sums = await tf.unsortedSegmentSum(tf.tensor(values, [count, slice]), ids, segments).data();
      const wanted = new Float32Array(segments * slice);
      const segmentOf = await ids.data();
      values.forEach((value, i) => wanted[segmentOf[Math.floor(i / slice)] * slice + i % slice] += value);
      assertValues(sums, wanted);
    });
  }

  it('let the last of many duplicates win', () => expectResults(
      () => tf.tensorScatterUpdate(tf.zeros([3]), cycled([0, 2], [50000, 1], 'int32'), tf.tensor(sequence(50000, i => i))),
      [['float32', [3], [49998, 0, 49999]]]));

  it('start from zero in a recycled buffer', async () => {
    const dirt = sequence(4, i => tf.add(random([32, 32]), 7 + i));
    await Promise.all(dirt.map(each => each.data()));
    tf.dispose(dirt);
    await expectSameAsCpu(() => tf.scatterND(randomIndices([100, 1], 20), random([100, 32]), [32, 32]));
  });

  it('take zero sizes', () => expectResults(() => {
    const none = tf.zeros([0], 'int32');
    return [
      tf.gather(random([3, 2]), none), tf.scatterND(none.reshape([0, 1]), tf.zeros([0]), [2]), tf.bincount(none, [], 2),
      tf.unsortedSegmentSum(tf.zeros([0, 2]), none, 1), tf.unsortedSegmentSum([1], [0], 0), tf.sparseToDense(none, tf.zeros([0]), [2], 7),
    ];
  }, [
    ['float32', [0, 2], []], ['float32', [2], [0, 0]], ['float32', [2], [0, 0]], ['float32', [1, 2], [0, 0]], ['float32', [0], []],
    ['float32', [2], [7, 7]],
  ]));

  it('search among special values and large integers', () => expectSameAsCpu(() => {
    const floats = tf.tensor([-Infinity, -2147483648, -0, 0, 16777216, 16777218, 2147483648, Infinity]);
    const integers = ints([-2147483648, -1, 0, 16777216, 16777217, 16777217, 2147483647]);
    const queries = [tf.concat([floats, [NaN]]), integers];
    return [floats, integers].flatMap(sorted => queries.flatMap(values => [tf.lowerBound(sorted, values), tf.upperBound(sorted, values)]));
  }));

  it('read only the last of segment ids that exist only on the GPU', async () => {
    const [data, indices, ids] = [tf.tensor([1, 2, 4]), onGpuOnly(ints([0, 1, 2])), onGpuOnly(ints([0, 0, 2]))];
    const readSync = spyOn(tf.backend().graph.runtime, 'readSync').and.callThrough();
    assertValues(await tf.sparse.sparseSegmentMean(data, indices, ids).data(), [1.5, 0, 4], 1e-6);
    expect(readSync.calls.allArgs().map(([{bytes}]) => bytes)).toEqual([4]);
  });
});

describeOnGpu('a gather from a shape', {WEBGPU_CPU_FORWARD: true}, () => {
  it('stays on the host', async () => {
    const work = await countWork(() => assertValues(tf.gather(ints([1, 224, 16777217, 3]), [2, 1]).dataSync(), [16777217, 224]));
    expect(work.dispatches).toBe(0);
  });
});
