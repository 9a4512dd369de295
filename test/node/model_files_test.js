/** TF.js models on disk. */
import fs, {mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {basename, join, relative} from 'node:path';
import {pathToFileURL} from 'node:url';
import {loadGraphModel} from '@tensorflow/tfjs-converter';
import * as tf from '@tensorflow/tfjs-core';
import {layers, loadLayersModel, sequential} from '@tensorflow/tfjs-layers';
import {fileSystem, registerFileSystem} from 'tfjs-backend-webgpu-custom/node';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {graphArtifacts} from '../support/graph_models.js';
import {loadModel, MODELS_FOLDER} from '../support/models.js';
import {newCopy} from '../support/second_copy.js';

function layersModel(value, units = 1) {
  const weights = [tf.fill([2, units], value), tf.zeros([units])];
  return sequential({layers: [layers.dense({units, inputShape: [2], weights})]});
}

const predictionOf = async model => [...await model.predict(tf.tensor([[1, 2]])).data()];

describeOnGpu('a model on disk', {WEBGPU_CPU_FORWARD: true}, () => {
  let folder;
  beforeEach(() => folder = mkdtempSync(join(tmpdir(), 'model files ')));
  afterEach(() => rmSync(folder, {recursive: true}));

  /** y = x * a + b + c. Its first group has a as bytes and b as float16s, cut in the middle of a number. */
  function writeShardedGraph() {
    const {modelTopology} = graphArtifacts({
      inputs: {x: 'float32'}, weights: {a: [[2], []], b: [[2], []], words: [[2], [], 'string'], c: [[2], []]},
      nodes: {p: ['Mul', ['x', 'a']], q: ['AddV2', ['p', 'b']], y: ['AddV2', ['q', 'c']]},
    });
    const files = {
      'one.bin': [1, 3, 0x00], 'two.bin': [0x3c, 0x00, 0xc0],
      'three.bin': [2, 0, 0, 0, 104, 105, 0, 0, 0, 0, ...new Uint8Array(Float32Array.of(100, 200).buffer)],
    };
    const spec = (name, more) => ({name, shape: [2], dtype: 'float32', ...more});
    const json = {
      modelTopology, format: 'graph-model', userDefinedMetadata: {labels: ['cat', 'dog']},
      signature: {inputs: {picture: {name: 'x'}}, outputs: {scores: {name: 'y'}}},
      weightsManifest: [
        {paths: ['one.bin', 'two.bin'], weights: [
          spec('a', {quantization: {dtype: 'uint8', scale: 0.5, min: 1}}), spec('b', {quantization: {dtype: 'float16'}}),
        ]},
        {paths: ['three.bin'], weights: [spec('words', {dtype: 'string'}), spec('c')]},
      ],
    };
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), Uint8Array.from(bytes));
    writeFileSync(join(folder, 'model.json'), JSON.stringify(json));
    return json;
  }

  async function expectShardedGraph(model) {
    expect([...await model.execute({picture: tf.tensor([2, 4])}, 'scores').data()]).toEqual([104, 208]);
    expect([await model.weights.words[0].data(), model.metadata]).toEqual([['hi', ''], {labels: ['cat', 'dog']}]);
  }

  it('is saved as tfjs-node does, in new folders, and loads by every kind of address', async () => {
    const place = join(folder, 'new', 'é #1');
    const {modelArtifactsInfo} = await layersModel(3).save(`file://${place}`);
    expect([modelArtifactsInfo.weightDataBytes, readdirSync(place).sort()]).toEqual([12, ['model.json', 'weights.bin']]);
    const near = relative('.', place);
    for (const start of [`file://${place}`, `file://./${near}`, `file://${near}`, pathToFileURL(place).href, place, near]) {
      for (const end of ['', '/', '/model.json']) {
        expect(await predictionOf(await loadLayersModel(start + end))).withContext(start + end).toEqual([9]);
      }
    }
  });

  it('is saved to a relative URL, an escaped one, a name with a percent sign, or a JSON of any name', async () => {
    mkdirSync(join(folder, '5%25'));
    await layersModel(1).save(`file://./${relative('.', folder)}/near`);
    await layersModel(2).save(pathToFileURL(join(folder, 'a b')).href);
    await layersModel(3).save(`file://${folder}/5%25/m`);
    await layersModel(4).save(`file://${folder}/near/other.json`);
    await layersModel(5).save(fileSystem(pathToFileURL(join(folder, 'by handler'))));
    const names = ['near', 'a b', '5%25/m', 'near/other.json', 'by handler'];
    const models = await Promise.all(names.map(name => loadLayersModel(join(folder, name))));
    expect((await Promise.all(models.map(predictionOf))).flat()).toEqual([3, 6, 9, 12, 15]);
  });

  it('keeps its optimizer\'s state and its metadata, so training goes on as it would have', async () => {
    const model = layersModel(1);
    model.compile({optimizer: tf.train.adam(0.1), loss: 'meanSquaredError'});
    model.setUserDefinedMetadata({epoch: 7});
    const train = (each, target) => each.trainOnBatch(tf.tensor([[1, 2]]), tf.tensor([[target]]));
    for (let i = 0; i < 3; i++) await train(model, 100);
    await model.save(`file://${folder}`, {includeOptimizer: true});
    await train(model, 0);
    const wanted = await predictionOf(model);
    tf.disposeVariables();
    const loaded = await loadLayersModel(folder);
    await train(loaded, 0);
    assertValues(await predictionOf(loaded), wanted, 1e-5);
    expect([loaded.optimizer.iterations, loaded.getUserDefinedMetadata()]).toEqual([4, {epoch: 7}]);
  });

  it('may be a graph with shards, groups, quantized weights, strings and a signature, and is saved with them all', async () => {
    writeShardedGraph();
    const fractions = [];
    const model = await loadGraphModel(`file://${folder}/model.json`, {onProgress: fraction => fractions.push(fraction)});
    await expectShardedGraph(model);
    expect(fractions).toEqual([3 / 24, 6 / 24, 1]);
    await model.save(`file://${folder}/again`);
    await expectShardedGraph(await loadGraphModel(join(folder, 'again')));
  });

  it('may be a published one', async () => {
    const [model, wanted] = [await loadGraphModel(`${MODELS_FOLDER}/blazeface.json`), loadModel('blazeface')];
    expect(Buffer.from(model.artifacts.weightData).equals(Buffer.from(wanted.artifacts.weightData))).toBe(true);
    [model, wanted].forEach(each => each.dispose());
  });

  it('saves a stream whose pieces are parts of larger buffers', async () => {
    writeShardedGraph();
    const fetchFunc = async url => new Response(new ReadableStream({
      start(controller) {
        controller.enqueue(Uint8Array.of(9, ...readFileSync(join(folder, basename(url))), 9).subarray(1, -1));
        controller.close();
      },
    }));
    await (await loadGraphModel('served/model.json', {fetchFunc, streamWeights: true})).save(`file://${folder}/parts`);
    await expectShardedGraph(await loadGraphModel(`${folder}/parts`));
  });

  it('leaves a relative URL to the application\'s fetchFunc, and saves the shards or the stream that came from it', async () => {
    writeShardedGraph();
    const fetchFunc = jasmine.createSpy().and.callFake(async url => new Response(readFileSync(join(folder, basename(url)))));
    await loadGraphModel(`file://${folder}`, {fetchFunc});
    expect(fetchFunc).not.toHaveBeenCalled();
    for (const streamWeights of [false, true]) {
      await (await loadGraphModel('served/model.json', {fetchFunc, streamWeights})).save(`file://${folder}/${streamWeights}`);
      await expectShardedGraph(await loadGraphModel(`${folder}/${streamWeights}`));
    }
  });

  const DAMAGES = {
    'no JSON': [() => rmSync(join(folder, 'model.json')), /model\.json': it does not exist$/],
    'a JSON that is cut short': [() => truncateSync(join(folder, 'model.json'), 20), /model\.json': it is not JSON/],
    'another kind of JSON': [() => writeFileSync(join(folder, 'model.json'), 'null'), /has no modelTopology/],
    'a manifest that is no list': [json => rewrite({...json, weightsManifest: {}}), /weightsManifest must be a list/],
    'a missing shard': [() => rmSync(join(folder, 'two.bin')), /two\.bin' does not exist$/],
    'a short first shard': [() => truncateSync(join(folder, 'one.bin'), 1), /: '[^']*one\.bin' is too short: .* 6 bytes, and found 4/],
    'a short last shard': [() => truncateSync(join(folder, 'two.bin'), 2), /: '[^']*two\.bin' is too short/],
    'a shard that ends in a string': [() => truncateSync(join(folder, 'three.bin'), 7), /three\.bin' is too short/],
    'a long shard': [() => truncateSync(join(folder, 'three.bin'), 22), /three\.bin' is too long.* 18 bytes, and found 22/],
  };
  const rewrite = json => writeFileSync(join(folder, 'model.json'), JSON.stringify(json));
  for (const [name, [damage, message]] of Object.entries(DAMAGES)) {
    it(`with ${name} is refused with the cause`, async () => {
      damage(writeShardedGraph());
      await expectAsync(loadGraphModel(`file://${folder}`)).toBeRejectedWithError(message);
    });
  }

  it('cannot name weights outside its folder, unless the application says where they are', async () => {
    const json = writeShardedGraph();
    const inner = join(folder, 'inner');
    mkdirSync(inner);
    const weightsManifest = json.weightsManifest.map(group => ({...group, paths: group.paths.map(path => `../${path}`)}));
    writeFileSync(join(inner, 'model.json'), JSON.stringify({...json, weightsManifest}));
    await expectAsync(loadGraphModel(inner)).toBeRejectedWithError(/\.bin' are outside the model's folder/);
    await expectShardedGraph(await loadGraphModel(inner, {weightPathPrefix: `${inner}/`}));
    await expectShardedGraph(await loadGraphModel(inner, {weightUrlConverter: async name => `file://${folder}/${basename(name)}`}));
    // As in a download cache.
    for (const name of ['one.bin', 'two.bin', 'three.bin']) symlinkSync(join(folder, name), join(inner, name));
    symlinkSync(join(folder, 'model.json'), join(inner, 'linked.json'));
    await expectShardedGraph(await loadGraphModel(join(inner, 'linked.json')));
  });

  describe('outlasts a save that fails', () => {
    beforeEach(() => layersModel(1).save(`file://${folder}`));
    afterEach(async () => {
      expect(readdirSync(folder).sort()).toEqual(['model.json', 'weights.bin']);
      expect(await predictionOf(await loadLayersModel(folder))).toEqual([3]);
    });

    it('halfway through the weights', async () => {
      const getWeightStream = async function*() {
        yield new ArrayBuffer(8);
        throw new Error('the connection broke');
      };
      await expectAsync(fileSystem(folder).save({modelTopology: {}, weightSpecs: [], getWeightStream}))
          .toBeRejectedWithError(/^Cannot save the model to .*: the connection broke/);
    });

    it('between its two files', async () => {
      const {renameSync} = fs;
      spyOn(fs, 'renameSync').and.callFake((from, to) => {
        if (to.endsWith('model.json')) throw new Error('it is locked');
        renameSync(from, to);
      });
      await expectAsync(layersModel(2).save(`file://${folder}`)).toBeRejectedWithError(/it is locked/);
    });

    it('onto one of its files', async () => {
      await expectAsync(layersModel(2).save(`file://${folder}/weights.bin`)).toBeRejectedWithError(/it is a file, and not a folder/);
    });
  });

  it('is one whole model after saves that overlap', async () => {
    await Promise.all([1, 2, 3, 4].map(units => layersModel(units, units).save(`file://${folder}`)));
    const prediction = await predictionOf(await loadLayersModel(folder));
    expect([prediction, readdirSync(folder).length]).toEqual([prediction.map(() => 3 * prediction.length), 2]);
  });

  it('works with another copy of TF.js, by a handler or once that is registered', async () => {
    const copy = newCopy();
    await layersModel(2).save(`file://${folder}`);
    tf.disposeVariables();
    const model = await copy.loadLayersModel(fileSystem(folder));
    await expectAsync(model.save(`file://${folder}/copy`)).toBeRejectedWithError(/Cannot find any save handlers/);
    registerFileSystem(copy);
    registerFileSystem({io: {...copy.io}});
    await model.save(`file://${folder}/copy`);
    expect(await predictionOf(await copy.loadLayersModel(`file://${folder}/copy`))).toEqual([6]);
    expect(() => registerFileSystem({})).toThrowError(/takes a TF.js/);
    expect(() => fileSystem('https://example.com/model.json')).toThrowError(/takes a path/);
  });

  for (const order of ['before', 'after']) {
    it(`is left to a router for file URLs, such as tfjs-node's, that came ${order} ours`, () => {
      const {io} = newCopy();
      const theirs = {};
      const steps = [() => registerFileSystem({io}), () => {
        for (const register of [io.registerLoadRouter, io.registerSaveRouter]) register(url => url.startsWith('file://') ? theirs : null);
      }];
      for (const step of order === 'after' ? steps : steps.reverse()) step();
      expect([io.getLoadHandlers('file://m'), io.getSaveHandlers('file://m')]).toEqual([[theirs], [theirs]]);
      const counts = ['m/model.json', 'https://example.com/model.json', 'indexeddb://m'].map(url => io.getLoadHandlers(url).length);
      expect(counts).toEqual([1, 1, 0]);
    });
  }
});
