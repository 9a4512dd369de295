/** Tokens that replay, against the same calls on the cpu backend, which runs each graph's own steps as standard ops. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {angleTables, decoderBytes, Batch} from '../support/onnx_decoders.js';
import {data, int64, modelBytes, node, noise} from '../support/onnx_models.js';
import {kernelsOfCall, withoutNewShaders} from '../support/onnx_symbolic.js';
import {countReads} from '../support/onnx_subgraphs.js';

const SMALL = {layers: 1, heads: 2, kvHeads: 1, headSize: 8, weightScale: 3};
const COMPOSED = {...SMALL, attention: 'composed'};

/** `script` returns a list of results. It runs on both backends, and must leak nothing. */
async function expectSameAsCpu(bytes, script) {
  const results = [];
  for (const backend of ['cpu', BACKEND]) {
    await tf.setBackend(backend);
    const [tensors, used] = [tf.memory().numTensors, tf.memory().numBytesInGPU];
    const model = await loadOnnxModel(bytes);
    results.push(await script(model, backend === BACKEND));
    model.dispose();
    expect([tf.memory().numTensors, tf.memory().numBytesInGPU]).toEqual([tensors, used]);
  }
  assertSameResults(results[1], results[0], 2e-4);
}

/** Disposes each state but the last, and adds the logits to `results`. */
async function generate(first, tokens, results, seed = 0) {
  let batch = first;
  for (let i = 0; i < tokens; i++) {
    const next = batch.extended(1, seed);
    batch.dispose();
    results.push(...await (batch = next).read(1));
  }
  return batch;
}

function prompted(model, tokens, padding, rows) {
  const empty = Batch.empty(model, padding, rows);
  const batch = empty.extended(tokens);
  empty.dispose();
  return batch;
}

/** Caches of any length, without the time that a prompt would take. */
function resumed(model, length) {
  const empty = Batch.empty(model);
  const caches = empty.caches.map(({shape: [batch, heads, , size]}, i) =>
    tf.randomUniform([batch, heads, length, size], -1, 1, 'float32', i + 1));
  empty.dispose();
  return new Batch(model, caches, length, [0]);
}

/** Eight tokens, of which the last five call no kernel. */
async function warm(first, results, isOnGpu) {
  let batch = await generate(first, 3, results);
  if (isOnGpu) await tf.backend().checkCompileCompletionAsync();
  const kernels = await kernelsOfCall(async () => batch = await generate(batch, 5, results));
  if (isOnGpu) expect([whyEager(batch.model), kernels]).toEqual([null, []]);
  return batch;
}

const isAttention = ({wgsl}) => wgsl.includes('fn keysSeenBy');

/** Each attention of a token must be one dispatch, which also appends to the caches. Returns all its dispatches. */
async function expectAppendsInPlace(batch, layers) {
  const dispatches = await listDispatches(() => batch.extended(1).outputs);
  expect(dispatches.filter(isAttention).length).toBe(layers);
  expect(dispatches.filter(({wgsl}) => wgsl.includes('sourcePitch')).length).withContext('appends and copies').toBe(0);
  return dispatches;
}

async function finish(batch, results) {
  results.push(...await batch.read());
  batch.dispose();
  return results;
}

/** One head attends to `q`, which `nodes` make of `x` and the caches. */
function oneHeadBytes(nodes, weights = {}, angles = []) {
  const [flat, cache, length] = [[1, 1, 8], [1, 1, 'p', 8], [1]];
  const inputs = Object.fromEntries(Object.entries({x: flat, keys: cache, values: cache, last: length, total: length})
      .map(([name, shape]) => [name, {type: shape === length ? 'int32' : 'float32', shape}]));
  const names = ['y', 'newKeys', 'newValues'];
  const attention = node('GroupQueryAttention', ['q', 'q', 'q', 'keys', 'values', 'last', 'total', ...angles], names,
      {num_heads: 1, kv_num_heads: 1, do_rotary: Number(angles.length > 0)}, {domain: 'com.microsoft'});
  return modelBytes({nodes: [...nodes, attention], inputs, weights, outputs: Object.fromEntries(names.map(name => [name, 'float32']))});
}

/** The results of four tokens, which are read only after the last. */
async function attendWithOneHead(model, method = 'execute') {
  const [all, made] = [[], [tf.ones([1, 1, 1, 8])]];
  let [keys, values] = [made[0], made[0]];
  for (const i of [1, 2, 3, 4]) {
    const [last, total] = [i, i + 1].map(number => tf.tensor1d([number], 'int32'));
    const x = tf.tensor(noise([8], i).values, [1, 1, 8]);
    const outputs = await model[method]({x, keys, values, last, total});
    [keys, values] = [outputs.newKeys, outputs.newValues];
    made.push(x, last, total, keys, values);
    all.push(outputs.y);
  }
  tf.dispose(made);
  return finish(new Batch(model, [], 0, [], all), []);
}

describeOnGpu('decoding', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  const FORMS = {
    'rotary and grouped heads': [{}],
    'packed inputs, partial interleaved rotary, a window and a softcap': [
      {...SMALL, headSize: 24, pairs: 4, isPacked: true, attributes: {rotary_interleaved: 1, local_window_size: 4, softcap: 1.5, scale: 2}},
    ],
    'two sequences, positions and a bias': [{...SMALL, hasPositions: true, hasBias: true}, [0, 0]],
    'no rotary, and caches with rows to spare': [{...SMALL, pairs: 0}, [0], 20],
    'caches whose spare rows run out': [SMALL, [0], 4],
    'sequences of different lengths': [{...SMALL, layers: 2}, [0, 2]],
    'standard operators, and padding': [{...COMPOSED, layers: 2, heads: 4, kvHeads: 2}, [0, 2]],
    'standard operators inside an If, and a sequence that sees nothing': [{...COMPOSED, isInBranch: true}, [0, 99]],
    'caches that are cast on their way out': [{...COMPOSED, castsCaches: true}],
    'heads that are tiled, and not repeated': [{...COMPOSED, heads: 4, kvHeads: 2, tilesHeads: true}],
    'a softmax across the heads': [{...COMPOSED, softmaxAxis: 1}],
    'a mask that only lowers the logits': [{...COMPOSED, fill: -1}],
    'rotary embedding of standard operators': [{...COMPOSED, rotatesHalves: true, hasPositions: true}],
    'one layer with a head of 512': [{...SMALL, layers: 2, lastHeadSize: 512}],
    'standard operators, and one layer with a head of 512': [{...COMPOSED, layers: 2, lastHeadSize: 512}],
  };
  for (const [name, [form, padding, rows]] of Object.entries(FORMS)) {
    it(`replays with ${name}`, () => expectSameAsCpu(decoderBytes({weightScale: 3, ...form}), async (model, isOnGpu) => {
      const results = [];
      return finish(await warm(prompted(model, 3, padding, rows), results, isOnGpu), results);
    }));
  }

  for (const attention of ['grouped', 'composed']) {
    it(`lets sequences branch, and old caches be read, with ${attention} attention`, () =>
      expectSameAsCpu(decoderBytes({...SMALL, attention}), async (model, isOnGpu) => {
        const results = [];
        const trunk = await warm(prompted(model, 3), results, isOnGpu);
        let branches = [1, 2].map(seed => trunk.extended(1, seed));
        for (let i = 0; i < 2; i++) branches = [await generate(branches[0], 1, results, 1), await generate(branches[1], 1, results, 2)];
        // A second prompt in one sequence, and another sequence.
        branches.push(await generate(branches[0].extended(4), 2, results), await generate(prompted(model, 2), 2, results));
        if (isOnGpu) expect(whyEager(model)).toBeNull();
        for (const batch of [trunk, ...branches]) await finish(batch, results);
        return results;
      }));
  }

  it('moves to a larger store, and splits the keys of a long cache', () => expectSameAsCpu(decoderBytes(SMALL), async (model, isOnGpu) => {
    const results = [];
    // The store of 384 tokens is full at 512, which is also where the keys are split. Nothing is read on the way.
    let batch = await warm(resumed(model, 384), results, isOnGpu);
    while (batch.length < 510) {
      const next = batch.extended(1);
      batch.dispose();
      batch = next;
    }
    return finish(await warm(batch, results, isOnGpu), results);
  }));

  it('has a window and a bias in a long sequence', () =>
    expectSameAsCpu(decoderBytes({...SMALL, hasBias: true, attributes: {local_window_size: 300}}), async (model, isOnGpu) => {
      const results = [];
      return finish(await warm(resumed(model, 700), results, isOnGpu), results);
    }));

  it('keeps an attention\'s result that the caller gets', () =>
    expectSameAsCpu(oneHeadBytes([node('Identity', ['x'], 'q')]), model => attendWithOneHead(model)));

  it('attends to a token that is made from its own cache', () => {
    const nodes = [node('Gather', ['keys', 'first'], 'row', {axis: 2}), node('Slice', ['values', 'zero', 'one', 'two'], 'part'),
      node('Squeeze', ['part', 'two'], 'flat'), node('Sum', ['x', 'row', 'flat'], 'q')];
    const weights = {first: data('int64', [0], []), zero: int64(0), one: int64(1), two: int64(2)};
    return expectSameAsCpu(oneHeadBytes(nodes, weights), model => attendWithOneHead(model));
  });

  it('awaits a size that a token computes on the GPU', () => {
    const nodes = [node('MatMul', ['x', 'w'], 'product'), node('Greater', ['product', 'zero'], 'signs'),
      node('NonZero', ['signs'], 'places'), node('Size', ['places'], 'size'), node('Cast', ['size'], 'count', {to: 1}),
      node('Div', ['x', 'count'], 'q')];
    return expectSameAsCpu(oneHeadBytes(nodes, {w: noise([8, 200]), zero: data('float32', [0], [])}), async (model, isOnGpu) => {
      if (!isOnGpu) return attendWithOneHead(model);
      const {result, reads} = await countReads(() => attendWithOneHead(model, 'executeAsync'));
      expect(reads.blocking).toBe(0);
      return result;
    });
  });

  for (const [name, lengths] of Object.entries({'one length': [3, 3], 'different lengths': [2, 7]})) {
    it(`replays two sequences of ${name} that take turns`, () => expectSameAsCpu(decoderBytes(COMPOSED), async (model, isOnGpu) => {
      const results = [];
      const batches = lengths.map(length => resumed(model, length));
      for (let turn = 0; turn < 12; turn++) {
        batches.push(await generate(batches.shift(), 1, results, turn));
        if (isOnGpu) await tf.backend().checkCompileCompletionAsync();
        if (isOnGpu && turn > 9) expect(whyEager(model)).toBeNull();
      }
      for (const each of batches) await finish(each, results);
      return results;
    }));
  }

  it('serves executeAsync, a mask on the GPU and capture', () => expectSameAsCpu(decoderBytes(SMALL), async (model, isOnGpu) => {
    const results = [];
    let batch = await warm(resumed(model, 200), results, isOnGpu);
    const captured = capture(inputs => model.execute(inputs));
    const onGpu = inputs => ({...inputs, attention_mask: tf.fill(inputs.attention_mask.shape, 1, 'int32')});
    const calls = [
      [inputs => model.executeAsync(inputs), 0], [inputs => tf.tidy(() => model.execute(onGpu(inputs))), 1], [captured, 0],
    ];
    for (const [call, reads] of calls) {
      const inputs = batch.inputsFor(1, 0);
      let outputs;
      const run = async () => outputs = await call(inputs);
      if (isOnGpu) expect((await countWork(run)).readBacks).toBe(reads);
      else await run();
      tf.dispose([inputs, batch.outputs]);
      results.push(...await (batch = batch.after(1, outputs)).read(1));
    }
    captured.dispose();
    return finish(batch, results);
  }));

  it('plans and compiles nothing for a token, and takes one dispatch for an attention or a norm', async () => {
    const model = await loadOnnxModel(decoderBytes({}));
    let batch = await warm(prompted(model, 3), [], true);
    const work = await countWork(async () => batch = await generate(batch, 5, []));
    expect([work.plansMade, work.pipelinesCreated, work.readBacks]).toEqual([0, 0, 5]);
    const dispatches = await expectAppendsInPlace(batch, 2);
    // Each layer has five products, two norms and an attention. The rest are the embedding, its norm and the logits.
    expect(dispatches.length).toBeLessThanOrEqual(2 * 8 + 3);
    model.dispose();
  });

  it('finds the attention among standard operators, and plans nothing for a token', async () => {
    const model = await loadOnnxModel(decoderBytes({...COMPOSED, layers: 3, isInBranch: true}));
    let batch = await warm(prompted(model, 3), [], true);
    expect((await countWork(async () => batch = await generate(batch, 1, []))).plansMade).toBe(0);
    const others = (await expectAppendsInPlace(batch, 3)).filter(each => !isAttention(each));
    expect(others.filter(({ops}) => ops.some(op => op.startsWith('Select'))).length).toBeLessThanOrEqual(1);
    model.dispose();
  });

  it('finds an attention whose caches are cast on their way out', async () => {
    const model = await loadOnnxModel(decoderBytes({...COMPOSED, castsCaches: true}));
    const batch = await warm(prompted(model, 3), [], true);
    await expectAppendsInPlace(batch, 1);
    model.dispose();
  });

  for (const attention of ['grouped', 'composed']) {
    const form = {...SMALL, layers: 2, attention};

    it(`keeps one dispatch for the attention of each layer beside one with a head of 520, with ${attention} attention`, async () => {
      const model = await loadOnnxModel(decoderBytes({...form, layers: 3, lastHeadSize: 520}));
      const batch = prompted(model, 3).extended(1);
      const dispatches = await listDispatches(() => batch.extended(1).outputs);
      expect(dispatches.filter(isAttention).map(({wgsl}) => wgsl.includes('fn append('))).toEqual([true, true]);
      expect(dispatches.filter(({wgsl}) => wgsl.includes('sourcePitch')).length).withContext('appends of the last layer').toBe(2);
      model.dispose();
    });

    it(`appends a first token to the cache that its prefill made, with ${attention} attention`, async () => {
      const model = await loadOnnxModel(decoderBytes(form));
      await warm(prompted(model, 3), [], true);
      await expectAppendsInPlace(prompted(model, 17), 2);
      model.dispose();
    });

    /** Two conversations of `batch` sequences. In the second, whose sizes are all new, no call runs a kernel or waits for a shader. */
    const expectSecondReplays = (bytes, padding, {changeCaches = caches => caches, extraInputs = () => ({})} = {}) =>
      expectSameAsCpu(bytes, async (model, isOnGpu) => {
        const results = [];
        const converse = async (counts, source, watched = (_, call) => call().then(() => [])) => {
          let batch = Batch.empty(model, padding);
          for (const count of counts) {
            const inputs = tf.tidy(() => {
              const caches = batch.length === 0 ? batch.caches : changeCaches(batch.caches);
              return new Batch(model, caches, batch.length, padding).inputsFor(count, 0, extraInputs(source));
            });
            const before = batch;
            const kernels = await watched(`${count} after ${batch.length}`, async () =>
              results.push(...await (batch = before.after(count, model.execute(inputs))).read(1)));
            expect(kernels).withContext(`${count} after ${before.length}`).toEqual([]);
            tf.dispose(inputs);
            before.dispose();
          }
          await finish(batch, results);
        };
        await converse([5, 1, 1, 1], 7);
        const second = watched => converse([21, 1, 1, 1], 12, watched);
        await (isOnGpu ? withoutNewShaders(second) : second());
        return results;
      });

    it(`replays a new prompt, with ${attention} attention`, () => expectSecondReplays(decoderBytes(form), [0]));
    it(`replays a new padded batch, with ${attention} attention`, () => expectSecondReplays(decoderBytes(form), [0, 2, 1]));
    it(`replays a beam search, with ${attention} attention`, () =>
      expectSecondReplays(decoderBytes(form), [0, 0, 0], {changeCaches: caches => caches.map(cache => tf.gather(cache, [2, 0, 0]))}));
    for (const cross of ['computed', 'cached']) {
      it(`replays a new source length, with ${attention} attention and ${cross} cross attention`, () =>
        expectSecondReplays(decoderBytes({...form, cross}), [0], {
          extraInputs: length => ({encoder_states: () => tf.tensor(noise([length * 16]).values, [1, length, 16])}),
        }));
    }
  }

  it('says when a sequence outgrows the angles', async () => {
    const model = await loadOnnxModel(decoderBytes({...SMALL, rows: 12}));
    const batch = await generate(await warm(prompted(model, 3), [], true), 1, []);
    expect(() => batch.extended(1)).toThrowError(/a sequence of 13 tokens is longer than its 12 rows of angles/);
    model.dispose();
  });

  it('says when a position that it knows is outside the angles', async () => {
    const [cos, sin] = angleTables(4, 4);
    const nodes = [node('Identity', ['x'], 'q'), node('Shape', ['keys'], 'rows', {start: 2, end: 3}),
      node('Unsqueeze', ['rows', 'axis'], 'ids')];
    const model = await loadOnnxModel(oneHeadBytes(nodes, {cos, sin, axis: int64(0)}, ['cos', 'sin', 'ids']));
    await expectAsync(attendWithOneHead(model)).toBeRejectedWithError(/the position 4 is outside its angles, which allow 0 to 3/);
    model.dispose();
  });
});
