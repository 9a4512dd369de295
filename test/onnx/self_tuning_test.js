/** The engine tunes itself between calls. The trials really run, but their times are made up, so that the winner is known. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, exportTuning, importTuning} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {timeTrial} from '../../src/graph/trial';
import {nameOf} from '../../src/tuning/choices';
import {assertValues, countWork} from '../support/backends.js';
import {compilesEnded} from '../support/compiles.js';
import {describeOnFreshBackends} from '../support/fresh_backend.js';
import {data, modelBytes, node} from '../support/onnx_models.js';

const [LAYERS, SIZE] = [12, 48];
const DEFAULT_MS = 100;
const MOST_CALLS = 400;
const groupsOf = ({workgroups, slices}) => tf.util.sizeFromShape(workgroups) * slices;
const nextTask = () => new Promise(resolve => setTimeout(resolve, 2));

/** Each row of the result is that of `x`, turned by one place for each layer. */
const TURN = Float32Array.from({length: SIZE * SIZE}, (_, i) => Number((Math.floor(i / SIZE) + 1) % SIZE === i % SIZE));
const rowsOf = (rows, turns = 0) => Float32Array.from({length: rows * SIZE}, (_, i) => (i % SIZE - turns + SIZE) % SIZE + (i / SIZE | 0));

describeOnFreshBackends('tuning in the background', {}, () => {
  let [runtime, lastPlan, trialMs, hasWaited] = [];
  beforeEach(() => {
    ({runtime} = tf.backend().graph);
    // So that small products count as large.
    runtime.profile.threadsToFill = 64;
    spyOnProperty(runtime, 'hasTimestamps').and.returnValue(true);
    const run = runtime.run.bind(runtime);
    [lastPlan, trialMs, hasWaited] = [null, 0, false];
    spyOn(runtime, 'run').and.callFake((plan, ...rest) => {
      if (plan.tunedOps.length > 0) {
        hasWaited ||= trialMs > 0 && runtime.countUncompiled(plan) > 0;
        lastPlan = plan;
      }
      run(plan, ...rest);
    });
  });
  afterEach(() => tf.env().set('WEBGPU_CUSTOM_TUNING', true));

  /** Makes one candidate twice as fast as all others, and returns it. */
  function favourOne({tunable, planWith}) {
    const candidates = tunable.candidates().slice(0, 3);
    spyOn(tunable, 'candidates').and.returnValue(candidates);
    const steps = candidates.map(config => planWith(config).steps[0]);
    const winner = steps.findIndex(({code}) => code !== steps[0].code);
    const time = runtime.time.bind(runtime);
    spyOn(runtime, 'time').and.callFake(async work => (await time(work)).map(({step}) => {
      const whole = steps.find(({code}) => code === step.code);
      const ms = whole === undefined ? 0 : DEFAULT_MS * groupsOf(step) / groupsOf(whole) / (step.code === steps[winner].code ? 2 : 1);
      trialMs += ms;
      return {step, ms};
    }));
    return candidates[winner];
  }

  async function expectTuning(call, rowsAt) {
    const frame = async i => {
      const y = tf.tidy(() => call(tf.tensor2d(rowsOf(rowsAt(i)), [rowsAt(i), SIZE])));
      assertValues(await y.data(), rowsOf(rowsAt(i), LAYERS));
      y.dispose();
      await nextTask();
    };
    await frame(0);
    const [op] = lastPlan.tunedOps;
    const winner = favourOne(op);
    let calls = 1;
    while (calls < MOST_CALLS && !lastPlan.tunedOps[0].wasImproved) await frame(calls++);
    expect(lastPlan.tunedOps[0].wasImproved).toBeTrue();
    expect(hasWaited).toBeFalse();
    expect(trialMs).toBeLessThan(0.05 * calls * LAYERS * DEFAULT_MS);
    expect(JSON.parse(exportTuning())).toEqual(jasmine.objectContaining({version: 1, choices: {[op.key]: nameOf(winner)}}));
    runtime.time.calls.reset();
    for (let i = 0; i < 12; i++) await frame(calls++);
    expect(runtime.time).not.toHaveBeenCalled();
    return op;
  }

  const layers = () => {
    const turn = tf.tensor2d(TURN, [SIZE, SIZE]);
    return x => Array.from({length: LAYERS}).reduce(y => y.matMul(turn), x);
  };

  it('speeds up unchanged code within its budget, ends, and keeps the result for another day', async () => {
    const op = await expectTuning(layers(), () => 64);
    const saved = exportTuning();
    runtime.choices.winners.clear();
    expect(runtime.choices.winnerFor(op.tunable)).toBeNull();
    importTuning(saved);
    expect(nameOf(runtime.choices.winnerFor(op.tunable))).toBe(JSON.parse(saved).choices[op.key]);
  });

  it('speeds up a captured function, which does not run again', async () => {
    const work = jasmine.createSpy().and.callFake(layers());
    const step = capture(x => work(x));
    await expectTuning(step, () => 64);
    expect(work.calls.count()).toBeLessThan(4);
    step.dispose();
  });

  for (const [sizes, rowsAt] of [['one size', () => 64], ['sizes that change', i => 64 + i * 5 % 13]]) {
    it(`speeds up an ONNX model at ${sizes}`, async () => {
      const nodes = Array.from({length: LAYERS}, (_, i) => node('MatMul', [`v${i}`, 'turn'], i === LAYERS - 1 ? 'y' : `v${i + 1}`));
      const inputs = {v0: {type: 'float32', shape: ['rows', SIZE]}};
      const model = await loadOnnxModel(modelBytes({nodes, inputs, weights: {turn: data('float32', TURN, [SIZE, SIZE])}}));
      // Until the plan for these sizes has taken over.
      tf.env().set('WEBGPU_CUSTOM_TUNING', false);
      for (let i = 0; i < 40; i++) {
        await tf.tidy(() => model.execute({v0: tf.ones([rowsAt(i), SIZE])}).y).data().then(nextTask);
        await compilesEnded();
      }
      tf.env().set('WEBGPU_CUSTOM_TUNING', true);
      await expectTuning(x => model.execute({v0: x}).y, rowsAt);
      model.dispose();
    });
  }

  it('times attention alone, with no buffer for a scale that is broadcast', async () => {
    const [q, k, v] = [1, 2, 3].map(seed => tf.randomUniform([2, 96, 16], -1, 1, 'float32', seed));
    await tf.tidy(() => tf.softmax(tf.matMul(q, k, false, true).mul(0.25)).matMul(v)).data();
    const [{key, tunable, planWith}] = lastPlan.tunedOps;
    expect(key).toMatch(/^attention ~2x~128x~128x16x16/);
    for (const config of tunable.candidates()) {
      const {inputs, slotBytes} = planWith(config);
      expect(Math.max(...inputs.map(slot => slotBytes[slot]))).toBe(q.size * 4);
    }
  });

  it('passes over a variant that needs too large a buffer', async () => {
    const [call, x] = [layers(), tf.tensor2d(rowsOf(64), [64, SIZE])];
    const frame = () => tf.tidy(() => call(x)).data().then(nextTask);
    await frame();
    const [op] = lastPlan.tunedOps;
    const winner = favourOne(op);
    const [first, ...others] = op.tunable.candidates();
    op.tunable.candidates.and.returnValue([first, {...first, splits: 2 ** 20}, ...others]);
    for (let i = 0; i < MOST_CALLS && !runtime.choices.winners.has(op.key); i++) await frame();
    expect(runtime.choices.winners.get(op.key)).toBe(nameOf(winner));
  });

  for (const [kind, ms, trials, tokens] of [['large', 0.1, 4, 2048], ['small', 100, 1, 512]]) {
    it(`gives a GPU that proves ${kind} chunks of ${tokens} tokens`, async () => {
      const {graph} = tf.backend();
      graph.profile.prefillTokens = 512;
      const time = runtime.time.bind(runtime);
      spyOn(runtime, 'time').and.callFake(async work => (await time(work)).map(({step}) => ({step, ms})));
      const [call, x] = [layers(), tf.tensor2d(rowsOf(64), [64, SIZE])];
      const frame = () => tf.tidy(() => call(x)).data().then(nextTask);
      await frame();
      // As if each product were this much larger.
      const [op] = lastPlan.tunedOps;
      const planWith = op.planWith;
      op.planWith = config => ({...planWith(config), steps: planWith(config).steps.map(step => ({...step, work: 2e9}))});
      // A few trials find how long one should be.
      for (let i = 0; i < MOST_CALLS && runtime.time.calls.count() < trials && graph.prefillTokens < 2048; i++) await frame();
      await runtime.time.calls.mostRecent().returnValue.then(nextTask);
      expect(graph.prefillTokens).toBe(tokens);
    });
  }

  it('does nothing when its flag is off', async () => {
    tf.env().set('WEBGPU_CUSTOM_TUNING', false);
    const [call, x] = [layers(), tf.tensor2d(rowsOf(64), [64, SIZE])];
    const frames = async count => {
      for (let i = 0; i < count; i++) await tf.tidy(() => call(x)).data().then(nextTask);
    };
    await frames(1);
    expect(await countWork(() => frames(20))).toEqual(jasmine.objectContaining({dispatches: 20 * LAYERS, pipelinesCreated: 0}));
  });

  it('runs the trial of an op whose operands are all fills, and so reads no buffer', async () => {
    const y = tf.tidy(() => tf.depthwiseConv2d(tf.fill([1, 48, 48, 8], 2), tf.fill([3, 3, 8, 1], 3), 1, 'same'));
    await y.data();
    y.dispose();
    const [{planWith, tunable}] = lastPlan.tunedOps;
    const plan = planWith(tunable.candidates()[0]);
    expect(plan.inputs).toEqual([]);
    spyOn(runtime, 'time').and.callFake(async work => {
      work();
      return [];
    });
    await timeTrial(runtime, plan, 1);
    expect(tf.memory().numBytesInGPU).toBe(0);
  });
});
