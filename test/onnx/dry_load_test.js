/** A model's shaders compile while its weights are still being read. */
import {mkdtempSync, rmSync, writeFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, StringStringEntryProtoSchema} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {FILES_AND_NETWORK} from '../../src/node/file_access';
import {load} from '../../src/onnx/load';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {compilesEnded, nextTask, withCompilesHeld} from '../support/compiles.js';
import {Batch, decoderBytes} from '../support/onnx_decoders.js';
import {data, execute, int64, modelBytes, node, noise, runHere} from '../support/onnx_models.js';

/** The model with all its weights in 'data', the smallest first, and that file. Those of under 1 KiB end at `smallBytes`. */
function withExternalData(bytes) {
  const model = fromBinary(ModelProtoSchema, bytes);
  const tensors = model.graph.initializer.filter(({rawData}) => rawData.length > 0).sort((a, b) => a.rawData.length - b.rawData.length);
  const contents = Buffer.concat(tensors.map(({rawData}) => rawData));
  let [offset, smallBytes] = [0, 0];
  for (const tensor of tensors) {
    const entries = Object.entries({location: 'data', offset: String(offset)});
    offset += tensor.rawData.length;
    if (tensor.rawData.length < 1024) smallBytes = offset;
    const externalData = entries.map(([key, value]) => create(StringStringEntryProtoSchema, {key, value}));
    Object.assign(tensor, {rawData: new Uint8Array(0), dataLocation: 1, externalData});
  }
  return {graph: toBinary(ModelProtoSchema, model), data: contents, smallBytes};
}

/** `serve` gives a model's URL. The server sends its small weights, and the others once `send` is called, up to the byte `end`. */
function useHoldingServer() {
  let files, released;
  const server = createServer(async ({url}, response) => {
    if (url !== '/data') return void response.end(files.graph);
    const head = files.smallBytes > 0 ? files.smallBytes + 256 : 0;
    response.write(files.data.subarray(0, head));
    response.end(files.data.subarray(head, await released));
  });
  beforeAll(() => new Promise(resolve => server.listen(0, '127.0.0.1', resolve)));
  afterAll(() => {
    server.close();
    server.closeAllConnections();
  });
  const holding = {
    serve(bytes) {
      files = withExternalData(bytes);
      released = new Promise(resolve => holding.send = resolve);
      return `http://127.0.0.1:${server.address().port}/model.onnx`;
    },
  };
  return holding;
}

/** Resolves once a shader has been asked for, and all have compiled. */
async function shadersCompiled() {
  const {device} = tf.backend();
  const {createComputePipelineAsync} = device;
  await new Promise(resolve => device.createComputePipelineAsync = descriptor => {
    resolve();
    return createComputePipelineAsync.call(device, descriptor);
  });
  device.createComputePipelineAsync = createComputePipelineAsync;
  await compilesEnded();
}

async function onCpu(bytes, work) {
  await tf.setBackend('cpu');
  const model = await loadOnnxModel(bytes);
  const results = await work(model);
  model.dispose();
  await tf.setBackend(BACKEND);
  // Earlier specs may have left faster variants to compile.
  await compilesEnded();
  return results;
}

async function chat(model) {
  const batches = [Batch.empty(model)];
  const results = [];
  for (const count of [5, 1, 1]) results.push(...await (batches[batches.length] = batches.at(-1).extended(count)).read(1));
  for (const batch of batches) batch.dispose();
  return results;
}

/** Its filter is rearranged as it loads. Each operator gives a model whose shaders are new to the device. */
function convnet(op) {
  const bytes = modelBytes({
    inputs: {x: {type: 'float32', shape: [1, 500, 3, 3]}}, weights: {w: noise([520, 500, 3, 3], 1), shape: int64(26, 20)},
    nodes: [node('Conv', ['x', 'w'], 'a'), node(op, ['a'], 'b'), node('Reshape', ['b', 'shape'], 'c'), node('LogSoftmax', ['c'], 'y')],
  });
  return [bytes, model => execute(model, {x: noise([1, 500, 3, 3], 2)})];
}

describeOnGpu('a model whose weights are held back', {}, () => {
  const server = useHoldingServer();
  const memory = () => [tf.memory().numTensors, tf.backend().graph.runtime.pool.bytesInUse];

  /** After `release`, neither the load nor a call may need another shader. */
  async function expectCompiledEarly([bytes, work], start, release) {
    const wanted = await onCpu(bytes, work);
    const [before, fractions] = [memory(), []];
    const loading = start({onProgress: fraction => fractions.push(fraction)});
    await shadersCompiled();
    expect(memory()).toEqual(before);
    expect(fractions.at(-1)).toBeLessThan(0.2);
    await withCompilesHeld(watched => watched('It', async () => {
      release();
      const model = await loading;
      assertSameResults(await work(model), wanted, 2e-3);
      model.dispose();
    }));
    expect(fractions).toEqual([...fractions].sort((a, b) => a - b));
    expect([fractions.some(fraction => fraction > 0.3 && fraction < 0.8), fractions.at(-1)]).toEqual([true, 1]);
  }

  const fromServer = model => expectCompiledEarly(model, options => loadOnnxModel(server.serve(model[0]), options), () => server.send());

  it('compiles a decoder\'s shaders before they come', () =>
    fromServer([decoderBytes({heads: 9, kvHeads: 3, headSize: 56, rows: 64}), chat]));

  it('compiles the shaders that rearrange them', () => fromServer(convnet('Softsign')));

  it('compiles before it reads those of a single file on disk', async () => {
    const [model, folder] = [convnet('Atan'), mkdtempSync(join(tmpdir(), 'dry_load'))];
    writeFileSync(join(folder, 'model.onnx'), model[0]);
    let release;
    const released = new Promise(resolve => release = resolve);
    const open = async (...args) => {
      const file = await FILES_AND_NETWORK.open(...args);
      let furthest = 0;
      const read = async offset => {
        if (offset < (furthest = Math.max(furthest, offset))) await released;
        return file.read(offset);
      };
      return {...file, read};
    };
    await expectCompiledEarly(model, options => load({...FILES_AND_NETWORK, open}, join(folder, 'model.onnx'), options), release)
        .finally(() => rmSync(folder, {recursive: true}));
  });

  it('does so in a session', async () => {
    const [bytes, work] = convnet('Asinh');
    const [wanted] = await onCpu(bytes, work);
    const creating = InferenceSession.create(server.serve(bytes), {executionProviders: [{name: 'webgpu', device: tf.backend().device}]});
    await shadersCompiled();
    server.send();
    const session = await creating;
    const {y} = await session.run({x: new Tensor('float32', noise([1, 500, 3, 3], 2).values, [1, 500, 3, 3])});
    assertSameResults([{...wanted, values: y.data}], [wanted], 2e-3);
    await session.release();
  });

  it('fails, and frees everything, if they then end too soon', async () => {
    const [bytes] = convnet('Elu');
    await compilesEnded();
    const before = memory();
    const loading = loadOnnxModel(server.serve(bytes));
    await shadersCompiled();
    server.send(2 ** 20);
    await expectAsync(loading).toBeRejectedWithError(/'data': the file is truncated: it has 1048576 bytes, and tensor 'w'/);
    expect(memory()).toEqual(before);
  });

  it('leaves alone the application\'s work that is pending meanwhile', async () => {
    const [bytes] = convnet('Selu');
    await compilesEnded();
    const {graph} = tf.backend();
    // So that it is still pending when the shaders are asked for.
    spyOn(graph, 'flushAtEndOfTask').and.callFake(() => graph.endOfTask = null);
    const own = tf.tidy(() => tf.neg(tf.tensor1d(new Float32Array(20000).fill(3))));
    const loading = loadOnnxModel(server.serve(bytes));
    const onlyCompiling = spyOn(graph.runtime, 'onlyCompiling').and.callThrough();
    await shadersCompiled();
    expect([onlyCompiling.calls.count(), ...new Set(await own.data())]).toEqual([1, -3]);
    server.send();
    (await loading).dispose();
    own.dispose();
  });
});

describeOnGpu('a model on disk', {}, () => {
  let folder;
  beforeAll(() => void (folder = mkdtempSync(join(tmpdir(), 'dry_load'))));
  afterAll(() => rmSync(folder, {recursive: true}));

  function saved(bytes) {
    writeFileSync(join(folder, 'model.onnx'), bytes);
    return join(folder, 'model.onnx');
  }

  /** Of 16 MiB, so that enough is still to be read when the dry load is due. */
  const ZEROS = {type: 'float32', shape: [4096, 1024], values: [], fields: {rawData: new Uint8Array(2 ** 24)}};
  const table = (ops, shape = ZEROS.shape) => modelBytes({
    inputs: {x0: int64(1)}, weights: {w: {...ZEROS, shape}},
    nodes: [node('Gather', ['w', 'x0'], 'x1'), ...ops.map((op, i) => node(op, [`x${i + 1}`], i + 1 < ops.length ? `x${i + 2}` : 'y'))],
  });

  /** Its weights are read only after the dry load has had its turn. */
  async function loadSlowly(bytes, work = () => undefined) {
    const open = async (...args) => {
      const file = await FILES_AND_NETWORK.open(...args);
      return {...file, read: offset => nextTask().then(() => file.read(offset))};
    };
    const model = await load({...FILES_AND_NETWORK, open}, saved(bytes));
    const results = await work(model);
    model.dispose();
    return results;
  }

  it('keeps the lists in its attributes for the second build', async () => {
    const inputs = {rows: data('int64', [0], [1, 1])};
    const weights = {table: ZEROS, w: noise([1, 1, 1024], 1), r: noise([1, 1, 1], 2), b: data('float32', [-3, -1], [1, 2])};
    const attributes = {hidden_size: 1, activations: ['LeakyRelu'], activation_alpha: [0.125]};
    const nodes = [node('Gather', ['table', 'rows'], 'x'), node('RNN', ['x', 'w', 'r', 'b'], 'y', attributes)];
    const onlyCompiling = spyOn(tf.backend().graph.runtime, 'onlyCompiling').and.callThrough();
    const [{values}] = await loadSlowly(modelBytes({inputs, weights, nodes}), model => execute(model, inputs));
    expect([onlyCompiling.calls.count(), ...values]).toEqual([1, -0.5]);
  });

  it('is built twice only the first time that its device meets it', async () => {
    const onlyCompiling = spyOn(tf.backend().graph.runtime, 'onlyCompiling').and.callThrough();
    const counts = [];
    for (const op of ['Cosh', 'Cosh', 'Sinh']) counts.push(await loadSlowly(table([op])).then(() => onlyCompiling.calls.count()));
    expect(counts).toEqual([1, 1, 2]);
  });

  it('is built once if that takes longer than reading its weights', async () => {
    const onlyCompiling = spyOn(tf.backend().graph.runtime, 'onlyCompiling').and.callThrough();
    await loadSlowly(table(new Array(600).fill('Neg')));
    expect(onlyCompiling).not.toHaveBeenCalled();
  });

  it('shows tf.profile no made-up weights', async () => {
    const bytes = table(['Tan']);
    const kernelsOf = async work => (await tf.profile(work)).kernels.map(({name}) => name);
    expect(await kernelsOf(() => loadSlowly(bytes))).toEqual(await kernelsOf(async () => (await loadOnnxModel(bytes)).dispose()));
  });

  it('loads in debug mode, which reads the result of each kernel', async () => {
    spyOn(console, 'log');
    spyOn(console, 'warn');
    const flags = {...tf.env().getFlags()};
    tf.enableDebugMode();
    await expectAsync(loadSlowly(table(['Erf'])).finally(() => tf.env().setFlags(flags))).toBeResolved();
    await tf.backend().checkCompileCompletionAsync();
  });

  it('names a weight that has too many axes', async () => {
    await expectAsync(runHere(saved(table(['Abs'], [...new Array(70).fill(1), 2 ** 22])), {})).toBeRejectedWithError(/tensor 'w'/);
  });
});
