/** The entry `/ort` on tiny models. test/ort has the libraries that use it. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import {ModelProtoSchema, StringStringEntryProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import * as common from 'onnxruntime-common';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {Caches} from '../../src/ort/caches';
import {assertValues} from '../support/backends.js';
import {decoderBytes} from '../support/onnx_decoders.js';
import {data, modelBytes, node, withOnnxRuntime} from '../support/onnx_models.js';

const {env, InferenceSession, Tensor} = ort;
const ForeignTensor = common.Tensor;
const FOLDER = 'build/ort_test';
const ON_GPU = {preferredOutputLocation: 'gpu-buffer'};
const FLOATS = {type: 'float32', shape: ['batch', 2]};
const AFFINE = {
  nodes: [node('Mul', ['x', 'w'], 'y'), node('Neg', ['y'], 'z')],
  inputs: {x: FLOATS}, weights: {w: data('float32', [2, 3])}, outputs: {y: 'float32', z: 'float32'},
};
const floats = (values, dims = [values.length / 2, 2]) => new Tensor('float32', values, dims);
const bytesOf = ({buffer, byteOffset, byteLength}) => [...new Uint8Array(buffer, byteOffset, byteLength)];
const failsWith = (promise, pattern) => expectAsync(promise).toBeRejectedWithError(Error, pattern);

function edited(bytes, edit) {
  const model = fromBinary(ModelProtoSchema, bytes);
  edit(model.graph);
  return toBinary(ModelProtoSchema, model);
}

const codeOf = type => ({float32: Code.FLOAT, float64: Code.DOUBLE})[type] ?? Code[type.toUpperCase()];

function typedModel(type, only = node('Identity', ['x'], 'y')) {
  return edited(modelBytes({nodes: [only], inputs: {x: {type: 'float32', shape: ['n']}}, outputs: {y: null}}), graph =>
    graph.input[0].type.value.value.elemType = codeOf(type));
}

async function bytesIn(buffer, count) {
  const {device} = env.webgpu;
  const size = Math.ceil(count / 4) * 4;
  const staging = device.createBuffer({size, usage: GPUBufferUsage.COPY_DST | GPUBufferUsage.MAP_READ});
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  return [...new Uint8Array(staging.getMappedRange(), 0, count)];
}

function bufferWith(array, device = env.webgpu.device) {
  const padded = new Uint8Array(Math.ceil(array.byteLength / 4) * 4);
  padded.set(bytesOf(array));
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({size: padded.length, usage});
  device.queue.writeBuffer(buffer, 0, padded);
  return buffer;
}

describe('the entry /ort', () => {
  let sessions, tensorsBefore;
  const open = async (source, options) => {
    const session = await InferenceSession.create(source.nodes === undefined ? source : modelBytes(source), options);
    sessions.push(session);
    return session;
  };

  beforeAll(async () => {
    tf.engine().reset();
    tf.env().setFlags({...globalThis.testOptions.flags, IS_TEST: true});
    await tf.setBackend('cpu');
  });
  beforeEach(() => [sessions, tensorsBefore] = [[], tf.memory().numTensors]);
  afterEach(async () => {
    for (const session of sessions) await session.release();
    expect([tf.getBackend(), tf.memory().numTensors]).toEqual(['cpu', tensorsBefore]);
  });
  afterAll(() => tf.engine().reset());

  it('exports onnxruntime\'s names and two of its own, and the same by default', () => {
    const {default: byDefault, ...named} = ort;
    expect(Object.keys(named).sort()).toEqual([...Object.keys(common), 'listDispatches', 'whyEager'].sort());
    expect({...byDefault}).toEqual(named);
  });

  it('describes a model, and runs it on tensors of any copy of onnxruntime-common', async () => {
    const session = await open(AFFINE, {executionProviders: ['wasm'], graphOptimizationLevel: 'all', intraOpNumThreads: 4});
    expect([session.inputNames, session.outputNames]).toEqual([['x'], ['y', 'z']]);
    expect(session.inputMetadata).toEqual([{name: 'x', isTensor: true, ...FLOATS}]);
    expect(session.outputMetadata[1]).toEqual({name: 'z', isTensor: true, type: 'float32', shape: []});
    expect(ForeignTensor).not.toBe(Tensor);
    const {y} = await session.run({x: new ForeignTensor('float32', [1, 2, 3, 4], [2, 2])});
    expect([y instanceof Tensor, y.location, y.dims, y.data]).toEqual([true, 'cpu', [2, 2], Float32Array.of(2, 6, 6, 12)]);
    const {z} = await session.run({x: floats([])});
    expect([z.dims, z.data]).toEqual([[0, 2], new Float32Array()]);
  });

  it('has data among a tensor\'s own fields, as onnxruntime had up to 1.15', async () => {
    const x = floats([1, 2]);
    const {y} = await (await open(AFFINE)).run({x: {...x}});
    expect([x, y, y.reshape([2])].map(each => ({...each}.data))).toEqual([x.data, y.data, y.data]);
    y.dispose();
    expect(() => y.data).toThrowError(/disposed/);
    expect({...y}.data).toBeUndefined();
    class Special extends Tensor {}
    const onGpu = Tensor.fromGpuBuffer(bufferWith(x.data), {dataType: 'float32', dims: [2]});
    expect([onGpu instanceof Tensor, new Special([true]) instanceof Special, x instanceof Special]).toEqual([true, true, false]);
  });

  it('takes what a feed holds at the call, in runs that overlap', async () => {
    const session = await open(AFFINE);
    const x = floats([0, 0]);
    const runs = [1, 2, 3, 4, 5, 6].map(value => {
      x.data.fill(value);
      return session.run({x});
    });
    expect((await Promise.all(runs)).map(({y}) => y.data[0])).toEqual([2, 4, 6, 8, 10, 12]);
  });

  it('gives the fetches alone, into the caller\'s tensors too', async () => {
    const session = await open(AFFINE);
    const x = floats([1, 2]);
    expect(Object.keys(await session.run({x}, ['z']))).toEqual(['z']);
    const [y, z] = [floats([0, 0]), Tensor.fromGpuBuffer(bufferWith(new Float32Array(2)), {dataType: 'float32', dims: [1, 2]})];
    expect((await session.run({x}, {y, z})).y).toBe(y);
    expect([y.data, await bytesIn(z.gpuBuffer, 8)]).toEqual([Float32Array.of(2, 6), bytesOf(Float32Array.of(-2, -6))]);
    await failsWith(session.run({x}, {y: floats([0, 0], [2])}), /output 'y' must be float32 of the shape \[1, 2\]/);
  });

  it('loads from a path or a part of a buffer, with external data in each form', async () => {
    const bytes = edited(modelBytes(AFFINE), ({initializer: [w]}) => Object.assign(w, {
      rawData: new Uint8Array(), dataLocation: 1, externalData: [create(StringStringEntryProtoSchema, {key: 'location', value: 'w.bin'})],
    }));
    mkdirSync(FOLDER, {recursive: true});
    writeFileSync(`${FOLDER}/model.onnx`, bytes);
    writeFileSync(`${FOLDER}/w.bin`, Float32Array.of(5, 0));
    const given = contents => ({externalData: [{path: './w.bin', data: contents}]});
    const padded = Uint8Array.of(9, ...bytes, 9).buffer;
    sessions.push(await InferenceSession.create(padded, 1, bytes.length, given(new Blob([Float32Array.of(7, 0)]))));
    await open(`${FOLDER}/model.onnx`);
    await open(bytes, given(`${FOLDER}/w.bin`));
    await open(bytes, given(Float32Array.of(8, 0).buffer));
    expect(await Promise.all(sessions.map(async each => (await each.run({x: floats([1, 1])})).y.data[0]))).toEqual([7, 5, 5, 8]);
  });

  it('takes any shape for a scalar, as onnxruntime does', async () => {
    const bytes = modelBytes({nodes: [node('Neg', ['x'], 'y')], inputs: {x: {type: 'float32', shape: []}}});
    const [wanted] = await withOnnxRuntime(bytes, run => run({x: data('float32', [3])}));
    const {y} = await (await open(bytes)).run({x: floats([3], [1])});
    expect([y.dims, [...y.data]]).toEqual([wanted.shape, wanted.values]);
  });

  it('fixes the sizes of freeDimensionOverrides', async () => {
    const session = await open(AFFINE, {freeDimensionOverrides: {batch: 1, other: 3}});
    expect(session.inputMetadata[0].shape).toEqual([1, 2]);
    await failsWith(session.run({x: floats([1, 2, 3, 4])}), /input 'x': it must have the shape \[1, 2\], not \[2, 2\]/);
  });

  const ARRAYS = {
    float32: Float32Array.of(1.5, -0, Infinity, NaN, 3e38), float64: Float64Array.of(1.5, -2, 0, 2 ** 100, 7),
    float16: Uint16Array.of(0x3c00, 0x8001, 0xfc00, 0x7e00, 0x7bff), bool: Uint8Array.of(1, 0, 0, 1, 1),
    int8: Int8Array.of(-128, 127, 0, -1, 5), uint8: Uint8Array.of(255, 0, 128, 1, 7), int16: Int16Array.of(-32768, 32767, 0, 1, 2),
    uint16: Uint16Array.of(65535, 0, 1, 2, 3), int32: Int32Array.of(-(2 ** 31), 2 ** 31 - 1, 0, 1, 2),
    uint32: Uint32Array.of(2 ** 31 - 1, 0, 1, 2, 3), int64: BigInt64Array.of(-(2n ** 31n), 2n ** 31n - 1n, -1n, 0n, 5n),
    uint64: BigUint64Array.of(2n ** 31n - 1n, 0n, 1n, 2n, 3n), int4: Uint8Array.of(0x78, 0xf0, 9), uint4: Uint8Array.of(0x78, 0xf0, 9),
  };
  for (const [type, array] of Object.entries(ARRAYS)) {
    it(`passes ${type} unchanged, through GPUBuffers too where onnxruntime does`, async () => {
      const {y} = await (await open(typedModel(type))).run({x: new Tensor(type, array, [5])});
      expect([y.type, y.dims, y.data.constructor, bytesOf(y.data)])
          .toEqual([type, [5], new Tensor(type, array, [5]).data.constructor, bytesOf(array)]);
      if (/^(float64|int8|u?int16|uint64)$/.test(type)) return failsWith(open(typedModel(type), ON_GPU), /cannot stay in a GPUBuffer/);
      const session = await open(typedModel(type), ON_GPU);
      const first = (await session.run({x: Tensor.fromGpuBuffer(bufferWith(array), {dataType: type, dims: [5]})})).y;
      expect(await bytesIn(first.gpuBuffer, array.byteLength)).toEqual(bytesOf(array));
      const second = (await session.run({x: first})).y;
      for (const each of [first, second]) expect(bytesOf(await each.getData(true))).toEqual(bytesOf(array));
      const empty = (await session.run({x: new Tensor(type, array.subarray(0, 0), [0])})).y;
      expect((await empty.getData(true)).length).toBe(0);
    });
  }

  it('rounds float16 results to the nearest even, on the host and in a GPUBuffer', async () => {
    const bytes = edited(typedModel('float16', node('Mul', ['x', 'other'], 'y')), ({input}) => input.push({...input[0], name: 'other'}));
    // A tie down, a tie up, the same among the smallest numbers, a rise to the least normal one, and both sides of the overflow.
    const cases = [
      [0x3c03, 0x3e00, 0x3e04], [0x3c01, 0x3e00, 0x3e02], [0x0001, 0x3800, 0], [0x8003, 0x3800, 0x8002], [0x07ff, 0x3800, 0x0400],
      [0x7bff, 0x3c00, 0x7bff], [0x7bfe, 0x3c01, 0x7c00],
    ];
    const [x, other, wanted] = [0, 1, 2].map(i => new Tensor('float16', Uint16Array.from(cases, each => each[i])));
    expect(bytesOf((await (await open(bytes)).run({x, other})).y.data)).toEqual(bytesOf(wanted.data));
    const {y} = await (await open(bytes, ON_GPU)).run({x, other});
    expect(await bytesIn(y.gpuBuffer, 2 * cases.length)).toEqual(bytesOf(wanted.data));
    y.dispose();
  });

  it('widens a large float16 feed on the GPU, exactly, and with no new shader', async () => {
    // No other spec has compiled anything for this device.
    const device = await (await globalThis.requestTestAdapter({})).requestDevice();
    const widening = typedModel('float16', node('Cast', ['x'], 'y', {to: Code.FLOAT}));
    const session = await open(widening, {executionProviders: [{name: 'webgpu', device}]});
    const floatOf = bits => {
      const [exponent, fraction] = [bits >> 10 & 31, bits & 1023];
      const magnitude = exponent === 0 ? fraction * 2 ** -24 : exponent < 31 ? (1024 + fraction) * 2 ** (exponent - 25) : Infinity;
      return exponent === 31 && fraction > 0 ? NaN : bits >> 15 ? -magnitude : magnitude;
    };
    const every = Uint16Array.from({length: 2 ** 17}, (_, i) => i);
    const zerosBut = (length, place) => new Uint16Array(length).fill(0x8000, place, place + 1);
    const feeds = [
      every, every.subarray(1, 2 ** 16 + 1), every.subarray(2, 2 ** 16 + 3), new Uint16Array(2 ** 16), zerosBut(2 ** 16 + 1, 2 ** 16),
      zerosBut(70001, 0), zerosBut(70002, 40000),
    ];
    const {backend} = session.handler.engine;
    const [programs, shaders] = [spyOn(backend, 'runWebGPUProgram').and.callThrough(), spyOn(device, 'createShaderModule')];
    shaders.and.callThrough();
    for (const bits of feeds) {
      const wanted = Array.from(bits, floatOf);
      const running = session.run({x: new Tensor('float16', bits)});
      const kept = bits.slice();
      bits.fill(1);
      const {y} = await running;
      bits.set(kept);
      expect([y.dims, wanted.findIndex((value, i) => !Object.is(value, y.data[i]))]).toEqual([[bits.length], -1]);
    }
    expect(programs).toHaveBeenCalledTimes(feeds.length);
    expect(shaders.calls.allArgs().filter(([{code}]) => code.includes('uniforms.count'))).toHaveSize(0);
    device.destroy();
  });

  it('compiles its float16 conversions along with the model\'s shaders, and not after them', async () => {
    const device = await (await globalThis.requestTestAdapter({})).requestDevice();
    const options = {executionProviders: [{name: 'webgpu', device}]};
    // This starts the engine, whose own checks must be able to end.
    await open(typedModel('float32'), options);
    const shaders = spyOn(device, 'createShaderModule').and.callThrough();
    const conversions = () => shaders.calls.allArgs().filter(([{code}]) => code.includes('uniforms.count')).length;
    const compile = device.createComputePipelineAsync.bind(device);
    let askedInTime;
    device.createComputePipelineAsync = descriptor => {
      askedInTime ??= new Promise(resolve => setTimeout(resolve, 100)).then(conversions);
      return compile(descriptor).finally(() => askedInTime);
    };
    await open(typedModel('float16', node('Tanh', ['x'], 'y')), options);
    expect([await askedInTime, conversions()]).toEqual([2, 2]);
    device.destroy();
  });

  it('refuses an integer that does not fit, wherever it is', async () => {
    const cases = [
      ['int64', 2n ** 31n], ['int64', -(2n ** 31n) - 1n], ['int64', 2n ** 32n], ['uint64', 2n ** 64n - 1n], ['uint32', 2 ** 31],
    ];
    for (const [type, value] of cases) {
      const [session, x] = [await open(typedModel(type)), new Tensor(type, [0, value])];
      const feeds = [x, ...type === 'uint64' ? [] : [Tensor.fromGpuBuffer(bufferWith(x.data), {dataType: type, dims: [2]})]];
      for (const feed of feeds) await failsWith(session.run({x: feed}), new RegExp(`input 'x': ${value} does not fit`));
    }
  });

  it('keeps an output on the GPU until it is read or disposed, past its session, and sees writes to its buffer', async () => {
    const session = await open(AFFINE, {preferredOutputLocation: {y: 'gpu-buffer'}});
    const {y, z} = await session.run({x: floats([1, 2])});
    expect([y.location, z.location]).toEqual(['gpu-buffer', 'cpu']);
    expect(() => y.data).toThrowError(/not on CPU/);
    const again = await session.run({x: y}, ['z']);
    env.webgpu.device.queue.writeBuffer(y.gpuBuffer, 0, Float32Array.of(10));
    expect([again.z.data, (await session.run({x: y}, ['z'])).z.data]).toEqual([Float32Array.of(-4, -18), Float32Array.of(-20, -18)]);
    await session.release();
    expect([await y.getData(), y.location]).toEqual([Float32Array.of(10, 6), 'cpu']);
    y.dispose();
    await failsWith((await open(AFFINE)).run({x: y}), /input 'x': it is disposed/);
    await failsWith(session.run({x: z}), /it is released/);
  });

  it('runs on the application\'s device', async () => {
    const device = await (await globalThis.requestTestAdapter({})).requestDevice();
    const session = await open(AFFINE, {executionProviders: [{name: 'webgpu', device}]});
    const x = Tensor.fromGpuBuffer(bufferWith(Float32Array.of(1, 2), device), {dataType: 'float32', dims: [1, 2]});
    expect((await session.run({x})).y.data).toEqual(Float32Array.of(2, 6));
    device.destroy();
  });

  it('names what is wrong with a model, an option or a feed', async () => {
    await failsWith(open({...AFFINE, nodes: [node('Unheard', ['x'], ['y', 'z'])]}), /Unheard/);
    await failsWith(open(typedModel('bfloat16')), /'x'.*no type bfloat16/);
    await failsWith(open(AFFINE, {preferredOutputLocation: 'ml-tensor'}), /must be 'cpu' or 'gpu-buffer', not 'ml-tensor'/);
    await failsWith(open(AFFINE, {optimizedModelFilePath: 'a.onnx'}), /optimizedModelFilePath/);
    await failsWith(open(AFFINE, {extra: {optimization: {enable_gelu_approximation: '1'}}}), /enable_gelu_approximation/);
    await failsWith(open(AFFINE, {freeDimensionOverrides: {batch: -1}}), /freeDimensionOverrides.batch/);
    await failsWith(open(AFFINE, {externalData: [{path: 'a'}]}), /must be a path, or have a path and data/);
    const session = await open(AFFINE, {extra: {session: {set_denormal_as_zero: '0', disable_prepacking: '1'}}});
    const x = floats([1, 2]);
    await failsWith(session.run({x, other: x}), /input 'other': the model has only 'x'/);
    await failsWith(session.run({x: {type: 'float32', dims: [1, 2]}}), /input 'x': it has too little data/);
    await failsWith(session.run({x: [1, 2]}), /input 'x': it is not a Tensor/);
    await failsWith(session.run({x: new Tensor('float64', [1, 2], [1, 2])}), /must be float32, not float64/);
    await failsWith(session.run({x: floats([1, 2], [2])}), /input 'x' must have the shape/);
    await failsWith(session.run({x}, {terminate: true}), /terminate/);
  });

  it('leaves the application its backend and its scopes, while a run waits for the GPU too', async () => {
    const nodes = [node('Sin', ['x'], 'a'), node('NonZero', ['a'], 'b'), node('Cast', ['b'], 'c', {to: 1}), node('Exp', ['c'], 'y')];
    const [cpu, seen] = [tf.backend(), new Set()];
    const kernels = spyOn(tf.engine(), 'runKernel').and.callFake((...args) => {
      expect(tf.backend()).not.toBe(cpu);
      return kernels.and.originalFn.apply(tf.engine(), args);
    });
    const timer = setInterval(() => seen.add(tf.backend()));
    tf.engine().startScope();
    const session = await open({nodes, inputs: {x: {type: 'float32', shape: [100]}}}, ON_GPU);
    let running;
    tf.tidy(() => void (running = session.run({x: floats(Array.from({length: 100}, (_, i) => Number(i < 2)), [100])})));
    const {y} = await running;
    tf.engine().endScope();
    clearInterval(timer);
    assertValues(await y.getData(true), [1, Math.E], 1e-6);
    expect([...seen]).toEqual([cpu]);
    expect(kernels).toHaveBeenCalled();
  });

  describe('with a decoder', () => {
    const SIZES = {layers: 1, heads: 2, kvHeads: 1, headSize: 16};
    const PARTS = ['key', 'value'];
    const inputsAt = (step, caches) => ({
      input_ids: data('int64', step === 0 ? [1, 2, 3] : [step % 11], [1, step === 0 ? 3 : 1]),
      attention_mask: data('int64', Array(step + 3).fill(1), [1, step + 3]),
      ...Object.fromEntries(PARTS.map((part, i) => [`past.0.${part}`, caches[i] ?? data('float32', [], [1, 1, 0, 16])])),
    });
    const step = async (session, index, caches) => {
      const feeds = Object.entries(inputsAt(index, caches))
          .map(([name, each]) => [name, each instanceof Tensor ? each : new Tensor(each.type, each.values, each.shape)]);
      const outputs = await session.run(Object.fromEntries(feeds));
      return [outputs.logits, ...PARTS.map(part => outputs[`present.0.${part}`])];
    };

    for (const attention of ['grouped', 'composed']) {
      it(`replays tokens of ${attention} attention and reads no cache, unasked`, async () => {
        const bytes = decoderBytes({...SIZES, attention});
        const session = await open(bytes);
        const {engine: {backend}, model} = session.handler;
        const reads = [spyOn(backend, 'read').and.callThrough(), spyOn(backend, 'readSync').and.callThrough()];
        await withOnnxRuntime(bytes, async reference => {
          let [ours, theirs] = [[], []];
          for (let index = 0; index < 10; index++) {
            const [logits, ...caches] = await step(session, index, ours);
            for (const cache of ours) cache.dispose();
            const wanted = await reference(inputsAt(index, theirs));
            [ours, theirs] = [caches, wanted.slice(1).map(({values, shape}) => data('float32', values, shape))];
            assertValues(logits.data, wanted[0].values, 2e-4);
            await backend.checkCompileCompletionAsync();
          }
          expect([whyEager(model), reads[0].calls.count(), ours[0].location]).toEqual([null, 10, 'gpu-buffer']);
          expect(reads[1].calls.allArgs().filter(([{dtype}]) => dtype === 'float32')).toEqual([]);
          assertValues(ours[0].data, theirs[0].values, 2e-4);
          assertValues(await ours[1].getData(), theirs[1].values, 2e-4);
          expect(ours.map(({location}) => location)).toEqual(['cpu', 'cpu']);
        });
      });
    }

    it('gives caches on the host if asked', async () => {
      const outputs = await step(await open(decoderBytes(SIZES), {preferredOutputLocation: 'cpu'}), 0, []);
      expect(outputs.map(({location}) => location)).toEqual(['cpu', 'cpu', 'cpu']);
    });

    it('holds nothing for an empty cache that the caller drops', async () => {
      const nodes = [node('Neg', ['past.0.key'], 'present.0.key')];
      const session = await open({nodes, inputs: {'past.0.key': FLOATS}, outputs: {'present.0.key': 'float32'}});
      const present = async rows => (await session.run({'past.0.key': floats(Array(rows * 2).fill(1), [rows, 2])}))['present.0.key'];
      const before = tf.memory().numTensors;
      const empty = await present(0);
      expect([empty.location, empty.dims, empty.data.length, tf.memory().numTensors]).toEqual(['cpu', [0, 2], 0, before]);
      const filled = await present(1);
      expect(filled.location).toBe('gpu-buffer');
      filled.dispose();
    });

    it('moves the caches that lay idle longest to the host, beyond 256 MiB, and counts a shared buffer once', async () => {
      const shared = {};
      const made = Array.from({length: 10}, (_, i) => ({freeWhenCollected() {}, contents: {
        size: 2 ** 24, storage: i === 4 || i === 5 ? shared : {}, isOnGpu: true, async leaveGpu() {
          this.isOnGpu = false;
        },
      }}));
      made[5].contents.size -= 2 ** 12;
      const caches = new Caches();
      // The first is fed to every run, and the fourth is disposed.
      for (const cache of made) {
        await caches.update([made[0], undefined], [cache]);
        if (cache === made[3]) cache.contents.isOnGpu = false;
      }
      expect(made.map(({contents}) => contents.isOnGpu)).toEqual([true, false, false, false, ...Array(6).fill(true)]);
    });

    it('knows the caches that grew in one buffer', async () => {
      const session = await open(decoderBytes(SIZES));
      const steps = [[]];
      for (let index = 0; index < 12; index++) steps.push((await step(session, index, steps.at(-1))).slice(1));
      const buffers = new Set(steps.flat().map(({contents}) => contents.storage));
      expect(buffers.size).toBeGreaterThan(1);
      expect(buffers.size).toBeLessThan(12);
      for (const cache of steps.flat()) cache.dispose();
    });
  });

  describe('with a cache as an output', () => {
    const NEGATE = {nodes: [node('Neg', ['past.0'], 'present.0')], inputs: {'past.0': FLOATS}, outputs: {'present.0': 'float32'}};
    const negated = async (session, past) => (await session.run({'past.0': past}))['present.0'];
    const readsOf = ({handler: {engine: {backend}}}) => {
      const spies = ['read', 'readSync'].map(method => spyOn(backend, method).and.callThrough());
      return () => spies[0].calls.count() + spies[1].calls.count();
    };

    for (const [kind, options] of [['unasked', {}], ['asked for', ON_GPU]]) {
      it(`reshapes one that is on the GPU ${kind}, with no read, and the result outlives it`, async () => {
        const session = await open(NEGATE, options);
        const reads = readsOf(session);
        const cache = await negated(session, floats([1, 2, 3, 4]));
        const flat = cache.reshape([4]);
        expect(() => cache.reshape([3])).toThrowError(/4 elements to \[3\]/);
        cache.dispose();
        expect(() => cache.reshape([4])).toThrowError(/disposed/);
        const square = flat.reshape([2, 2]);
        const again = await negated(session, square);
        expect([flat instanceof Tensor, flat.dims, flat.location, reads()]).toEqual([true, [4], 'gpu-buffer', 0]);
        expect([await flat.getData(), await again.getData()]).toEqual([Float32Array.of(-1, -2, -3, -4), Float32Array.of(1, 2, 3, 4)]);
        expect(flat.reshape([1, 4]).data).toBe(flat.data);
        for (const each of [flat, square, again]) each.dispose();
      });
    }

    it('shares its elements with what it is reshaped to', async () => {
      const session = await open(NEGATE);
      const cache = await negated(session, floats([1, 2]));
      cache.reshape([2]).data[0] = 5;
      expect([cache.location, (await negated(session, cache)).data]).toEqual(['cpu', Float32Array.of(-5, 2)]);
    });

    it('clones it as a tensor on the host, which can be fed', async () => {
      const session = await open(NEGATE);
      const cache = await negated(session, floats([1, 2]));
      const cloned = structuredClone(cache);
      const {dataLocation, cpuData, type, dims, size} = cloned;
      expect({dataLocation, cpuData, type, dims, size}).toEqual(structuredClone(new ForeignTensor('float32', [-1, -2], [1, 2])));
      expect(ArrayBuffer.isView((await negated(session, cloned)).data)).toBe(true);
      cache.dispose();
      expect(() => cache.data).toThrowError(/disposed/);
      expect({...cache}.data).toBeUndefined();
    });

    it('keeps it on the GPU for a caller that copies the fields of each tensor, until its data is used', async () => {
      const session = await open(NEGATE);
      const reads = readsOf(session);
      let copy = {...floats([1, 2])};
      const caches = [];
      for (let i = 0; i < 3; i++) copy = {...caches[i] = await negated(session, copy)};
      const wrapped = new Tensor(copy.type, copy.data, copy.dims);
      copy = {...caches[3] = await negated(session, wrapped)};
      expect([caches[2].data.length, caches[2].data instanceof Float32Array, reads()]).toEqual([2, true, 1]);
      const {data: lazy} = wrapped;
      expect([lazy[0], [...lazy], lazy.slice(1), Object.keys(lazy), 2 in lazy, new lazy.constructor(lazy), reads()])
          .toEqual([-1, [-1, -2], Float32Array.of(-2), ['0', '1'], false, Float32Array.of(-1, -2), 2]);
      lazy[1] = 7;
      expect([copy.data, (await negated(session, wrapped)).data]).toEqual([Float32Array.of(1, 2), Float32Array.of(1, -7)]);
      const replaced = await negated(session, {...caches[0], data: Float32Array.of(8, 9)});
      expect([...replaced.data]).toEqual([-8, -9]);
      for (const cache of caches) cache.dispose();
    });
  });
});
