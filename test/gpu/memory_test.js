import * as tf from '@tensorflow/tfjs-core';
import {capture, registerBackend} from 'tfjs-backend-webgpu-custom';
import {MAX_BACKLOG} from '../../src/runtime/execute/backlog';
import {assertValues, countWork} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, FRESH, MIB, uploaded} from '../support/fresh_backend.js';

const allocated = () => tf.memory().numBytesAllocatedInGPU;

describeOnFreshBackends('memory', {}, () => {
  let meter;
  beforeEach(() => meter = meterMemory(tf.backend().device));
  afterEach(() => meter.stop());

  // They add up to 530 MB.
  const source = new Float32Array(400 * 1650);
  const sized = i => tf.tensor1d(source.subarray(0, (i + 1) * 1650));

  it('stays under 32 MB over 400 sizes that are read', async () => {
    for (let i = 0; i < 400; i++) {
      const y = tf.tidy(() => i % 16 === 15 ? sized(i).neg() : sized(i));
      await y.data();
      y.dispose();
    }
    expect(meter.bytes).toBeLessThan(32e6);
  });

  it('stays under 32 MB when those sizes come round again', () => {
    for (let i = 0; i < 1200; i++) tf.dispose([sized(i % 400), sized(i % 400)]);
    expect(meter.bytes).toBeLessThan(32e6);
  });

  it('stays under 32 MB over 400 sizes that are never read, after a large model is disposed', () => {
    uploaded(MIB);
    tf.dispose(Array.from({length: 6}, () => uploaded(16 * MIB)));
    expect(allocated()).toBeGreaterThan(96 * MIB);
    for (let i = 0; i < 400; i++) sized(i).dispose();
    expect(meter.bytes).toBeLessThan(32e6);
  });

  it('is given back when all tensors are disposed, but not in every round of a loop', async () => {
    const round = () => tf.dispose(Array.from({length: 40}, (_, i) => sized(i * 10)));
    round();
    expect(meter.bytes).toBeLessThan(17 * MIB);
    round();
    expect((await countWork(round)).buffersCreated).toBe(0);
  });

  it('is given back after some idle seconds, and kept for steady work however long that runs', () => {
    uploaded(MIB);
    const frame = () => tf.dispose([uploaded(12 * MIB), uploaded(12 * MIB)]);
    jasmine.clock().withMock(() => {
      for (let second = 0; second < 12; second++) {
        frame();
        jasmine.clock().tick(1000);
      }
      expect(tf.backend().graph.runtime.counters.buffersCreated).toBe(3);
      jasmine.clock().tick(6000);
    });
    expect(meter.bytes).toBeLessThan(17 * MIB);
  });

  const buffersMadeBy = work => {
    const {runtime} = tf.backend().graph;
    const before = runtime.counters.buffersCreated;
    work();
    return runtime.counters.buffersCreated - before;
  };

  it('is kept for a frame every 3 seconds, and given back afterwards', () => {
    jasmine.clock().withMock(() => {
      const made = Array.from({length: 8}, () => buffersMadeBy(() => {
        tf.dispose([uploaded(9 * MIB), uploaded(9 * MIB)]);
        jasmine.clock().tick(3000);
      }));
      expect(made.slice(3)).toEqual([0, 0, 0, 0, 0]);
      jasmine.clock().tick(32000);
    });
    expect(meter.bytes).toBeLessThan(17 * MIB);
  });

  it('is given back by a tensor that was disposed during its read', async () => {
    const x = uploaded(17 * MIB, 1);
    const reading = x.data();
    x.dispose();
    expect((await reading)[7]).toBe(1);
    expect(allocated()).toBe(0);
  });

  it('is given back by a disposed capture and by dataToGPU, with no more work to follow', () => {
    jasmine.clock().withMock(() => {
      const x = uploaded(MIB);
      x.dataToGPU().tensorRef.dispose();
      expect(allocated()).toBe(meter.bytes);
      jasmine.clock().tick(2000);
      expect(meter.bytes).toBe(MIB);
      const weights = uploaded(17 * MIB);
      const step = capture(() => weights);
      tf.dispose([step(), weights]);
      jasmine.clock().tick(8000);
      step.dispose();
      jasmine.clock().tick(8000);
      expect(meter.bytes).toBeLessThan(17 * MIB);
    });
  });

  it('is reported as in use, pooled and pinned by captures', () => {
    const [weights, x] = [uploaded(MIB, 2), uploaded(MIB, 3)];
    const step = capture(input => input.mul(weights));
    step(x).dispose();
    const expectMebibytes = (inUse, pooled, pinned) => {
      expect(tf.memory()).toEqual(jasmine.objectContaining({
        numBytesInGPU: inUse * MIB, numBytesPooledInGPU: pooled * MIB, numBytesPinnedInGPU: pinned * MIB,
        numBytesAllocatedInGPU: meter.bytes,
      }));
    };
    expectMebibytes(2, 1, 0);
    weights.dispose();
    expectMebibytes(2, 1, 1);
    step.dispose();
    expectMebibytes(1, 2, 0);
  });

  it('keeps at most 40 MiB for reading', async () => {
    const x = uploaded(15 * MIB);
    await Promise.all([x.data(), x.data(), x.data(), x.data()]);
    expect(meter.bytes - allocated()).toBeLessThanOrEqual(40 * MIB);
  });

  it('is all freed by removeBackend, after which only host copies can be read', async () => {
    // The meter must see this backend start.
    registerBackend({name: FRESH, priority: 0});
    await tf.setBackend(FRESH);
    const [small, large] = [tf.tensor1d([1, 2]), uploaded(MIB, 1).neg()];
    large.dataSync();
    const reading = large.data();
    tf.removeBackend(FRESH);
    expect((await reading)[5]).toBe(-1);
    expect(meter.bytes).toBe(0);
    assertValues(await small.data(), [1, 2]);
    await expectAsync(large.data()).toBeRejectedWithError(/backend was removed/);
  });

  for (const [kind, count, step, wanted] of [
    ['ops', 100000, (x, one) => x.add(one), [100000, 100001, 100002, 100003]],
    ['views', 5001, x => x.reverse(), [3, 2, 1, 0]],
  ]) {
    it(`holds only the end of a chain of ${count} ${kind} with no read`, () => {
      const one = tf.tensor1d([1, 1, 1, 1]);
      let x = tf.tensor1d([0, 1, 2, 3]);
      for (let i = 0; i < count; i++) {
        const previous = x;
        x = tf.tidy(() => step(previous, one));
        previous.dispose();
      }
      let depth = 0;
      for (let {value} = tf.backend().operandOf(x); value.operation !== null; [value] = value.inputs) depth++;
      expect(depth).toBeLessThanOrEqual(4096);
      expect(allocated()).toBeLessThan(MIB);
      assertValues(x.dataSync(), wanted);
    });
  }

  /** The most that `measure` rises between two waits for the GPU, in a loop that never yields. */
  function mostBetweenWaits(rounds, round, measure) {
    const {readBack} = tf.backend().graph.runtime;
    const {tryReadSync} = readBack;
    let [last, most] = [measure(), 0];
    readBack.tryReadSync = (...args) => {
      last = measure();
      return tryReadSync.apply(readBack, args);
    };
    for (let i = 0; i < rounds; i++) {
      round();
      most = Math.max(most, measure() - last);
    }
    return most;
  }

  it('does not queue uploads without bound, even behind a compile', () => {
    const values = new Float32Array(2 * MIB);
    const {queue} = tf.backend().graph.runtime;
    void tf.tensor1d([1]).erf().atanh().cosh().data();
    tf.backend().reader.sendRequests();
    expect(queue.isEmpty).toBeFalse();
    let mebibytes = 0;
    const upload = () => {
      tf.tensor1d(values).dispose();
      mebibytes += 8;
    };
    expect(mostBetweenWaits(70, upload, () => mebibytes)).toBeLessThanOrEqual(256 + 16);
    expect(queue.isEmpty).toBeTrue();
  });

  it('does not queue dispatches without bound', async () => {
    const step = capture(x => Array.from({length: 100}).reduce(y => y.matMul(x), x));
    const x = tf.tensor2d([[1]]);
    for (let i = 0; i < 3; i++) await step(x).data();
    const {runtime} = tf.backend().graph;
    expect(mostBetweenWaits(170, () => step(x).dispose(), () => runtime.counters.dispatches)).toBeLessThanOrEqual(MAX_BACKLOG);
    step.dispose();
  });

  it('never blocks a loop that yields and that the GPU keeps up with', async () => {
    const values = new Float32Array(2 * MIB);
    const wait = spyOn(tf.backend().graph.runtime.readBack, 'tryReadSync').and.callThrough();
    for (let i = 0; i < 36; i++) {
      tf.tensor1d(values).dispose();
      await tf.backend().queue.onSubmittedWorkDone();
    }
    expect(wait).not.toHaveBeenCalled();
  });
});
