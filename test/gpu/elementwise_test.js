import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {assertValues, BACKEND, countWork, describeOnBothDevices, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {dtypes, forAll, random, randomIndices, randomValues, shapes} from '../support/inputs.js';

const LEAST_NORMAL = 2 ** -126;
const signed = values => values.flatMap(value => [value, -value]);
const SPECIALS = [NaN, ...signed([0, Infinity, 1, 0.5, 1.5, 2, 2.5, 3, 7, 41, 1e-30, 3e9, 1e30])];
const INTS = [0, -(2 ** 31), ...signed([1, 2, 3, 10, 46341, 16777217, 123456789, 2 ** 31 - 1])];
/** Every binade, and densely where formulas change and poles lie. */
const FLOATS = Float32Array.from([
  ...SPECIALS,
  ...signed(Array.from({length: 2500}, (_, i) => 2 ** (i / 2500 * 252 - 124.1))),
  ...signed(Array.from({length: 2000}, (_, i) => (i / 200) ** 2)),
  ...signed(Array.from({length: 24}, (_, i) => [1 + 2 ** -i, 1 - 2 ** -(i + 1)]).flat()),
  ...signed(Array.from({length: 3000}, (_, i) => (i + 1) * Math.PI / 2)),
  // The float32 nearest to a multiple of pi / 2.
  16367173 * 2 ** 72,
]);

function erf(x) {
  if (Math.abs(x) > 5) return Math.sign(x);
  let [sum, term] = [0, x];
  for (let k = 0; k < 200; term *= 2 * x * x / (2 * ++k + 1)) sum += term;
  return 2 / Math.sqrt(Math.PI) * Math.exp(-x * x) * sum;
}

const REFERENCES = {
  ...Object.fromEntries('acos acosh asin asinh atan atanh cos cosh exp expm1 log log1p sin sinh sqrt tan tanh'.split(' ').map(
      name => [name, Math[name]])),
  erf,
  elu: x => x < 0 ? Math.expm1(x) : x,
  reciprocal: x => 1 / x,
  rsqrt: x => 1 / Math.sqrt(x),
  selu: x => x < 0 ? tf.backend_util.SELU_SCALEALPHA * Math.expm1(x) : tf.backend_util.SELU_SCALE * x,
  sigmoid: x => 1 / (1 + Math.exp(-x)),
  softplus: x => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
};
/** Their argument's rounding is magnified by its size. */
const EXPONENTIALS = ['cosh', 'exp', 'expm1', 'sigmoid', 'sinh', 'softplus'];

/** A GPU may flush subnormal results to zero. */
function expectRelativeError(got, inputs, reference, toleranceAt) {
  const wrong = inputs.flatMap((args, i) => {
    const wanted = Math.fround(reference(...args));
    const allowed = Number.isFinite(wanted) ? toleranceAt(wanted, ...args) * Math.abs(wanted) + 2 * LEAST_NORMAL : -1;
    return Object.is(got[i], wanted) || Math.abs(got[i] - wanted) <= allowed ? [] : [`(${args}) gives ${got[i]}, not ${wanted}`];
  });
  expect(wrong.slice(0, 5)).toEqual([]);
}

/** Every pair of the values, as two tensors and as a list. */
function pairsOf(values, dtype) {
  const rounded = dtype === 'int32' ? values : values.map(Math.fround);
  const pairs = rounded.flatMap(a => rounded.map(b => [a, b]));
  return [...[0, 1].map(side => tf.tensor1d(pairs.map(pair => pair[side]), dtype)), pairs];
}

const COMPARISONS = ['equal', 'notEqual', 'less', 'lessEqual', 'greater', 'greaterEqual'];

describeOnGpu('elementwise accuracy', {WEBGPU_CPU_FORWARD: false}, () => {
  for (const [name, reference] of Object.entries(REFERENCES)) {
    it(`${name} has a small relative error everywhere`, async () => {
      const toleranceAt = (_, x) => 1.5e-6 + (EXPONENTIALS.includes(name) ? 2.4e-7 * Math.min(Math.abs(x), 90) : 0);
      expectRelativeError(await tf[name](FLOATS).data(), Array.from(FLOATS, x => [x]), reference, toleranceAt);
    });
  }

  it('pow, atan2 and complex abs have a small relative error, and the special values of JavaScript', async () => {
    const [a, b, pairs] = pairsOf([...SPECIALS, ...signed([1.0001, 0.3, 32, 33, 34, 1e5, 16777215, 1e-4])], 'float32');
    const toleranceAt = wanted => 2e-6 + 4e-7 * Math.min(Math.abs(Math.log(Math.abs(wanted))), 90);
    expectRelativeError(await tf.pow(a, b).data(), pairs, Math.pow, toleranceAt);
    expectRelativeError(await tf.atan2(a, b).data(), pairs, Math.atan2, () => 1e-6);
    expectRelativeError(await tf.abs(tf.complex(a, b)).data(), pairs, Math.hypot, () => 1e-6);
  });

  it('gives small whole powers exactly', async () => {
    assertValues(await tf.pow([10, -3, 2, 7], [5, 7, 24, 1]).data(), [1e5, -2187, 2 ** 24, 7]);
    await expectSameAsCpu(() => [2, 3].map(exponent => tf.pow(SPECIALS, exponent)), 1e-6);
  });

  it('treats NaN, infinities and halves as the cpu backend does', () => expectSameAsCpu(() => {
    const x = tf.tensor1d([...SPECIALS, 8388609, 0.49999997, -1.9, 2 ** 31, -(2 ** 31), 2 ** 40 + 2 ** 20]);
    const names = ['abs', 'neg', 'ceil', 'floor', 'round', 'sign', 'step', 'relu', 'relu6', 'isNaN', 'isInf', 'isFinite'];
    return [...names.map(name => tf[name](x)), tf.clipByValue(x, -1, Infinity), tf.leakyRelu(x, 0.25), x.cast('int32'), x.cast('bool')];
  }, 0));

  it('gives an empty result where any operand of `where` is empty and the others broadcast to it', () => {
    for (const [empty, full] of [[[0, 1, 7], [1, 7]], [[3, 0], [3, 1]], [[3, 0], [1]], [[0], [1]], [[0], []]]) {
      for (const isEmpty of ['100', '010', '001', '110', '101', '011']) {
        const [condition, a, b] = [...isEmpty].map((bit, i) => tf.ones(bit === '1' ? empty : full, i === 0 ? 'bool' : 'float32'));
        expect(tf.where(condition, a, b).shape).withContext(`[${empty}] as ${isEmpty}`).toEqual(empty);
      }
    }
  });

  it('keeps NaN where both operands are one tensor, or one is a mask', () => expectSameAsCpu(() =>
    [[NaN, Infinity, -Infinity, 0, 3], [NaN, Infinity, 0, 3]].map(values => tf.tensor1d(values))
        .flatMap(x => [x.sub(x), x.div(x), x.squaredDifference(x), x.mul(x.less(1).cast('float32'))])));

  it('cancels no terms across fused ops', () => expectSameAsCpu(() => {
    const x = tf.tensor1d([NaN, Infinity, -Infinity, 0, 3, 2 ** 26]);
    return [x.add(-2).sub(x), x.add(x.neg()), x.mul(3).add(x.mul(-2)), x.add(x.add(1).sub(x)).sub(x)];
  }));

  it('compares and divides NaN, infinities and zeros as the cpu backend does', () => expectSameAsCpu(() => {
    const [a, b] = pairsOf(SPECIALS, 'float32');
    return [...COMPARISONS, 'minimum', 'maximum', 'div', 'divNoNan'].map(name => tf[name](a, b));
  }, 1e-6));

  it('floors quotients of floats exactly', async () => {
    const values = [NaN, ...signed([0, Infinity, 0.1, 0.25, 1, 3, 5.5, 6, 41, 82, 1e3, 16777216, 3e9])];
    await expectSameAsCpu(() => ['floorDiv', 'mod'].map(name => tf[name](...pairsOf(values, 'float32').slice(0, 2))), 0);
    assertValues(await tf.mod([1e30, 3e38], [7, 1e-30]).data(), [Math.fround(1e30) % 7, Math.fround(3e38) % Math.fround(1e-30)]);
  });

  it('keeps int32 exact over its whole range', async () => {
    await expectSameAsCpu(() => {
      const [a, b] = pairsOf(INTS, 'int32');
      const names = [...COMPARISONS, 'add', 'sub', 'minimum', 'maximum', 'floorDiv', 'mod', 'bitwiseAnd'];
      const others = [a.neg(), a.sign(), a.clipByValue(-16777217, 1e10), a.where(a.less(b), b), tf.addN([a, b])];
      return [...names.map(name => tf[name](a, b)), ...others];
    });
    const [a, b, pairs] = pairsOf(INTS, 'int32');
    // The cpu backend works in doubles, and loses the low bits of these.
    assertValues(await tf.mul(a, b).data(), pairs.map(([x, y]) => Math.imul(x, y)));
    assertValues(await tf.abs(a).data(), pairs.map(([x]) => Math.abs(x) | 0));
    const power = tf.pow(tf.tensor1d([3, -3, 7, 2, -1, 0, 0], 'int32'), tf.tensor1d([19, 19, 40, -1, -3, 0, -1], 'int32'));
    assertValues(await power.data(), [3 ** 19, -(3 ** 19), Number(BigInt.asIntN(32, 7n ** 40n)), 0, -1, 1, 0]);
  });

  it('rounds exp of an int32 correctly', async () => {
    const exponents = [-200, -87, -1, 0, 10, 88, 89, 2 ** 31 - 1];
    assertValues(await tf.exp(tf.tensor1d(exponents, 'int32')).data(), Float32Array.from(exponents, Math.exp));
  });

  it('spaces long sequences without drift', async () => {
    const indices = count => Array.from({length: count}, (_, i) => [i]);
    assertValues(await tf.range(16777216, 16778240, 1, 'int32').data(), indices(1024).map(([i]) => 16777216 + i));
    expectRelativeError(await tf.range(-1000.05, 1000, 0.1).data(), indices(20001), i => -1000.05 + i * 0.1, () => 3e-7);
    const spaced = await tf.linspace(-1, 0.7, 5001).data();
    expectRelativeError(spaced, indices(5001), i => -1 + i * 1.7 / 5000, () => 3e-7);
    assertValues([spaced[0], spaced[5000]], Float32Array.of(-1, 0.7));
    expect(() => tf.range(0, Infinity)).toThrowError(/cannot count/);
  });

  it('runs a tanh GELU as one dispatch', async () => {
    const x = tf.tensor(randomValues(4096));
    const gelu = () => x.mul(0.5).mul(x.add(x.pow(3).mul(0.044715)).mul(0.79788456).tanh().add(1));
    expect((await countWork(() => tf.tidy(gelu))).dispatches).toBe(1);
  });
});

describeOnBothDevices('elementwise ops', () => {
  /** A shape, and another that broadcasts to it. */
  const shapePairs = fc.tuple(shapes({maxRank: 8, minSide: 0}), fc.nat(255), fc.nat(2)).map(
      ([shape, mask, dropped]) => [shape, shape.map((side, axis) => mask >> axis & 1 ? 1 : side).slice(dropped)]);

  it('broadcast as the cpu backend does', () => {
    const names = fc.constantFrom(...COMPARISONS, 'add', 'sub', 'mul', 'minimum', 'maximum', 'mod', 'floorDiv', 'squaredDifference');
    return forAll(fc.tuple(names, shapePairs, dtypes, fc.constantFrom('float32', 'int32')), ([name, [large, small], first, second]) =>
      expectSameAsCpu(() => tf[name](random(small, 1, first), random(large, 2, second))));
  });

  it('select and combine bools as the cpu backend does', () => forAll(fc.tuple(shapePairs, dtypes), ([[large, small], dtype]) =>
    expectSameAsCpu(() => {
      const [p, q] = [random(large, 1, 'bool'), random(small, 2, 'bool')];
      return [p.logicalXor(q), p.logicalNot(), tf.where(p, random(large, 3, dtype), random(large, 4, dtype))];
    }), 5));

  it('give the dtypes of the cpu backend for int32', () => expectSameAsCpu(() => {
    const x = random([40], 1, 'int32');
    return [x.reciprocal(), x.atan(), x.step(-2), x.round(), x.isNaN(), x.leakyRelu(0.5), x.clipByValue(-2.5, 3.5)];
  }));

  it('do complex arithmetic as the cpu backend does', () => forAll(shapePairs, ([large, small]) => expectSameAsCpu(() => {
    // The cpu backend broadcasts complex tensors wrongly, so it gets them whole.
    const part = seed => tf.getBackend() === 'cpu' ? random(small, seed).broadcastTo(large) : random(small, seed);
    const [a, b, real] = [tf.complex(random(large, 0), random(large, 1)), tf.complex(part(2), part(3)), part(4)];
    return [a.add(b), b.sub(a), a.mul(b), a.mul(real), a.abs(), tf.imag(a), random(large).cast('complex64'), a.cast('bool')];
  }), 4));

  it('negate and sum complex tensors', async () => {
    const z = tf.complex([1, -2], [3, 4]);
    assertValues(await tf.neg(z).data(), [-1, -3, 2, -4]);
    assertValues(await tf.addN([z, z, z]).data(), [3, 9, -6, 12]);
  });

  const smallShapes = shapes({maxRank: 2, minSide: 0, maxSize: 50});
  it('make one-hot and diagonal tensors', () => forAll(fc.tuple(smallShapes, dtypes), async ([shape, dtype]) => {
    await expectSameAsCpu(() => tf.oneHot(randomIndices(shape, 9).sub(tf.scalar(1, 'int32')), 7, 1, 0, dtype));
    const [{values, shape: diagonalShape}] = await resultsOn(BACKEND, () => tf.diag(random(shape, 1, dtype)));
    const source = randomValues(tf.util.sizeFromShape(shape), 1, dtype);
    expect(diagonalShape).toEqual([...shape, ...shape]);
    assertValues(values, Array.from(source).flatMap((value, row) => Array.from(source, (_, column) => row === column ? value : 0)));
  }, 4));
});
