/** A short run of the fuzzer's ONNX kinds, and proof that they can find a fault. `npm run fuzz` makes a long one. */
import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {DEFAULT_OPTIONS, fuzz, generate} from '../fuzz/fuzz.js';
import {EVENTS, FORMS} from '../fuzz/onnx/decoders.js';
import {ONNX_KINDS} from '../fuzz/onnx/kinds.js';
import {BLOCKS, BLOCKS_IN_TURN} from '../fuzz/onnx/sizes.js';
import {BACKEND, describeOnGpu} from '../support/backends.js';
import {modelBytes, noise, oneNode} from '../support/onnx_models.js';

const firstSeeds = count => Array.from({length: count}, (_, i) => i + 1);
const SEEDS = {sizes: firstSeeds(Math.ceil(Object.keys(BLOCKS).length / BLOCKS_IN_TURN)), decoders: firstSeeds(FORMS.length)};

async function casesOf(kind) {
  const cases = [];
  for (const seed of SEEDS[kind]) cases.push(await generate(ONNX_KINDS[kind], seed));
  return cases;
}

/** Fuzzes one case, while `faulty(execute, inputs, model)` stands in for every model's `execute` on this backend. */
async function fuzzWithFault(kind, testCase, faulty, shrinkSeconds = 0) {
  const any = await loadOnnxModel(modelBytes(oneNode('Neg', [noise([1])])));
  const models = Object.getPrototypeOf(any);
  const {execute} = models;
  any.dispose();
  spyOn(models, 'execute').and.callFake(function(inputs) {
    return tf.getBackend() === BACKEND ? faulty(execute.bind(this), inputs, this) : execute.call(this, inputs);
  });
  const usage = {api: 'execute', waitsForShaders: true, inputsOnGpu: false, readsLate: false, forwardsToCpu: false};
  return fuzz({...ONNX_KINDS[kind], generate: () => ({...testCase, usage})}, 0, {...DEFAULT_OPTIONS, shrinkSeconds});
}

/** Calls of a graph whose three sizes are all `size`. */
const graphCase = (names, sizes) => ({
  blocks: names.map(name => ({name, seed: 1})), largest: Math.max(...sizes), namesDims: true,
  calls: sizes.map((size, i) => ({sizes: {a: size, b: size, c: size, m: size}, dataSeed: i})),
});

describeOnGpu('the fuzzer of ONNX models', {}, () => {
  for (const [kind, seeds] of Object.entries(SEEDS)) {
    for (const seed of seeds) {
      it(`passes --kind ${kind} --seed ${seed}`, async () => expect((await fuzz(ONNX_KINDS[kind], seed))?.report).toBeUndefined());
    }
  }

  it('has every block, event and entry in those seeds, and sizes of 0, 1 and past each threshold', async () => {
    const [graphs, decoders] = [await casesOf('sizes'), await casesOf('decoders')];
    const seen = new Set([
      ...graphs.flatMap(({blocks, calls, usage}) =>
        [usage.api, ...blocks.map(({name}) => name), ...calls.flatMap(({sizes}) => Object.values(sizes))]),
      ...decoders.flatMap(({events, usage}) => [`decoder by ${usage.api}`, ...events.map(({kind}) => kind)]),
    ]);
    const apis = ['execute', 'executeAsync', 'ort'].flatMap(api => [api, `decoder by ${api}`]);
    expect([...Object.keys(BLOCKS), ...Object.keys(EVENTS), ...apis, 0, 1, 9, 24, 65, 512].filter(each => !seen.has(each))).toEqual([]);
  });

  it('reaches replays', async () => {
    let replays = 0;
    const failure = await fuzzWithFault('sizes', graphCase(['transpose'], [5, 5, 5, 5]), (execute, inputs, model) => {
      const outputs = execute(inputs);
      if (whyEager(model) === null) replays++;
      return outputs;
    });
    expect(failure).toBeNull();
    expect(replays).toBeGreaterThan(0);
  });

  it('finds a size that is kept from the first call, and shrinks the case to two calls of one block', async () => {
    const firstShapes = new WeakMap();
    const {testCase, report} = await fuzzWithFault('sizes', graphCase(['transpose', 'flatten'], [5, 5, 5, 3, 9, 5]),
        (execute, {x0, ...others}, model) => tf.tidy(() => {
          if (!firstShapes.has(model)) firstShapes.set(model, x0.shape);
          const cropped = tf.slice(x0, 0, firstShapes.get(model).map((size, axis) => Math.min(size, x0.shape[axis])));
          return execute({x0: cropped, ...others});
        }), Infinity);
    expect([testCase.blocks.length, testCase.calls.length]).withContext(report).toEqual([1, 2]);
    expect(report).toMatch(/^call 1, v\d+: it is float32.*\ninputs x0: .*\ncall 1: b=3/s);
  });

  it('finds a call that should have been refused', async () => {
    const testCase = graphCase(['transpose'], [3]);
    testCase.calls[0].isMisshapen = true;
    const {report} = await fuzzWithFault('sizes', testCase, (execute, {x0}) => tf.tidy(() => execute({x0: tf.squeeze(x0, [-1])})));
    expect(report).toMatch(/^call 0: it is given, but the reference says/);
  });

  it('finds a leak', async () => {
    const leaking = (execute, inputs) => execute({x0: tf.clone(inputs.x0)});
    expect((await fuzzWithFault('sizes', graphCase(['transpose'], [3]), leaking)).report).toMatch(/^leaked .*: element 0 is 1, not 0/);
  });

  it('finds a cache that two conversations wrongly share', async () => {
    const {form} = await generate(ONNX_KINDS.decoders, FORMS.length);
    const events = [['prefill', 0], ['branch', 1], ['decode', 0], ['decode', 1], ['decode', 0]]
        .map(([kind, conversation], i) => ({kind, conversation, count: 2, seed: 10 * i}));
    const latestKeys = new Map();
    const {report} = await fuzzWithFault('decoders', {form, events}, (execute, inputs) => {
      const past = inputs['past.0.key'];
      const keys = latestKeys.get(past.size);
      const outputs = tf.tidy(() => execute({...inputs, 'past.0.key': keys === undefined ? past : tf.tensor(keys, past.shape)}));
      latestKeys.set(outputs['present.0.key'].size, outputs['present.0.key'].dataSync());
      return outputs;
    });
    expect(report).toMatch(/^event 4, token 0, logits: element/);
  });
});
