import * as tf from '@tensorflow/tfjs-core';
import {capture, dropout, listDispatches, randomNormal, randomUniform, truncatedNormal} from 'tfjs-backend-webgpu-custom';
import {assertValues, countWork, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';

const COUNT = 40000;
/** Five standard errors of a mean of COUNT numbers with variance 1. */
const NOISE = 5 / Math.sqrt(COUNT);
const DRAWS = {
  randomUniform: (shape, seed) => randomUniform(shape, 0, 1, 'float32', seed),
  randomNormal: (shape, seed) => randomNormal(shape, 0, 1, 'float32', seed),
  truncatedNormal: (shape, seed) => truncatedNormal(shape, 0, 1, 'float32', seed),
  dropout: (shape, seed) => dropout(tf.ones(shape), 0.5, undefined, seed),
};

const meanOf = (values, f = x => x) => values.reduce((sum, x, i) => sum + f(x, i), 0) / values.length;

function correlation(a, b) {
  const [meanA, meanB] = [meanOf(a), meanOf(b)];
  return meanOf(a, (x, i) => (x - meanA) * (b[i] - meanB)) / Math.sqrt(meanOf(a, x => (x - meanA) ** 2) * meanOf(b, x => (x - meanB) ** 2));
}

function expectIndependent(a, b) {
  expect(Math.abs(correlation(a, b))).toBeLessThan(NOISE);
}

describeOnGpu('random numbers', {}, () => {
  it('spreads between bounds that are further apart than the largest float', async () => {
    const [wide, narrow] = [randomUniform([64], -2e38, 3e38, 'float32', 1), randomUniform([64], -2, 3, 'float32', 1)];
    assertValues(Array.from(await wide.data(), value => value / 1e38), await narrow.data(), 1e-5);
  });

  it('gives the known answers of Threefry-2x32-20 from Random123', async () => {
    const cases = [
      [[0, 0, 0, 0], [0x6b200159, 0x99ba4efe]],
      [[-1, -1, -1, -1], [0x1cb996fc, 0xbb002be7]],
      [[0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xc4923a9c, 0x483df7a0]],
    ];
    for (const [words, wanted] of cases) {
      const [a, b, c, d] = words.map(word => `${word >>> 0}u`);
      const program = {
        variableNames: [], outputShape: [2], shaderKey: `threefry${words}`, workgroupSize: [2, 1, 1], dispatchLayout: {x: [0]},
        dispatch: [1, 1, 1],
        getUserCode: () => `fn main(index: i32) { result[index] = bitcast<i32>(threefry(vec2(${a}, ${b}), vec2(${c}, ${d}))[index]); }`,
      };
      const result = tf.engine().makeTensorFromTensorInfo(tf.backend().runWebGPUProgram(program, [], 'int32'));
      expect([...await result.data()].map(word => word >>> 0)).toEqual(wanted);
    }
    assertValues(await DRAWS.randomUniform([2], 0).data(), [0x6b2001 / 2 ** 24, 0x99ba4e / 2 ** 24]);
  });

  it('draws uniform floats and integers', async () => {
    const values = await randomUniform([COUNT], -2, 4).data();
    assertValues([meanOf(values, x => (x - 1) / 3), meanOf(values, x => (x - 1) ** 2 / 3 - 1)], [0, 0], NOISE);
    expect(values.every(x => x >= -2 && x <= 4)).toBeTrue();
    for (const [low, high] of [[2, 6], [-3, 2], [0.5, 3.5]]) {
      const got = await randomUniform([COUNT], low, high, 'int32').data();
      const wanted = tf.randomUniform([COUNT], low, high, 'int32').dataSync();
      expect(new Set(got)).toEqual(new Set(wanted));
      for (const each of new Set(got)) assertValues([meanOf(got, x => x === each)], [meanOf(wanted, x => x === each)], NOISE);
    }
    const large = await randomUniform([COUNT], 0, 2 ** 31 - 1, 'int32').data();
    assertValues([meanOf(large, x => x % 2), meanOf(large) / 2 ** 31], [0.5, 0.5], NOISE);
  });

  it('draws normal numbers, out to the tails', async () => {
    const values = (await randomNormal([10 * COUNT], 3, 2).data()).map(x => (x - 3) / 2);
    assertValues([1, 2, 3, 4].map(power => meanOf(values, x => x ** power)), [0, 1, 0, 3], 0.035);
    // The same words make both, so the normal distribution function must lead from one to the other.
    const normal = DRAWS.randomNormal([10 * COUNT], 1);
    const ranks = DRAWS.randomUniform([10 * COUNT], 1).add(0.5).mod(1);
    expect(await normal.mul(Math.SQRT1_2).erf().add(1).div(2).sub(ranks).abs().max().array()).toBeLessThan(1e-6);
    expect(await normal.abs().max().array()).toBeGreaterThan(4);
    const whole = await randomNormal([COUNT], -5, 1, 'int32').data();
    assertValues([meanOf(whole, x => x + 5), meanOf(whole, x => x === -5)], [0, 0.3829], NOISE);
  });

  it('truncates at two deviations', async () => {
    const values = (await truncatedNormal([COUNT], 1, 0.5).data()).map(x => (x - 1) * 2);
    assertValues([meanOf(values), meanOf(values, x => x * x) - 0.7737], [0, 0], NOISE);
    expect(values.every(x => Math.abs(x) <= 2) && values.some(x => x > 1.98) && values.some(x => x < -1.98)).toBeTrue();
  });

  for (const [name, draw] of Object.entries(DRAWS)) {
    it(`${name} is independent between elements, calls, seeds and replays`, async () => {
      const step = capture(() => [draw([COUNT]), draw([COUNT]), draw([COUNT], 5)]);
      const tensors = [...step(), ...step(), draw([COUNT]), draw([COUNT]), draw([COUNT], 5), draw([COUNT], 6), draw([COUNT], 5.5)];
      const [a, b, seeded, c, d, seededAgain, e, f, five, ...others] = await Promise.all(tensors.map(tensor => tensor.data()));
      assertValues(seeded, five, 1e-6);
      assertValues(seededAgain, seeded);
      const all = [a, b, c, d, e, f, five, ...others];
      all.forEach((one, i) => all.slice(0, i).forEach(other => expectIndependent(one, other)));
      for (const lag of [1, 2, 3, 4, 128]) expectIndependent(a.subarray(lag), a.subarray(0, -lag));
    });
  }

  it('repeats a seed whatever is fused', async () => {
    const uses = [
      x => x.transpose(), x => x.slice([1, 3], [5, 7]), x => x.reverse(1), x => x.max(0), x => x.sub(x.max(1, true)), x => x.tile([2, 3]),
      x => x.pad([[1, 2], [3, 0]]), x => tf.concat([x, x], 1), x => x.gather([3, 1], 1), x => x.cumsum(1),
      x => tf.ones([x.shape[0], 5]).matMul(tf.ones([5, x.shape[1]])).mul(x), x => x.mul(tf.ones([2, 1, 1])),
      x => tf.ones([...x.shape, 6]).sum(2).mul(x),
    ];
    for (const shape of [[7, 13], [8, 16]]) {
      const values = await DRAWS.randomUniform(shape, 'a seed').data();
      const got = await Promise.all(uses.map(use => use(DRAWS.randomUniform(shape, 'a seed')).data()));
      const wanted = await resultsOn('cpu', () => uses.map(use => use(tf.tensor(values, shape))));
      got.forEach((each, i) => assertValues(each, wanted[i].values, 1e-6, String(uses[i])));
      expect(await DRAWS.randomUniform(shape, 'a seee').data()).not.toEqual(values);
    }
  });

  it('repeats a seed inside an attention and a separable convolution', async () => {
    const [q, k, v, image, filter, mix] =
        [[2, 64, 16], [2, 64, 16], [2, 64, 16], [1, 8, 8, 8], [3, 3, 8, 1], [1, 1, 8, 8]].map((shape, i) => random(shape, i));
    const scores = () => q.matMul(k, false, true);
    const uses = [
      [[2, 64, 64], noise => scores().add(noise).softmax().matMul(v)], [[64], noise => scores().mul(noise).softmax().matMul(v)],
      [[2, 64, 64], noise => scores().softmax().mul(noise).matMul(v)], [[2, 64, 16], noise => scores().softmax().matMul(v).add(noise)],
      [[1, 8, 8, 8], noise => image.depthwiseConv2d(filter, 1, 'same').mul(noise).conv2d(mix, 1, 'same')],
    ];
    for (const [shape, use] of uses) {
      const stored = tf.tensor(await DRAWS.randomNormal(shape, 2).data(), shape);
      assertValues(await capture(() => use(DRAWS.randomNormal(shape, 2)))().data(), await use(stored).data(), 1e-4, String(use));
    }
  });

  it('fuses, and uploads nothing', async () => {
    const x = tf.range(0, COUNT);
    const noisy = () => dropout(x.add(randomNormal([COUNT])), 0.1).relu();
    expect((await listDispatches(noisy)).map(({ops}) => ops.join('+'))).toEqual(['RandomNormal+Add+Dropout+Relu']);
    const upload = spyOn(tf.backend().graph.runtime, 'upload').and.callThrough();
    expect((await countWork(() => tf.tidy(noisy))).dispatches).toBe(1);
    expect(upload).not.toHaveBeenCalled();
  });

  it('drops at the rate, scales the rest, and keeps a NaN', async () => {
    for (const rate of [1e-12, 0.1, 0.75]) {
      const values = await dropout(tf.fill([COUNT], 3), rate).data();
      assertValues([meanOf(values, x => x === 0)], [rate], NOISE / 2);
      assertValues(values, values.map(x => x === 0 ? 0 : 3 / (1 - rate)), 1e-6);
    }
    expect((await dropout(tf.fill([99], NaN), 0.5).data()).every(Number.isNaN)).toBeTrue();
  });

  it('shares the mask as the noise shape says', async () => {
    const rows = await dropout(tf.ones([200, 3]), 0.5, [null, 1]).array();
    expect(new Set(rows.map(String))).toEqual(new Set(['0,0,0', '2,2,2']));
    expect(new Set((await dropout(tf.ones([3, 200]), 0.5, [200]).array()).map(String)).size).toBe(1);
  });

  it('gives the gradient the same mask, in each replay too', async () => {
    for (const noiseShape of [undefined, [1, 50], [2, 3, 50]]) {
      const both = x => {
        let y;
        const slope = tf.grad(input => y = tf.keep(dropout(input, 0.5, noiseShape)))(x);
        const sums = y.reshape([-1, 3, 50]).sum(0);
        y.dispose();
        return [sums, slope];
      };
      const replay = capture(both);
      for (const step of [both, replay, replay]) {
        const [values, slopes] = await Promise.all(step(tf.ones([3, 50])).map(tensor => tensor.data()));
        assertValues(slopes, values);
        expect(new Set(values).size).toBeGreaterThan(1);
      }
    }
    const curvature = tf.grad(tf.grad(x => dropout(x, 0.5, undefined, 3).square()))(tf.ones([50]));
    assertValues(await curvature.data(), await DRAWS.dropout([50], 3).mul(4).data());
  });

  it('takes and refuses what TF.js does', async () => {
    const ours = {dropout, randomNormal, randomUniform, truncatedNormal};
    const outcome = (ops, call) => {
      try {
        const {shape, dtype} = call(ops);
        return {shape, dtype};
      } catch (error) {
        return error.message;
      }
    };
    const x = tf.ones([2, 3]);
    for (const call of [
      ops => ops.dropout(x, 0), ops => ops.dropout(x, 1), ops => ops.dropout(x, -0.1), ops => ops.dropout(x, NaN),
      ops => ops.dropout(x.cast('int32'), 0.5), ops => ops.dropout({}, 0.5), ops => ops.dropout([[1, 2]], 0.5), ops => ops.dropout(4, 0.5),
      ops => ops.dropout(x, 0.5, [2, 2]), ops => ops.dropout(x, 0.5, [-1, 3]), ops => ops.dropout(tf.ones([0, 3]), 0.5),
      ops => ops.randomUniform([]), ops => ops.randomUniform([0, 2]), ops => ops.randomUniform([1.5]),
      ops => ops.randomUniform([3], 0, 2, 'bool'), ops => ops.randomNormal([3], 0, 1, 'bool'), ops => ops.truncatedNormal([-1]),
      ops => ops.truncatedNormal([2], 0, 1, 'int32'),
    ]) expect(outcome(ours, call)).withContext(String(call)).toEqual(outcome(tf, call));
    await expectSameAsCpu(() => dropout(tf.range(0, 9), 0));
    const {numTensors} = tf.memory();
    tf.dispose([dropout(x, 0.5), dropout([1, 2], 0.5), randomNormal([3])]);
    expect(tf.memory().numTensors).toBe(numTensors);
  });

  it('is TF.js\'s own on other backends', async () => {
    const drawWith = ops => resultsOn('cpu', () => [
      ops.randomUniform([5], 1, 2, 'float32', 7), ops.randomNormal([5], 1, 2, 'float32', 7), ops.truncatedNormal([5], 1, 2, 'float32', 7),
      ops.dropout(tf.ones([9]), 0.5, [9], 7),
    ]);
    expect(await drawWith({dropout, randomNormal, randomUniform, truncatedNormal})).toEqual(await drawWith(tf));
  });

  it('samples anew in each replay of tf.multinomial, unless it has a seed', async () => {
    const logits = tf.zeros([10]);
    const step = capture(x => [tf.multinomial(x, COUNT), tf.multinomial(x, COUNT), tf.multinomial(x, COUNT, 4)]);
    const [a, b, seeded, c, , seededAgain] = await Promise.all([...step(logits), ...step(logits)].map(tensor => tensor.data()));
    expectIndependent(a, b);
    expectIndependent(a, c);
    assertValues(seededAgain, seeded);
    assertValues(seeded, await tf.multinomial(logits, COUNT, 4).data());
  });

  it('names the replacement where capture refuses a draw in JavaScript', () => {
    for (const fn of [x => tf.dropout(x, 0.5), x => x.add(tf.randomNormal([2])), x => tf.multinomial(x, 1, Math.random())]) {
      expect(() => capture(fn)(tf.ones([2]))).toThrowError(/Import dropout, randomUniform, randomNormal or truncatedNormal from/);
    }
  });
});
