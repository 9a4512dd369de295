import * as tf from '@tensorflow/tfjs-core';
import {exportTuning, importTuning, listDispatches, registerBackend} from 'tfjs-backend-webgpu-custom';
import {adapterInfoOf, profileOf, requestDevice} from '../../src/runtime/device/device';
import {onDevice, requestAdapter, withLimits} from '../support/adapters.js';
import {assertValues, describeOnGpu} from '../support/backends.js';

const newDevice = async () => (await requestAdapter()).requestDevice();
const withInfo = (device, value) => Object.defineProperty(device, 'adapterInfo', {value});
const CHOICES = {'one op': 'a', 'another op': 'b'};
const fileOf = adapter => JSON.stringify({format: 'tfjs-backend-webgpu-custom tuning', version: 1, adapter, choices: CHOICES});
const choices = () => JSON.parse(exportTuning()).choices;

describeOnGpu('a device with no adapterInfo', {}, () => {
  it('starts, computes and exports its tuning', async () => {
    const adapter = await requestAdapter();
    const device = await adapter.requestDevice({requiredFeatures: [...adapter.features].filter(name => name === 'subgroups')});
    await onDevice(withInfo(device, undefined), async () => {
      assertValues(await tf.sum(tf.range(0, 2000)).data(), [1999000]);
      expect(importTuning(exportTuning())).toBeTrue();
    });
  });

  it('is described by its adapter, where the backend asked for it', async () => {
    const adapter = Object.defineProperty(await requestAdapter(), 'info', {value: {vendor: 'acme'}});
    const device = withInfo(await requestDevice(adapter, false), undefined);
    expect(adapterInfoOf(device).vendor).toBe('acme');
    device.destroy();
  });
});

describeOnGpu('tuning results', {}, () => {
  const HIDDEN = {vendor: '', architecture: '', device: ''};

  it('of an unnamed GPU count for another device only with sameGpu', async () => {
    const text = await onDevice(withInfo(await newDevice(), HIDDEN), () => {
      expect(importTuning(fileOf(JSON.parse(exportTuning()).adapter))).toBeTrue();
      return exportTuning();
    });
    for (const file of [text, fileOf('')]) {
      await onDevice(withInfo(await newDevice(), HIDDEN), () => {
        expect([importTuning(file), importTuning(fileOf('acme'), {sameGpu: true}), choices()]).toEqual([false, false, {}]);
        expect([importTuning(file, {sameGpu: true}), choices()]).toEqual([true, CHOICES]);
      });
    }
  });

  it('of version 1 open whole on the GPU that they name', async () => {
    await onDevice(withInfo(await newDevice(), {...HIDDEN, vendor: 'acme', architecture: 'one'}), () => {
      expect(importTuning(fileOf(''), {sameGpu: true})).toBeFalse();
      expect([importTuning(fileOf('acme one')), choices()]).toEqual([true, CHOICES]);
    });
  });
});

describeOnGpu('limits', {}, () => {
  for (const [name, value] of [['maxComputeInvocationsPerWorkgroup', 128], ['maxStorageBuffersPerShaderStage', 4]]) {
    it(`that are too low are refused by name: ${name}`, async () => {
      const cause = new RegExp(`${name} is ${value}, and the backend needs`);
      await expectAsync(requestDevice(withLimits(await requestAdapter(), {[name]: value}), false)).toBeRejectedWithError(cause);
      const device = withLimits(await newDevice(), {[name]: value});
      expect(() => registerBackend({name: 'low', device})).toThrowError(cause);
      device.destroy();
    });
  }

  it('that the browser does not know are not asked for', async () => {
    const adapter = withLimits(await requestAdapter(), {maxStorageBuffersInFragmentStage: undefined});
    const request = spyOn(adapter, 'requestDevice').and.callThrough();
    (await requestDevice(adapter, false)).destroy();
    expect(Object.keys(request.calls.argsFor(0)[0].requiredLimits)).not.toContain('maxStorageBuffersInFragmentStage');
  });

  it('give fusion at most 28 storage buffers, which fit Metal\'s 31 slots', async () => {
    const device = withLimits(await newDevice(), {maxStorageBuffersPerShaderStage: 64});
    expect(profileOf({device, subgroups: null, languageFeatures: new Set()}).maxBindings).toBe(28);
    device.destroy();
    const inputs = Array.from({length: 70}, () => tf.tensor1d(new Float32Array(2000).fill(1)));
    let sum;
    const dispatches = await listDispatches(() => sum = tf.keep(tf.tidy(() => tf.addN(inputs))));
    expect(Math.max(...dispatches.map(({wgsl}) => wgsl.match(/var<storage/g).length))).toBeLessThanOrEqual(28);
    assertValues(await sum.data(), new Array(2000).fill(70));
    sum.dispose();
  });

  it('give a custom program every binding of the device, also past those of fusion', async () => {
    const count = Math.min(tf.backend().device.limits.maxStorageBuffersPerShaderStage, 32) - 1;
    const variableNames = Array.from({length: count}, (_, i) => `x${i}`);
    const program = {
      variableNames, outputShape: [4], workgroupSize: [4, 1, 1], dispatchLayout: {x: [0]}, dispatch: [1, 1, 1], size: true,
      getUserCode: () => `fn main(index: i32) { setOutputAtIndex(index, ${variableNames.map(name => `${name}[index]`).join(' + ')}); }`,
    };
    const result = tf.backend().runWebGPUProgram(program, variableNames.map(() => tf.tensor1d([1, 2, 3, 4])));
    assertValues(await tf.engine().makeTensorFromTensorInfo(result).data(), [1, 2, 3, 4].map(value => value * count));
  });
});
