import * as tf from '@tensorflow/tfjs-core';
import {accelerate, capture, registerBackend, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import 'tfjs-backend-webgpu-custom/onnx';
import {onDevice, requestAdapter, startOn} from '../support/adapters.js';
import {assertValues} from '../support/backends.js';
import {describeOnFreshBackends, FRESH, MIB, uploaded} from '../support/fresh_backend.js';
import {graphModel} from '../support/graph_models.js';
import {settle} from '../support/replays.js';
import {expectingGpuErrors} from '../support/run_checks.js';

const LOST = /device was lost \(destroyed\)/;

function lose() {
  const told = new Promise(resolve => tf.backend().onDeviceLost(resolve));
  tf.backend().device.destroy();
  return told;
}

// They give these specs a device that no others share.
const OPTIONS = {adapterOptions: {powerPreference: 'low-power', forceFallbackAdapter: false}};

describeOnFreshBackends('device loss', OPTIONS, () => {
  it('rejects pending and later reads with the reason, and dataSync throws', () => expectingGpuErrors(async () => {
    const x = uploaded(MIB, 1);
    x.dataSync();
    const waits = [x.data()];
    await Promise.resolve();
    waits.push(x.neg().data(), warmUp(() => x.sum()), tf.time(() => x.abs()), tf.backend().checkCompileCompletionAsync());
    const rejections = waits.map(wait => expectAsync(wait).toBeRejectedWithError(LOST));
    const told = lose();
    expect(() => x.dataSync()).toThrowError(/device is lost/);
    expect((await told).reason).toBe('destroyed');
    await Promise.all(rejections);
    await expectAsync(x.add(1).data()).toBeRejectedWithError(LOST);
    expect(() => x.add(1).dataSync()).toThrowError(LOST);
    expect(() => x.dataToGPU()).toThrowError(LOST);
    expect(tf.memory().numBytesAllocatedInGPU).toBe(0);
  }));

  it('leaves an accelerated model to fail as a plain one does, and to replay again after recovery', () => expectingGpuErrors(async () => {
    const model = accelerate(graphModel({inputs: {x: 'float32'}, weights: {w: [[1], [3]]}, nodes: {y: ['Mul', ['x', 'w']]}}));
    const step = () => model.execute(tf.fill([20], 2));
    expect(await settle(model, step)).toBeNull();
    await lose();
    await expectAsync(step().data()).toBeRejectedWithError(LOST);
    expect(whyEager(model)).toMatch(/lost/);
    await tf.backend().recover();
    expect(await settle(model, step)).toBeNull();
    assertValues(await step().data(), new Array(20).fill(6));
    model.dispose();
  }));

  it('leaves a small packed weight readable, though it had been unpacked', () => expectingGpuErrors(async () => {
    const weight = tf.engine().runKernel('PackedFromBytes', {}, {bytes: new Uint8Array(600).fill(3), format: 'int8', shape: [600]});
    const step = capture(x => x.add(weight));
    await step(weight).data();
    await lose();
    await tf.backend().recover();
    assertValues(await step(weight).data(), new Array(600).fill(6));
    step.dispose();
  }));

  it('is recovered from, again and again, with the tensors that have a host copy', () => expectingGpuErrors(async () => {
    const backend = tf.backend();
    const small = tf.tensor1d([1, 2]);
    const [seen, unseen] = [tf.variable(small.neg()), tf.variable(small.neg())];
    const step = capture(x => x.add(seen).add(unseen).add(small));
    await seen.data();
    const told = [];
    backend.onDeviceLost(info => told.push(info.reason));
    backend.onDeviceLost(() => told.push('after leaving'))();
    for (let round = 0; round < 2; round++) {
      unseen.assign(small.neg());
      assertValues(await step(small).data(), [0, 0]);
      const large = uploaded(MIB);
      const {device} = backend;
      await lose();
      await Promise.all([backend.recover(), backend.recover()]);
      expect(backend.device).not.toBe(device);
      assertValues(seen.add(small).dataSync(), [0, 0]);
      await expectAsync(large.data()).toBeRejectedWithError(LOST);
      expect(() => large.neg().dataSync()).toThrowError(LOST);
      await expectAsync(step(small).data()).toBeRejectedWithError(LOST);
      unseen.assign(tf.tensor1d([10, 20]));
      assertValues(await step(small).data(), [11, 22]);
      const {numBytesInGPU} = tf.memory();
      large.dispose();
      expect(tf.memory().numBytesInGPU).toBe(numBytesInGPU);
    }
    expect(told).toEqual(['destroyed', 'destroyed']);
    step.dispose();
  }));

  it('does not stay in a captured function that was called before its weights were reloaded', () => expectingGpuErrors(async () => {
    let weights = uploaded(MIB, 1);
    const step = capture(() => weights.slice(0, 2).neg());
    await lose();
    await tf.backend().recover();
    await expectAsync(step().data()).toBeRejectedWithError(LOST);
    weights = uploaded(MIB, 5);
    assertValues(await step().data(), [-5, -5]);
    step.dispose();
  }));

  it('is not inherited by a new backend, even before it is announced', async () => {
    const small = tf.tensor1d([1, 2]);
    tf.backend().device.destroy();
    tf.removeBackend(FRESH);
    registerBackend({name: FRESH, priority: 0, ...OPTIONS});
    expect(await tf.setBackend(FRESH)).toBeTrue();
    assertValues(await small.neg().data(), [-1, -2]);
  });

  it('fails a wait, and is not inherited, where the queue answers before the loss is announced', async () => {
    const adapter = await requestAdapter();
    const device = await adapter.requestDevice();
    const late = device.lost.then(info => new Promise(resolve => setTimeout(resolve, 300, info)));
    Object.defineProperty(device, 'lost', {value: late});
    device.queue.onSubmittedWorkDone = async () => undefined;
    registerBackend({name: 'late', device, priority: 0});
    await tf.setBackend('late');
    device.destroy();
    const rejection = expectAsync(tf.backend().checkCompileCompletionAsync()).toBeRejectedWithError(LOST);
    expect(await startOn('heir', {device})).toMatch(LOST);
    await rejection;
    for (const name of ['late', 'heir']) tf.removeBackend(name);
    await tf.setBackend(FRESH);
  });

  it('is named by a read that fails well before the loss is announced', () => expectingGpuErrors(async () => {
    const device = await (await requestAdapter()).requestDevice();
    Object.defineProperty(device, 'lost', {value: device.lost.then(info => new Promise(resolve => setTimeout(resolve, 400, info)))});
    await onDevice(device, async () => {
      const x = uploaded(MIB, 1);
      await x.neg().data();
      const reading = x.data();
      device.destroy();
      await expectAsync(reading).toBeRejectedWithError(LOST);
    });
  }));

  it('of the application\'s own device needs its successor, and recover otherwise does nothing', async () => {
    const first = tf.backend();
    const {device} = first;
    await first.recover();
    expect(first.device).toBe(device);
    registerBackend({name: 'own', device, priority: 0});
    await tf.setBackend('own');
    const x = tf.tensor1d([1, 2]);
    await lose();
    await expectAsync(tf.backend().recover()).toBeRejectedWithError(/your own device, so pass a new one/);
    await expectAsync(tf.backend().recover({})).toBeRejectedWithError(/must be a GPUDevice/);
    await expectAsync(tf.backend().recover(device)).toBeRejectedWithError(LOST);
    await first.recover();
    await tf.backend().recover(first.device);
    assertValues(await x.neg().data(), [-1, -2]);
    tf.removeBackend('own');
    await tf.setBackend(FRESH);
  });
});
