import * as tf from '@tensorflow/tfjs-core';
import {capture} from '../../src/capture/capture';
import * as reductions from '../../src/reductions/index';
import {assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {random, randomValues} from '../support/inputs.js';
import {expectTensor, numbersIn, slicesOf, sumOf} from '../support/slices.js';

const {nanMax, nanMean, nanMin, nanProd, nanStd, nanSum, std} = reductions;

function deviationOf(values, ddof = 0) {
  const mean = sumOf(values) / values.length;
  return Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / Math.max(values.length - ddof, 0));
}

const extremeOf = pick => values => numbersIn(values).reduce((a, b) => Number.isNaN(a) ? b : pick(a, b), NaN);
const REFERENCES = {
  nanSum: values => sumOf(numbersIn(values)),
  nanProd: values => numbersIn(values).reduce((a, b) => a * b, 1),
  nanMin: extremeOf(Math.min),
  nanMax: extremeOf(Math.max),
  nanMean: values => sumOf(numbersIn(values)) / numbersIn(values).length,
  nanStd: (values, ddof = 0) => numbersIn(values).length > ddof ? deviationOf(numbersIn(values), ddof) : NaN,
  std: deviationOf,
};

async function expectAllRight(values, shape, axes, tolerance = 1e-5) {
  const slices = slicesOf(values, shape, axes);
  const x = tf.tensor(values, shape);
  for (const [name, reference] of Object.entries(REFERENCES)) {
    const kept = shape.filter((_, axis) => !axes.includes(axis));
    await expectTensor(reductions[name](x, axes), kept, 'float32', slices.map(slice => reference(slice)), tolerance, name);
  }
}

describeOnGpu('the NaN-skipping reductions and std', {}, () => {
  for (const [shape, axes] of [[[3, 200], [1]], [[2, 40001], [1]], [[9000, 4], [0]], [[2, 3, 1, 2, 2, 3, 2, 2], [1, 4, 7]]]) {
    it(`match float64 over axes ${axes} of ${shape}`, () => {
      const values = randomValues(tf.util.sizeFromShape(shape)).map((value, i) => i < 150 && i % 28 === 3 ? NaN : 1 + value / 64);
      return expectAllRight(values, shape, axes, 1e-4);
    });
  }

  it('follow NumPy on NaN, infinities and too few values', async () => {
    const rows = [
      [NaN, NaN, NaN], [NaN, -2, NaN], [1, NaN, 4], [1, Infinity, 2], [Infinity, NaN, Infinity], [-Infinity, Infinity, 1],
      [-Infinity, NaN, NaN], [0.1, 0.1, 0.1], [-1, -2, -4],
    ];
    await expectAllRight(Float32Array.from(rows.flat()), [rows.length, 3], [1]);
    for (const ddof of [1, 3]) {
      assertValues(await nanStd(rows, -1, false, ddof).data(), rows.map(row => REFERENCES.nanStd(row, ddof)), 1e-6);
    }
    assertValues(await std([[1, 2, 3], [2, 2, 2]], 1, false, 4).data(), [Infinity, NaN]);
    await expectTensor(std([[1, 2, 3]], 1, true, 1), [1, 1], 'float32', [1], 1e-6);
    await expectTensor(std(7), [], 'float32', [0]);
  });

  it('follow NumPy on an empty axis', async () => {
    for (const x of [tf.zeros([1, 0]), tf.zeros([1, 0], 'int32')]) {
      const results = [nanSum, nanProd, nanMean, nanStd, std].map(f => f(x, 1).toFloat());
      assertValues(await tf.concat(results).data(), [0, 1, NaN, NaN, NaN]);
      expect(() => nanMin(x, 1)).toThrowError(/^nanMin: cannot reduce an axis of size 0/);
      expect(nanMax(x, 0).shape).toEqual([0]);
    }
  });

  it('keep int32 exact, and give float32 means and deviations', async () => {
    const x = new Int32Array([2 ** 30 + 1, 2 ** 30 + 3]);
    await expectTensor(tf.stack([nanMin(x), nanMax(x), nanSum(x.subarray(1)), nanProd(new Int32Array([4097, 4097]))]),
        [4], 'int32', [2 ** 30 + 1, 2 ** 30 + 3, 2 ** 30 + 3, 4097 ** 2]);
    await expectTensor(tf.stack([std(x), nanStd(new Int32Array([2 ** 31 - 1, -(2 ** 31)])), nanMean([true, false]), std([true, false])]),
        [4], 'float32', [1, 2 ** 31, 0.5, 0.5], 1e-6);
  });

  it('stay accurate on 16M values of 10,000 ± 1', async () => {
    const values = randomValues(2 ** 24).map(value => 10000.3 + value);
    const x = tf.tensor(values);
    const [mean, ...deviations] = await tf.stack([nanMean(x), std(x), nanStd(x)]).data();
    assertValues([mean], [sumOf(values) / values.length], 1e-6);
    assertValues(deviations, new Array(2).fill(deviationOf(values)), 1e-5);
  });

  it('take one dispatch for short rows, and two for each pass over long ones', async () => {
    const [short, long, ints] = [random([3, 200]), random([2, 40001]), random([2, 40001], 0, 'int32')];
    const dispatchesOf = async x => (await countWork(() => nanStd(x, 1))).dispatches;
    expect([await dispatchesOf(short), await dispatchesOf(long), await dispatchesOf(ints)]).toEqual([1, 4, 4]);
  });

  it('have the gradients of their definitions, and 0 for what they skip', async () => {
    const shape = [2, 2, 3];
    const values = [1, NaN, 3, 0, 2, -1, 4, 0.5, NaN, 1.5, -2, 2.5];
    const weights = [2, -3];
    for (const [name, reference] of Object.entries(REFERENCES)) {
      const at = name === 'std' ? values.map((value, i) => Number.isNaN(value) ? i : value) : values;
      const moved = (index, step) => at.map((value, i) => i === index ? value + step : value);
      const loss = (index, step) => sumOf(slicesOf(moved(index, step), shape, [0, 2]).map((slice, i) => weights[i] * reference(slice, 1)));
      const gradient = tf.grad(x => reductions[name](x, [0, 2], false, 1))(tf.tensor(at, shape), tf.tensor(weights));
      await expectTensor(gradient, shape, 'float32', at.map((_, i) => (loss(i, 1e-5) - loss(i, -1e-5)) / 2e-5), 1e-5, name);
    }
  });

  it('give equal values the gradient 0, and have second derivatives', async () => {
    assertValues(await tf.grad(x => std(x))(tf.tensor([5, 5, 5])).data(), [0, 0, 0]);
    // The variance of three values has the Hessian 2/3 (I - 1/3).
    const firstOfGradient = x => tf.grad(t => nanStd(t).square())(x).slice(0, 1).sum();
    assertValues(await tf.grad(firstOfGradient)(tf.tensor([1, 2, NaN, 6])).data(), [4 / 9, -2 / 9, 0, -2 / 9], 1e-5);
  });

  it('replay under capture, in training too, and leak nothing', async () => {
    const weights = tf.variable(tf.tensor([1, 3, NaN]));
    const optimizer = tf.train.sgd(1);
    const step = capture(() => optimizer.minimize(() => nanStd(weights), true));
    const {numTensors} = tf.memory();
    tf.tidy(() => void Object.keys(REFERENCES).map(name => tf.grad(x => reductions[name](x))(weights)));
    std([1, 2]).dispose();
    expect(tf.memory().numTensors).toBe(numTensors);
    weights.assign(tf.tensor([0, 8, NaN]));
    assertValues(await tf.stack([step(), step(), step()]).data(), [4, 3.5, 3], 1e-6);
    step.dispose();
    optimizer.dispose();
  });

  it('refuse bad arguments and other backends by name', async () => {
    expect(() => nanSum([1], 0.5)).toThrowError('nanSum: 0.5 is not an axis of a tensor of rank 1.');
    expect(() => std([1], 0, 1)).toThrowError('std: keepDims must be true or false, but is 1.');
    expect(() => nanStd([1], 0, false, NaN)).toThrowError(/^nanStd: ddof must be/);
    expect(() => nanMax(tf.complex(1, 2))).toThrowError('nanMax does not support complex64 tensors.');
    await tf.setBackend('cpu');
    expect(() => nanMean([1])).toThrowError(/^nanMean needs the 'webgpu-custom' backend, but the active backend is 'cpu'/);
  });
});
