import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, MIB, uploaded} from '../support/fresh_backend.js';
import {expectingGpuErrors} from '../support/run_checks.js';

const NO_MEMORY = new RegExp(`out of memory.* ${4 * MIB} bytes`);

/** The synchronous ways never yield, so they cannot lean on WebGPU's error scopes. */
const READS = {
  'data': {
    fails: tensor => expectAsync(tensor.data()).toBeRejectedWithError(NO_MEMORY),
    gives: async (tensor, values) => assertValues(await tensor.data(), values),
  },
  'dataSync': {
    fails: tensor => expect(() => tensor.dataSync()).toThrowError(NO_MEMORY),
    gives: (tensor, values) => assertValues(tensor.dataSync(), values),
  },
};

describeOnFreshBackends('out of memory', {}, () => {
  let meter;
  beforeEach(() => meter = meterMemory(tf.backend().device));
  afterEach(() => meter.stop());
  const refuseLarge = () => meter.refuses = ({size}) => size === 4 * MIB;
  const large = x => x.tile([MIB / 2]);

  for (const [name, {fails, gives}] of Object.entries(READS)) {
    it(`${name} fails with the size, but not for results that share the dispatch, and the backend goes on`, () =>
      expectingGpuErrors(async () => {
        const x = tf.tensor1d([1, 2]);
        for (let round = 0; round < 2; round++) {
          refuseLarge();
          const [before, big, after] = [x.neg(), tf.tidy(() => large(x).abs()), x.square()];
          const derived = big.max();
          tf.backend().graph.computeAll();
          await fails(big);
          await fails(derived);
          await gives(before, [-1, -2]);
          await gives(after, [1, 4]);
          expect(tf.memory().numBytesAllocatedInGPU).toBeLessThan(MIB);
          tf.dispose([big, derived]);
        }
        meter.refuses = () => false;
        await gives(large(x).abs().max(), [2]);
      }));

    it(`${name} fails for an upload, and for work that was flushed before the failure was known`, () => expectingGpuErrors(async () => {
      const x = tf.tensor2d([[1, 2]]);
      const work = () => [x.matMul(x, false, true), large(x.flatten()).cumsum().max(), x.sum()];
      await gives(work()[0], [5]);
      tf.backend().graph.runtime.pool.makeRoom();
      refuseLarge();
      const upload = uploaded(4 * MIB, 1);
      const [before, failed, after] = work();
      tf.backend().flush();
      await Promise.all([fails(upload), fails(failed), gives(before, [5]), gives(after, [3])]);
    }));

    it(`${name} succeeds if emptying the pool makes room`, async () => {
      const x = tf.tensor1d([1, 2]);
      await gives(x.neg(), [-1, -2]);
      tf.dispose([uploaded(3 * MIB), uploaded(2 * MIB)]);
      meter.budget = 6 * MIB;
      const big = tf.tidy(() => large(x).abs());
      const result = big.max();
      tf.backend().graph.computeAll();
      await gives(result, [2]);
      expect(meter.refusals).toBeGreaterThan(0);
      expect(meter.bytes).toBeLessThan(5 * MIB);
    });
  }

  it('does not lose the work that was to be submitted with a read that has no memory', async () => {
    const x = uploaded(MIB, 1);
    for (let i = 0; i < 3; i++) {
      const warm = x.mul(2);
      await warm.data();
      warm.dispose();
    }
    tf.backend().graph.runtime.readBack.freeStaging();
    meter.refuses = () => true;
    const y = x.mul(3);
    await expectAsync(y.data()).toBeRejectedWithError(/out of memory.* \d{7} bytes/);
    expect(() => y.dataSync()).toThrowError(new RegExp(`no memory.* ${MIB} bytes`));
    meter.refuses = () => false;
    expect((await y.data())[7]).toBe(3);
  });

  it('rejects a read that has no memory even if dataSync is waiting when that becomes known', async () => {
    const [x, y] = [uploaded(MIB, 1), uploaded(MIB / 4, 2)];
    await y.data();
    meter.refuses = ({size}) => size > MIB;
    const reads = [0, 1, 2].map(() => {
      const read = x.data();
      tf.backend().reader.sendRequests();
      return expectAsync(read).toBeRejectedWithError(/out of memory/);
    });
    expect(y.neg().dataSync()[7]).toBe(-2);
    await Promise.all(reads);
  });

  it('does not blame a good buffer when dataSync has no memory to ask about it', () => expectingGpuErrors(async () => {
    let questions = 0;
    meter.refuses = ({size, usage}) => usage & GPUBufferUsage.COPY_SRC || size > MIB / 8 ? size === 4 * MIB : ++questions === 3;
    const [bad, good] = [uploaded(4 * MIB), uploaded(MIB, 3)];
    expect(good.dataSync()[7]).toBe(3);
    expect(questions).toBeGreaterThan(2);
    await expectAsync(bad.data()).toBeRejectedWithError(NO_MEMORY);
  }));

  it('keeps failures local again after it had no memory for a stand-in', () => expectingGpuErrors(async () => {
    const x = tf.tensor1d([1, 2]);
    refuseLarge();
    const failed = uploaded(4 * MIB);
    await Promise.allSettled([failed.data(), x.neg().data()]);
    const both = () => Promise.allSettled([failed.slice(0, 2).abs().data(), x.square().data()]);
    meter.refuses = ({usage}) => usage === GPUBufferUsage.STORAGE;
    await both();
    expect(meter.refusals).toBe(2);
    meter.refuses = () => false;
    const [bad, good] = await both();
    expect(bad.reason.message).toMatch(NO_MEMORY);
    expect(good.value).toEqual(Float32Array.of(1, 4));
  }));

  it('fails tf.time rather than report no time', async () => {
    const x = tf.tensor1d([1, 2]);
    meter.refuses = ({usage}) => usage & GPUBufferUsage.QUERY_RESOLVE;
    await expectAsync(tf.backend().time(() => x.neg())).toBeRejectedWithError(/out of memory/);
  });

  it('uploads a tensor again if it has a host copy, and a captured function goes on', () => expectingGpuErrors(async () => {
    const weights = tf.tensor1d(new Float32Array(1024).fill(2));
    const step = capture(x => x.mul(weights).sum());
    meter.refuses = ({size}) => size === 4096;
    await expectAsync(step(tf.scalar(1)).data()).toBeRejectedWithError(/out of memory.* 4096 bytes/);
    meter.refuses = () => false;
    assertValues(await step(tf.scalar(1)).data(), [2048]);
    step.dispose();
  }));
});

describeOnGpu('a tensor past a limit', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('is refused at the call, with the limit\'s name and value', () => {
    const limit = /maxStorageBufferBindingSize, 134217728 bytes/;
    const {numTensors} = tf.memory();
    expect(() => tf.zeros([2 ** 25 + 1], 'bool')).toThrowError(limit);
    expect(() => tf.fill([2 ** 25 + 1], 1)).toThrowError(limit);
    expect(() => tf.tidy(() => tf.ones([6000, 1]).matMul(tf.ones([1, 6000])))).toThrowError(limit);
    expect(() => tf.tidy(() => tf.ones([2 ** 16, 1]).add(tf.ones([2 ** 15])))).toThrowError(/2147483647 elements/);
    expect(tf.memory().numTensors).toBe(numTensors);
  });

  it('is not what a slightly smaller one is rounded up to, as a driver may refuse that', () => {
    const {pool} = tf.backend().graph.runtime;
    const buffer = pool.acquire(127 * MIB + 4);
    expect(buffer.bytes).toBe(127 * MIB + 16);
    pool.release(buffer);
  });
});
