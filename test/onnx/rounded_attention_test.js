/** Attention before MatMulNBits at `accuracy_level` 4, which rounds its own result to bytes. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {data, execute, modelBytes, node, noise, runHere, tensorsOf, typeCode} from '../support/onnx_models.js';
import {contrib, expectSameBytes, roundingDense} from '../support/onnx_packed.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {inFloat16} from '../support/short_floats.js';

const COLUMNS = 24;

/** With `alsoGives`, attention's floats are wanted too, so a dispatch of its own rounds them. */
function layerBytes({isGrouped = false, heads, size, bits = 4, type = 'float32'}, alsoGives = false) {
  const dense = roundingDense('seen', 'y', {K: heads * size, N: COLUMNS, bits});
  const typed = tensor => type === 'float16' ? inFloat16(tensor) : tensor;
  const free = (...shape) => ({type, shape});
  const kv = free('batch', 'keys', isGrouped ? size : heads * size);
  const inputs = {q: free('batch', 'queries', heads * size), k: kv, v: kv};
  const weights = {'y.b': dense.weights['y.b'], 'y.s': typed(dense.weights['y.s']), 'sinks': typed(noise([heads], 8))};
  if (isGrouped) {
    const cache = free('batch', 1, 'past', size);
    Object.assign(inputs, {pastK: cache, pastV: cache, last: {type: 'int32', shape: ['batch']}, total: {type: 'int32', shape: []}});
  }
  const attention = isGrouped ?
      contrib('GroupQueryAttention', [...Object.keys(inputs), '', '', '', '', 'sinks'], ['seen', 'presentK', 'presentV'],
          {num_heads: heads, kv_num_heads: 1}) :
      contrib('MultiHeadAttention', ['q', 'k', 'v'], 'seen', {num_heads: heads});
  const nodes = [attention, ...dense.nodes, node('Cast', ['seen'], 'floats', {to: typeCode('float32')})];
  return modelBytes({nodes, weights, inputs, outputs: {y: type, ...alsoGives && {floats: 'float32'}}});
}

function feedsOf({isGrouped = false, heads, size, batch = 1, queries, past = 0}) {
  const kv = seed => noise(isGrouped ? [batch, queries, size] : [batch, past + queries, heads * size], seed);
  return {
    q: noise([batch, queries, heads * size], 1), k: kv(2), v: kv(3),
    ...isGrouped && {
      pastK: noise([batch, 1, past, size], 4), pastV: noise([batch, 1, past, size], 5),
      last: data('int32', new Array(batch).fill(past + queries - 1)), total: data('int32', [past + queries], []),
    },
  };
}

/** Gives what the dispatch that rounds does besides. */
async function expectSameAsApart(form) {
  const feeds = feedsOf(form);
  const model = await loadOnnxModel(layerBytes(form));
  const [[got], [wanted]] = [await execute(model, feeds), await runHere(layerBytes(form, true), feeds)];
  expectSameBytes(got.values, wanted.values, COLUMNS);
  // The first call has the plan for the sizes that the loader guessed. When one for these takes over is otherwise a matter of timing.
  const call = () => tf.tidy(() => model.execute(tensorsOf(feeds)));
  await warmUp(call);
  expectSameBytes((await execute(model, feeds))[0].values, wanted.values, COLUMNS);
  const dispatches = await listDispatches(call);
  model.dispose();
  return dispatches.filter(({wgsl}) => wgsl.includes('pack4x8snorm'))
      .map(({wgsl}) => wgsl.includes('fn keysSeenBy') ? 'attends' : wgsl.includes('loadPartials') ? 'merges' : 'nothing').join();
}

function specs() {
  beforeAll(() => void Object.assign(tf.backend().graph.profile, {threadsToFill: 2 ** 11, leastNarrowElements: 1}));

  it('equals attention and then a rounding, at any size', () => forAll(fc.record({
    isGrouped: fc.boolean(), heads: fc.integer({min: 1, max: 3}), size: fc.constantFrom(32, 64, 96, 128, 256), bits: fc.constantFrom(4, 8),
    queries: fc.integer({min: 24, max: 110}), past: fc.integer({min: 0, max: 70}),
  }), async form => expect(await expectSameAsApart(form)).toBe('attends'), 6));

  it('rounds in full tiles of a batch', async () => {
    expect(await expectSameAsApart({heads: 3, size: 64, batch: 4, queries: 77})).toBe('attends');
  });

  it('rounds as it merges the splits of many keys', async () => {
    for (const isGrouped of [false, true]) {
      expect(await expectSameAsApart({isGrouped, heads: 2, size: 96, bits: isGrouped ? 4 : 8, queries: 25, past: 800})).toBe('merges');
    }
  });

  it('leaves a dispatch to round blocks that lie across heads, and many short sequences', async () => {
    expect(await expectSameAsApart({heads: 2, size: 48, queries: 30})).toBe('nothing');
    await expectSameAsApart({heads: 2, size: 32, batch: 13, queries: 2, past: 40});
  });

  it('stores its blocks in words in a float16 model', async () => {
    const form = {heads: 2, size: 64, queries: 40};
    const got = await runHere(layerBytes({...form, type: 'float16'}), feedsOf(form));
    assertSameResults(got, await runHere(layerBytes(form), feedsOf(form)), 1e-2);
  });

  it('keeps a NaN to its own row', async () => {
    const form = {heads: 2, size: 32, queries: 30};
    const feeds = feedsOf(form);
    feeds.q.values[3 * 64 + 40] = NaN;
    const [{values}] = await runHere(layerBytes(form), feeds);
    expect(Array.from(values, Number.isFinite)).toEqual(Array.from(values, (_, i) => Math.floor(i / COLUMNS) !== 3));
  });

  it('has one recording for every length', () => {
    const form = {heads: 2, size: 32};
    const feeds = [[40, 3], [57, 0], [131, 9], [24, 200]].map(([queries, past]) => feedsOf({...form, batch: 2, queries, past}));
    return expectOneRecording(layerBytes(form), feeds, {tolerance: 1e-2});
  });
}

describeOnGpu('attention that rounds its result, in lean tiles',
    {WEBGPU_CUSTOM_SUBGROUP_MATRIX: false, WEBGPU_CUSTOM_GPU_FAMILY: 'adreno'}, specs);
describeOnGpu('attention that rounds its result, on default limits',
    {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CUSTOM_GPU_FAMILY: 'amd'}, specs);
