/** WGSL lets an infinity or NaN become any value. Here they do, and finite data must not notice. */
import * as tf from '@tensorflow/tfjs-core';
import {nanMax, nanMean, nanMin, nanProd, reduce, std} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu, expectSameAsCpu} from '../support/backends.js';
import {random} from '../support/inputs.js';

const POISON = '9.0';

/** Gives the poison for every infinity or NaN that is made by its bits, or that enters or leaves one of these functions. */
function poisoned(code) {
  return `${code
      .replace(/(fn (?:nan|infinity|negativeInfinity)\(\) -> f32) \{[^}]*\}/g, `$1 { return ${POISON}; }`)
      .replace(/\b(exp2?)\(/g, 'fast_$1(')
      .replace(/^fn m(ax|in)OrNan.*/gm, line => line.replace(/(max|min)\(a, b\)/, '$1(fast(a), fast(b))'))
      .replace('1 / result', 'fast(1 / fast(result))')
      .replace(/(fn clipToBounds[^]*?)max\(a, low\)([^]*?)min\(raised, high\)/, '$1max(a, fast(low))$2min(raised, fast(high))')}
fn fast(a: f32) -> f32 { return select(a, ${POISON}, (bitcast<u32>(a) & 0x7f800000u) == 0x7f800000u); }
fn fast_exp(a: f32) -> f32 { return fast(exp(fast(a))); }
fn fast_exp2(a: f32) -> f32 { return fast(exp2(fast(a))); }`;
}

/** On both sides of the poison, whichever sign it gets. */
const farFromZero = shape => [-100, 100].map(offset => tf.add(random(shape, 1), offset));
const MAGNITUDES = [0, 1e-30, 0.1, 0.5, 1, 2, 40, 87, 88.5, 90, 200, 1e10, 1e20, 3e38];
const NUMBERS = MAGNITUDES.flatMap(each => each === 0 ? [0] : [each, -each]);

/** Compares where the true result is a finite float32. */
async function expectFiniteResults(result, wanted) {
  const isFinite = (_, i) => Number.isFinite(Math.fround(wanted[i]));
  assertValues((await result.data()).filter(isFinite), wanted.filter(isFinite), 1e-4);
}

describeOnGpu('where infinities and NaN become another value', {WEBGPU_CPU_FORWARD: false}, () => {
  beforeAll(() => {
    const {device} = tf.backend();
    const {createShaderModule} = device;
    spyOn(device, 'createShaderModule').and.callFake(({code, ...rest}) => createShaderModule.call(device, {...rest, code: poisoned(code)}));
  });

  it('the poison reaches a result that is infinite', async () => {
    assertValues(await tf.exp(tf.tensor1d([100])).data(), [Number(POISON)]);
  });

  for (const [shape, axis] of [[[5, 7], 1], [[3, 300], 1], [[301, 8], 0], [[40001], 0]]) {
    it(`max and min of [${shape}] are right`, () =>
      expectSameAsCpu(() => farFromZero(shape).flatMap(x => [tf.max(x, axis), tf.min(x, axis), tf.argMax(x, axis)])));
  }

  it('softmax, top k and scans are right', () => expectSameAsCpu(() => {
    const x = tf.add(random([3, 50], 1), -200);
    return [tf.softmax(x), tf.softmax(tf.tensor2d([[3e38, -3e38, 0]])), tf.topk(x, 3).values, tf.cumsum(x, 1)];
  }));

  for (const channels of [3, 4]) {
    it(`pools and dilation of ${channels} channels are right`, () => expectSameAsCpu(() => {
      const x = tf.add(random([1, 5, 5, channels], 1), -100);
      return [
        tf.maxPool(x, 3, 2, 'same'), tf.maxPool(x, 5, 1, 'valid'), tf.avgPool(x, 2, 1, 'same'),
        tf.dilation2d(x, random([2, 2, channels], 2), 1, 'same'), tf.grad(input => tf.maxPool(input, 2, 1, 'same'))(x),
      ];
    }));
  }

  it('a product survives partial products that overflow', async () => {
    const cases = [[tf.range(0, 100), 0], [tf.range(0, 40001), 0], [tf.tensor1d([2 ** 100, 2 ** 100, -(2 ** -100), 2 ** -99]), -2]];
    for (const [x, wanted] of cases) assertValues(await tf.stack([tf.prod(x), nanProd(x)]).data(), [wanted, wanted]);
  });

  it('statistics, and a reduction with an infinite identity, are right', async () => {
    const x = tf.tensor2d([[-50, -52, -54], [50, 52, 54]]);
    const bounds = reduce(x, {identity: [Infinity, -Infinity], combine: 'vec2(min(a.x, b.x), max(a.y, b.y))', axis: 1});
    assertValues(await bounds.data(), [-54, -50, 50, 54]);
    assertValues(await reduce(tf.range(-900, -99), {identity: -Infinity, combine: 'max(a, b)'}).data(), [-100]);
    const statistics = tf.concat([nanMin, nanMax, nanMean, std].map(statistic => statistic(x, 1)));
    assertValues(await statistics.data(), [-54, 50, -50, 54, -52, 52, Math.sqrt(8 / 3), Math.sqrt(8 / 3)], 1e-5);
  });

  const UNARY = {
    acosh: Math.acosh, asinh: Math.asinh, atan: Math.atan, atanh: Math.atanh, cosh: Math.cosh, exp: Math.exp, expm1: Math.expm1,
    log: Math.log, log1p: Math.log1p, sinh: Math.sinh, tanh: Math.tanh,
    elu: x => x < 0 ? Math.expm1(x) : x,
    selu: x => x < 0 ? 1.7580993 * Math.expm1(x) : 1.050701 * x,
    sigmoid: x => 1 / (1 + Math.exp(-x)),
    softplus: x => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  };
  for (const [name, exact] of Object.entries(UNARY)) {
    it(`${name} is right`, () => expectFiniteResults(tf[name](tf.tensor1d(NUMBERS)), NUMBERS.map(exact)));
  }

  for (const name of ['pow', 'atan2']) {
    it(`${name} is right`, () => {
      const numbers = [...NUMBERS, 3, -3, ...name === 'atan2' ? [] : [2.5]];
      const pairs = numbers.flatMap(a => numbers.map(b => [Math.fround(a), Math.fround(b)]));
      return expectFiniteResults(tf[name](pairs.map(([a]) => a), pairs.map(([, b]) => b)), pairs.map(pair => Math[name](...pair)));
    });
  }

  it('an elementwise maximum or minimum with infinite padding is right', () => expectSameAsCpu(() => {
    const x = tf.tensor1d(NUMBERS);
    return [tf.maximum(tf.pad(x, [[1, 0]], -Infinity), tf.pad(x, [[0, 1]], -Infinity)), tf.minimum(x, Infinity)];
  }));

  it('a clip with one bound is right', () => expectSameAsCpu(() =>
    [tf.clipByValue(tf.tensor1d(NUMBERS), 0, Infinity), tf.clipByValue(tf.tensor1d(NUMBERS), -Infinity, 0)]));
});
