import * as tf from '@tensorflow/tfjs-core';
import {capture, registerBackend, WebGPUCustomBackend} from 'tfjs-backend-webgpu-custom';
import {assertValues, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {expectingGpuErrors} from '../support/run_checks.js';
import {run} from '../support/stock.js';

function bufferWith(values, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST) {
  const {device} = tf.backend();
  const buffer = device.createBuffer({size: values.byteLength, usage});
  device.queue.writeBuffer(buffer, 0, values);
  return buffer;
}

/** Reads a buffer as an application would, with nothing of the backend's but its device. */
async function contentsOf(buffer, Type) {
  const {device} = tf.backend();
  const staging = device.createBuffer({size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST});
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  return new Type(staging.getMappedRange().slice(0));
}

describeOnGpu('dataToGPU', {}, () => {
  for (const [kind, make, Type, wanted] of [
    ['a host-only', () => tf.tensor1d([1, 2, 3]), Float32Array, [1, 2, 3]],
    ['a scalar', () => tf.scalar(7), Float32Array, [7]],
    ['a pending', () => tf.range(0, 22).neg().sub(1), Float32Array, Array.from({length: 22}, (_, i) => -i - 1)],
    ['an int32', () => tf.tensor1d([2 ** 31 - 1, -5, 0, 1], 'int32'), Int32Array, [2 ** 31 - 1, -5, 0, 1]],
    ['a bool', () => tf.tensor1d([true, false, true], 'bool'), Int32Array, [1, 0, 1]],
    ['a complex', () => tf.complex([1, 2, 3], [4, 5, 6]), Float32Array, [1, 4, 2, 5, 3, 6]],
  ]) {
    it(`copies ${kind} tensor into a buffer of its size`, async () => {
      const x = make();
      const {buffer, tensorRef} = x.dataToGPU();
      expect([tensorRef.shape, tensorRef.dtype]).toEqual(x.dtype === 'complex64' ? [[3, 2], 'float32'] : [x.shape, x.dtype]);
      x.dispose();
      assertValues(await contentsOf(buffer, Type), wanted);
      assertValues(await tensorRef.data(), wanted);
      assertValues(await tf.stack([tensorRef, tensorRef]).data(), [...wanted, ...wanted]);
    });
  }

  it('gives an empty tensor a buffer, and refuses strings', async () => {
    const {buffer, tensorRef} = tf.zeros([0, 2]).dataToGPU();
    expect([buffer.size, tensorRef.shape, await tensorRef.sum().array(), await tensorRef.data()])
        .toEqual([4, [0, 2], 0, new Float32Array(0)]);
    expect(() => tf.tensor1d(['a']).dataToGPU()).toThrowError(/string/);
  });

  it('reads nothing back, leaves the source alone, and frees the buffer with tensorRef', async () => {
    const x = tf.range(0, 21);
    await x.data();
    const before = tf.memory();
    const {readBacks} = await countWork(() => {
      const {buffer, tensorRef} = x.dataToGPU();
      tf.backend().queue.writeBuffer(buffer, 0, Float32Array.of(1000));
      expect(tf.memory().numBytesInGPU).toBe(before.numBytesInGPU + 84);
      tf.dispose([tensorRef.neg(), tensorRef]);
    });
    expect([readBacks, tf.memory().numTensors, tf.memory().numBytesInGPU]).toEqual([0, before.numTensors, before.numBytesInGPU]);
    assertValues(await x.sum().data(), [210]);
  });
});

describeOnGpu('a tensor from a GPUBuffer', {}, () => {
  for (const size of [1, 3, 8]) {
    it(`of ${size} elements is a snapshot, or with zeroCopy is read at each op`, async () => {
      const filled = value => new Int32Array(size).fill(value);
      const buffer = bufferWith(filled(1));
      const [copied, shared] = [false, true].map(zeroCopy => tf.tensor({buffer, zeroCopy}, [size], 'int32'));
      const twice = capture(x => x.add(x));
      const results = [];
      for (const value of [2, 3, 4, 5]) {
        tf.backend().queue.writeBuffer(buffer, 0, filled(value));
        results.push(shared.neg().data(), twice(shared).data(), shared.data());
      }
      tf.backend().queue.writeBuffer(buffer, 0, filled(9));
      expect(await Promise.all(results)).toEqual([2, 3, 4, 5].flatMap(value => [-value, 2 * value, value]).map(filled));
      expect(await copied.data()).toEqual(filled(1));
      shared.dispose();
      tf.backend().flush();
      expect(await contentsOf(buffer, Int32Array)).toEqual(filled(9));
    });
  }

  it('may use the start of the buffer, or none of it', async () => {
    const buffer = bufferWith(Float32Array.of(1, 2, 3, NaN, NaN));
    assertValues(await tf.tensor({buffer, zeroCopy: true}, [3]).sum().data(), [6]);
    assertValues(await tf.tensor({buffer, zeroCopy: true}, [0]).sum().data(), [0]);
  });

  it('has its usage, size and shape checked', () => {
    const values = new Float32Array(4);
    const buffer = bufferWith(values);
    expect(() => tf.tensor({buffer}, [5])).toThrowError(/size\(16\) is smaller than tensor size\(20\)/);
    expect(() => tf.tensor({buffer}, [-1])).toThrowError(/shape/);
    expect(() => tf.tensor({buffer: bufferWith(values, GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST)}, [4])).toThrowError(/COPY_SRC/);
    const mapped = tf.backend().device.createBuffer({size: 16, usage: buffer.usage, mappedAtCreation: true});
    expect(() => tf.tensor({buffer: mapped}, [4])).toThrowError(/mapped/);
    const program = {variableNames: [], outputShape: [4], workgroupSize: [1, 1, 1], dispatch: [1, 1, 1], getUserCode: () => 'fn main() {}'};
    expect(() => run(program, [], 'float32', [], tf.tensor({buffer, zeroCopy: true}, [4]))).toThrowError(/output cannot be a GPUBuffer/);
  });
});

describeOnGpu('registerBackend', {}, () => {
  it('runs on a given device under a name of its own, and leaves the device alive', async () => {
    const {device} = tf.backend();
    const x = tf.range(0, 20).neg();
    registerBackend({name: 'mine', device, priority: -1});
    await tf.setBackend('mine');
    expect(tf.backend() instanceof WebGPUCustomBackend && tf.backend().device === device).toBe(true);
    const sum = x.sum();
    expect(() => registerBackend({name: 'mine'})).toThrowError(/holds 2 tensors/);
    assertValues(sum.dataSync(), [-190]);
    tf.dispose([x, sum]);
    tf.removeBackend('mine');
    await tf.setBackend(BACKEND);
    assertValues(await tf.range(0, 20).sum().data(), [190]);
  });

  it('checks its options', () => {
    const {device} = tf.backend();
    expect(() => registerBackend('webgpu')).toThrowError(/takes an object/);
    expect(() => registerBackend({name: ''})).toThrowError(/name/);
    expect(() => registerBackend({name: 'a', priority: 'high'})).toThrowError(/priority/);
    expect(() => registerBackend({name: 'a', device: Promise.resolve(device)})).toThrowError(/GPUDevice/);
    expect(() => registerBackend({name: 'a', device, adapterOptions: {}})).toThrowError(/not both/);
    const small = {createBuffer() {}, limits: {maxComputeInvocationsPerWorkgroup: 128}};
    expect(() => registerBackend({name: 'a', device: small})).toThrowError(/maxComputeInvocationsPerWorkgroup is 128/);
    expect(tf.findBackendFactory('a')).toBeNull();
  });
});

describeOnGpu('the stock backend\'s flags', {}, () => {
  afterEach(() => {
    tf.env().set('WEBGPU_PRINT_SHADER', '');
    tf.env().set('WEBGPU_ENGINE_COMPILE_ONLY', false);
  });

  it('print the shaders of the kernels that they name, once', () => {
    const [groups, bodies] = ['group', 'debug', 'groupEnd'].map(method => spyOn(console, method));
    tf.env().set('WEBGPU_PRINT_SHADER', 'conv,FLOOR');
    for (const size of [20, 24]) tf.tidy(() => [tf.ones([size]).floor().dataSync(), tf.ones([size]).ceil().dataSync()]);
    expect(groups.calls.allArgs()).toEqual([['Floor']]);
    expect(bodies.calls.argsFor(0)[0]).toContain('@compute');
  });

  it('compile ahead, even what is disposed unread', async () => {
    const x = tf.range(0, 24).reshape([4, 6]);
    await x.data();
    const model = () => tf.tidy(() => x.atan().cosh().max(1).sinh());
    tf.env().set('WEBGPU_ENGINE_COMPILE_ONLY', true);
    expect((await countWork(async () => {
      model().dispose();
      await tf.backend().checkCompileCompletionAsync();
    })).pipelinesCreated).toBeGreaterThan(0);
    tf.env().set('WEBGPU_ENGINE_COMPILE_ONLY', false);
    expect((await countWork(() => model().data())).pipelinesCreated).toBe(0);
  });

  it('report a shader that does not compile ahead', () => expectingGpuErrors(async () => {
    tf.env().set('WEBGPU_ENGINE_COMPILE_ONLY', true);
    run({shaderKey: 'typo', variableNames: [], outputShape: [1], workgroupSize: [1, 1, 1], dispatch: [1, 1, 1],
        getUserCode: () => 'fn main() { oops(); }'}, []);
    await expectAsync(tf.backend().checkCompileCompletionAsync()).toBeRejectedWithError(/typo.*line 1.*oops/s);
  }));

  it('decide what runs on the host', async () => {
    const dispatches = async (forward, threshold) => {
      tf.env().set('WEBGPU_CPU_FORWARD', forward);
      tf.env().set('WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD', threshold);
      return (await countWork(() => tf.add(tf.tensor1d([1, 2, 3], 'int32'), tf.scalar(1, 'int32')))).dispatches;
    };
    expect([await dispatches(true, 1000), await dispatches(true, 2), await dispatches(false, 1000)]).toEqual([0, 1, 1]);
  });
});
