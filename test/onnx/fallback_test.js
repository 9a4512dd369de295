/** `env.fallback` and the progress of `create`, with onnxruntime-web as the fallback. test/ort has visitors with no WebGPU. */
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import {TensorProto_DataType as Code} from 'onnx-buf';
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {copyNamed, exportsFor} from '../../src/ort/plugin_runtime';
import {assertValues} from '../support/backends.js';
import {decoderBytes, VOCABULARY} from '../support/onnx_decoders.js';
import {data, int64, modelBytes, node, noise, scalar} from '../support/onnx_models.js';
import {nodeWithGraphs} from '../support/onnx_subgraphs.js';
import {edited, OWN, REFUSED, withExternalWeights, withRefusedNode} from '../support/refused_models.js';

const {env, InferenceSession, Tensor} = ort;
const FOLDER = 'build/fallback_test';
const QUIET = {logSeverityLevel: 4};
const ON_GPU = {executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer', enableGraphCapture: true};
// Not bundled, because it finds its wasm beside itself.
const web = createRequire(resolve('package.json'))('onnxruntime-web');
const floats = (...values) => new Tensor('float32', values, [1, values.length]);
const bytesOf = ({buffer, byteOffset, byteLength}) => [...new Uint8Array(buffer, byteOffset, byteLength)];
const failsWith = (promise, pattern) => expectAsync(promise).toBeRejectedWithError(Error, pattern);
const valuesOf = async running => [...await (await running).y.getData()];

/** With `training`, Dropout is refused, but only a run can tell. */
const DROPOUT = {
  nodes: [node('Dropout', ['x', 'ratio', 'training'], 'kept'), node('Mul', ['kept', 'w'], 'y')],
  inputs: {x: OWN.inputs.x, ratio: {type: 'float32', shape: []}, training: {type: 'bool', shape: []}}, weights: OWN.weights,
};
/** So small a ratio drops nothing. */
const dropoutFeeds = (isTraining, x = floats(1, 2)) =>
  ({x, ratio: new Tensor('float32', [1e-30], []), training: new Tensor('bool', [isTraining], [])});

function padded(graph, bytes) {
  return {...graph, weights: {...graph.weights, unused: {...data('uint8', [], [bytes]), fields: {rawData: new Uint8Array(bytes)}}}};
}

/** onnxruntime-web as another version would show itself. `seen` gains the arguments of each `create`. */
function disguised(versions, seen = [], wasm = {}) {
  const create = async (...given) => {
    seen.push(structuredClone(given));
    const session = await web.InferenceSession.create(...given);
    const {inputNames, outputNames, handler} = session;
    return {inputNames, outputNames, handler, run: (...args) => session.run(...args)};
  };
  return {default: {InferenceSession: {create}, Tensor: web.Tensor, env: {wasm, versions}}};
}

describe('env.fallback', () => {
  let sessions, tensorsBefore, loads, files, requests, origin;
  const server = createServer(({url}, response) => {
    requests.push(url);
    const file = files[url.split('?')[0]];
    if (typeof file === 'function') return file(response);
    response.writeHead(file === undefined ? 404 : 200, file && {'content-length': file.length}).end(file);
  });
  const open = async (source, options) => {
    const model = source.nodes === undefined ? source : modelBytes(source);
    const session = await InferenceSession.create(model, {...QUIET, ...options});
    sessions.push(session);
    return session;
  };

  beforeAll(async () => {
    tf.engine().reset();
    tf.env().setFlags({...globalThis.testOptions.flags, IS_TEST: true});
    await tf.setBackend('cpu');
    web.env.wasm.numThreads = 1;
    web.env.logLevel = 'fatal';
    mkdirSync(FOLDER, {recursive: true});
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
    origin = `http://127.0.0.1:${server.address().port}`;
  });
  afterAll(() => server.close().closeAllConnections());
  beforeEach(() => {
    [sessions, tensorsBefore, loads, files, requests] = [[], tf.memory().numTensors, 0, {}, []];
    env.fallback = async () => (loads++, web);
  });
  afterEach(async () => {
    for (const session of sessions) await session.release();
    for (const key of ['fallback', 'onProgress', 'addNumLogitsToKeep', 'logSummary']) delete env[key];
    for (const key of Object.keys(env.wasm)) delete env.wasm[key];
    expect(tf.memory().numTensors).withContext('tensors').toBe(tensorsBefore);
  });

  it('is loaded only for a refused model, and once', async () => {
    const own = await open(OWN);
    expect(await valuesOf(own.run({x: floats(1, 2)}))).toEqual([2, 6]);
    expect([own.engine, loads]).toEqual([{name: 'webgpu-custom', reason: null}, 0]);
    for (const session of await Promise.all([open(REFUSED), open(REFUSED)])) {
      expect(session.engine).toEqual({name: 'fallback', reason: jasmine.stringMatching(/not supported[^]*ai.onnx.ml.Binarizer/)});
      const {y} = await session.run({x: floats(1, 2)});
      expect([y instanceof Tensor, y.type, y.dims, [...y.data]]).toEqual([true, 'float32', [1, 2], [2, 6]]);
      expect([session.inputNames, session.inputMetadata]).toEqual([own.inputNames, own.inputMetadata]);
    }
    expect(loads).toBe(1);
  });

  it('is named by a refusal where it is not set', async () => {
    delete env.fallback;
    await failsWith(open(REFUSED), /Binarizer[^]*env\.fallback/);
    await failsWith((await open(DROPOUT)).run(dropoutFeeds(true)), /training mode[^]*env\.fallback/);
    await failsWith(open(new Uint8Array([1, 2, 3])), /^(?![^]*fallback)/);
  });

  it('takes strings, an unsupported attribute and an unsupported option', async () => {
    const identity = modelBytes({nodes: [node('Identity', ['x'], 'y')], inputs: {x: OWN.inputs.x}, outputs: {y: null}});
    const texts = await open(edited(identity, ({graph}) => graph.input[0].type.value.value.elemType = Code.STRING));
    const y = new Tensor('string', ['', ''], [1, 2]);
    await texts.run({x: new Tensor('string', ['é', 'b'], [1, 2])}, {y});
    expect([y.data, texts.engine.reason]).toEqual([['é', 'b'], jasmine.stringMatching('STRING')]);
    const norm = node('BatchNormalization', ['x', 'w', 'w', 'm', 'v'], ['y', 'mean', 'variance'], {training_mode: 1});
    const training = await open({...OWN, nodes: [norm], weights: {...OWN.weights, m: noise([2]), v: noise([2])}});
    assertValues(await valuesOf(training.run({x: new Tensor('float32', [1, 1, 3, 3], [2, 2])})), [0, 0, 4, 6], 1e-3);
    const extra = Object.freeze({session: Object.freeze({set_denormal_as_zero: '1'})});
    expect([training, await open(OWN, {extra})].map(({engine}) => engine.name)).toEqual(['fallback', 'fallback']);
  });

  it('runs a .ort file, downloaded once', async () => {
    files['/a.ort'] = readFileSync('test/support/scaled.ort');
    const session = await open(`${origin}/a.ort`);
    expect(await valuesOf(session.run({x: floats(1, 2)}))).toEqual([2, 6]);
    expect([session.engine.reason, requests]).toEqual([jasmine.stringMatching(/\.ort format/), ['/a.ort']]);
  });

  it('is not loaded for a missing file, a damaged one, a bad option, a bad feed or a bug', async () => {
    const [model, weights] = withExternalWeights(REFUSED);
    Object.assign(files, {'/lone/m.onnx': model, '/short/m.onnx': model, '/short/w.bin': weights.subarray(1)});
    await failsWith(open(`${origin}/none.onnx`), /none.onnx: the server answered 404 Not Found$/);
    await failsWith(open(`${origin}/lone/m.onnx`), /external data 'w.bin': the server answered 404 Not Found$/);
    await failsWith(open(`${origin}/short/m.onnx`), /external data 'w.bin': the file is truncated/);
    await failsWith(open(withExternalWeights(REFUSED, '../w.bin')[0]), /must be beside the model/);
    await failsWith(open(REFUSED.subarray(0, 40)), /truncated, damaged or not ONNX/);
    await failsWith(open({...OWN, nodes: [node('Neg', ['nothing'], 'y')]}), /which nothing defines$/);
    await failsWith(open(REFUSED, {preferredOutputLocation: 'disk'}), /must be 'cpu' or 'gpu-buffer'/);
    const session = await open(OWN);
    await failsWith(session.run({x: floats(1, 2, 3)}), /must have the shape/);
    spyOn(session.handler.current.model, 'suitsHost').and.throwError(new TypeError('a bug'));
    await failsWith(session.run({x: floats(1, 2)}), /a bug$/);
    expect(loads).toBe(0);
  });

  it('names both causes if it fails too, and is tried again', async () => {
    await failsWith(open({...OWN, nodes: [node('Unheard', ['x'], 'y')]}), /not supported[^]*The fallback failed too: .*Unheard/);
    env.fallback = async () => loads++ === 1 ? Promise.reject(new Error('offline')) : web;
    await failsWith(open(REFUSED), /Binarizer[^]*The fallback failed too: offline$/);
    expect((await open(REFUSED)).engine.name).toBe('fallback');
    const mistakes = [[async () => ({}), /has no InferenceSession/], [async () => ort, /package itself/], [web, /must be a function/]];
    for (const [fallback, cause] of mistakes) {
      env.fallback = fallback;
      await failsWith(open(REFUSED), cause);
    }
  });

  it('passes every type, from the host and from a GPUBuffer', async () => {
    const longs = [2n ** 40n, 1n, 2n];
    const arrays = {
      float32: Float32Array.of(0.1, -2, 3), float64: Float64Array.of(0.1, 1e300, 3), float16: Uint16Array.of(0x3c00, 0xc000, 1),
      int8: Int8Array.of(-1, 2, 3), uint8: Buffer.from([255, 2, 3]), bool: Uint8Array.of(1, 0, 1), int16: Int16Array.of(-300, 2, 3),
      uint16: Uint16Array.of(65535, 2, 3), int32: Int32Array.of(-1, 2, 3), uint32: Uint32Array.of(2 ** 32 - 1, 2, 3),
      int64: BigInt64Array.from(longs), uint64: BigUint64Array.from(longs),
    };
    for (const [type, array] of Object.entries(arrays)) {
      const identity = modelBytes({nodes: [node('Identity', ['x'], 'y')], inputs: {x: {type: 'float32', shape: [3]}}, outputs: {y: null}});
      const code = {float32: Code.FLOAT, float64: Code.DOUBLE}[type] ?? Code[type.toUpperCase()];
      const session = await open(withRefusedNode(edited(identity, ({graph}) => graph.input[0].type.value.value.elemType = code)), ON_GPU);
      const {y: first} = await session.run({x: new Tensor(type, array)});
      if (first.location === 'gpu-buffer') expect(first.gpuBuffer.size).toBeGreaterThanOrEqual(array.byteLength);
      const {y} = await session.run({x: first});
      expect([y.type, y.dims, bytesOf(await y.getData())]).withContext(type).toEqual([type, [3], bytesOf(array)]);
      first.dispose();
    }
  });

  it('gives what is fetched, into the caller\'s tensors too', async () => {
    const session = await open(withRefusedNode(
        modelBytes({...OWN, nodes: [...OWN.nodes, node('Neg', ['y'], 'z')], outputs: {y: 'float32', z: 'float32'}})));
    const x = floats(1, 2);
    expect(Object.keys(await session.run({x}, ['z']))).toEqual(['z']);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const [y, z] = [floats(0, 0), Tensor.fromGpuBuffer(env.webgpu.device.createBuffer({size: 8, usage}), {dims: [1, 2]})];
    const results = await session.run({x}, {y, z});
    expect([results.y === y, results.z === z, [...y.data]]).toEqual([true, true, [2, 6]]);
    expect(await valuesOf(session.run({x: z}))).toEqual([-4, -18]);
    await failsWith(session.run({x}, {y: floats(0, 0, 0)}), /'y' must be float32 of the shape \[1, 2\]/);
    await failsWith(session.run({x: floats(1, 2, 3)}), /on the fallback: .*x/);
    await session.release();
    await failsWith(session.run({x}), /it is released/);
  });

  it('lets runs overlap, each with its feed as it was at the call', async () => {
    const [session, x] = [await open(REFUSED), floats(0, 0)];
    const runs = [1, 2, 3].map(value => (x.data.fill(value), valuesOf(session.run({x}))));
    x.dispose();
    expect(await Promise.all(runs)).toEqual([[2, 3], [4, 6], [6, 9]]);
  });

  it('trades outputs on the GPU with this engine', async () => {
    const [own, other] = [await open(OWN, ON_GPU), await open(REFUSED, ON_GPU)];
    const {y: first} = await own.run({x: floats(1, 1)});
    const {y: second} = await other.run({x: first});
    const {y: third} = await own.run({x: second});
    const all = [first, second, third];
    expect(all.map(({location}) => location)).toEqual(Array(3).fill('gpu-buffer'));
    expect(await Promise.all(all.map(async each => [...await each.getData(true)]))).toEqual([[2, 3], [4, 9], [8, 27]]);
  });

  it('carries on a decoder\'s cache in both directions, with num_logits_to_keep fed or not', async () => {
    env.addNumLogitsToKeep = true;
    const bytes = edited(decoderBytes({attention: 'composed', layers: 1}), ({graph}) =>
      graph.output[0].type.value.value.shape = {dim: ['b', 's', 'v'].map(value => ({value: {case: 'dimParam', value}}))});
    const [own, other] = [await open(bytes), await open(withRefusedNode(bytes))];
    const pasts = own.inputMetadata.filter(({name}) => name.startsWith('past'));
    const longs = (count, element) => new Tensor('int64', Array.from({length: 2 * count}, element), [2, count]);
    const talk = async (speakers, kept) => {
      let caches = pasts.map(({shape}) => new Tensor('float32', [], [2, shape[1], 0, shape[3]]));
      const all = [];
      for (const [turn, session] of speakers.entries()) {
        const {logits, ...presents} = await session.run({
          input_ids: longs(3, (_, i) => (turn + i * i) % VOCABULARY), attention_mask: longs(3 * turn + 3, () => 1),
          ...kept !== undefined && {num_logits_to_keep: new Tensor('int64', [kept], [])},
          ...Object.fromEntries(pasts.map(({name}, i) => [name, caches[i]])),
        });
        for (const cache of caches) cache.dispose();
        caches = pasts.map(({name}) => presents[name.replace(/^past(_key_values)?/, 'present')]);
        all.push(...logits.dims, ...logits.data);
      }
      for (const cache of caches) cache.dispose();
      return all;
    };
    assertValues(await talk([own, other, own], 2), await talk([own, own, own], 2), 1e-4);
    assertValues(await talk([other, other]), await talk([own, own], 0), 1e-4);
  });

  describe('with files', () => {
    const expectRuns = async (source, options) =>
      expect(await valuesOf((await open(source, options)).run({x: floats(1, 2)}))).toEqual([2, 6]);
    const [model, weights] = withExternalWeights(REFUSED);

    it('reads external data that is listed, or beside the model', async () => {
      Object.assign(files, {'/m/model.onnx': model, '/m/w.bin': weights, '/other.bin': weights});
      await expectRuns(`${origin}/m/model.onnx?v=1`);
      expect(requests).toEqual(['/m/model.onnx?v=1', '/m/w.bin?v=1']);
      for (const given of [weights, weights.buffer, new Blob([weights]), `${origin}/other.bin`]) {
        await expectRuns(model, {externalData: [{path: './w.bin', data: given}]});
      }
      writeFileSync(`${FOLDER}/model.onnx`, model);
      writeFileSync(`${FOLDER}/w.bin`, weights);
      await expectRuns(`${FOLDER}/model.onnx`);
    });

    it('downloads once a model whose weights had gone to the GPU', async () => {
      const wide = noise([2, 300_000]);
      const nodes = [node('MatMul', ['x', 'wide'], 'product'), node('Slice', ['product', 'from', 'to', 'axis'], 'y')];
      const constants = {wide, from: int64(299_998), to: int64(300_000), axis: int64(1)};
      files['/wide.onnx'] = withRefusedNode(modelBytes({...OWN, nodes, weights: constants}));
      const session = await open(`${origin}/wide.onnx`);
      assertValues(await valuesOf(session.run({x: floats(0, 1)})), wide.values.slice(-2), 1e-6);
      expect(requests).toEqual(['/wide.onnx']);
    });

    it('starts again with a file that changed during its download, and asks again for one too large to keep', async () => {
      const [small, large] = [2 ** 10, 2 ** 26].map(size => withRefusedNode(modelBytes(padded(OWN, size))));
      const older = withRefusedNode(modelBytes(padded({...OWN, weights: {w: data('float32', [7, 7])}}, 2 ** 10)));
      files['/changing.onnx'] = response => {
        files['/changing.onnx'] = small;
        response.writeHead(200, {'content-length': older.length}).write(older.subarray(0, 700), () => response.socket.end());
      };
      files['/large.onnx'] = large;
      for (const name of ['changing', 'large']) await expectRuns(`${origin}/${name}.onnx`);
      expect(requests).toEqual(['/changing.onnx', '/changing.onnx', '/large.onnx', '/large.onnx']);
    });

    it('serves an onnxruntime-web that has no externalData, metadata or release', async () => {
      const {inputMetadata, outputMetadata} = await open(OWN);
      const seen = [];
      env.fallback = async () => disguised({web: '1.18.0'}, seen);
      await expectRuns(model, {externalData: [{path: 'w.bin', data: weights}], ...ON_GPU, graphOptimizationLevel: 'basic'});
      const session = sessions.pop();
      expect([session.inputMetadata, session.outputMetadata[0]]).toEqual([inputMetadata, outputMetadata[0]]);
      expect(seen[0][1]).toEqual({...QUIET, executionProviders: ['cpu'], graphOptimizationLevel: 'basic'});
      const dispose = spyOn(session.handler.session.handler, 'dispose').and.callThrough();
      await session.release();
      expect(dispose).toHaveBeenCalledTimes(1);
    });
  });

  it('passes env.wasm on, with the wasm of the module\'s own version', async () => {
    const settled = async (ours, theirs = {}) => {
      for (const key of Object.keys(env.wasm)) delete env.wasm[key];
      Object.assign(env.wasm, ours);
      env.fallback = async () => disguised({web: '1.22.0'}, [], theirs);
      await open(REFUSED);
      return theirs;
    };
    const [cdn, wasmBinary] = ['https://cdn.jsdelivr.net/npm', new ArrayBuffer(1)];
    const own = {wasmPaths: '/assets/', numThreads: 2, proxy: false, wasmBinary};
    expect(await settled(own)).toEqual(own);
    expect(await settled(own, {wasmPaths: '/mine/', numThreads: 1})).toEqual({wasmPaths: '/mine/', numThreads: 1, proxy: false});
    expect(await settled({wasmPaths: `${cdn}/@xenova/transformers@2.17.2/dist/`}))
        .toEqual({wasmPaths: `${cdn}/onnxruntime-web@1.22.0/dist/`});
    expect(await settled({wasmPaths: {wasm: `${cdn}/onnxruntime-web@1.18.0/dist/a.wasm`}, wasmBinary}))
        .toEqual({wasmPaths: {wasm: `${cdn}/onnxruntime-web@1.22.0/dist/a.wasm`}});
  });

  describe('where only a run is refused', () => {
    it('moves the session, with the model and the feeds as they were at each call', async () => {
      const [bytes, x] = [modelBytes(DROPOUT), floats(0, 0)];
      const session = await open(bytes);
      bytes.fill(0);
      expect(session.engine.name).toBe('webgpu-custom');
      const runs = [true, false, true].map((isTraining, i) => (x.data.fill(i + 1), valuesOf(session.run(dropoutFeeds(isTraining, x)))));
      x.data.fill(9);
      expect(await Promise.all(runs)).toEqual([[2, 3], [4, 6], [6, 9]]);
      expect(session.engine).toEqual({name: 'fallback', reason: jasmine.stringMatching('training mode')});
      expect(tf.memory().numTensors).toBe(tensorsBefore);
      expect(await valuesOf(session.run(dropoutFeeds(false)))).toEqual([2, 6]);
    });

    it('moves it for numbers that 32 bits do not hold, in a feed or on the GPU, but not for a bad index', async () => {
      const list = (type, value) => new Tensor(type, Array(2000).fill(value));
      const cases = [
        ['Add', 'int64', 2n ** 40n, 2n ** 41n], ['Mul', 'int64', 2n ** 20n, 2n ** 40n], ['Add', 'float64', 2 ** 24 + 1, 2 ** 25 + 2],
        ['Mul', 'float64', 2 ** 100, 2 ** 200], ['Div', 'uint32', 2 ** 31, 1],
      ];
      for (const [op, type, value, wanted] of cases) {
        const session = await open({nodes: [node(op, ['x', 'x'], 'y')], inputs: {x: {type, shape: [2000]}}, outputs: {y: type}});
        const [found] = await valuesOf(session.run({x: list(type, value)}));
        expect([found, session.engine.name]).withContext(type).toEqual([wanted, 'fallback']);
      }
      const gather = await open({...OWN, nodes: [node('Gather', ['w', 'x'], 'y')], inputs: {x: {type: 'int32', shape: [2000]}}});
      await failsWith(gather.run({x: list('int32', 2)}), /^(?![^]*fallback).*out of range/);
    });

    it('moves it for a weight or a result that passes the limit of the device', async () => {
      const {profile} = (await open(OWN)).handler.current.engine.backend.graph;
      const {maxBindingBytes} = profile;
      const [long, x] = [noise([5000]), new Tensor('float32', [1, 2], [2, 1])];
      const largest = [node('Mul', ['x', 'long'], 'wide'), node('ReduceMax', ['wide'], 'y')];
      profile.maxBindingBytes = 2 ** 14;
      try {
        for (const [nodes, weight] of [[largest, long], [[node('Mul', ['x', 'long'], 'y')], noise([3000])]]) {
          const session = await open({nodes, inputs: {x: {type: 'float32', shape: ['n', 1]}}, weights: {long: weight}});
          expect(Math.max(...await valuesOf(session.run({x})))).toBe(2 * Math.max(...weight.values));
          expect(session.engine.reason).toMatch('maxStorageBufferBindingSize');
        }
      } finally {
        profile.maxBindingBytes = maxBindingBytes;
      }
    });

    it('moves it for a branch whose constants are refused', async () => {
      const branch = nodes => ({nodes, outputs: {result: 'float32'}});
      const refused = branch([node('Dropout', ['w', 'ratio', 'yes'], 'kept'), node('Mul', ['x', 'kept'], 'result')]);
      const session = await open({
        nodes: [nodeWithGraphs('If', ['which'], ['y'], {then_branch: refused, else_branch: branch([node('Neg', ['x'], 'result')])})],
        inputs: {...OWN.inputs, which: {type: 'bool', shape: []}}, weights: {...OWN.weights, ratio: scalar(1e-30), yes: scalar(1, 'bool')},
      });
      expect(await valuesOf(session.run({x: floats(1, 2), which: new Tensor('bool', [true], [])}))).toEqual([2, 6]);
      expect(session.engine.reason).toMatch('training mode');
    });

    it('keeps a model whose URL is gone', async () => {
      const url = URL.createObjectURL(new Blob([modelBytes(DROPOUT)]));
      const session = await open(url);
      URL.revokeObjectURL(url);
      spyOn(web.InferenceSession, 'create').and.rejectWith(new Error('no memory'));
      await failsWith(session.run(dropoutFeeds(true)), /training mode[^]*failed too: no memory/);
      expect(session.engine.name).toBe('webgpu-custom');
      web.InferenceSession.create.and.callThrough();
      expect(await valuesOf(session.run(dropoutFeeds(true)))).toEqual([2, 6]);
    });

    it('refuses a large model whose bytes were filled anew', async () => {
      const bytes = modelBytes(padded(DROPOUT, 2 ** 24));
      const [kept, reused] = [await open(bytes.slice()), await open(bytes)];
      bytes.fill(1, 2 ** 23, 2 ** 23 + 2 ** 20);
      expect(await valuesOf(kept.run(dropoutFeeds(true)))).toEqual([2, 6]);
      await failsWith(reused.run(dropoutFeeds(true)), /training mode[^]*its bytes have changed/);
    });

    it('stays once a run has succeeded, and says so', async () => {
      const session = await open(DROPOUT);
      await session.run(dropoutFeeds(false));
      await failsWith(session.run(dropoutFeeds(true)), /training mode[^]*only until a run of it has succeeded/);
      expect([session.engine.name, loads]).toEqual(['webgpu-custom', 0]);
    });

    it('releases both sessions if it is released while it moves', async () => {
      const session = await open(DROPOUT);
      const release = spyOn(web.InferenceSession.prototype, 'release').and.callThrough();
      const running = Promise.all([1, 2].map(() => valuesOf(session.run(dropoutFeeds(true)))));
      await session.release();
      expect([await running, release.calls.count()]).toEqual([[[2, 6], [2, 6]], 1]);
    });

    it('has one name in its summaries, each of which names the engine that it is on', async () => {
      const logged = [];
      spyOn(console, 'log').and.callFake(text => logged.push(text));
      spyOn(web.InferenceSession.prototype, 'run').and.rejectWith(new Error('no memory'));
      [files['/moving.onnx'], env.logSummary] = [modelBytes(DROPOUT), true];
      const session = await open(`${origin}/moving.onnx`);
      await failsWith(session.run(dropoutFeeds(true)), /failed too: .*no memory/);
      expect(logged.join()).not.toMatch('runs on the fallback');
      web.InferenceSession.prototype.run.and.callThrough();
      await session.run(dropoutFeeds(true));
      await session.release();
      const headings = logged.map(text => /(session \d+ \(.*?);.* runs on (this engine|the fallback)/.exec(text));
      expect([...new Set(headings.map(([, name]) => name))]).toEqual([jasmine.stringMatching(/\(moving\.onnx$/)]);
      expect(headings.map(([, , engine]) => engine).join()).toMatch(/^(this engine,)+the fallback(,the fallback)+$/);
    });
  });

  it('takes turns on a module that several functions give', async () => {
    const {run} = web.InferenceSession.prototype;
    let [running, most] = [0, 0];
    spyOn(web.InferenceSession.prototype, 'run').and.callFake(async function(...given) {
      most = Math.max(most, ++running);
      await new Promise(resolve => setTimeout(resolve));
      return run.apply(this, given).finally(() => running--);
    });
    const first = await open(REFUSED);
    env.fallback = async () => web;
    const results = await Promise.all([first, await open(REFUSED)].map(session => valuesOf(session.run({x: floats(1, 2)}))));
    expect([results, most]).toEqual([[[2, 6], [2, 6]], 1]);
  });

  describe('under the bundler plugin', () => {
    const standIn = exportsFor(copyNamed('web', async () => web), false);

    it('gives a library its copy while env has none, and does not advise setting one', async () => {
      delete env.fallback;
      const seen = [];
      const onProgress = () => seen.push(env.fallback);
      const session = await standIn.InferenceSession.create(modelBytes(DROPOUT), {...QUIET, onProgress});
      sessions.push(session);
      expect(await valuesOf(session.run(dropoutFeeds(true)))).toEqual([2, 6]);
      expect(session.engine.reason).toMatch(/^(?![^]*env\.fallback)[^]*training mode/);
      expect([...new Set(seen)]).toEqual([undefined]);
    });

    it('goes straight to the copy behind a stand-in, and refuses one that has none', async () => {
      env.fallback = async () => ({...ort, ...standIn});
      expect((await open(REFUSED)).handler.session instanceof web.InferenceSession).toBe(true);
      const alone = exportsFor(undefined, true);
      env.fallback = async () => ({...ort, ...alone});
      await failsWith(open(REFUSED), /package itself[^]*install onnxruntime-web/);
    });
  });

  it('reports progress that rises to 1, on either engine, to the option or else to env', async () => {
    Object.assign(files, {'/own.onnx': modelBytes(OWN), '/refused.onnx': REFUSED});
    for (const [name, isOption] of [['own', true], ['own', false], ['refused', true]]) {
      const [toOption, toEnv] = [[], []];
      env.onProgress = fraction => toEnv.push(fraction);
      await open(`${origin}/${name}.onnx`, isOption ? {onProgress: fraction => toOption.push(fraction)} : {});
      const [seen, unseen] = isOption ? [toOption, toEnv] : [toEnv, toOption];
      expect([seen[0], seen.at(-1), seen.length > 2, unseen]).toEqual([0, 1, true, []]);
      expect(seen).toEqual([...new Set(seen)].sort((a, b) => a - b));
    }
    const failAtEnd = fraction => {
      if (fraction === 1) throw new Error('no bar');
    };
    await failsWith(open(OWN, {onProgress: failAtEnd}), /^no bar$/);
    await failsWith(open(OWN, {onProgress: 1}), /onProgress must be a function/);
  });
});
