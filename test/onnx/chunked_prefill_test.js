/** Long prompts, which run in chunks where the graph proves that they may. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, NodeProtoSchema} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {meterMemory} from '../support/faulty_device.js';
import {describeOnFreshBackends} from '../support/fresh_backend.js';
import {angleTables, decoderBytes, Batch, VOCABULARY} from '../support/onnx_decoders.js';
import {mixture} from '../support/onnx_experts.js';
import {contentsOf, int64, modelBytes, node, noise, scalar} from '../support/onnx_models.js';

const CHUNK = 16;
const MICROSOFT = {domain: 'com.microsoft'};
const END = 2 ** 31 - 1;

function setChunk(prefillTokens) {
  const {graph} = tf.backend();
  graph.profile = {...graph.profile, prefillTokens};
}

/** A decoder of one layer with more nodes. `edit` is given its graph, to connect them. */
function changed({nodes = [], weights, inputs, edit, ...options}) {
  const [model, {graph: added}] = [decoderBytes({layers: 1, ...options}), modelBytes({nodes: [], weights, inputs})]
      .map(bytes => fromBinary(ModelProtoSchema, bytes));
  const {graph} = model;
  edit?.(graph, graph.node.find(({opType}) => opType === 'GroupQueryAttention'));
  graph.node.push(...nodes.map(each => create(NodeProtoSchema, each)));
  graph.initializer.push(...added.initializer);
  graph.input.push(...added.input);
  return toBinary(ModelProtoSchema, model);
}

/** The nodes make `logits` of `x`, which has those of every position. */
function afterLogits(nodes, weights, inputs) {
  return changed({nodes, weights, inputs, edit: graph => graph.node.at(-1).output = ['x']});
}

/** The nodes make the queries `y` of `x`. */
function onQueries(nodes, weights, options) {
  const edit = (graph, attention) => {
    graph.node.find(({output}) => output[0] === attention.input[0]).output = ['x'];
    attention.input[0] = 'y';
  };
  return changed({nodes, weights, edit, ...options});
}

/** The result of `call`, and how often it ran the model's steps. */
async function runsIn(model, call) {
  const {segments} = model;
  const {replay} = segments;
  let runs = 0;
  segments.replay = (slots, routine, index) => (runs += Number(index === 0), replay.call(segments, slots, routine, index));
  try {
    return [await call(), runs];
  } finally {
    delete segments.replay;
  }
}

/** A prompt of 37 tokens, a second one of 20, and a token. Returns all their outputs, and in how many runs each was made. */
async function converse(bytes, {padding, others, isAsync}) {
  const model = await loadOnnxModel(bytes);
  const [contents, counts] = [[], []];
  let sequences = Batch.empty(model, padding);
  for (const count of [37, 20, 1]) {
    const inputs = sequences.inputsFor(count, 0, others);
    const [results, runs] = await runsIn(model, () => isAsync ? model.executeAsync(inputs) : model.execute(inputs));
    tf.dispose([inputs, sequences.outputs]);
    sequences = sequences.after(count, results);
    contents.push(...await contentsOf(sequences.outputs.slice(0, count === 1 ? Infinity : 1)));
    counts.push(runs);
  }
  sequences.dispose();
  model.dispose();
  return [contents, counts];
}

async function expectRuns(wanted, bytes, options = {}) {
  const before = tf.memory().numTensors;
  setChunk(CHUNK);
  const [got, runs] = await converse(bytes, options);
  expect(runs).toEqual(wanted);
  expect(tf.memory().numTensors).toBe(before);
  if (options.alsoInOnePiece) {
    setChunk(Infinity);
    assertSameResults(got, (await converse(bytes, options))[0], options.tolerance ?? 1e-4);
  }
  await tf.setBackend('cpu');
  assertSameResults(got, (await converse(bytes, options))[0], options.tolerance ?? 1e-4);
  await tf.setBackend(BACKEND);
}

const expectChunks = (bytes, options) => expectRuns([3, 2, 1], bytes, options);
const expectOnePiece = (bytes, options) => expectRuns([1, 1, 1], bytes, options);
const slicing = (start, end = END) => afterLogits([node('Slice', ['x', 'start', 'end', 'axis'], 'logits')],
    {start: int64(start), end: int64(end), axis: int64(1)});

describeOnGpu('a long prompt', {}, () => {
  it('gives in chunks what it gives in one piece, also in a batch and awaited', async () => {
    await expectChunks(decoderBytes({}), {alsoInOnePiece: true});
    await expectChunks(decoderBytes({layers: 1, isPacked: true, attributes: {local_window_size: 9}}), {padding: [0, 0], isAsync: true});
  });

  it('runs in chunks with a float16 cache', () =>
    expectChunks(decoderBytes({layers: 1, type: 'float16'}), {alsoInOnePiece: true, tolerance: 1e-2}));

  it('gives the last positions from a last chunk that has them all', async () => {
    await expectChunks(slicing(-1));
    await expectChunks(slicing(-7));
    await expectChunks(afterLogits([node('Gather', ['x', 'last'], 'logits', {axis: 1})], {last: scalar(-1, 'int64')}));
  });

  it('follows num_logits_to_keep', async () => {
    const nodes = [node('Neg', ['kept'], 'back'), node('Unsqueeze', ['back', 'zero'], 'start'),
      node('Slice', ['x', 'start', 'end', 'axis'], 'logits')];
    const bytes = afterLogits(nodes, {zero: int64(0), end: int64(END), axis: int64(1)}, {kept: scalar(0, 'int64')});
    const keeping = count => ({others: {kept: () => tf.scalar(count, 'int32')}});
    for (const count of [0, 1]) await expectChunks(bytes, keeping(count));
    await expectOnePiece(bytes, keeping(CHUNK + 1));
  });

  it('runs in chunks with a norm for each head, a RotaryEmbedding, and a bias made of the mask', async () => {
    const [cos, sin] = angleTables(64, 8);
    const sizes = [node('Shape', ['input_ids'], 'sizes'), node('Gather', ['sizes', 'one'], 'length')];
    await expectChunks(onQueries([
      node('Reshape', ['x', 'byHead'], 'a'), node('SimplifiedLayerNormalization', ['a', 'gain'], 'b'),
      node('Reshape', ['b', 'byToken'], 'c'), ...sizes, node('Concat', ['open', 'length'], 'shape', {axis: 0}),
      node('Reshape', ['position_ids', 'shape'], 'ids'), node('RotaryEmbedding', ['c', 'ids', 'cos', 'sin'], 'y', {}, MICROSOFT),
    ], {byHead: int64(0, -1, 16), byToken: int64(0, -1, 64), gain: noise([16]), one: int64(1), open: int64(-1), cos, sin},
    {inputs: {position_ids: {type: 'int64', shape: ['b', 's']}}}));
    await expectChunks(changed({
      nodes: [
        ...sizes, node('Unsqueeze', ['attention_mask', 'axes'], 'a'), node('Concat', ['ones', 'length', 'one'], 'shape', {axis: 0}),
        node('Expand', ['a', 'shape'], 'b'), node('Cast', ['b'], 'c', {to: 1}), node('Sub', ['c', 'unit'], 'made'),
      ],
      weights: {axes: int64(1, 2), ones: int64(1, 1), one: int64(1), unit: scalar(1)}, edit: (_, {input}) => input[10] = 'made',
    }));
  });

  it('runs in chunks with a mixture of experts', () => {
    const {nodes: [experts], weights} = mixture();
    return expectChunks(onQueries([
      node('MatMul', ['x', 'router'], 'scores'), node('Reshape', ['scores', 'rows'], 'routes'),
      {...experts, input: experts.input.with(1, 'routes'), output: ['mixed']}, node('MatMul', ['x', 'toGate'], 'share'),
      node('GatedAdd', ['mixed', 'x', 'share'], 'y', {}, MICROSOFT),
    ], {...weights, router: noise([64, 5]), rows: int64(-1, 5), toGate: noise([64, 1])}), {tolerance: 1e-3});
  });

  it('runs in chunks with norms inside the attention, sinks, and a layer that borrows a cache', () =>
    expectChunks(decoderBytes({norms: 'inside', hasSinks: true, borrowers: 1, attributes: {causal: 1, sliding_window_cache: 0}})));

  it('stays in one piece where a token sees later ones', () => expectOnePiece(decoderBytes({layers: 1, attributes: {causal: 0}})));

  it('stays in one piece with padding, given positions or a given bias', async () => {
    await expectOnePiece(decoderBytes({layers: 1}), {padding: [0, 2]});
    await expectOnePiece(decoderBytes({layers: 1, hasPositions: true}));
    await expectOnePiece(decoderBytes({layers: 1, hasBias: true}));
  });

  it('stays in one piece where tokens mix, or a value follows the length', async () => {
    const total = [node('Shape', ['attention_mask'], 'sizes'), node('Gather', ['sizes', 'one'], 'total')];
    const graphs = [
      onQueries([node('DynamicQuantizeLinear', ['x'], ['q', 's', 'z']), node('DequantizeLinear', ['q', 's', 'z'], 'y')]),
      onQueries([node('ReduceMean', ['x', 'one'], 'mean'), node('Sub', ['x', 'mean'], 'y')], {one: int64(1)}),
      onQueries([node('LayerNormalization', ['x', 'gain'], 'y', {axis: 1})], {gain: noise([64])}),
      onQueries([...total, node('Cast', ['total'], 'divisor', {to: 1}), node('Div', ['x', 'divisor'], 'y')], {one: int64(1)}),
      changed({
        nodes: [...total, node('Greater', ['total', 'short'], 'isLong'), node('Where', ['isLong', 'long', 'usual'], 'chosen')],
        weights: {one: int64(1), short: int64(20), long: noise([1024, 8], 1), usual: noise([1024, 8], 2)},
        edit: (_, {input}) => input[7] = 'chosen',
      }),
      slicing(0, 1),
    ];
    for (const bytes of graphs) await expectOnePiece(bytes, {tolerance: 2e-2});
  });

  it('starts again in one piece where a shape fits only the whole prompt', async () => {
    setChunk(CHUNK);
    const graphs = [
      changed({
        nodes: [
          node('Reshape', ['attention_mask', 'row'], 'a'), node('Expand', ['a', 'square'], 'b'), node('Cast', ['b'], 'made', {to: 1}),
        ],
        weights: {row: int64(1, 1, 1, 37), square: int64(1, 1, 37, 37)}, edit: (_, {input}) => input[10] = 'made',
      }),
      // The second chunk has too few tokens.
      afterLogits([node('Slice', ['x', 'start', 'end', 'axis'], 'last'), node('Reshape', ['last', 'flat'], 'logits')],
          {start: int64(-7), end: int64(END), axis: int64(1), flat: int64(7 * VOCABULARY)}),
    ];
    for (const [i, bytes] of graphs.entries()) {
      const before = tf.memory().numTensors;
      const prefill = async () => {
        const model = await loadOnnxModel(bytes);
        const sequences = Batch.empty(model);
        const extended = sequences.extended([37, 20][i]);
        const contents = await contentsOf(extended.outputs);
        for (const each of [sequences, extended, model]) each.dispose();
        return contents;
      };
      setChunk([CHUNK, 8][i]);
      const got = await prefill();
      expect(tf.memory().numTensors).toBe(before);
      setChunk(Infinity);
      assertSameResults(got, await prefill(), 1e-4);
    }
  });

  it('fails the read for a bad token in its first chunk', async () => {
    setChunk(CHUNK);
    for (const bytes of [slicing(-1), decoderBytes({layers: 1})]) {
      const model = await loadOnnxModel(bytes);
      const others = {input_ids: () => tf.tensor([[VOCABULARY, ...new Array(36).fill(1)]], [1, 37], 'int32')};
      const inputs = Batch.empty(model).inputsFor(37, 0, others);
      await expectAsync(model.executeAsync(inputs).then(({logits}) => logits.data())).toBeRejectedWithError(/Gather/);
      model.dispose();
    }
  });

  it('frees its chunks when it is aborted', async () => {
    setChunk(CHUNK);
    const model = await loadOnnxModel(decoderBytes({layers: 1}));
    const [inputs, controller] = [Batch.empty(model).inputsFor(37, 0), new AbortController()];
    const before = tf.memory().numTensors;
    // Each look at the clock finds it time to pause.
    let now = 0;
    spyOn(performance, 'now').and.callFake(() => now += 100);
    const call = model.executeAsync(inputs, {signal: controller.signal});
    controller.abort(new Error('enough'));
    await expectAsync(call).toBeRejectedWithError('enough');
    expect(tf.memory().numTensors).toBe(before);
    model.dispose();
  });
});

describeOnFreshBackends('the memory of a long prompt', {}, () => {
  it('is that of one chunk, and of caches that are never copied', async () => {
    setChunk(32);
    const model = await loadOnnxModel(changed({heads: 16, kvHeads: 1}));
    const {device, graph: {runtime}} = tf.backend();
    const [temporaries, stores] = [[], []];
    const meter = meterMemory(device);
    const allocate = spyOn(runtime, 'allocate').and.callThrough();
    for (const count of [64, 256]) {
      let peak = 0;
      meter.refuses = ({size, usage}) => void (usage & GPUBufferUsage.STORAGE && (peak = Math.max(peak, meter.bytes + size)));
      allocate.calls.reset();
      runtime.pool.makeRoom();
      const before = meter.bytes;
      const sequences = Batch.empty(model).extended(count);
      await runtime.finished();
      const sizes = allocate.calls.allArgs().flat();
      temporaries.push(peak - before - sizes.reduce((sum, size) => sum + size));
      stores.push(sizes.length);
      sequences.dispose();
    }
    meter.stop();
    model.dispose();
    // Keys, values and logits.
    expect(stores).toEqual([3, 3]);
    expect(temporaries[0]).toBeGreaterThan(32 * 256 * 4);
    expect(temporaries[1]).toBeLessThan(temporaries[0] * 1.25);
  });
});

describeOnFreshBackends('the first long prompt', {}, () => {
  it('needs no shader that loading has not asked for', async () => {
    setChunk(CHUNK);
    const {pipelineObservers} = tf.backend().graph.runtime;
    const [known, unknown] = [new Set(), []];
    let observe = pipeline => known.add(pipeline);
    pipelineObservers.add((pipeline, label) => observe(pipeline, label));
    const model = await loadOnnxModel(decoderBytes({layers: 1}));
    observe = (pipeline, label) => known.has(pipeline) || unknown.push(label);
    const sequences = Batch.empty(model);
    const inputs = sequences.inputsFor(37, 0);
    const [{logits}, runs] = await runsIn(model, () => model.executeAsync(inputs));
    await logits.data();
    expect([runs, unknown]).toEqual([3, []]);
    model.dispose();
  });
});

describeOnGpu('a long prompt in a session', {}, () => {
  it('gives what its parts give', async () => {
    const count = tf.backend().graph.profile.prefillTokens + 8;
    const session = await InferenceSession.create(decoderBytes({layers: 1, heads: 1, kvHeads: 1, rows: count}));
    const run = (start, end, earlier) => {
      const list = (length, element) => new Tensor('int64', Array.from({length}, element), [1, length]);
      const past = name => earlier?.[`present.0.${name}`] ?? new Tensor('float32', [], [1, 1, 0, 16]);
      return session.run({
        'input_ids': list(end - start, (_, i) => (start + i) ** 2 % VOCABULARY), 'attention_mask': list(end, () => 1),
        'past.0.key': past('key'), 'past.0.value': past('value'),
      });
    };
    const [whole, runs] = await runsIn(session.handler.model, () => run(0, count));
    const first = await run(0, 100);
    expect(runs).toBe(2);
    assertValues(whole.logits.data, [...first.logits.data, ...(await run(100, count, first)).logits.data], 1e-4);
    await session.release();
  });
});
