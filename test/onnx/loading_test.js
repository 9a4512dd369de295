/** Where a model comes from, and what bad files and bad inputs get. */
import {closeSync, mkdirSync, mkdtempSync, openSync, rmSync, symlinkSync, writeFileSync, writeSync} from 'node:fs';
import {createServer} from 'node:http';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {gzipSync} from 'node:zlib';
import * as tf from '@tensorflow/tfjs-core';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {loadOnnxModel as loadInBrowser} from '../../src/onnx/index';
import {describeOnGpu} from '../support/backends.js';
import {data, execute, int64, modelBytes, node, noise, runHere} from '../support/onnx_models.js';

const INPUTS = {x: data('float32', [1, 2, 3])};
const WEIGHT = data('float32', [10, 20, 30]);
const addition = (weight = WEIGHT, opset = 21) =>
  modelBytes({opset, nodes: [node('Add', ['x', 'w'], 'y')], inputs: INPUTS, weights: {w: weight}});

function withExternalWeight(entries) {
  const externalData = Object.entries(entries).map(([key, value]) => ({key, value: String(value)}));
  return addition({...WEIGHT, fields: {rawData: new Uint8Array(0), dataLocation: 1, externalData}});
}

const WEIGHT_FILE = Buffer.concat([Buffer.from('skip!'), Buffer.from(Float32Array.from(WEIGHT.values).buffer)]);
const PAGE = '\ufeff<!DOCTYPE html><html><body>Not found</body></html>';
const POINTER = 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n';

async function expectSum(source, options) {
  expect([...(await runHere(source, INPUTS, options))[0].values]).toEqual([11, 22, 33]);
}

function expectRefusal(source, cause, inputs = INPUTS) {
  return expectAsync(runHere(source, inputs)).toBeRejectedWithError(cause);
}

describeOnGpu('loadOnnxModel', {}, () => {
  const served = new Map();
  const requested = [];
  const server = createServer(({url}, response) => {
    requested.push(url);
    response.writeHead(served.has(url) ? 200 : 404, {'content-length': Buffer.byteLength(served.get(url) ?? PAGE)});
    response.end(served.get(url) ?? PAGE);
  });
  let folder, origin;
  const serve = (path, contents) => served.set(path, contents) && origin + path;
  const save = (name, contents) => {
    writeFileSync(join(folder, name), contents);
    return join(folder, name);
  };

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'onnx #1 '));
    mkdirSync(join(folder, 'inner'));
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
    origin = `http://127.0.0.1:${server.address().port}`;
  });

  afterAll(() => {
    server.close();
    rmSync(folder, {recursive: true});
  });

  it('takes bytes in every form, a path and URLs', async () => {
    const bytes = addition();
    const shared = new Uint8Array(new SharedArrayBuffer(bytes.length));
    shared.set(bytes);
    const path = save('sum.onnx', bytes);
    const unaligned = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
    for (const source of [bytes.slice().buffer, unaligned, shared, new Blob([bytes]), path, pathToFileURL(path), serve('/sum', bytes)]) {
      await expectSum(source);
    }
    await expectRefusal(42, /give a URL, an ArrayBuffer/);
  });

  it('describes inputs and outputs, without the weights that are listed as inputs', async () => {
    const inputs = {x: {type: 'int64', shape: ['batch', -1, 3]}, w: int64(1)};
    const model = await loadOnnxModel(modelBytes({nodes: [node('Less', ['x', 'w'], 'y')], inputs, weights: {w: int64(1)},
        outputs: {y: 'bool'}}));
    expect(model.inputs).toEqual([{name: 'x', shape: [-1, -1, 3], dtype: 'int32'}]);
    expect(model.outputs).toEqual([{name: 'y', shape: null, dtype: 'bool'}]);
    model.dispose();
  });

  it('reads external data from beside the model, and reports progress', async () => {
    const bytes = withExternalWeight({location: './inner/a b#.bin', offset: 5, length: 12});
    save('inner/a b#.bin', WEIGHT_FILE);
    await expectSum(save('external.onnx', bytes));
    await expectSum(bytes, {externalData: {'inner/a b#.bin': WEIGHT_FILE}});
    await expectSum(bytes, {externalData: {'inner/a b#.bin': serve('/other.bin?key=2', WEIGHT_FILE)}});
    await expectRefusal(bytes, /external data 'inner\/a b#.bin'.*give this file in externalData/);

    serve('/models/inner/a%20b%23.bin?v=1', WEIGHT_FILE);
    const fractions = [];
    const model = await loadInBrowser(serve('/models/m.onnx?v=1', bytes), {onProgress: fraction => fractions.push(fraction)});
    expect([...(await execute(model, INPUTS))[0].values]).toEqual([11, 22, 33]);
    model.dispose();
    expect([fractions[0], fractions.at(-1), fractions.length > 3]).toEqual([0, 1, true]);
    expect(fractions).toEqual([...fractions].sort((a, b) => a - b));
  });

  it('reads external data past 4 GiB', async () => {
    // The file is sparse, so it takes no space.
    const file = openSync(join(folder, 'large.bin'), 'w');
    writeSync(file, WEIGHT_FILE, 0, WEIGHT_FILE.length, 2 ** 32 + 100);
    closeSync(file);
    const bytes = withExternalWeight({location: 'large.bin', offset: 2 ** 32 + 105});
    await expectSum(save('large.onnx', bytes));
    await expectSum(bytes, {externalData: {'large.bin': pathToFileURL(join(folder, 'large.bin'))}});
    const session = await InferenceSession.create(bytes, {externalData: [{path: 'large.bin', data: join(folder, 'large.bin')}]});
    expect([...(await session.run({x: new Tensor('float32', INPUTS.x.values)})).y.data]).toEqual([11, 22, 33]);
    await session.release();
  });

  it('asks for no operator and no file that the outputs do not need', async () => {
    const absent = {...WEIGHT, fields: {rawData: new Uint8Array(0), dataLocation: 1, externalData: [{key: 'location', value: 'no.bin'}]}};
    const nodes = [node('Add', ['x', 'w'], 'y'), node('StringSplit', ['y'], 'a'), node('Log', ['absent'], 'b', {},
        {domain: 'com.example'})];
    await expectSum(modelBytes({nodes, inputs: INPUTS, weights: {w: WEIGHT, absent}}));
  });

  it('reads external data from nowhere else', async () => {
    const outside = save('outside.bin', WEIGHT_FILE);
    const elsewhere = serve('/outside.bin', WEIGHT_FILE);
    requested.length = 0;
    for (const location of ['../outside.bin', 'a/../../outside.bin', '..\\outside.bin', outside, elsewhere, elsewhere.slice(5), '']) {
      await expectRefusal(save('inner/m.onnx', withExternalWeight({location})), /must be beside the model/);
      await expectRefusal(serve('/inner/m.onnx', withExternalWeight({location})), /must be beside the model/);
    }
    await expectRefusal(serve('/inner/m.onnx', withExternalWeight({location: '%2e%2e/outside.bin'})), /404/);
    expect(requested).not.toContain('/outside.bin');
    symlinkSync(outside, join(folder, 'inner/link.bin'));
    const linking = withExternalWeight({location: 'link.bin', offset: 5});
    await expectRefusal(save('inner/m.onnx', linking), /leads out of the model's folder/);
    // A download cache links both files to one folder.
    symlinkSync(save('cached', linking), join(folder, 'inner/linked.onnx'));
    await expectSum(join(folder, 'inner/linked.onnx'));
  });

  it('names what is wrong with external data', async () => {
    const path = save('m.onnx', withExternalWeight({location: 'w.bin', offset: 5}));
    await expectRefusal(path, /external data 'w.bin'.*no such file/);
    for (const [contents, cause] of [[WEIGHT_FILE.subarray(0, 9), /truncated.*'w' ends at 17/], [PAGE, /HTML/], [POINTER, /Git LFS/]]) {
      save('w.bin', contents);
      await expectRefusal(path, cause);
    }
    await expectRefusal(withExternalWeight({location: 'w.bin', length: 8}), /declared size is 12 bytes.*length 8/);
  });

  it('names what a file is when it is no model', async () => {
    const kinds =
        [[PAGE, /HTML page/], [POINTER, /Git LFS pointer/], ['', /empty/], ['{"format": 1}', /JSON/], [gzipSync(addition()), /gzip/]];
    for (const [contents, cause] of kinds) await expectRefusal(Buffer.from(contents), cause);
    await expectRefusal(`${origin}/missing.onnx`, /missing.onnx: the server answered 404/);
    await expectRefusal(join(folder, 'missing.onnx'), /no such file/);
  });

  it('refuses a file that is cut at any byte', async () => {
    const bytes = addition();
    for (let length = 1; length < bytes.length; length++) await expectRefusal(bytes.subarray(0, length), /truncated/);
  });

  it('lists every unsupported operator at once', async () => {
    const nodes = [
      node('StringSplit', ['x'], 'a', {}, {name: 'first'}), node('StringSplit', ['a'], 'b'), node('constructor', ['b'], 'c'),
      node('Relu', ['c'], 'y', {}, {name: 'fused', domain: 'com.example'}),
    ];
    await expectRefusal(modelBytes({opset: 13, nodes, inputs: INPUTS}),
        /opset 13:\n {2}StringSplit, in 'first', 'b'\n {2}constructor, in 'c'\n {2}com.example.Relu, in 'fused'$/);
    await expectRefusal(addition(WEIGHT, 99), /opset 99, and the newest/);
  });

  it('refuses a graph that is wired wrongly, and sorts one that is only out of order', async () => {
    const graph = (...nodes) => modelBytes({nodes, inputs: INPUTS, weights: {w: WEIGHT}});
    await expectRefusal(graph(node('Add', ['x', 'b'], 'a'), node('Neg', ['a'], 'b'), node('Neg', ['b'], 'y')), /cycle.*'a', 'b'$/);
    await expectRefusal(graph(node('Add', ['x', 'y'], 'y')), /cycle/);
    await expectRefusal(graph(node('Neg', ['z'], 'y')), /reads 'z', which nothing defines/);
    await expectRefusal(graph(node('Neg', ['x'], 'y'), node('Abs', ['x'], 'y')), /'y' is defined twice/);
    await expectRefusal(graph(node('Neg', ['x'], 'z')), /nothing defines the output 'y'/);
    await expectRefusal(graph(node('Add', ['x'], 'y')), /\(Add\): its input 1 is missing/);
    await expectRefusal(graph(node('Relu', ['x'], 'y', {leak: 1})), /attribute 'leak' is not supported/);
    await expectRefusal(graph(node('Gelu', ['x'], 'y', {approximate: 'fold'})), /approximate is 'fold'/);
    await expectRefusal(graph(node('BatchNormalization', ['x', 'w', 'w', 'w', 'w'], 'y', {training_mode: 1})), /training mode/);
    await expectSum(graph(node('Sub', ['x', 'a'], 'y'), node('Neg', ['w'], 'a')));
  });

  it('refuses a tensor whose size does not match its data, after others were uploaded', async () => {
    const nodes = [node('Add', ['x', 'good'], 'a'), node('Add', ['a', 'bad'], 'y')];
    const withBad = bad => modelBytes({nodes, inputs: INPUTS, weights: {good: noise([100, 3]), bad}});
    await expectRefusal(withBad({...WEIGHT, shape: [2 ** 40]}), /tensor 'bad'.*needs 4398046511104 bytes, but its data has 12/);
    await expectRefusal(withBad({...WEIGHT, fields: {rawData: new Uint8Array(0), floatData: [1]}}), /needs 3 elements, but its data has 1/);
    await expectRefusal(withBad({...WEIGHT, shape: [-1, -3]}), /negative size/);
    await expectRefusal(withBad({...WEIGHT, fields: {dataType: 8}}), /element type STRING/);
  });

  it('names a missing, misshapen or surplus input, and the node that fails', async () => {
    await expectRefusal(addition(), /input 'x' is missing; it was given 'X'/, {X: INPUTS.x});
    await expectRefusal(addition(), /input 'x' must have the shape \[3\], not \[3, 1\]/, {x: noise([3, 1])});
    await expectRefusal(addition(), /input 'x' must be float32, not int32/, {x: int64(1, 2, 3)});
    await expectRefusal(addition(), /has no input 'w'/, {...INPUTS, w: WEIGHT});
    const nodes = [node('Neg', ['x'], 'a'), node('Add', ['a', 'w'], 'y', {}, {name: 'sum'})];
    const dynamic = modelBytes({nodes, inputs: {x: {type: 'float32', shape: ['n']}}, weights: {w: WEIGHT}});
    await expectRefusal(dynamic, /node 'sum' \(Add\): the shapes \[2\] and \[3\] do not broadcast/, {x: noise([2])});
    const model = await loadOnnxModel(addition());
    expect(() => model.execute(tf.zeros([3]))).toThrowError(/object of tensors, by the names 'x'/);
    model.dispose();
    expect(() => model.execute({x: tf.zeros([3])})).toThrowError(/is disposed/);
  });
});
