/** What only large convolutions get: Winograd's method, and a gate in their loads. The device is said to be small, so that these are. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {assertSameResults, BACKEND, describeOnGpu, expectSameAsCpu, resultsOn} from '../support/backends.js';
import {compilesEnded} from '../support/compiles.js';
import {forAll, random} from '../support/inputs.js';
import {keysTunedFor} from '../support/tunable.js';

let structures = 0;
/** The same results from a structure of its own, since one that has had other sizes gets the variants for any size. */
function anew(build) {
  const count = structures++ % 12;
  return () => Array(count).fill().reduce(y => y.neg().neg(), build());
}

const shadersOf = async build => (await listDispatches(() => tf.tidy(build))).map(({wgsl}) => wgsl);
const usesWinograd = async build => (await shadersOf(build)).some(wgsl => wgsl.includes('factorAt'));

function describeOnSmallGpu(name, specs) {
  describeOnGpu(name, {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
    let before;
    beforeAll(() => {
      const {profile} = tf.backend().graph;
      before = {profile, threadsToFill: profile.threadsToFill};
      profile.threadsToFill = 1024;
    });
    afterAll(() => before.profile.threadsToFill = before.threadsToFill);
    specs();
  });
}

describeOnSmallGpu('a large 3x3 convolution', () => {
  const filterOf = (from, to) => random([3, 3, from, to], 1).div(24);

  it('is within 1e-5 of the largest output, with any padding and ragged edges', () => forAll(fc.record({
    size: fc.constantFrom([2, 33, 30], [3, 27, 29], [1, 47, 46]), from: fc.constantFrom(64, 68), to: fc.constantFrom(64, 76),
    pad: fc.constantFrom('same', 'same', [[0, 0], [2, 0], [0, 3], [0, 0]]), activation: fc.constantFrom('relu', 'linear'),
  }), async ({size, from, to, pad, activation}) => {
    const build = anew(() =>
      tf.fused.conv2d({x: random([...size, from]), filter: filterOf(from, to), strides: 1, pad, bias: random([to], 2), activation}));
    expect(await usesWinograd(build)).toBeTrue();
    const [[got], [wanted]] = [await resultsOn(BACKEND, build), await resultsOn('cpu', build)];
    const largestOf = values => values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
    expect(got.shape).toEqual(wanted.shape);
    expect(largestOf(got.values.map((value, i) => value - wanted.values[i]))).toBeLessThan(1e-5 * largestOf(wanted.values));
  }, 3));

  it('keeps a NaN or an infinity to the outputs that see it', async () => {
    const build = anew(() => {
      const x = random([1, 50, 50, 64]).bufferSync();
      x.set(NaN, 0, 9, 9, 3);
      x.set(Infinity, 0, 30, 49, 60);
      return tf.conv2d(x.toTensor(), filterOf(64, 64).abs().add(0.01), 1, 'valid');
    });
    expect(await usesWinograd(build)).toBeTrue();
    assertSameResults(await resultsOn(BACKEND, build), await resultsOn('cpu', build), 1e-3);
  });

  it('has its 36 products tuned by a warm-up', async () => {
    const build = () => tf.conv2d(random([1, 48, 48, 64]), filterOf(64, 64), 1, 'same');
    expect(await keysTunedFor(build)).toEqual([jasmine.stringMatching(/^gemm \D*36x144x64x64/)]);
  });

  it('is timed without the method where its sizes change', async () => {
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    // The first call at a new size may run a stand-in, which is not tuned.
    for (const side of [4, 48, 48]) {
      await tf.conv2d(random([1, side, side, 64]), filterOf(64, 64), 1, 'same').abs().data();
      await compilesEnded();
    }
    const [{tunable, planWith}] = run.calls.mostRecent().args[0].tunedOps;
    expect(tunable.key()).toContain('2304x64x576');
    expect(planWith(tunable.candidates()[0]).steps.some(({code}) => code.includes('factorAt'))).toBeFalse();
  });
});

describeOnSmallGpu('a gate on channels', () => {
  const gated = (outputs, taps) => anew(() =>
    tf.conv2d(random([4, 24, 24, 48]).mul(random([4, 1, 1, 48], 1)), random([taps, taps, 48, outputs], 2), 1, 'same'));

  it('goes into the loads of a large 1x1 convolution with few outputs', async () => {
    expect((await shadersOf(gated(24, 1))).length).toBe(1);
    await expectSameAsCpu(gated(24, 1));
  });

  it('is computed first where it would be computed often', async () => {
    expect((await shadersOf(gated(24, 3))).length).toBe(2);
    expect((await shadersOf(gated(512, 1))).length).toBe(2);
  });
});
