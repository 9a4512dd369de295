import {createServer} from 'node:http';
import {gzipSync} from 'node:zlib';
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, BACKEND, describeOnGpu, onSmallGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {data, execute, modelBytes, node, noise, runHere, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';
import {bnb4, contrib, nBits, stored} from '../support/onnx_packed.js';
import {halfValue, randomStored} from '../support/packed.js';
import {flushSubnormals} from '../support/short_floats.js';

async function expectSameAsOnnxRuntime(graph) {
  const bytes = modelBytes(graph);
  const wanted = await runOnOnnxRuntime(bytes, graph.inputs);
  for (const backend of ['cpu', BACKEND]) {
    await tf.setBackend(backend);
    assertSameResults(await runHere(bytes, graph.inputs), wanted, 2e-4);
  }
}

/** The bytes on the GPU once the model has run, beside those of its file. */
async function shareOfFile(graph) {
  const {pool} = tf.backend().graph.runtime;
  const [bytes, before] = [modelBytes(graph), pool.bytesInUse];
  const model = await loadOnnxModel(bytes);
  await execute(model, graph.inputs);
  const share = (pool.bytesInUse - before) / bytes.length;
  model.dispose();
  expect(pool.bytesInUse).toBe(before);
  return share;
}

describeOnGpu('packed ONNX weights', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('MatMulNBits agrees with onnxruntime', () => forAll(fc.record({
    bits: fc.constantFrom(4, 4, 8), block: fc.constantFrom(16, 32, 128), K: fc.constantFrom(7, 16, 48, 96, 100, 256),
    N: fc.constantFrom(1, 5, 36, 130), zeroPoints: fc.constantFrom(null, 'packed', 'float'), hasBias: fc.boolean(),
    batch: fc.constantFrom([1], [1, 1], [2, 3], [25]), isFlat: fc.boolean(),
  // onnxruntime has float zero points only for 4 bits.
  }).filter(({bits, zeroPoints}) => bits === 4 || zeroPoints !== 'float'), settings => expectSameAsOnnxRuntime(nBits(settings)), 14));

  for (const settings of [
    {K: 128, N: 36, zeroPoints: 'packed'}, {K: 192, N: 9, block: 16, zeroPoints: 'packed', batch: [2]}, {K: 128, N: 36, block: 128},
    {K: 90, N: 20, zeroPoints: 'packed', batch: [25]}, {K: 7, N: 3, block: 16},
  ]) {
    it(`MatMulNBits of 2 bits agrees with onnxruntime for ${JSON.stringify(settings)}`, () =>
      expectSameAsOnnxRuntime(nBits({bits: 2, ...settings}, {weight_prepacked: 0})));
  }

  for (const settings of [
    {K: 96, N: 12}, {type: 0, K: 64, N: 9, block: 16, batch: [2]}, {type: 0, K: 37, N: 21, batch: [25]}, {K: 37, N: 21}, {K: 5, N: 3},
  ]) {
    it(`MatMulBnb4 agrees with onnxruntime for ${JSON.stringify(settings)}`, () =>
      expectSameAsOnnxRuntime(bnb4(settings, {transB: 1, training_mode: 0})));
  }

  it('MatMulBnb4 names what is wrong with a node', async () => {
    const refusal = (attributes, pattern) =>
      expectAsync(loadOnnxModel(modelBytes(bnb4({K: 64, N: 8}, attributes)))).toBeRejectedWithError(pattern);
    await refusal({quant_type: 2}, /its quant_type is 2/);
    await refusal({transB: 0}, /transB=0/);
    await refusal({block_size: 32}, /its absmax of shape .* should have 16 elements/);
  });

  it('GatherBlockQuantized of 2 bits agrees with onnxruntime', async () => {
    for (const [width, z] of [[48, stored('uint8', [30, 1], 2)], [80, stored('uint8', [30, 2], 2)], [64, undefined]]) {
      const weights = {w: stored('uint8', [30, width / 4]), s: noise([30, width / 16], 1), ...z && {z}};
      const nodes = [contrib('GatherBlockQuantized', ['w', 'i', 's', ...z ? ['z'] : []], 'y', {block_size: 16, bits: 2})];
      await expectSameAsOnnxRuntime({nodes, weights, inputs: {i: data('int64', [29, 0, -3])}});
    }
  });

  it('MatMulNBits computes in float32 at any accuracy_level, as one dispatch', async () => {
    const settings = {K: 64, N: 32, zeroPoints: 'packed', hasBias: true};
    const graph = nBits(settings, {accuracy_level: 4});
    const model = await loadOnnxModel(modelBytes(graph));
    assertSameResults(await execute(model, graph.inputs), await runOnOnnxRuntime(modelBytes(nBits(settings)), graph.inputs), 1e-5);
    expect((await listDispatches(() => model.execute(tensorsOf(graph.inputs)))).length).toBe(1);
    model.dispose();
  });

  it('MatMulNBits keeps its tiles when a long input keeps coming back', onSmallGpu(async () => {
    const graph = nBits({K: 256, N: 256, batch: [320]});
    const model = await loadOnnxModel(modelBytes({...graph, inputs: {a: {type: 'float32', shape: ['rows', 256]}}}));
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    await warmUp(() => model.execute(tensorsOf(graph.inputs)));
    const [{mayGrow, tunedOps}] = run.calls.mostRecent().args;
    expect([mayGrow, tunedOps.map(({key}) => key.split(' ')[0])]).toEqual([undefined, ['gemm']]);
    model.dispose();
  }));

  it('MatMulNBits names what is wrong with a node', async () => {
    const refusal = (attributes, pattern) =>
      expectAsync(loadOnnxModel(modelBytes(nBits({K: 64, N: 8}, attributes)))).toBeRejectedWithError(pattern);
    await refusal({bits: 3}, /its bits is 3/);
    await refusal({weight_prepacked: 1}, /prepacked for CUDA/);
    await refusal({block_size: 24}, /its block_size is 24/);
    await refusal({N: 9}, /its B of shape .* should have 9 x 32 elements/);
  });

  it('GatherBlockQuantized agrees with onnxruntime', () => forAll(fc.record({
    kind: fc.constantFrom(['int4', 4], ['uint4', 4], ['uint8', 4], ['uint8', 8]), shape: fc.constantFrom([5, 16], [21, 48], [9, 2, 40]),
    gatherAxis: fc.nat(1), isLast: fc.boolean(), isCentred: fc.boolean(), indices: fc.constantFrom([1], [0, -1, 1]),
  }), ({kind: [format, bits], shape, gatherAxis, isLast, isCentred, indices}) => {
    // Of bytes, onnxruntime gathers only rows, with blocks along the last axis.
    const [gather, quantize] = format === 'uint8' ? [0, shape.length - 1] : [gatherAxis, isLast ? shape.length - 1 : 0];
    const inBytes = sizes => format === 'uint8' ? [...sizes.slice(0, -1), Math.ceil(sizes.at(-1) * bits / 8)] : sizes;
    const blocks = shape.map((size, axis) => axis === quantize ? Math.ceil(size / 16) : size);
    const weights = {w: stored(format, inBytes(shape)), s: noise(blocks, 1), ...isCentred && {z: stored(format, inBytes(blocks), 2)}};
    const attributes = {gather_axis: gather, quantize_axis: quantize, block_size: 16, bits};
    const nodes = [contrib('GatherBlockQuantized', ['w', 'i', 's', ...isCentred ? ['z'] : []], 'y', attributes)];
    return expectSameAsOnnxRuntime({nodes, weights, inputs: {i: data('int64', indices, [1, indices.length])}});
  }, 12));

  const widened = name => node('Cast', [name], `${name}32`, {to: Code.FLOAT});

  it('a float16 table that is gathered from and multiplied by is stored once', async () => {
    const graph = {
      nodes: [widened('w'), node('Gather', ['w32', 'i'], 'x'), node('Transpose', ['w32'], 't'), node('MatMul', ['x', 't'], 'y')],
      weights: {w: stored('float16', [600, 64])}, inputs: {i: data('int64', [599, 3])},
    };
    await expectSameAsOnnxRuntime(graph);
    expect(await shareOfFile(graph)).toBeLessThan(1.25);
  });

  it('a float16 filter stays so, with the batch norm after it', async () => {
    const graph = {
      nodes: [widened('w'), node('Conv', ['x', 'w32'], 'c'), node('BatchNormalization', ['c', 'g', 'g', 'g', 'v'], 'y')],
      weights: {w: stored('float16', [32, 40, 3, 3]), g: noise([32]), v: data('float32', new Array(32).fill(2))},
      inputs: {x: noise([1, 40, 4, 5])},
    };
    await expectSameAsOnnxRuntime(graph);
    expect(await shareOfFile(graph)).toBeLessThan(1.25);
  });

  it('blocks of 2 and 4 bits take about the room that they have in the file', async () => {
    expect(await shareOfFile(nBits({K: 512, N: 300, zeroPoints: 'packed'}))).toBeLessThan(1.25);
    expect(await shareOfFile(nBits({bits: 2, K: 512, N: 300, zeroPoints: 'packed'}))).toBeLessThan(1.25);
    expect(await shareOfFile(bnb4({K: 512, N: 300}))).toBeLessThan(1.25);
  });

  it('come whole from a server that states no length, or that of the compressed file', async () => {
    const values = Float32Array.from({length: 1.2e6}, (_, i) => i % 1009);
    const w = {type: 'float32', shape: [values.length], values: [], fields: {rawData: new Uint8Array(values.buffer)}};
    const bytes = modelBytes({nodes: [], weights: {w}, outputs: {w: null}});
    const server = createServer(({url}, response) => {
      if (url === '/gzip') return void response.setHeader('content-encoding', 'gzip').end(gzipSync(bytes, {level: 1}));
      response.write(bytes);
      response.end();
    });
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
    try {
      for (const path of ['gzip', 'chunked']) {
        assertValues((await runHere(`http://127.0.0.1:${server.address().port}/${path}`, {}))[0].values, values);
      }
    } finally {
      server.close();
    }
  });

  it('reads each type from raw data and from a list, also as an output', async () => {
    for (const format of ['float16', 'bfloat16', 'int8', 'uint8', 'int4', 'uint4']) {
      const {stored: elements, values} = randomStored(format, 7 * 43);
      const raw = stored(format, [7, 43]);
      const listed = {...raw, fields: {...raw.fields, rawData: new Uint8Array(), int32Data: Array.from(elements)}};
      const results = await runHere(modelBytes({nodes: [], weights: {raw, listed}, outputs: {raw: null, listed: null}}), {});
      for (const result of results) assertValues(result.values, values);
    }
  });
});

describeOnGpu('float16 weights, on a GPU that flushes subnormals,', {}, () => {
  const halves = (bits, shape) => data('float16', bits, shape);
  const tiny = size => Array.from({length: size}, (_, i) => (i * 37 % 1100) | (i % 3 === 0 ? 0x8000 : 0));
  flushSubnormals();

  it('keep every value', async () => {
    const bits = Array.from({length: 65536}, (_, i) => i * 40503 % 65536);
    const [{values}] = await runHere(modelBytes({nodes: [], weights: {w: halves(bits, [256, 256])}, outputs: {w: null}}), {});
    expect(bits.filter((half, i) => !Object.is(values[i], halfValue(half)))).toEqual([]);
  });

  it('keep their values when they are read one at a time', async () => {
    const [bits, at] = [tiny(64 * 64), data('int32', [63, 0, 17])];
    const nodes = [node('Gather', ['w', 'at'], 'y', {axis: 1})];
    const [{values}] = await runHere(modelBytes({nodes, inputs: {at}, weights: {w: halves(bits, [64, 64])}, outputs: {y: null}}), {at});
    expect([...values]).toEqual(Array.from(values, (_, i) => halfValue(bits[Math.floor(i / 3) * 64 + at.values[i % 3]])));
    expect(tf.backend().device.createShaderModule.calls.allArgs().some(([{code}]) => /return single\w+\(/.test(code))).toBeTrue();
  });

  for (const rows of [1, 70]) {
    it(`count in a product of ${rows} rows`, async () => {
      const bits = tiny(64 * 64);
      const x = data('float32', Array.from({length: rows * 64}, (_, i) => i % 64 === 0 ? 2 ** 24 : 0), [rows, 64]);
      const nodes = [node('Cast', ['w'], 'w32', {to: Code.FLOAT}), node('MatMul', ['x', 'w32'], 'y')];
      const [{values}] = await runHere(modelBytes({nodes, inputs: {x}, weights: {w: halves(bits, [64, 64])}}), {x});
      assertValues(values.slice(0, 64), bits.slice(0, 64).map(half => halfValue(half) * 2 ** 24));
    });
  }
});
