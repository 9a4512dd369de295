/** Numbers that only the GPU has, and that are out of range as indices or for the types in which they are computed. */
import * as tf from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {assertSameResults, assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {onGpuOnly, sequence} from '../support/indexing.js';
import {angleTables, decoderBytes, Batch} from '../support/onnx_decoders.js';
import {
  contentsOf, data, firstOutputOf, int64, modelBytes, node, noise, oneNode, runOnOnnxRuntime, scalar, tensorsOf,
} from '../support/onnx_models.js';
import {settle} from '../support/replays.js';

const doubles = (...values) => data('float64', values);
const uint64 = (...values) => data('uint64', values);
const matrix = (type, rows) => data(type, rows.flat(), [rows.length, rows[0].length]);
const execute = (model, inputs, move = tensor => tensor) => tf.tidy(() =>
  model.execute(Object.fromEntries(Object.entries(tensorsOf(inputs)).map(([name, tensor]) => [name, move(tensor)]))).y);

/** Even where the host would compute so small a tensor. */
function computedOnGpu(tensor) {
  const forwards = tf.env().getBool('WEBGPU_CPU_FORWARD');
  tf.env().set('WEBGPU_CPU_FORWARD', false);
  const copy = tf.where(tf.onesLike(tensor).cast('bool'), tensor, tensor);
  tf.env().set('WEBGPU_CPU_FORWARD', forwards);
  return copy;
}

/** The node's input between `before` and `constants` is `good` and `bad` in turn: with a host copy, without one, and in a replay. */
function itRefuses(name, message, op, before, good, bad, {constants = [], attributes, opset, hasReference = true} = {}) {
  it(`refuses ${name}`, async () => {
    const graph = oneNode(op, [...before, good, ...constants], attributes, {place: 'weights', opset});
    const key = `x${before.length}`;
    delete graph.weights[key];
    const bytes = modelBytes({...graph, inputs: {[key]: good}});
    const model = await loadOnnxModel(bytes);
    const read = async (input, move) => contentsOf([execute(model, {[key]: input}, move)]);
    const wanted = hasReference ? await runOnOnnxRuntime(bytes, {[key]: good}) : await read(good);
    const check = async move => {
      await expectAsync(read(bad, move)).toBeRejectedWithError(new RegExp(`node 'y' \\(${op}\\): .*${message}`));
      assertSameResults(await read(good, move), wanted, 1e-5);
    };
    await check();
    await check(onGpuOnly);
    model.dispose();
    const replayed = await loadOnnxModel(bytes);
    const step = input => execute(replayed, {[key]: input}, computedOnGpu);
    expect(await settle(replayed, () => step(good))).toBeNull();
    await expectAsync(step(bad).data()).toBeRejectedWithError(new RegExp(`node 'y' \\(${op}\\): .*${message}`));
    expect(whyEager(replayed)).toBeNull();
    assertSameResults(await contentsOf([step(good)]), wanted, 1e-5);
    replayed.dispose();
  });
}

describeOnGpu('an ONNX index', {}, () => {
  const [list, square] = [data('float32', [1, 2, 3]), noise([3, 2])];
  const axisOf3 = index => `the index ${index} is out of range for an axis of 3`;
  itRefuses('Gather past the end', axisOf3(3), 'Gather', [list], int64(-3, 2), int64(0, 3));
  itRefuses('Gather before the start', axisOf3(-4), 'Gather', [square], int64(-1), int64(-4));
  itRefuses('GatherElements', axisOf3(7), 'GatherElements', [list], int64(1, -1), int64(7, 0));
  itRefuses('GatherND', 'index 2 is out of range for an axis of 2', 'GatherND', [square],
      matrix('int64', [[2, -2]]), matrix('int64', [[0, 2]]));
  for (const reduction of ['none', 'add', 'max']) {
    const options = {constants: [data('float32', [7, 8])], attributes: {reduction}};
    itRefuses(`ScatterND with ${reduction}`, axisOf3(3), 'ScatterND', [list],
        matrix('int64', [[0], [-1]]), matrix('int64', [[0], [3]]), options);
  }
  itRefuses('ScatterElements', axisOf3(-4), 'ScatterElements', [list], int64(-3), int64(-4), {constants: [data('float32', [7])]});
  itRefuses('ReverseSequence', 'sequence_lens has 4, and its input has 3', 'ReverseSequence', [square], int64(3, 2), int64(4, 2));
  itRefuses('MaxUnpool', axisOf3(3), 'MaxUnpool', [noise([1, 1, 2])], data('int64', [0, 2], [1, 1, 2]), data('int64', [0, 3], [1, 1, 2]),
      {attributes: {kernel_shape: [2]}});
  itRefuses('RoiAlign', 'index 1 is out of range for a batch of 1', 'RoiAlign', [noise([1, 1, 3, 3]), matrix('float32', [[0, 0, 2, 2]])],
      int64(0), int64(1));
  itRefuses('a rotary position', 'position 5 is outside its angles, which allow 0 to 4', 'RotaryEmbedding',
      [noise([1, 1, 2, 4]), ...Object.values(angleTables(5, 2))], matrix('int64', [[0, 4]]), matrix('int64', [[0, 5]]), {opset: 23});
  const heads = noise([1, 1, 2, 4]);
  for (const length of [3, -1]) {
    itRefuses(`${length} of 2 keys`, `nonpad_kv_seqlen has ${length}, for 2 keys`, 'Attention', [heads, heads, heads, null, null, null],
        int64(1), int64(length), {opset: 24});
  }
  for (const [mode, start] of [['linear', 1], ['circular', 2 ** 31 - 1]]) {
    itRefuses(`a ${mode} TensorScatter before the start`, 'write_indices has the negative -1', 'TensorScatter',
        [noise([1, 3, 1]), noise([1, 2, 1], 1)], int64(start), int64(-1), {attributes: {mode}, opset: 24});
  }

  it('does not count from the end in EmbedLayerNormalization', async () => {
    const graph = oneNode('EmbedLayerNormalization', [matrix('int32', [[-1]]), null, square, square, null, noise([2]), noise([2])]);
    graph.nodes[0].domain = 'com.microsoft';
    await expectAsync(firstOutputOf(graph)).toBeRejectedWithError(new RegExp(axisOf3(-1)));
  });

  it('names the node at fault among equal ones, when positions come from a mask', async () => {
    const nodes = [
      node('CumSum', ['mask', 'axis'], 'counts'), node('Mul', ['counts', 'mask'], 'kept'), node('Add', ['kept', 'one'], 'positions'),
      node('Gather', ['table', 'mask'], 'kinds'), node('Gather', ['table', 'positions'], 'placed'), node('Add', ['kinds', 'placed'], 'y'),
    ];
    const weights = {table: noise([514, 4]), axis: scalar(1, 'int64'), one: scalar(1, 'int64')};
    const model = await loadOnnxModel(modelBytes({nodes, weights, inputs: {mask: {type: 'int64', shape: [1, 'n']}}}));
    const run = length => execute(model, {mask: data('int64', sequence(length, () => 1), [1, length])}).data();
    await expectAsync(run(600)).toBeRejectedWithError(/node 'placed' \(Gather\): the index \d+ is out of range for an axis of 514/);
    expect((await run(512)).length).toBe(2048);
    model.dispose();
  });

  it('fails one token of a decoder, which can then go on from the caches before it', async () => {
    const model = await loadOnnxModel(decoderBytes({layers: 2, heads: 2, kvHeads: 1, headSize: 8}));
    let batch = Batch.empty(model).extended(3);
    for (let i = 0; i < 8; i++) {
      await (batch = batch.extended(1)).read(1);
      await tf.backend().checkCompileCompletionAsync();
    }
    expect(whyEager(model)).toBeNull();
    const original = model.execute.bind(model);
    const spy = spyOn(model, 'execute').and.callFake(inputs => original({...inputs, input_ids: tf.tensor([[50]], [1, 1], 'int32')}));
    const failing = batch.extended(1);
    spy.and.callThrough();
    await expectAsync(failing.read(1)).toBeRejectedWithError(/the index 50 is out of range/);
    await expectAsync(failing.caches[0].data()).toBeRejectedWithError(/the index 50 is out of range/);
    await expectAsync(failing.extended(1).read(1)).toBeRejectedWithError(/the index 50 is out of range/);
    await expectAsync(batch.extended(1).read(1)).toBeResolved();
    model.dispose();
  });
});

for (const forwards of [false, true]) {
  describeOnGpu(`an int64 ${forwards ? 'that the host may compute' : 'on the GPU'}`, {WEBGPU_CPU_FORWARD: forwards}, () => {
    const [most, least] = [2 ** 31 - 1, -(2 ** 31)];
    const overflows = (op, good, bad, options, before = []) =>
      itRefuses(`an overflow of ${op}`, 'does not fit int32', op, before, good, bad, options);
    overflows('Add', int64(most - 1, least), int64(most, 0), {constants: [int64(1)]});
    overflows('Mul', int64(2147, -2147), int64(30000, 1), {constants: [int64(1000003)]});
    overflows('Neg', int64(most, -5), int64(least, 0));
    overflows('ReduceSum', int64(2e9, 2e9, -2e9), int64(2e9, 2e9, 0));
    overflows('Cast', data('float32', [least, 2147483520, -1.5]), data('float32', [3e9, 0, 0]), {attributes: {to: Code.INT64}});
    if (forwards) return;
    overflows('Sub', int64(least + 1), int64(least), {constants: [int64(1)]});
    overflows('Abs', int64(-most), int64(least));
    overflows('Div', int64(most, 7), int64(least, 7), {constants: [int64(-1)]});
    overflows('Pow', int64(1290, -1290, 0), int64(1, 2048, 0), {constants: [int64(3)]});
    overflows('ReduceProd', int64(65536, 65536, 0), int64(65536, 65536, 1));
    overflows('ReduceSumSquare', int64(46340, 1), int64(65536, 1));
    overflows('CumSum', int64(2e9, -2e9, 2e9), int64(2e9, 2e9, -2e9), {constants: [scalar(0, 'int64')]});
    overflows('MatMul', matrix('int64', [[30000, -30000]]), matrix('int64', [[30000, 30000]]),
        {constants: [matrix('int64', [[70000], [70001]])]});
    overflows('ScatterElements', int64(1, 1), int64(2e9, 2e9), {attributes: {reduction: 'add'}}, [int64(0, 0), int64(0, 0)]);
    overflows('BitShift', uint64(1, 0), uint64(2, 0), {constants: [uint64(30, 40)], attributes: {direction: 'LEFT'}});
    itRefuses('a negative uint64', 'in which uint64', 'Sub', [], uint64(2), uint64(1), {constants: [uint64(2)], hasReference: false});
    itRefuses('a division by zero', 'divides an integer by zero', 'Mod', [int64(7)], int64(4), int64(0));

    itRefuses('a power to a fraction that lacks digits', 'passes 2.17', 'Pow', [], int64(50, 7, 0), int64(1000, 7, 0),
        {constants: [scalar(2.7)]});

    itRefuses('a ReduceLogSumExp that lacks digits', 'passes 2.24', 'ReduceLogSumExp', [], int64(1000, 3), int64(2e9 + 1, 3));

    it('has the mean of a scatter whose sums overflow', async () => {
      const inputs = [int64(2e9, -2e9, 5, most), int64(0, 0, 1, 1, 1, 3), int64(2e9, 2e9 + 4, -2e9, -2e9, -2e9 - 1, most)];
      for (const type of ['int64', 'int32']) {
        const typed = inputs.map((input, i) => i === 1 ? input : {...input, type});
        const {values} = await firstOutputOf(oneNode('ScatterElements', typed, {reduction: 'mean'}, {opset: 29}));
        expect(values).toEqual([2e9 + 1, -2e9 - 1, 5, most]);
      }
    });

    it('leaves a declared int32 to wrap, and the cast of an infinity open', async () => {
      const resultOf = async graph => {
        const model = await loadOnnxModel(modelBytes(graph));
        return execute(model, graph.inputs).data().finally(() => model.dispose());
      };
      assertValues(await resultOf(oneNode('Add', [data('int32', [most]), data('int32', [1])])), [least]);
      expect((await resultOf(oneNode('Cast', [data('float32', [-Infinity, 2])], {to: Code.INT64})))[1]).toBe(2);
      assertValues(await resultOf(oneNode('BitShift', [uint64(most), uint64(1)], {direction: 'RIGHT'})), [2 ** 30 - 1]);
    });

    it('is checked within the dispatch that computes it, which fails only the output at fault', async () => {
      const model = await loadOnnxModel(modelBytes({
        nodes: [node('Mul', ['x', 'x'], 'y'), node('Add', ['x', 'x'], 'z')], inputs: {x: int64(0)}, outputs: {y: 'int64', z: 'int64'},
      }));
      const x = onGpuOnly(tf.tensor1d([70000], 'int32'));
      let outputs;
      expect((await countWork(() => outputs = model.execute({x}))).dispatches).toBe(1);
      await expectAsync(outputs.y.data()).toBeRejectedWithError(/node 'y' \(Mul\)/);
      assertValues(await outputs.z.data(), [140000]);
      model.dispose();
    });
  });
}

for (const forwards of [false, true]) {
  describeOnGpu(`a uint32 past 2^31 ${forwards ? 'that the host may compute' : 'on the GPU'}`, {WEBGPU_CPU_FORWARD: forwards}, () => {
    const resultOf = async (op, others, attributes, values = [5, -1, -(2 ** 31), 2 ** 31 - 1]) => (await firstOutputOf({
      nodes: [node('Cast', ['x'], 'u', {to: Code.UINT32}), node(op, ['u', ...Object.keys(others)], 'y', attributes)],
      inputs: {x: data('int32', values)}, weights: others, outputs: {y: null},
    })).values;

    it('is compared as unsigned', async () => {
      expect(await resultOf('Greater', {limit: scalar(7, 'uint32')})).toEqual([0, 1, 1, 1]);
      expect(await resultOf('LessOrEqual', {limit: scalar(3e9, 'uint32')})).toEqual([1, 0, 1, 1]);
      expect(await resultOf('Equal', {limit: scalar(2 ** 32 - 1, 'uint32')})).toEqual([0, 1, 0, 0]);
    });

    it('is refused by a scatter that takes the greater', async () => {
      const scattered = values => resultOf('ScatterElements', {at: int64(1), seven: data('uint32', [7])}, {reduction: 'max'}, values);
      await expectAsync(scattered([9, -1])).toBeRejectedWithError(/4294967295 does not fit int32/);
      expect(await scattered([9, 3])).toEqual([9, 7]);
    });

    const seven = {seven: scalar(7, 'uint32')};
    const cases = [['Mod', seven, {}, [2, 3]], ['Max', seven, {}, [9, 7]], ['ArgMax', {}, {}, [0]], ['Cast', {}, {to: Code.FLOAT}, [9, 3]],
      ['Cast', {}, {to: Code.INT64}, [9, 3]]];
    for (const [op, others, attributes, wanted] of cases) {
      it(`is refused by ${op} ${JSON.stringify(attributes)}`, async () => {
        await expectAsync(resultOf(op, others, attributes, [9, -1])).toBeRejectedWithError(/node 'y' .* 4294967295 does not fit int32/);
        expect(await resultOf(op, others, attributes, [9, 3])).toEqual(wanted);
      });
    }
  });
}

describeOnGpu('a double', {}, () => {
  const loses = (name, op, good, bad, options) =>
    itRefuses(name, 'double is computed', op, options?.before ?? [], good, bad, options);
  loses('a difference that cancels', 'Sub', doubles(1, 4e9), doubles(1700000001, 1700000060), {constants: [doubles(1.7e9)]});
  loses('a sum that cancels', 'ReduceSum', doubles(1e9, 1, 1e9), doubles(1e9, 1, -1e9));
  loses('a mean that cancels', 'Mean', doubles(1, 4e9), doubles(1700000001, 0),
      {constants: [doubles(-1.7e9)], hasReference: false});
  loses('an overflow', 'Mul', doubles(2, Infinity), doubles(1e30, 1), {constants: [doubles(1e30)]});
  loses('a quotient that overflows', 'Div', doubles(1, 0), doubles(1e-30, 1), {before: [doubles(1e30)]});
  loses('a product that overflows', 'ReduceProd', doubles(1e30, Infinity), doubles(1e30, 1e30));
  loses('a scatter that cancels', 'ScatterElements', doubles(1), doubles(1700000001),
      {constants: [int64(0), doubles(-1.7e9)], attributes: {reduction: 'add'}});
  const timestamps = doubles(1700000001, 1700000060);
  for (const op of ['ArgMax', 'Softmax']) loses(`${op} of what rounds alike`, op, doubles(-1e9, 3), timestamps);
  loses('a normalization of what rounds alike', 'LayerNormalization', doubles(1, 60), timestamps, {constants: [doubles(1, 1)]});

  it('refuses a constant factor that float32 does not have', async () => {
    const productWith = factor => firstOutputOf({...oneNode('Mul', [doubles(2), doubles(2)]), inputs: {x0: doubles(2)},
      weights: {x1: doubles(factor)}});
    for (const factor of [1e50, 1e-50]) await expectAsync(productWith(factor)).toBeRejectedWithError(/is outside the range of float32/);
    expect((await productWith(0)).values).toEqual([0]);
  });

  loses('a comparison that rounding decides', 'Greater', doubles(1e9, 2e9), doubles(1700000001, 0), {constants: [doubles(1.7e9)]});
  loses('a long integer', 'Cast', int64(16777215), int64(16777217), {attributes: {to: Code.DOUBLE}});
});

describe('a session', () => {
  const nodes = [node('Gather', ['table', 'ids'], 'y')];
  const bytes = modelBytes({nodes, weights: {table: noise([10, 4])}, inputs: {ids: {type: 'int64', shape: [2, 512]}}});
  const feeds = last => ({ids: new ort.Tensor('int64', BigInt64Array.from(sequence(1024, i => BigInt(i === 1023 ? last : 1))), [2, 512])});
  const FIFTY = /node 'y' \(Gather\): the index 50 is out of range for an axis of 10/;

  it('rejects a bad index at every call, and no other call', async () => {
    const session = await ort.InferenceSession.create(bytes);
    for (let i = 0; i < 6; i++) {
      await expectAsync(session.run(feeds(50))).toBeRejectedWithError(FIFTY);
      expect((await session.run(feeds(9))).y.size).toBe(4096);
    }
    const gpuBuffer = ort.env.webgpu.device.createBuffer({size: 16384, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST});
    const target = {y: ort.Tensor.fromGpuBuffer(gpuBuffer, {dataType: 'float32', dims: [2, 512, 4]})};
    await expectAsync(session.run(feeds(50), target)).toBeRejectedWithError(FIFTY);
    await expectAsync(session.run(feeds(9), target)).toBeResolved();
    gpuBuffer.destroy();
    await session.release();
  });

  it('refuses a double that float32 would make another integer of', async () => {
    const session = await ort.InferenceSession.create(modelBytes(oneNode('Neg', [doubles(0, 0)])));
    const run = (...values) => session.run({x0: new ort.Tensor('float64', values, [2])});
    await expectAsync(run(1700000001, 1700000060)).toBeRejectedWithError(/1700000001 would become 1700000000 in float32/);
    assertValues((await run(0.1, 1.7e9)).y.data, [-0.1, -1.7e9], 1e-7);
    await session.release();
  });
});
