import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, BACKEND, describeOnBothDevices, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {cycled, expectResults, LARGE_INTEGERS, sequence} from '../support/indexing.js';
import {dtypes, forAll, random, shapes} from '../support/inputs.js';

/** Each step takes a tensor of any shape and `pick(n)`, which draws an integer below n. */
const STEPS = {
  transpose: (x, pick) => tf.transpose(x, x.shape.reduce((perm, _, axis) => perm.toSpliced(pick(axis + 1), 0, axis), [])),
  slice(x, pick) {
    const begin = x.shape.map(size => pick(2) * pick(size));
    return tf.slice(x, begin, x.shape.map((size, axis) => size - begin[axis] - pick(2) * pick(size - begin[axis])));
  },
  stridedSlice(x, pick) {
    const shape = x.shape.slice(0, 1 + pick(x.rank));
    const strides = shape.map(() => [1, 1, 2, 3, -1, -2][pick(6)]);
    const [begin, end] = [1, -1].map(side => shape.map((size, i) => side * strides[i] > 0 ? pick(size / 2) : -1 - pick(size / 2)));
    const [beginMask, endMask] = sequence(2, () => pick(2 ** shape.length));
    const special = pick(shape.length);
    const shrinks = x.rank > 1 && strides[special] > 0 && shape[special] > 0;
    const masks = [[0, 0, 0], [2 ** special, 0, 0], [0, 2 ** special, 0], [0, 0, shrinks ? 2 ** special : 0]][pick(4)];
    if (masks[2] > 0 && tf.getBackend() === 'cpu') {
      // The cpu backend loses track of the axes after a shrunk one.
      const bounds = [begin, end.with(special, begin[special] + 1), strides, beginMask & ~masks[2], endMask & ~masks[2]];
      return tf.squeeze(tf.stridedSlice(x, ...bounds), [special]);
    }
    return tf.stridedSlice(x, begin, end, strides, beginMask, endMask, ...masks);
  },
  reverse: (x, pick) => tf.reverse(x, sequence(x.rank, axis => axis).filter(() => pick(2))),
  tile: (x, pick) => tf.tile(x, x.shape.map(() => [1, 1, 2, 3][pick(4)])),
  pad: (x, pick) => tf.pad(x, x.shape.map(() => pick(x.rank) < 2 ? sequence(2, () => [0, 1, 2, 4][pick(4)]) : [0, 0]), pick(2)),
  mirrorPad(x, pick) {
    const skip = x.size > 0 ? pick(2) : 0;
    const paddings = x.shape.map(size => pick(x.rank) < 2 ? sequence(2, () => pick(Math.min(size, 4) + 1 - skip)) : [0, 0]);
    return tf.mirrorPad(x, paddings, skip ? 'reflect' : 'symmetric');
  },
  splitAndConcat(x, pick) {
    const axis = pick(x.rank);
    const first = pick(x.shape[axis] + 1);
    const [a, b] = tf.split(x, [first, x.shape[axis] - first], axis);
    return tf.concat([b, x, a], axis);
  },
  unstackAndStack(x, pick) {
    const parts = tf.unstack(x, pick(x.rank));
    return tf.stack([...parts.reverse(), parts[0]], pick(x.rank));
  },
  spaceToBatch(x, pick) {
    const image = x.rank > 1 ? x : tf.expandDims(x);
    const blocks = sequence(1 + pick(Math.min(image.rank - 1, 3)), () => 1 + pick(3));
    const paddings = blocks.map((block, i) => {
      const before = pick(3);
      return [before, (block - (before + image.shape[i + 1]) % block) % block];
    });
    return tf.spaceToBatchND(image, blocks, paddings);
  },
  batchToSpace(x, pick) {
    const blocks = sequence(1 + pick(Math.min(x.rank, 2)), () => 1 + pick(3));
    const copies = tf.stack(sequence(tf.util.sizeFromShape(blocks) * 2, i => i % 3 ? x : tf.reverse(x)));
    return tf.batchToSpaceND(copies, blocks, blocks.map(block => [pick(block), 0]));
  },
};

function picker(seed) {
  let state = seed;
  return limit => {
    state = Math.imul(state, 1664525) + 1013904223 >>> 0;
    return Math.floor(state / 2 ** 32 * limit);
  };
}

function applySteps(names, x, seed) {
  const pick = picker(seed);
  return names.reduce((result, name) => result.size > 4000 || result.size === 0 ? result : STEPS[name](result, pick), x);
}

const highRanks = fc.array(fc.integer({min: 1, max: 3}), {minLength: 5, maxLength: 8});
const anyShape = fc.oneof({arbitrary: shapes({minRank: 1, maxRank: 4, maxSize: 500}), weight: 3}, {arbitrary: highRanks, weight: 1});
const seeds = fc.noBias(fc.nat());
const stepNames = fc.constantFrom(...Object.keys(STEPS));

/** The cpu backend's own complex64 and string paths are incomplete, so these follow where it moves numbers. */
async function expectSameMoves(names, shape, seed, make, expectedOf) {
  const size = tf.util.sizeFromShape(shape);
  const [wanted] = await resultsOn('cpu', () => applySteps(names, tf.tensor(sequence(size, i => i + 2), shape), seed));
  const [got] = await resultsOn(BACKEND, () => applySteps(names, make(sequence(size, i => i + 2)), seed));
  expect(got.shape).toEqual(wanted.shape);
  assertValues(got.values, Array.from(wanted.values).flatMap(expectedOf));
}

describeOnBothDevices('shape kernels agree with the cpu backend:', () => {
  for (const name of Object.keys(STEPS)) {
    it(name, () => forAll(fc.tuple(anyShape, dtypes, seeds), ([shape, dtype, seed]) =>
      expectSameAsCpu(() => applySteps([name], random(shape, seed, dtype), seed), 0), 4));
  }

  it('depthToSpace', () => forAll(
      fc.tuple(shapes({minRank: 4, maxRank: 4, maxSize: 300}), fc.integer({min: 2, max: 3})), ([shape, block]) => {
        const input = () => random(shape.with(3, shape[3] * block ** 2));
        // The cpu backend has only NHWC.
        const channelsFirst = () => tf.getBackend() === 'cpu' ? tf.depthToSpace(input(), block) :
          tf.depthToSpace(input().transpose([0, 3, 1, 2]), block, 'NCHW').transpose([0, 2, 3, 1]);
        return expectSameAsCpu(() => [tf.depthToSpace(input(), block), channelsFirst()], 0);
      }, 3));

  it('chains of views', () => forAll(fc.tuple(fc.array(stepNames, {minLength: 2, maxLength: 4}), anyShape, seeds), ([names, shape, seed]) =>
    expectSameAsCpu(() => applySteps(names, tf.add(random(shape, seed), 2), seed), 0), 8));

  it('concat and stack of 1,000 inputs', () => expectSameAsCpu(() => {
    const parts = sequence(1000, i => random([2, 3], i, 'int32'));
    return [tf.concat(parts, 1), tf.stack(parts)];
  }, 0));
});

describeOnGpu('shape kernels', {}, () => {
  for (const name of Object.keys(STEPS)) {
    it(`move complex64 in ${name}`, () => forAll(fc.tuple(anyShape, seeds), ([shape, seed]) => expectSameMoves(
        [name], shape, seed, numbers => tf.complex(tf.tensor(numbers, shape), tf.tensor(numbers.map(n => -n), shape)),
        n => [n, n < 2 ? 0 : -n]), 1));
  }

  for (const name of ['slice', 'stridedSlice', 'tile', 'unstackAndStack']) {
    it(`move strings in ${name}`, () => forAll(fc.tuple(anyShape, seeds), ([shape, seed]) =>
      expectSameMoves([name], shape, seed, numbers => tf.tensor(numbers.map(String), shape, 'string'), String), 4));
  }

  it('keep large integers, NaN and infinities', () => expectSameAsCpu(() => {
    const [integers, floats] = [cycled(LARGE_INTEGERS, [32, 33], 'int32'), cycled([NaN, Infinity, -Infinity, 1.5], [32, 33])];
    return [[integers, 16777217], [floats, -Infinity]].flatMap(([x, padding]) => [
      tf.transpose(x), tf.slice(x, [1, 2], [30, 30]), tf.pad(x, [[1, 1], [0, 0]], padding), tf.mirrorPad(x, [[2, 2], [0, 0]], 'reflect'),
    ]);
  }, 0));

  it('take zero-length axes', () => expectResults(() => {
    const [empty, x] = [tf.zeros([0, 2]), tf.tensor([[1, 2]])];
    return [
      tf.transpose(empty), tf.reverse(empty), tf.tile(empty, [2, 2]), tf.tile(x, [0, 1]), tf.pad(empty, [[1, 0], [0, 1]], 5),
      tf.mirrorPad(empty, [[0, 0], [1, 1]], 'symmetric'), tf.concat([empty, x, empty, x]), tf.concat([empty, empty], 1),
      tf.stack([empty, empty], 1), tf.unstack(empty, 1)[1], tf.slice(x, [1, 0], [0, 2]), tf.stridedSlice(x, [0, 2], [1, 0], [1, 1]),
      tf.split(x, [0, 2], 1)[0], tf.spaceToBatchND(empty, [2], [[0, 0]]), tf.batchToSpaceND(empty, [2], [[0, 1]]),
    ];
  }, [
    [[2, 0]], [[0, 2]], [[0, 4]], [[0, 2]], [[1, 3], [5, 5, 5]], [[0, 4]], [[2, 2], [1, 2, 1, 2]], [[0, 4]], [[0, 2, 2]], [[0]], [[0, 2]],
    [[1, 0]], [[1, 0]], [[0, 1]], [[0, 3]],
  ].map(([shape, values = []]) => ['float32', shape, values])));

  it('refuse arguments that would read outside the input', () => {
    const x = tf.zeros([2, 3]);
    expect(() => tf.tile(x, [-1, -1])).toThrowError(/reps/);
    expect(() => tf.tile(x, [1.5, 1])).toThrowError(/reps/);
    expect(() => tf.pad(x, [[1, 1]])).toThrowError(/paddings/);
    expect(() => tf.split(x, [5, -2], 1)).toThrowError(/split/);
    expect(() => tf.slice(x, [0.5, 0], [1, 1])).toThrowError(/slice/);
    expect(() => tf.batchToSpaceND(x, [2], [[-1, 0]])).toThrowError(/crops/);
    expect(() => tf.transpose(x, [0, 0])).toThrowError(/permutation/);
    expect(() => tf.stridedSlice(x, [2], [3], [1], 0, 0, 0, 0, 1)).toThrowError(/out of bounds/);
  });
});
