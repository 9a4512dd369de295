/** Chromium freezes the page for good if it collects a lost device that has an unanswered submit. So a failure here is a freeze. */
import * as tf from '@tensorflow/tfjs-core';
import {registerBackend} from 'tfjs-backend-webgpu-custom';
import {assertValues, describeOnGpu} from '../support/backends.js';

const ROUNDS = 3;
const MOST_COLLECTIONS = 20;
const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));

/** `prepare` gets a new device before its backend does. After `use`, the device is lost and nothing here refers to it. */
async function useAndLose(prepare, use) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  prepare(device);
  registerBackend({name: 'doomed', device, priority: 0});
  await tf.setBackend('doomed');
  await use();
  device.destroy();
  await device.lost;
  tf.removeBackend('doomed');
}

// Only Chromium lets a page collect garbage.
if (navigator.userAgent.includes('Chrome/')) {
  describeOnGpu('a lost device is collected, and the page goes on,', {WEBGPU_CPU_FORWARD: false}, () => {
    async function expectCollection({prepare = () => {}, use = () => {}, beforeCollecting = () => {}}) {
      const survivor = tf.getBackend();
      let collected = 0;
      const registry = new FinalizationRegistry(() => collected++);
      for (let round = 1; round <= ROUNDS; round++) {
        await useAndLose(device => {
          registry.register(device, null);
          prepare(device);
        }, use);
        await tf.setBackend(survivor);
        await beforeCollecting();
        for (let i = 0; i < MOST_COLLECTIONS && collected < round; i++) {
          // The task that announced the loss still holds the device, and this one comes before the GPU's answers.
          await globalThis.scheduler.postTask(() => globalThis.gc(), {priority: 'user-blocking'});
          assertValues(await tf.tensor1d([i, 1]).add(1).data(), [i + 1, 2]);
          await sleep(20);
        }
        expect(collected).toBe(round);
      }
    }

    it('together with the canvas of a synchronous read', () => expectCollection({
      use: () => tf.tidy(() => assertValues(tf.tensor1d([1, 2]).neg().dataSync(), [-1, -2])),
      beforeCollecting: () => sleep(200),
    }));

    it('after a submit just before the backend hears of the loss', () => expectCollection({
      prepare: device => void device.lost.then(() => device.queue.submit([device.createCommandEncoder().finish()])),
    }));
  });
}
