import * as tf from '@tensorflow/tfjs-core';
import {assertValues} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, FRESH, MIB} from '../support/fresh_backend.js';
import {expectingGpuErrors} from '../support/run_checks.js';

const STAGES_UPLOADS = /Chrome/.test(globalThis.navigator?.userAgent);
/** Two staged pieces, and a rest. */
const SIZE = 300001;
const isStaging = ({usage}) => (usage & GPUBufferUsage.MAP_WRITE) !== 0;
const counting = (start, size = SIZE) => new Float32Array(size).map((_, i) => start + i);

// They give these specs a device that no others share.
const OPTIONS = {adapterOptions: {powerPreference: 'low-power', forceFallbackAdapter: false}};

describeOnFreshBackends('an upload that repeats', OPTIONS, () => {
  async function frames(count, size = SIZE) {
    for (let frame = 0; frame < count; frame++) {
      const x = tf.tensor1d(counting(frame, size));
      assertValues(await x.data(), counting(frame, size));
      x.dispose();
    }
  }

  /** Counts the bytes of staging buffers for uploads, and keeps the most. */
  function meterStaging() {
    const {device} = tf.backend();
    const {createBuffer} = device;
    const meter = {bytes: 0, most: 0, created: 0};
    spyOn(device, 'createBuffer').and.callFake(descriptor => {
      const buffer = createBuffer.call(device, descriptor);
      if (!isStaging(descriptor)) return buffer;
      const {destroy} = buffer;
      let held = descriptor.size;
      meter.created++;
      meter.most = Math.max(meter.most, meter.bytes += held);
      buffer.destroy = () => {
        meter.bytes -= held;
        held = 0;
        destroy.call(buffer);
      };
      return buffer;
    });
    return meter;
  }

  it('goes through mapped buffers in Chromium only, and soon makes no more of them', async () => {
    const meter = meterStaging();
    await frames(4);
    const {created} = meter;
    const write = spyOn(tf.backend().device.queue, 'writeBuffer').and.callThrough();
    await frames(4);
    const written = write.calls.allArgs().reduce((sum, [, , data]) => sum + data.byteLength, 0);
    expect([written / 4, meter.created]).toEqual([SIZE * 4 - (STAGES_UPLOADS ? MIB : 0), created]);
    tf.removeBackend(FRESH);
    expect(meter.bytes).toBe(0);
  });

  it('has at most 16 MiB of staging buffers, and none after some idle seconds', async () => {
    const meter = meterStaging();
    jasmine.clock().install();
    try {
      for (let frame = 0; frame < 4; frame++) {
        const values = new Float32Array(5 * MIB).fill(frame);
        const x = tf.tensor1d(values);
        const ends = tf.tidy(() => tf.concat([x.slice(0, 1), x.slice(4 * MIB - 1, 2), x.slice(5 * MIB - 1)]));
        tf.backend().flush();
        assertValues(await ends.data(), values.subarray(0, 4));
        x.dispose();
      }
      jasmine.clock().tick(4000);
    } finally {
      jasmine.clock().uninstall();
    }
    expect([meter.most, meter.bytes]).toEqual([STAGES_UPLOADS ? 16 * MIB : 0, 0]);
  });

  it('makes no staging buffer for weights', async () => {
    const meter = meterStaging();
    for (let i = 0; i < 4; i++) await tf.tensor1d(counting(i)).data();
    expect(meter.created).toBe(0);
  });

  it('keeps every bit of a view into a larger array, at sizes that share a buffer', async () => {
    for (const size of [SIZE, SIZE, SIZE, SIZE - 3, SIZE + 5, SIZE - 1000]) {
      // Signalling NaNs, as floats.
      const words = new Int32Array(size + 3).map((_, i) => 0x7f800001 + i + size).subarray(3);
      const x = tf.tensor1d(new Float32Array(words.buffer, words.byteOffset));
      assertValues(new Int32Array((await x.data()).buffer), words);
      x.dispose();
    }
  });

  it('has what the array held at the call, and comes after queued work that reads the same buffer', async () => {
    await frames(4);
    const values = new Float32Array(SIZE);
    const results = ['neg', 'abs', 'square', 'neg'].map((op, i) => {
      const x = tf.tensor1d(values.fill(i + 2));
      values.fill(NaN);
      const y = x[op]();
      // Its shader is not compiled yet, so it waits in the queue while the next upload takes its input's buffer.
      tf.backend().graph.computeAll();
      x.dispose();
      return y;
    });
    for (const [i, value] of [-2, 3, 16, -5].entries()) assertValues(await results[i].data(), values.fill(value));
  });

  it('is right, in bounded memory, in a loop that never yields', async () => {
    const meter = meterStaging();
    await frames(3);
    const values = new Float32Array(SIZE);
    const total = tf.variable(tf.zeros([SIZE]));
    for (let i = 1; i <= 60; i++) {
      tf.tidy(() => total.assign(total.add(tf.tensor1d(values.fill(i)))));
      tf.backend().flush();
    }
    assertValues(total.dataSync(), values.fill(30 * 61));
    expect(meter.most).toBeLessThanOrEqual(2 * MIB);
  });

  it('goes on where there is no memory for staging', () => expectingGpuErrors(async () => {
    const meter = meterMemory(tf.backend().device);
    meter.refuses = isStaging;
    await frames(5).finally(meter.stop);
    expect(meter.refusals > 0).toBe(STAGES_UPLOADS);
  }));

  it('gives its staging buffers up when memory is short', () => expectingGpuErrors(async () => {
    const staging = meterStaging();
    await frames(4);
    const meter = meterMemory(tf.backend().device);
    meter.refuses = ({size}) => size === 4 * MIB && staging.bytes > 0;
    assertValues(await tf.fill([MIB], 3).data().finally(meter.stop), new Float32Array(MIB).fill(3));
    expect(meter.refusals > 0).toBe(STAGES_UPLOADS);
  }));

  it('fails at the read when the device is lost, and works after recovery', () => expectingGpuErrors(async () => {
    await frames(4);
    tf.backend().onDeviceLost(() => undefined);
    tf.backend().device.destroy();
    const x = tf.tensor1d(counting(9));
    await expectAsync(x.data()).toBeRejectedWithError(/device was lost/);
    await tf.backend().recover();
    await frames(4);
  }));
});
