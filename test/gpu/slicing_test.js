import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {assertSameResults, assertValues, BACKEND, countWork, describeOnGpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {convertEveryProduct} from '../support/mixed_precision.js';
import {itOnPath, PATHS} from '../support/optional_paths.js';
import {expectingGpuErrors} from '../support/run_checks.js';
import {run} from '../support/stock.js';

const BOUND = 4000;
const SLICED = {WEBGPU_CUSTOM_MAX_DISPATCH_WORK: BOUND, WEBGPU_CPU_FORWARD: false};

const image = () => random([2, 19, 17, 12], 1);
const indices = (count, below) => tf.tensor1d(Array.from({length: count}, (_, i) => i * 7 % below), 'int32');
const withGradients = (op, inputs) => {
  const {value, grads} = tf.valueAndGrads(op)(inputs, random(op(...inputs).shape, 9));
  return [value, ...grads];
};

const FAMILIES = {
  'elementwise work with scalars': () => [tf.add(tf.mul(image(), 3), 2), tf.sub(random([3001], 2), 5)],
  'a transpose': () => tf.transpose(random([131, 97], 1)),
  'concat and gather': () => [tf.concat([image(), image()], 2), tf.gather(random([50, 9], 1), indices(300, 50))],
  'a direct product': () => tf.matMul(random([3, 9, 70], 1), random([3, 70, 33], 2)),
  'a tiled product': () => tf.relu(tf.matMul(random([2, 521, 17], 1), random([2, 17, 261], 2))),
  'a convolution': () => withGradients((x, w) => tf.conv2d(x, w, 2, 'same'), [image(), random([3, 3, 12, 8], 2)]),
  'a depthwise convolution': () => withGradients((x, w) => tf.depthwiseConv2d(x, w, 1, 'same'), [image(), random([3, 3, 12, 1], 2)]),
  'pools': () => [tf.maxPool, tf.avgPool].flatMap(pool => withGradients(x => pool(x, 4, 1, 'valid'), [image()])),
  'a resize': () => withGradients(x => tf.image.resizeBilinear(x, [30, 25]), [random([2, 17, 17, 12], 1)]),
  'local response normalization': () => tf.localResponseNormalization(image(), 2),
  'reductions': () => [tf.softmax(random([70, 100], 1)), tf.sum(random([40, 999], 2), 0), tf.argMax(random([50001], 3))],
  'scans': () => [tf.cumsum(random([40, 300], 1), 1), tf.cumsum(random([30, 700], 2), 0)],
  'top k': () => Object.values(tf.topk(random([9, 3000], 1), 5)),
  'a scatter': () => tf.scatterND(tf.reshape(indices(900, 40), [900, 1]), random([900, 5], 1), [40, 5]),
  'an FFT': () => tf.real(tf.spectral.fft(tf.complex(random([100, 64], 1), random([100, 64], 2)))),
};

function program(size, body) {
  const getUserCode = () => `fn main(index: i32) { if (index < uniforms.size) { ${body} } }`;
  return {variableNames: ['x'], outputShape: [size], workgroupSize: [64, 1, 1], dispatch: [4, 5, 3], getUserCode};
}

/** Compares with the cpu backend, and gives the steps that ran. */
async function checkedSteps(build) {
  const runs = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
  assertSameResults(await resultsOn(BACKEND, build), await resultsOn('cpu', build), 1e-3);
  return runs.calls.allArgs().flatMap(([plan]) => plan.steps);
}

describeOnGpu('a dispatch above the bound on work', SLICED, () => {
  for (const [name, build] of Object.entries(FAMILIES)) {
    it(`is right in slices for ${name}`, async () => {
      const steps = await checkedSteps(build);
      expect(steps.some(step => step.slices > 1)).toBeTrue();
      for (const {work, slices, workgroups: [x, y, z]} of steps) expect(work / slices <= 2 * BOUND || x * y * z === 1).toBeTrue();
    });
  }

  it('submits each slice alone, the first time and once it is proven, with the current scalars', async () => {
    const x = tf.range(0, 5000);
    const values = await x.data();
    for (let factor = 2; factor < 8; factor++) {
      const {dispatches, submits} = await countWork(async () => {
        assertValues(await tf.tidy(() => tf.mul(x, factor)).data(), values.map(value => value * factor));
      });
      expect(dispatches).toBeGreaterThanOrEqual(10);
      expect(submits).toBeGreaterThanOrEqual(dispatches);
    }
  });

  it('replays and lists its slices', async () => {
    const negate = capture(x => tf.neg(x));
    for (let seed = 1; seed < 5; seed++) {
      const x = random([5000], seed);
      assertValues(await negate(x).data(), (await x.data()).map(value => -value));
    }
    negate.dispose();
    const listed = await listDispatches(() => tf.neg(random([5000], 1)));
    expect(listed.map(({workgroups}) => workgroups)).toEqual(new Array(10).fill([1, 1, 1]));
  });

  it('shows a custom program its whole grid', async () => {
    const ids = program(3840, 'store(index, f32(numWorkgroups.y * 1000 + workgroupId.z * 100 + workgroupId.y * 10 + workgroupId.x));');
    const wanted = Array.from({length: 3840}, (_, i) => 5000 + Math.floor(i / 1280) * 100 + (i >> 8) % 5 * 10 + (i >> 6) % 4);
    expect((await countWork(async () => assertValues(await run(ids, [tf.zeros([3840])]).data(), wanted))).dispatches).toBeGreaterThan(1);
  });

  it('fails the read when its shader does not compile', () => expectingGpuErrors(async () => {
    await expectAsync(run(program(3840, 'store(index, missing);'), [tf.zeros([3840])]).data()).toBeRejectedWithError(/missing/);
  }));
});

describeOnGpu('a mixed-precision product above the bound on work', {...SLICED, WEBGPU_CUSTOM_MIXED_PRECISION: true}, () => {
  beforeAll(convertEveryProduct);

  itOnPath({...PATHS.f16, marker: /f16/}, 'is right in slices', async () => {
    const build = () => tf.matMul(tf.round(random([150, 40], 1)), tf.round(random([40, 140], 2)));
    const {dispatches} = await countWork(async () => assertSameResults(await resultsOn(BACKEND, build), await resultsOn('cpu', build), 0));
    expect(dispatches).toBeGreaterThan(8);
  });
});

describeOnGpu('tuning a large op', {WEBGPU_CUSTOM_MAX_DISPATCH_WORK: 2 ** 28}, () => {
  it('runs a part of every variant first, and never the whole of one that is hopeless there', async () => {
    const {runtime, profile} = tf.backend().graph;
    const x = random([1, 128, 128, profile.threadsToFill / 128], 1);
    const filter = random([3, 3, x.shape[3], 1], 2);
    // On this clock only dispatches take time, and those of the second and third variants take a hundred times as long.
    let now = 0;
    const variants = new Map();
    const {run: queuePlan} = runtime;
    spyOn(tf.env().platform, 'now').and.callFake(() => now);
    spyOn(runtime, 'run').and.callFake((plan, ...rest) => {
      for (const {code, workgroups: [across, down, deep], slices, threads} of plan.steps) {
        if (!variants.has(code)) variants.set(code, {ms: [1, 2].includes(variants.size) ? 20000 : 200, shares: []});
        const share = across * down * deep * slices * 128 / threads;
        variants.get(code).shares.push(share);
        now += variants.get(code).ms * share;
      }
      // No result is read, so the device is spared the work.
      queuePlan.call(runtime, {...plan, steps: plan.steps.map(step => ({...step, workgroups: [1, 1, 1], slices: 1}))}, ...rest);
    });
    await warmUp(() => tf.depthwiseConv2d(x, filter, 1, 'same'), {tune: true});
    // The first is the default, which the function itself runs.
    expect([...variants.values()].slice(1).map(({shares}) => shares[0] < 1)).toEqual(new Array(8).fill(true));
    expect([...variants.values()].map(({shares}) => shares.includes(1))).toEqual([true, false, false, ...new Array(6).fill(true)]);
  });
});
