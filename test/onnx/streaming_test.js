/** Weights that go to the GPU as their file is read. */
import {createReadStream, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {setFlagsFromString} from 'node:v8';
import {runInNewContext} from 'node:vm';
import * as tf from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {decodeModel} from '../../src/onnx/file/decode';
import {Cursor, openSeekable} from '../../src/onnx/file/open_file';
import {decodeStream} from '../../src/onnx/file/stream_decoder';
import {sinkInto} from '../../src/onnx/file/weight_stream';
import {assertSameResults, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {MIB} from '../support/fresh_backend.js';
import {decoderBytes} from '../support/onnx_decoders.js';
import {data, execute, int64, modelBytes, node, noise, runHere} from '../support/onnx_models.js';

const MICROSOFT = {domain: 'com.microsoft'};

function raw(dataType, shape, array) {
  return {type: 'uint8', shape, values: [], fields: {dataType, rawData: new Uint8Array(array.buffer)}};
}

const bytesLike = (count, seed) => Uint8Array.from({length: count}, (_, i) => Math.imul(i + seed, 2654435761) >>> 24);
/** Each element is its own index, up to what a float holds exactly. */
function counting(shape) {
  const elements = new Float32Array(shape[0] * shape[1]);
  for (let i = 0; i < elements.length; i++) elements[i] = i % (2 ** 24 - 3);
  return raw(Code.FLOAT, shape, elements);
}

/** It takes all the room that the first weights have on the host, so every later one streams. */
const filler = () => raw(Code.UINT8, [24 * MIB], new Uint8Array(24 * MIB));

/** The weights by name with their data in one file, at odd offsets, and that file. */
function externalized(weights, location) {
  const pieces = [];
  let offset = 0;
  const entries = Object.entries(weights).map(([name, weight]) => {
    const {rawData} = weight.fields;
    const externalData = [{key: 'location', value: location}, {key: 'offset', value: String(offset += 3)}];
    pieces.push(new Uint8Array(3), rawData);
    offset += rawData.length;
    return [name, {...weight, fields: {...weight.fields, rawData: new Uint8Array(0), dataLocation: 1, externalData}}];
  });
  return [Object.fromEntries(entries), Buffer.concat(pieces)];
}

/** A model whose weights are joined, rearranged, folded and packed as it loads. */
function transformingGraph() {
  const [nodes, weights] = [[], {filler: filler()}];
  const constant = tensor => Object.keys(Object.assign(weights, {[`w${Object.keys(weights).length}`]: tensor})).at(-1);
  const add = (op, inputs, attributes, fields) => `y${nodes.push(node(op, inputs, `y${nodes.length + 1}`, attributes, fields))}`;
  const floats = (shape, seed) => noise(shape, seed);
  // The last of each three is too small to stream.
  const outputs = [128, 96, 16].flatMap(width => [
    add('MatMul', ['x', constant(floats([256, width], width))]),
    add('MatMulNBits', ['x', constant(raw(Code.UINT8, [width * 8, 8, 16], bytesLike(width * 1024, width))),
      constant(floats([width * 64], 1))], {K: 256, N: width * 8, block_size: 32}, MICROSOFT),
  ]);
  const norm = [1, 2, 3].map(seed => floats([32], seed)).concat(data('float32', new Array(32).fill(2))).map(constant);
  outputs.push(add('BatchNormalization', [add('Conv', ['image', constant(floats([32, 64, 3, 3], 5))]), ...norm]));
  const halves = Uint16Array.from(bytesLike(201 * 201, 6), byte => 0x3c00 + byte);
  const lists = {...floats([20000], 7), fields: {rawData: new Uint8Array(0), floatData: floats([20000], 7).values}};
  outputs.push(
      add('Cast', [constant(raw(Code.FLOAT16, [201, 201], halves))], {to: 1}), add('Neg', [constant(lists)]),
      add('Cast', [constant(raw(Code.INT8, [70001], bytesLike(70001, 8)))], {to: 6}),
      add('Neg', [add('Constant', [], {value: floats([150, 150], 9)})]), add('Neg', [constant(noise([20000], 10, 'int64'))]));
  return {
    nodes, weights, inputs: {x: noise([2, 256], 1), image: noise([1, 64, 4, 4], 2)},
    outputs: Object.fromEntries(outputs.map(name => [name, null])),
  };
}

/** Files on disk, and a server for them. `drops` has, for each request in turn, the byte after which it breaks off. */
function useFiles() {
  const files = {drops: [], resumes: true, open: 0};
  const server = createServer(({url, headers: {range}}, response) => {
    const start = files.resumes && range !== undefined ? parseInt(range.slice('bytes='.length)) : 0;
    const [size, end] = [files.sizes[url.slice(1)], files.drops.shift()];
    response.writeHead(start > 0 ? 206 : 200, {'content-length': size - start});
    files.closed = new Promise(resolve => response.on('close', () => resolve(response.writableFinished)));
    const source = createReadStream(join(files.folder, url), {start, end});
    source.pipe(response, {end: end === undefined});
    if (end !== undefined) source.on('end', () => response.socket.end());
    response.on('close', () => source.destroy());
  });
  beforeAll(async () => {
    Object.assign(files, {folder: mkdtempSync(join(tmpdir(), 'streaming')), sizes: {}});
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
  });
  afterAll(() => {
    server.close();
    server.closeAllConnections();
    rmSync(files.folder, {recursive: true});
  });
  files.save = (name, bytes) => {
    writeFileSync(join(files.folder, name), bytes);
    files.sizes[name] = bytes.length;
    return {path: join(files.folder, name), url: `http://127.0.0.1:${server.address().port}/${name}`};
  };
  return files;
}

describe('a model that is decoded as it is read', () => {
  it('is the same wherever its pieces end', async () => {
    const bytes = decoderBytes({isInBranch: true, heads: 8, headSize: 32, layers: 1, rows: 8});
    const sinkFor = async (proto, length) => sinkInto(proto.rawData = new Uint8Array(length));
    const textOf = ({graph}) => JSON.stringify(graph, (_, value) =>
      value instanceof Uint8Array ? Buffer.from(value).toString('base64') : typeof value === 'bigint' ? String(value) : value);
    for (const most of [61, 4099, Infinity]) {
      const file = openSeekable(bytes.length, async (offset, length) => bytes.slice(offset, offset + Math.min(length, most)), () => {});
      const [got, wanted] = [await decodeStream(new Cursor(file), sinkFor), decodeModel(bytes)].map(model => JSON.parse(textOf(model)));
      expect(got).toEqual(wanted);
    }
  });
});

describeOnGpu('streamed weights', {}, () => {
  const files = useFiles();
  let graph, bytes, wanted;

  beforeAll(async () => {
    bytes = modelBytes(graph = transformingGraph());
    await tf.setBackend('cpu');
    wanted = await runHere(bytes, graph.inputs);
    await tf.setBackend(BACKEND);
  });
  afterAll(() => graph = bytes = wanted = null);
  afterEach(() => Object.assign(files, {drops: [], resumes: true}));

  it('give what the same bytes give, in as many dispatches', async () => {
    const dispatchesOf = async source => {
      const model = await loadOnnxModel(source);
      const work = await countWork(async () => assertSameResults(await execute(model, graph.inputs), wanted, 1e-4));
      model.dispose();
      return work.dispatches;
    };
    const {path, url} = files.save('m.onnx', bytes);
    const expected = await dispatchesOf(bytes);
    for (const source of [path, url, new Blob([bytes])]) expect(await dispatchesOf(source)).toBe(expected);
  });

  it('stay on the host for another backend', async () => {
    await tf.setBackend('cpu');
    assertSameResults(await runHere(new Blob([bytes]), graph.inputs), wanted, 0);
  });

  it('go on after a drop inside a word, and start again where the server has no ranges', async () => {
    const {url} = files.save('m.onnx', bytes);
    for (files.resumes of [true, false]) {
      files.drops = [24 * MIB + 50001, 24 * MIB + 50002, 24 * MIB + 300003];
      assertSameResults(await runHere(url, graph.inputs), wanted, 1e-4);
      expect(files.drops).toEqual([]);
    }
  });

  it('leave no tensor behind when the file is cut', async () => {
    const cut = bytes.subarray(0, 24 * MIB + 400000);
    for (const source of Object.values(files.save('cut.onnx', cut))) {
      await expectAsync(runHere(source, graph.inputs)).toBeRejectedWithError(/the file (of \d+ bytes )?is truncated.*premature EOF/);
    }
  });

  it('are refused when their file is written again meanwhile', async () => {
    const {path} = files.save('rewritten.onnx', bytes);
    utimesSync(path, 1, 1);
    let isRewritten = false;
    const onProgress = fraction => {
      if (fraction === 0 || isRewritten) return;
      isRewritten = true;
      writeFileSync(path, bytes, {flag: 'r+'});
    };
    await expectAsync(loadOnnxModel(path, {onProgress})).toBeRejectedWithError(/the file changed while it was read/);
  });

  it('may overlap in an external file, which must hold them all', async () => {
    const [weights, contents] = externalized({first: counting([6 * 1024, 1024]), table: counting([300, 256])}, 'w.bin');
    const [location, {value: offset}] = weights.table.fields.externalData;
    const externalData = [location, {key: 'offset', value: String(Number(offset) + 1024)}];
    weights.tail = {...weights.table, shape: [299, 256], fields: {...weights.table.fields, externalData}};
    const inputs = {rows: int64(0, 298)};
    const nodes = Object.keys(weights).map(name => node('Gather', [name, 'rows'], `${name} rows`));
    const outputs = Object.fromEntries(nodes.map(({output: [name]}) => [name, null]));
    const sources = Object.values(files.save('e.onnx', modelBytes({nodes, weights, inputs, outputs})));
    for (const source of sources) {
      files.save('w.bin', contents);
      const [, table, tail] = await runHere(source, inputs);
      expect([table, tail].map(({values}) => [values[0], values[511]])).toEqual([[0, 298 * 256 + 255], [256, 299 * 256 + 255]]);
      files.save('w.bin', contents.subarray(0, -1));
      await expectAsync(runHere(source, inputs)).toBeRejectedWithError(/'w.bin': .* truncated: it has \d+ bytes, and tensor 'table'/);
    }
  });
});

describeOnGpu('a model of 160 MiB', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  const files = useFiles();
  // The table passes a binding of WebGPU's default size.
  const [ROWS, WIDTH] = [34 * 1024, 1024];
  const inputs = {rows: int64(0, 32767, 32768, ROWS - 1)};
  let inline, external;

  beforeAll(() => {
    const weights = {other: counting([6 * 1024, WIDTH]), table: counting([ROWS, WIDTH])};
    const nodes = [node('Gather', ['table', 'rows'], 'y'), node('Gather', ['other', 'one'], 'z')];
    const bytesWith = given => modelBytes({nodes, weights: given, inputs: {...inputs, one: int64(1)}, outputs: {y: null, z: null}});
    const [elsewhere, contents] = externalized(weights, 'large.bin');
    files.save('large.bin', contents);
    [inline, external] = [files.save('inline.onnx', bytesWith(weights)), files.save('external.onnx', bytesWith(elsewhere))];
  });

  function expectRows(values) {
    const wanted = inputs.rows.values.flatMap(row => Array.from({length: WIDTH}, (_, i) => (row * WIDTH + i) % (2 ** 24 - 3)));
    expect([...values]).toEqual(wanted);
  }

  /** The most bytes that arrays and the driver's queue held, at every 60 MiB that `load` uploads. */
  async function hostBytesOf(device, load) {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    // The second collection waits for the first to free its arrays.
    const liveBytes = () => (collect(), collect(), process.memoryUsage().arrayBuffers);
    const {queue} = device;
    const {writeBuffer, onSubmittedWorkDone} = queue;
    const [before, samples] = [liveBytes(), []];
    let [written, taken] = [0, 0];
    queue.writeBuffer = (...args) => {
      writeBuffer.apply(queue, args);
      if ((written += args[2].byteLength) > (samples.length + 1) * 60 * MIB) samples.push(liveBytes() - before + written - taken);
    };
    queue.onSubmittedWorkDone = () => {
      const asked = written;
      return onSubmittedWorkDone.call(queue).then(() => void (taken = Math.max(taken, asked)));
    };
    const loaded = await load().finally(() => Object.assign(queue, {writeBuffer, onSubmittedWorkDone}));
    expect(samples.length).toBe(2);
    return [loaded, Math.max(...samples)];
  }

  it('takes at most 64 MiB of host memory', async () => {
    const asBlob = ({path}) => new Response(createReadStream(path)).blob();
    for (const source of [inline.path, inline.url, await asBlob(inline), external.path]) {
      const [model, bytes] = await hostBytesOf(tf.backend().device, () => loadOnnxModel(source));
      expect(bytes / MIB).withContext(String(source)).toBeLessThanOrEqual(64);
      expectRows((await execute(model, {...inputs, one: int64(1)}))[0].values);
      model.dispose();
    }
  });

  it('takes no more in a session', async () => {
    const {device} = tf.backend();
    const create = () => InferenceSession.create(external.url, {executionProviders: [{name: 'webgpu', device}]});
    const [session, bytes] = await hostBytesOf(device, create);
    expect(bytes / MIB).toBeLessThanOrEqual(64);
    const feeds = {rows: new Tensor('int64', inputs.rows.values), one: new Tensor('int64', [1])};
    expectRows((await session.run(feeds)).y.data);
    await session.release();
  });

  describe('that is given as bytes', () => {
    /** `meanwhile` is called at the upload's first pause, with the bytes and how many of them are sent. */
    function loadBytes(meanwhile) {
      const [{runtime}, bytes] = [tf.backend().graph, new Uint8Array(readFileSync(inline.path))];
      const writing = spyOn(runtime.weights, 'write').and.callFake((...args) => {
        Object.getPrototypeOf(runtime.weights).write.apply(runtime.weights, args);
        writing.and.callThrough();
        queueMicrotask(() => meanwhile(bytes, writing.calls.allArgs().reduce((sum, [, words]) => sum + words.length, 0)));
      });
      return loadOnnxModel(bytes);
    }

    async function expectWhole(loading) {
      const model = await loading;
      expectRows((await execute(model, {...inputs, one: int64(1)}))[0].values);
      model.dispose();
    }

    it('is sent in batches, between which other code runs', async () => {
      const meanwhile = jasmine.createSpy();
      await expectWhole(loadBytes(meanwhile));
      expect(meanwhile.calls.argsFor(0)[1]).toBeLessThanOrEqual(64 * MIB);
    });

    it('is whole though a synchronous read comes between them', () =>
      expectWhole(loadBytes(() => expect(tf.tidy(() => tf.sum(tf.ones([20000])).dataSync()[0])).toBe(20000))));

    it('is whole though other models load between them', async () => {
      const others = [];
      const loading = loadBytes(bytes => others.push(...[bytes, inline.path].map(source => expectWhole(loadOnnxModel(source)))));
      await expectWhole(loading);
      expect((await Promise.all(others)).length).toBe(2);
    });

    it('fails, and frees its weights, if they are transferred between them', async () => {
      const memory = () => [tf.memory().numTensors, tf.backend().graph.runtime.pool.bytesInUse];
      const before = memory();
      await expectAsync(loadBytes(({buffer}) => structuredClone(buffer, {transfer: [buffer]})))
          .toBeRejectedWithError(/its bytes were transferred or resized before it had loaded/);
      expect(memory()).toEqual(before);
    });
  });

  it('ends its download and frees its weights if onProgress throws', async () => {
    const onProgress = fraction => {
      if (fraction > 0.3) throw new Error('enough');
    };
    await expectAsync(runHere(inline.url, inputs, {onProgress})).toBeRejectedWithError(/: enough$/);
    expect(await files.closed).withContext('all was sent').toBeFalse();
  });
});
