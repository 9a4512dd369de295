import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {assertValues, countWork} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends, MIB, uploaded} from '../support/fresh_backend.js';
import {expectingGpuErrors} from '../support/run_checks.js';

/** Too large for a host copy. */
const BYTES = 80000;
const filled = (value, bytes = BYTES) => new Float32Array(bytes / 4).fill(value);
const model = x => tf.tidy(() => [x.max(), x.neg(), x.square().toInt(), x.greater(2)]);
const resultsFor = value => [[value], filled(-value), filled(value * value), filled(value > 2)];

describeOnFreshBackends('outputs that are read one after the other', {}, () => {
  /** Runs a frame for each value, and returns how many times each went to the GPU. */
  async function tripsOf(values, frame) {
    const trips = [];
    for (const value of values) {
      tf.engine().startScope();
      trips.push((await countWork(() => frame(value))).readBacks);
      tf.engine().endScope();
    }
    return trips;
  }

  /** The bytes that `work` copies for the host to read. */
  async function bytesReadBy(work) {
    const {prototype} = tf.backend().device.createCommandEncoder().constructor;
    const {copyBufferToBuffer} = prototype;
    let total = 0;
    prototype.copyBufferToBuffer = function(source, from, target, to, bytes) {
      if (!(source.usage & GPUBufferUsage.MAP_WRITE)) total += bytes;
      return copyBufferToBuffer.call(this, source, from, target, to, bytes);
    };
    try {
      await work();
    } finally {
      prototype.copyBufferToBuffer = copyBufferToBuffer;
    }
    return total;
  }

  for (const read of ['data', 'dataSync']) {
    const readAll = async (outputs, wanted) => {
      for (const [i, output] of outputs.entries()) assertValues(await output[read](), wanted[i]);
    };

    for (const isCaptured of [false, true]) {
      it(`take one trip from the second frame on, by ${read}, ${isCaptured ? 'replayed' : 'eagerly'}`, async () => {
        const step = isCaptured ? capture(model) : model;
        const trips = await tripsOf([1, 2, 3, 4, 5, 6], value => readAll(step(uploaded(BYTES, value)), resultsFor(value)));
        expect([trips[0], ...trips.slice(3)]).toEqual([4, 1, 1, 1]);
        step.dispose?.();
      });
    }

    it(`give each ${read} an array of its own`, async () => {
      await tripsOf([1, 2, 3], async value => {
        const outputs = model(uploaded(BYTES, value));
        await outputs[0][read]();
        (await outputs[1][read]()).fill(99);
        assertValues(await outputs[1][read](), filled(-value));
      });
    });

    it(`never stand in for the next contents of their buffer, by ${read}`, async () => {
      await tripsOf([1, 2, 3], value => readAll(model(uploaded(BYTES, value)), resultsFor(value)));
      const x = uploaded(BYTES, 4);
      const outputs = model(x);
      const first = outputs[0][read]();
      await null;
      // The copies are here, or on their way.
      tf.dispose([x, outputs]);
      const values = [10, 11, 12, 13, 14, 15];
      const successors = values.map(value => uploaded(BYTES, value));
      assertValues(await first, [4]);
      await readAll(successors, values.map(value => filled(value)));
    });

    it(`keep apart the runs of one plan, by ${read}`, async () => {
      const step = capture(model);
      const trips = await tripsOf([1, 2, 3], async value => {
        const runs = [0, 10, 20].map(offset => step(uploaded(BYTES, value + offset)));
        for (const i of [2, 0, 1]) await readAll(runs[i], resultsFor(value + 10 * i));
      });
      expect(trips[2]).toBe(1);
      step.dispose();
    });

    it(`stop coming along once they are not asked for, by ${read}`, async () => {
      await tripsOf([1, 2, 3], value => readAll(model(uploaded(BYTES, value)), resultsFor(value)));
      const bytes = [];
      await tripsOf([4, 5, 6], async value => bytes.push(await bytesReadBy(() => readAll([model(uploaded(BYTES, value))[0]], [[value]]))));
      expect(bytes.map(count => Math.floor(count / BYTES))).toEqual([3, 0, 0]);
    });

    it(`fail alone, and for their own cause, by ${read}`, () => expectingGpuErrors(async () => {
      const frame = value => {
        const x = tf.tensor1d([value, value]);
        const outputs = [x.neg(), tf.tidy(() => x.tile([BYTES / 8]).abs()), x.square()];
        tf.backend().graph.computeAll();
        return outputs;
      };
      // Every frame's outputs stay, so the next needs new buffers.
      for (const value of [1, 2, 3]) await readAll(frame(value), [[-value, -value], filled(value), [value * value, value * value]]);
      const meter = meterMemory(tf.backend().device);
      meter.refuses = ({size, usage}) => size >= BYTES && usage & GPUBufferUsage.STORAGE;
      try {
        const [before, failed, after] = frame(4);
        await readAll([before, after], [[-4, -4], [16, 16]]);
        await expectAsync((async () => failed[read]())()).toBeRejectedWithError(/out of memory/);
      } finally {
        meter.stop();
      }
    }));
  }

  it('come along only up to 8 MiB', async () => {
    const trips = await tripsOf([1, 2], async value => {
      const x = uploaded(3 * MIB, value);
      const outputs = [x.slice(0, 1), x.add(1), x.add(2), x.add(3)];
      for (const [i, output] of outputs.entries()) expect((await output.data()).at(-1)).toBe(value + i);
    });
    expect(trips[1]).toBe(2);
  });
});
