import * as tf from '@tensorflow/tfjs-core';
import {capture} from '../../src/capture/capture';
import {reduce} from '../../src/reductions/index';
import {assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {random, randomValues} from '../support/inputs.js';
import {expectingGpuErrors} from '../support/run_checks.js';
import {expectTensor, numbersIn, slicesOf, sumOf} from '../support/slices.js';

const SUM = {identity: 0, combine: 'a + b'};
const NORM = {...SUM, map: 'x * x', finish: 'sqrt(a)'};
const BOUNDS = {identity: [Infinity, -Infinity], combine: 'vec2(min(a.x, b.x), max(a.y, b.y))'};
const POWERS = {identity: [0, 0, 0, 0], map: 'vec4(x, x * x, x * x * x, abs(x))', combine: 'a + b', skipNaN: true};
const powersOf = values => [x => x, x => x * x, x => x ** 3, Math.abs].map(power => sumOf(values.map(power)));
const boundsOf = values => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

describeOnGpu('reduce', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  // Short rows, split rows, columns four and one at a time, split columns, and axes that lie apart.
  const layouts = [[[5, 40], [1]], [[2, 40001], [1]], [[30, 8], [0]], [[9000, 3], [0]], [[2, 3, 1, 2, 2, 3, 2, 2], [1, 4, 7]]];
  for (const [shape, axes] of layouts) {
    it(`gives scalars, vectors and counts over axes ${axes} of ${shape}`, async () => {
      const values = randomValues(tf.util.sizeFromShape(shape)).map((value, i) => i % 7 === 3 ? NaN : value);
      const slices = slicesOf(values, shape, axes).map(numbersIn);
      const kept = shape.filter((_, axis) => !axes.includes(axis));
      const check = (options, extra, reference) => expectTensor(
          reduce(tf.tensor(values, shape), {...options, axis: axes, skipNaN: true}), [...kept, ...extra], 'float32',
          slices.flatMap(reference), 1e-5);
      await check(BOUNDS, [2], boundsOf);
      await check({...SUM, finish: 'vec2(a / n, f32(n))'}, [2], slice => [sumOf(slice) / slice.length, slice.length]);
      await check({...POWERS, finish: 'a.wzy / n'}, [3], slice => powersOf(slice).slice(1).reverse().map(sum => sum / slice.length));
    });
  }

  it('has a last axis only where finish gives a vector', async () => {
    const x = [[3, -4], [5, 12]];
    await expectTensor(reduce(x, {...NORM, axis: -1}), [2], 'float32', [5, 13], 1e-6);
    await expectTensor(reduce(x, {...BOUNDS, finish: 'a.y - a.x // not a', keepDims: true}), [1, 1], 'float32', [16]);
    await expectTensor(reduce(x, {...BOUNDS, axis: 0, keepDims: true}), [1, 2, 2], 'float32', [3, 5, -4, 12]);
    await expectTensor(reduce(x, {...SUM, identity: [0]}), [1], 'float32', [16]);
    await expectTensor(reduce(x, {...POWERS, finish: 'a.w / f32(n)'}), [], 'float32', [6], 1e-6);
    await expectTensor(reduce(x, {...SUM, map: 'x > 0', axis: []}), [2, 2], 'float32', [1, 0, 1, 1]);
  });

  it('feeds a vector result to the ops fused after it', async () => {
    const x = tf.tensor([[3, -4], [5, 12]]);
    assertValues(await tf.sub(x, reduce(x, {...BOUNDS, axis: 1})).data(), [7, -7, 0, 0]);
  });

  it('finishes the identity for an empty axis, and keeps a NaN that it is not told to skip', async () => {
    await expectTensor(reduce(tf.zeros([1, 0]), {...BOUNDS, axis: 1}), [1, 2], 'float32', [Infinity, -Infinity]);
    await expectTensor(reduce(tf.zeros([0, 3]), {...BOUNDS, axis: 1}), [0, 2], 'float32', []);
    const largest = {identity: NaN, combine: 'select(select(max(a, b), a, isNan(b)), b, isNan(a))', axis: 1};
    assertValues(await reduce([[NaN, NaN, NaN], [-2, NaN, -1]], largest).data(), [NaN, -1]);
    assertValues(await reduce([1, NaN], {...SUM, finish: 'vec2(a, n)'}).data(), [NaN, 2]);
  });

  it('keeps int32 exact', async () => {
    const x = new Int32Array([2 ** 30 + 1, -(2 ** 31), 2 ** 30 + 6]);
    await expectTensor(reduce(x, BOUNDS), [2], 'int32', [-(2 ** 31), 2 ** 30 + 6]);
    await expectTensor(reduce(x, {...SUM, finish: 'a / n', skipNaN: true}), [], 'int32', [2]);
    await expectTensor(reduce([true, false, true], SUM), [], 'int32', [2]);
  });

  it('counts exactly past 2^24', async () => {
    const x = tf.pad(tf.ones([2 ** 24 + 1]), [[1, 2]], NaN);
    const options = {finish: 'i32(n) - 16777216', skipNaN: true};
    assertValues(await tf.stack([reduce(x, {...SUM, ...options}), reduce(x, {...POWERS, ...options})]).data(), [1, 1]);
  });

  it('takes as many dispatches as a sum', async () => {
    const x = random([2, 40001]);
    const dispatchesOf = async work => (await countWork(work)).dispatches;
    expect(await dispatchesOf(() => reduce(x, {...BOUNDS, axis: 1, skipNaN: true}))).toBe(await dispatchesOf(() => tf.sum(x, 1)));
  });

  it('names itself and the compiler\'s message, and spoils no other tensor', () => expectingGpuErrors(async () => {
    const x = tf.ones([3, 500]);
    const [before, broken, after] = [tf.sum(x, 1), reduce(x, {...SUM, map: 'x * missing', axis: 1}), tf.max(x, 1)];
    const [shifted, other] = [tf.sub(x, tf.expandDims(broken, 1)), tf.add(random([300]).mul(0), 2)];
    await expectAsync(broken.data()).toBeRejectedWithError(/reduce.*unresolved value 'missing'\nx \* missing/s);
    await expectAsync(shifted.data()).toBeRejectedWithError(/reduce/);
    assertValues(await tf.concat([before, after, other.max(0, true)]).data(), [500, 500, 500, 1, 1, 1, 2]);
    await expectAsync(reduce(new Int32Array([1, 2]), {...SUM, finish: 'f32(a) / 2'}).data()).toBeRejectedWithError(/reduce.*f32.*i32/s);
  }));

  it('refuses bad options at the call, and leaks nothing', () => {
    const [floats, ints] = [random([2, 3]), random([2, 3], 0, 'int32')];
    const {numTensors} = tf.memory();
    const cases = [
      [undefined, /options must be an object/], [{combine: 'a + b'}, /identity must be/], [{identity: 0}, /combine must be/],
      [{...SUM, identity: []}, /identity must be/], [{...SUM, identity: [0, 0, 0, 0, 0]}, /1 to 4/], [{...SUM, identity: '0'}, /'0'/],
      [{...SUM, map: x => x}, /map .* a function/], [{...SUM, finish: 'return a;'}, /one WGSL expression/],
      [{...SUM, finish: 'a) + (a'}, /brackets of finish/], [{...SUM, skipNan: true}, /'skipNan' is not an option/],
      [{...SUM, axis: 2}, /2 is not an axis/], [{...SUM, axis: [1, -1]}, /twice/], [{...SUM, keepDims: 1}, /keepDims must be/],
    ];
    for (const [options, message] of cases) expect(() => reduce(floats, options)).toThrowError(new RegExp(`^reduce: .*${message.source}`));
    for (const identity of [0.5, NaN, 2 ** 31]) expect(() => reduce(ints, {...SUM, identity})).toThrowError(/is not an int32/);
    expect(() => reduce(['a'], SUM)).toThrowError('reduce does not support string tensors.');
    expect(() => reduce(null, SUM)).toThrowError(/x must be a tensor/);
    reduce([1, 2], {...POWERS, finish: 'a / n'}).dispose();
    expect(tf.memory().numTensors).toBe(numTensors);
  });

  it('replays under capture', async () => {
    const step = capture(x => reduce(x, {...NORM, axis: -1}));
    step(tf.ones([2, 2]));
    assertValues(await step(tf.tensor([[3, -4], [5, 12]])).data(), [5, 13], 1e-6);
    step.dispose();
  });

  it('has no gradient, unless it is given one or lies off the path', async () => {
    const x = tf.tensor([3, 4]);
    expect(() => tf.grad(t => reduce(t, NORM).add(t.sum()))(x)).toThrowError(/^reduce has no gradient/);
    assertValues(await tf.grad(t => t.mul(reduce([3, 4], NORM)).sum())(x).data(), [5, 5], 1e-6);
    const norm = tf.customGrad(t => ({value: reduce(t, NORM), gradFunc: dy => t.mul(dy).div(reduce(t, NORM))}));
    assertValues(await tf.grad(norm)(x).data(), [0.6, 0.8], 1e-6);
  });
});
