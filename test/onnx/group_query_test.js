/** The forms of GroupQueryAttention that newer decoders have, against onnxruntime over prompts and many tokens. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {Batch, decoderBytes} from '../support/onnx_decoders.js';
import {contentsOf, data, modelBytes, node, noise, runOnOnnxRuntime, tensorsOf, withOnnxRuntime} from '../support/onnx_models.js';
import {kernelsOfCall} from '../support/onnx_symbolic.js';
import {itOnPath, PATHS} from '../support/optional_paths.js';

const MICROSOFT = {domain: 'com.microsoft'};
const SMALL = {layers: 1, heads: 2, kvHeads: 1, headSize: 16, weightScale: 3};
const tokens = count => new Array(count).fill(1);
const DEFAULTS = {causal: 1, sliding_window_cache: 0, k_quant_type: 'NONE', v_quant_type: 'NONE', kv_cache_bit_width: 0, qk_output: 0};
const windowed = window => ({local_window_size: window, sliding_window_cache: 1});

/** `rows` are those of the first caches, and `past` says how many positions they have. */
function started(model, {padding = [0], rows = 0, past = 0}) {
  const empty = Batch.empty(model, padding, rows + past);
  const caches = empty.caches.map(({shape}, i) => tf.randomUniform(shape, -1, 1, 'float32', i + 1));
  empty.dispose();
  return new Batch(model, caches, past, padding);
}

/** The logits of each call, from onnxruntime with caches of its own. It takes norms only as nodes of their own. */
async function onOnnxRuntime(form, model, counts, start) {
  const typeOf = ({name}) => /ids|mask|places/.test(name) ? 'int64' : 'float32';
  return withOnnxRuntime(decoderBytes({...form, norms: form.norms && 'before'}), async run => {
    const [first, logits] = [started(model, start), []];
    let [batch, caches] = [first, await contentsOf(first.caches)];
    for (const count of counts) {
      const inputs = tf.tidy(() => batch.inputsFor(count, 0));
      const contents = await contentsOf(Object.values(inputs));
      const feeds = model.inputs.map((input, i) =>
          [input.name, {...input.name.startsWith('past') ? caches.shift() : contents[i], type: typeOf(input)}]);
      tf.dispose(Object.values(inputs).filter(input => !first.caches.includes(input)));
      const [own, ...presents] = await run(Object.fromEntries(feeds));
      logits.push(own);
      [batch, caches] = [new Batch(model, first.caches, batch.length + count, batch.padding), presents];
    }
    first.dispose();
    return logits;
  });
}

/** `inspect` gets the state after the calls, on the GPU. */
async function expectSameAsOnnxRuntime(given, counts, start = {}, inspect = async () => {}) {
  const form = {...SMALL, ...given};
  let wanted;
  for (const backend of ['cpu', BACKEND]) {
    await tf.setBackend(backend);
    const model = await loadOnnxModel(decoderBytes(form));
    wanted ??= await onOnnxRuntime(form, model, counts, start);
    let batch = started(model, start);
    const got = [];
    for (const count of counts) {
      const before = batch;
      got.push(...await (batch = before.extended(count)).read(1));
      before.dispose();
    }
    assertSameResults(got, wanted, 5e-4);
    if (backend === BACKEND) await inspect(batch);
    batch.dispose();
    model.dispose();
  }
}

/** A token replays, and its attentions do all that comes between the products. Each lender appends in the same dispatch. */
function takesOneDispatch(appends) {
  return async batch => {
    const next = batch.extended(1);
    let dispatches;
    const kernels = await kernelsOfCall(async () => dispatches = await listDispatches(() => next.extended(1).outputs));
    expect([whyEager(batch.model), kernels]).toEqual([null, []]);
    const attentions = dispatches.filter(({wgsl}) => wgsl.includes('fn keysSeenBy'));
    expect(attentions.map(({wgsl}) => wgsl.includes('fn append('))).toEqual(appends);
    // Each layer has five products, two norms and an attention. The rest are the embedding, its norm and the logits.
    expect(dispatches.length).toBeLessThanOrEqual(appends.length * 8 + 3);
    next.dispose();
  };
}

describeOnGpu('GroupQueryAttention with subgroups', {}, () => {
  const SUBGROUP_MAXIMA = {...PATHS.subgroups, marker: /fn append\([^]*subgroupMax\(/};

  itOnPath(SUBGROUP_MAXIMA, 'normalizes, turns and appends a token, over one pass of keys, several, and splits', async () => {
    for (const past of [2, 300, 700]) {
      await expectSameAsOnnxRuntime({norms: 'inside', hasSinks: true}, tokens(2), {past}, takesOneDispatch([true]));
    }
  });
});

describeOnGpu('GroupQueryAttention', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  const CALLS = [11, ...tokens(6), 9, ...tokens(3)];

  it('normalizes heads in the dispatch of a token', async () => {
    const attributes = {...DEFAULTS, qk_norm_epsilon: 0.25, k_norm_epsilon: 1.5};
    await expectSameAsOnnxRuntime({norms: 'inside', attributes}, CALLS, {}, takesOneDispatch([true]));
    await expectSameAsOnnxRuntime({norms: 'before', normsValues: true, pairs: 0, attributes}, [11, 1, 1], {}, takesOneDispatch([true]));
  });

  it('normalizes the heads of a batch, where the bindings run out', () =>
    expectSameAsOnnxRuntime({norms: 'inside', hasSinks: true, kvHeads: 2}, [5, 1, 1], {padding: [0, 0]}));

  it('sees later tokens with causal=0', () => expectSameAsOnnxRuntime({attributes: {causal: 0}}, [11, 1, 1, 9]));

  it('borrows the caches of another layer', () =>
    expectSameAsOnnxRuntime({layers: 2, borrowers: 1, norms: 'inside'}, CALLS, {}, takesOneDispatch([true, false])));

  it('has heads of 512', () => expectSameAsOnnxRuntime({lastHeadSize: 512, norms: 'inside'}, [9, 1, 1], {}, takesOneDispatch([true])));

  it('takes in MRotaryEmbedding', async () => {
    for (const layout of [0, 1]) {
      await expectSameAsOnnxRuntime({sections: {mrope_section: [3, 3, 2], mrope_layout: layout}}, [3, 1, 1, 1], {padding: [0, 0]});
    }
  });

  it('keeps only a window in its caches', async () => {
    // The last tokens find room, and so copy nothing.
    await expectSameAsOnnxRuntime({attributes: windowed(4)}, [3, ...tokens(12), 11, 2, 1, 1], {rows: 9}, takesOneDispatch([true]));
    await expectSameAsOnnxRuntime({attributes: windowed(4), hasBias: true}, [11, 1, 1, 1, 3, 1], {rows: 4});
  });

  it('keeps a window of sequences that differ in length', () =>
    expectSameAsOnnxRuntime({attributes: windowed(3), hasBias: true}, tokens(7), {rows: 1, past: 4, padding: [0, 2]}));

  it('drops rows from a float16 cache, and leaves a cache that is full as it was', async () => {
    const results = [];
    for (const backend of ['cpu', BACKEND]) {
      await tf.setBackend(backend);
      const model = await loadOnnxModel(decoderBytes({...SMALL, type: 'float16', attributes: windowed(4)}));
      const states = [Batch.empty(model, [0], 6).extended(5)];
      for (let i = 0; i < 3; i++) states.push(states.at(-1).extended(1));
      states.push(states[1].extended(1, 1));
      results.push((await Promise.all(states.map(state => state.read()))).flat());
      model.dispose();
    }
    assertSameResults(results[1], results[0], 1e-2);
  });

  it('says when its caches are shorter than the window', async () => {
    const model = await loadOnnxModel(decoderBytes({...SMALL, attributes: windowed(4)}));
    expect(() => Batch.empty(model, [0], 3).extended(2)).toThrowError(/need at least the window's 4 rows, and have 3/);
    model.dispose();
  });
});

/** One node after `past` positions. Gives its dispatches. */
async function expectNodeIsRight({size = 16, count, past, attributes}) {
  const inputs = {
    q: noise([1, count, 2 * size]), k: noise([1, count, size], 1), v: noise([1, count, size], 2),
    keys: noise([1, 1, past, size], 3), values: noise([1, 1, past, size], 4),
  };
  const weights = {last: data('int32', [past + count - 1]), total: data('int32', [past + count]), sinks: data('float32', [7, -1])};
  const names = [...Object.keys(inputs), 'last', 'total', '', '', '', '', 'sinks'];
  const attention = node('GroupQueryAttention', names, ['y', 'a', 'b'], {num_heads: 2, kv_num_heads: 1, ...attributes}, MICROSOFT);
  const bytes = modelBytes({nodes: [attention], inputs, weights});
  const model = await loadOnnxModel(bytes);
  const call = () => model.execute(tensorsOf(inputs)).y;
  const dispatches = await listDispatches(call);
  assertSameResults(await contentsOf([call()]), await runOnOnnxRuntime(bytes, inputs), 1e-4);
  model.dispose();
  return dispatches;
}

for (const family of ['amd', 'intel']) {
  const flags = {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CUSTOM_GPU_FAMILY: family};
  describeOnGpu(`GroupQueryAttention in the family ${family}`, flags, () => {
    beforeAll(() => void Object.assign(tf.backend().graph.profile, {threadsToFill: 2 ** 16}));
    const isSplit = dispatches => dispatches.some(({wgsl}) => wgsl.includes('loadPartials'));

    it('has sinks, and splits only the keys in a window', async () => {
      for (const count of family === 'amd' ? [1, 19] : [19]) {
        expect(isSplit(await expectNodeIsRight({count, past: 803, attributes: {local_window_size: 509}}))).toBe(true);
        expect(isSplit(await expectNodeIsRight({count, past: 803, attributes: {local_window_size: 61}}))).toBe(false);
      }
    });

    it('has tiles for long heads, in splits too', async () => {
      expect(isSplit(await expectNodeIsRight({size: family === 'amd' ? 512 : 264, count: 9, past: 380}))).toBe(true);
    });
  });
}
