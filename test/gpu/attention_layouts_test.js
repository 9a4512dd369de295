/** Attention that steps through a projection's own rows, and stores its heads side by side. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {describeOnBothDevices, expectSameAsCpu} from '../support/backends.js';
import {forAll, random} from '../support/inputs.js';
import {withProfile} from '../support/matrices.js';

const attend = (q, k, v) => tf.matMul(tf.softmax(tf.matMul(q, k, false, true)), v);
const joinHeads = x => x.transpose([0, 2, 1, 3]);

/** Each gives Q, K and V as [batch, heads, tokens, size], from one value of the shape [batch, tokens, 3 * heads * size]. */
const SPLITS = {
  'by columns': (x, heads, size) => tf.split(x, 3, 2).map(part => joinHeads(part.reshape([x.shape[0], -1, heads, size]))),
  'after one transpose': (x, heads, size) => tf.unstack(x.reshape([x.shape[0], -1, 3, heads, size]).transpose([2, 0, 3, 1, 4])),
  'within each head': (x, heads, size) => tf.split(joinHeads(x.reshape([x.shape[0], -1, heads, 3 * size])), 3, 3),
  'with tokens first': (x, heads, size) =>
    tf.split(x.reshape([-1, x.shape[0], 3 * heads, size]), 3, 2).map(part => part.transpose([1, 2, 0, 3])),
};

function layer({split, batch, tokens, heads, size, isScaled}) {
  const parts = SPLITS[split](random([batch, tokens, 3 * heads * size], 1), heads, size);
  return joinHeads(attend(...parts.map((part, i) => isScaled ? part.mul([0.5, -0.25, 3][i]) : part))).add(1);
}

/** A view of x that keeps its rank. */
const viewOf = fc.oneof(
    fc.record({axis: fc.nat(3), start: fc.nat(2), cut: fc.nat(2)}).map(({axis, start, cut}) => x =>
      x.shape[axis] <= start + cut ? x : tf.split(x, [start, x.shape[axis] - start - cut, cut], axis)[1]),
    fc.nat(3).map(axis => x => x.reverse(axis)),
    fc.nat(2).map(axis => x => tf.tile(x, [0, 1, 2, 3].map(each => each === axis ? 2 : 1))),
    fc.nat(2).map(axis => x => x.pad([0, 1, 2, 3].map(each => each === axis ? [1, 0] : [0, 0]))),
    fc.constantFrom([0, 2, 1, 3], [1, 0, 2, 3], [2, 0, 1, 3]).map(order => x => x.transpose(order)),
    fc.constant(x => x.reshape([x.shape[1], x.shape[0], x.shape[2], -1])),
    fc.constant(x => x.reshape([x.shape[0], x.shape[2], x.shape[1], -1])),
    fc.constant(x => x.mul(0.7)));

describeOnBothDevices('attention on heads in place', () => {
  for (const split of Object.keys(SPLITS)) {
    it(`is one dispatch with no view, where a projection is split ${split}`, async () => {
      const build = () => layer({split, batch: 2, tokens: 37, heads: 3, size: 8, isScaled: split !== 'within each head'});
      const dispatches = await listDispatches(build);
      expect(dispatches.map(({wgsl}) => [wgsl.includes('uniforms.joinedHeads'), wgsl.includes('let source =')])).toEqual([[true, false]]);
      await expectSameAsCpu(build, 2e-5);
    });
  }

  it('equals its ops at any size, with few queries and in splits too', () => forAll(fc.record({
    split: fc.constantFrom(...Object.keys(SPLITS)), batch: fc.integer({min: 1, max: 3}), heads: fc.integer({min: 1, max: 4}),
    tokens: fc.oneof(fc.integer({min: 1, max: 9}), fc.integer({min: 10, max: 90}), fc.constant(401)), size: fc.constantFrom(1, 3, 8, 20),
    isScaled: fc.boolean(),
  }), sizes => expectSameAsCpu(() => layer(sizes), 2e-5)));

  it('equals its ops behind any views', () => forAll(fc.array(viewOf, {minLength: 1, maxLength: 4}), views => expectSameAsCpu(() => {
    const [q, k, v] = [1, 2, 3].map(seed => views.reduce((x, view) => view(x), random([4, 6, 12, 6], seed)));
    return joinHeads(attend(q, k, v)).neg();
  }, 2e-5), 40));

  it('shares keys and values among heads, beside queries in place', () => expectSameAsCpu(() => {
    const q = random([20, 3, 8], 1).transpose([1, 0, 2]);
    return attend(q, random([1, 33, 8], 2), random([33, 2, 4], 3).transpose([1, 0, 2]).slice(1)).transpose([1, 0, 2]).neg();
  }, 2e-5));

  it('keeps the order of a result that is also wanted as it is', () => expectSameAsCpu(() => {
    const seen = attend(...SPLITS['by columns'](random([2, 35, 72], 1), 3, 8));
    return [seen.neg(), joinHeads(seen).neg()];
  }, 2e-5));

  it('scales each operand before the product, which would overflow without that', () => expectSameAsCpu(() => {
    const [q, k, v] = SPLITS['by columns'](tf.matMul(random([1, 35, 4], 1), random([1, 4, 48], 2).mul(1e25)), 2, 8);
    return attend(q.mul(1e-25), k.mul(1e-25), v.mul(1e-25));
  }, 2e-5));

  it('reads a source whose size is no multiple of its rows', async () => {
    for (const tokens of [3, 20]) {
      await expectSameAsCpu(() => {
        const x = random([tokens * 16 + 9], 1);
        const [first, second] = [0, 8].map(start => x.slice(start, tokens * 16).reshape([tokens, 2, 8]).transpose([1, 0, 2]));
        return attend(first.mul(0.5), second, second.mul(3));
      }, 2e-5);
    }
  });

  it('reads the heads that an earlier attention has joined', () => expectSameAsCpu(() => {
    const joined = joinHeads(attend(...SPLITS['by columns'](random([2, 20, 48], 1), 2, 8)));
    return joinHeads(attend(joinHeads(joined).mul(0.5), joinHeads(joined), joinHeads(joined))).add(joined);
  }, 2e-5));

  it('leaves its views and its result readable after a read inside tidy', () => expectSameAsCpu(() => {
    const x = tf.matMul(random([2, 20, 4], 1), random([1, 4, 48], 2)).add(0.1);
    const [q, k, v] = SPLITS['by columns'](x, 2, 8);
    const scaled = q.mul(0.5);
    const joined = joinHeads(attend(scaled, k, v));
    x.dispose();
    joined.neg().dataSync();
    return [scaled, k, v, joined];
  }, 2e-5));

  it('spends no planning on the views of a single query', async () => {
    const dispatches = await listDispatches(() => layer({split: 'by columns', batch: 2, tokens: 1, heads: 3, size: 8}));
    expect(dispatches.map(({wgsl}) => [wgsl.includes('fn keysSeenBy'), wgsl.includes('uniforms.rowStep')])).toEqual([[true, false]]);
  });

  it('is tuned with the shader that it runs, where repeated heads keep one view', () => withProfile({threadsToFill: 16}, async () => {
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    await expectSameAsCpu(() => {
      const repeated = seed => joinHeads(random([2, 40, 2, 8], seed)).reshape([4, 1, 320]).tile([1, 3, 1]).reshape([2, 6, 40, 8]);
      return attend(joinHeads(random([2, 40, 6, 8], 1)), repeated(2), repeated(3));
    }, 2e-5);
    const {steps: [step], tunedOps: [{planWith, tunable}]} = run.calls.mostRecent().args[0];
    const [trial] = planWith(tunable.candidates()[0]).steps;
    expect([step, trial].map(({code}) => code.split('let source =').length - 1)).toEqual([2, 2]);
  }));
});
