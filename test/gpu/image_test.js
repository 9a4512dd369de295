import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, countWork, describeOnBothDevices, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {forAll, random, randomIndices, randomValues} from '../support/inputs.js';
import {channelCounts, perAxis} from '../support/windows.js';

const {resizeBilinear, resizeNearestNeighbor, cropAndResize, rotateWithOffset, transform} = tf.image;

/** alignCorners and halfPixelCenters. */
const ALIGNMENTS = [[false, false], [true, false], [false, true]];
const alignments = fc.constantFrom(...ALIGNMENTS);
const interpolations = fc.constantFrom('bilinear', 'nearest');
const imageShapes = fc.tuple(fc.integer({min: 1, max: 3}), perAxis(2, 1, 12), channelCounts).map(parts => parts.flat());
/** Exact in float32, so that both backends see the same ties. */
const eighths = (min, max) => fc.integer({min: min * 8, max: max * 8}).map(count => count / 8);

function ramp(shape) {
  return tf.tensor(Float32Array.from({length: tf.util.sizeFromShape(shape)}, (_, i) => i), shape);
}

/** The transpose of the cpu backend's resize. Its own gradients ignore halfPixelCenters, and one swaps height and width. */
async function resizeGradient(resize, shape, dy, size, alignment) {
  const [batch, height, width, channels] = shape;
  const [{values: matrix}] = await resultsOn('cpu', () =>
    resize(tf.reshape(tf.eye(height * width), [-1, height, width, 1]), size, ...alignment));
  const [{values}] = await resultsOn('cpu', () =>
    tf.matMul(tf.tensor(matrix, [1, height * width, size[0] * size[1]]), tf.tensor(dy, [batch, size[0] * size[1], channels])));
  return values;
}

describeOnBothDevices('images', () => {
  it('resizes', () => forAll(fc.tuple(imageShapes, perAxis(2, 1, 30), alignments, fc.constantFrom('float32', 'int32')),
      ([shape, size, alignment, dtype]) => expectSameAsCpu(() =>
        [resizeBilinear, resizeNearestNeighbor].map(resize => resize(random(shape, 0, dtype), size, ...alignment))), 20));

  it('has the gradients of its resizes', () => forAll(
      fc.tuple(imageShapes, fc.oneof(perAxis(2, 1, 12), perAxis(2, 20, 50)), alignments), async ([shape, size, alignment]) => {
        const dyShape = [shape[0], ...size, shape[3]];
        const dy = randomValues(tf.util.sizeFromShape(dyShape));
        for (const resize of [resizeBilinear, resizeNearestNeighbor]) {
          const dx = tf.grad(x => resize(x, size, ...alignment))(random(shape), tf.tensor(dy, dyShape));
          expect(dx.shape).toEqual(shape);
          assertValues(await dx.data(), await resizeGradient(resize, shape, dy, size, alignment), 1e-4);
        }
      }, 16));

  it('crops and resizes', () => {
    const boxes = fc.array(fc.array(eighths(-0.25, 1.25), {minLength: 4, maxLength: 4}), {minLength: 1, maxLength: 4});
    // These make the cpu backend's steps exact too.
    const sides = fc.constantFrom(1, 2, 3, 5, 9, 17);
    return forAll(fc.tuple(imageShapes, boxes, fc.tuple(sides, sides), interpolations), ([shape, corners, size, method]) =>
      expectSameAsCpu(() => cropAndResize(random(shape), corners, randomIndices([corners.length], shape[0] + 1), size, method, -7)), 20);
  });

  it('rotates', () => {
    const angles = fc.integer({min: -700, max: 700}).map(hundredths => hundredths / 100);
    const centres = fc.oneof(eighths(0, 1), fc.tuple(eighths(-1, 2), eighths(-1, 2)));
    return forAll(fc.tuple(imageShapes, angles, fc.constantFrom(0, -3, [7, 8, 9]), centres), ([shape, radians, fill, centre]) =>
      expectSameAsCpu(() => rotateWithOffset(random(shape), radians, fill, centre), 0), 16);
  });

  it('transforms', () => {
    const affine = fc.tuple(eighths(-2, 2), eighths(-2, 2), eighths(-9, 9), eighths(-2, 2), eighths(-2, 2), eighths(-9, 9));
    const fillModes = fc.constantFrom('constant', 'reflect', 'wrap', 'nearest');
    const cases = fc.tuple(imageShapes, fc.tuple(affine, affine, affine), fc.boolean(), interpolations, fillModes, perAxis(2, 1, 12));
    return forAll(cases, ([shape, matrices, isShared, interpolation, fillMode, size]) => expectSameAsCpu(() => {
      const rows = matrices.slice(0, isShared ? 1 : shape[0]).map(matrix => [...matrix, 0, 0]);
      const run = (images, some) => transform(images, some, interpolation, fillMode, 5, size);
      if (tf.getBackend() !== 'cpu') return run(random(shape), rows);
      // The cpu backend transforms only the first image of a batch.
      return tf.concat(tf.split(random(shape), shape[0]).map((image, i) => run(image, [rows[i % rows.length]])));
    }), 20);
  });
});

describeOnGpu('images', {}, () => {
  it('picks the cpu backend\'s neighbours where its rounded ratio falls short of a boundary', () => expectSameAsCpu(() =>
    ALIGNMENTS.flatMap(alignment => [[2, 98], [18, 66], [26, 46], [2, 99], [14, 47], [16, 23], [2, 49], [6, 47], [14, 55],
      [3, 99], [30, 22], [62, 14], [122, 14], [600, 414], [4, 95], [27, 47]]
        .map(([from, to]) => resizeNearestNeighbor(ramp([1, from, from, 1]), [to, to], ...alignment))), 0));

  it('picks the cpu backend\'s neighbours for any sizes', () => forAll(fc.tuple(perAxis(2, 1, 60), perAxis(2, 1, 12), alignments),
      ([[from, to], factors, alignment]) => expectSameAsCpu(() => {
        // A common factor makes exact boundaries.
        const sides = size => factors.map(factor => size * factor + Number(alignment[0]));
        return resizeNearestNeighbor(ramp([1, ...sides(from), 1]), sides(to), ...alignment);
      }, 0), 20));

  it('resizes axes whose sizes multiply past 2^32', () => expectSameAsCpu(() => ALIGNMENTS.flatMap(alignment => [
    resizeNearestNeighbor(ramp([1, 1, 100003, 1]), [1, 130001], ...alignment),
    resizeBilinear(random([1, 1, 100003, 1]), [1, 130001], ...alignment),
  ]), 1e-6));

  it('keeps int32 and bool exact through nearest neighbours', async () => {
    const values = [2 ** 31 - 1, -(2 ** 31), 16777217];
    const wide = resizeNearestNeighbor(tf.tensor3d(values, [1, 3, 1], 'int32'), [1, 6]);
    assertValues(await wide.data(), values.flatMap(value => [value, value]));
    const mask = tf.engine().runKernel(tf.ResizeNearestNeighbor, {images: tf.tensor4d([1, 0], [1, 1, 2, 1], 'bool')}, {size: [1, 4]});
    expect(mask.dtype).toBe('bool');
    assertValues(await mask.data(), [1, 1, 0, 0]);
  });

  it('keeps a box that ends on the edge inside the image', async () => {
    for (const side of [4, 7, 12, 24, 50, 100]) {
      const crop = cropAndResize(tf.ones([1, 37, 23, 1]), [[0, 0, 1, 1], [0.1, 0.3, 1, 1], [1, 1, 0, 0]], [0, 0, 0], [side, side]);
      assertValues(await tf.min(crop).data(), [1]);
    }
  });

  it('crops nothing from an image that does not exist', async () => {
    const crop = cropAndResize(tf.ones([1, 2, 2, 1]), [[0, 0, 1, 1], [0, 0, 1, 1]], [-1, 2 ** 30], [1, 1], 'bilinear', 5);
    assertValues(await crop.data(), [0, 0]);
  });

  it('rotates a large image pixel for pixel, and by right angles', () => expectSameAsCpu(() => [
    rotateWithOffset(ramp([1, 400, 500, 1]), 0.7321, -1),
    ...[1, 2, 3].map(turns => rotateWithOffset(ramp([1, 8, 8, 1]), turns * Math.PI / 2, -1)),
  ], 0));

  it('makes no new plan for a new angle', async () => {
    const image = random([1, 9, 9, 3]);
    await countWork(() => rotateWithOffset(image, 0.1));
    expect((await countWork(() => rotateWithOffset(image, 0.2))).plansMade).toBe(0);
  });

  it('transforms with perspective, and fills where the projection is 0', () => expectSameAsCpu(() =>
    [[1, 0.2, -1, 0.1, 0.9, 2, 0.01, 0.02], [1, 0, 0, 0, 1, 0, -0.25, 0]].map(matrix =>
      transform(random([1, 9, 11, 3]), [matrix], 'bilinear', 'constant', 4))));

  it('treats NaN and infinities as the cpu backend does', () => expectSameAsCpu(() => {
    const image = tf.tensor4d([1, NaN, 3, 4, 5, 6, Infinity, 8, -Infinity], [1, 3, 3, 1]);
    return [
      resizeBilinear(image, [6, 6]),
      resizeNearestNeighbor(image, [6, 6]),
      cropAndResize(image, [[0, 0, 2, 2], [NaN, 0, 1, 1]], [0, 0], [5, 5], 'bilinear', -Infinity),
      rotateWithOffset(image, 1, NaN),
      rotateWithOffset(image, NaN, 2),
      ...['nearest', 'bilinear'].flatMap(interpolation => [NaN, Infinity, 1e20].map(shift =>
        transform(image, [[1, 0, shift, 0, 1, 0, 0, 0]], interpolation, 'nearest', 2))),
    ];
  }));

  it('takes empty tensors', async () => {
    await expectSameAsCpu(() => [
      resizeBilinear(tf.zeros([0, 2, 2, 3]), [4, 4]),
      resizeNearestNeighbor(random([1, 2, 2, 3]), [0, 4]),
      cropAndResize(random([1, 2, 2, 3]), tf.zeros([0, 4]), tf.zeros([0], 'int32'), [2, 2]),
      rotateWithOffset(tf.zeros([1, 0, 2, 3]), 1),
      transform(tf.zeros([1, 0, 2, 3]), [[1, 0, 0, 0, 1, 0, 0, 0]], 'nearest', 'constant', 3, [2, 2]),
    ]);
    assertValues(await tf.grad(x => resizeBilinear(x, [0, 3]))(random([1, 2, 2, 1])).data(), [0, 0, 0, 0]);
  });

  it('names what is wrong with its input', () => {
    const identity = [[1, 0, 0, 0, 1, 0, 0, 0]];
    expect(() => resizeBilinear(tf.zeros([1, 0, 2, 3]), [2, 2])).toThrowError(/no pixels to sample/);
    expect(() => resizeBilinear(tf.zeros([1, 2, 2, 3]), [2.5, 2])).toThrowError(/integers/);
    expect(() => transform(tf.zeros([1, 2, 2, 3]), identity, 'cubic')).toThrowError(/but got cubic/);
    expect(() => transform(tf.zeros([1, 2, 2, 3]), identity, 'nearest', 'mirror')).toThrowError(/but got mirror/);
  });
});
