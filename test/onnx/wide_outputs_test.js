/** Logits that pass a binding, and the setting that computes only the last ones. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema, NodeProtoSchema} from 'onnx-buf';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {env, InferenceSession, Tensor} from 'tfjs-backend-webgpu-custom/ort';
import {FLOAT16} from '../../src/onnx/file/element_types';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {Batch, decoderBytes, VOCABULARY} from '../support/onnx_decoders.js';
import {data, modelBytes, node, noise, scalar} from '../support/onnx_models.js';

const [WIDTH, WORDS, TOKENS] = [16, 1000, 37];
/** It holds the head's weights, and the logits of 16 positions. */
const SMALL_BINDING = 2 ** 16;
const MICROSOFT = {domain: 'com.microsoft'};
const bytesFor = shape => data('uint8', Array.from({length: shape.reduce((a, b) => a * b)}, (_, i) => i * i % 251), shape);

/** Each makes `y` of `x`. */
const HEADS = {
  capped: {
    nodes: [
      node('MatMul', ['x', 'matrix'], 'a'), node('Add', ['bias', 'a'], 'b'), node('Div', ['b', 'cap'], 'c'), node('Tanh', ['c'], 'y'),
    ],
    weights: {matrix: noise([WIDTH, WORDS]), bias: noise([WORDS], 1), cap: scalar(3)},
  },
  packed: {
    nodes: [node('MatMulNBits', ['x', 'codes', 'scales'], 'y', {K: WIDTH, N: WORDS, bits: 4, block_size: WIDTH}, MICROSOFT)],
    weights: {codes: bytesFor([WORDS, 1, WIDTH / 2]), scales: noise([WORDS])},
  },
  quantized: {
    nodes: [
      node('DynamicQuantizeLinear', ['x'], ['q', 'scale', 'zero']), node('MatMulInteger', ['q', 'codes', 'zero'], 'a'),
      node('Cast', ['a'], 'b', {to: 1}), node('Mul', ['scale', 'scales'], 'factor'), node('Mul', ['factor', 'b'], 'y'),
    ],
    weights: {codes: bytesFor([WIDTH, WORDS]), scales: noise([WORDS])},
  },
  mixing: {nodes: [node('MatMul', ['x', 'matrix'], 'a'), node('Softmax', ['a'], 'y', {axis: 1})], weights: {matrix: noise([WIDTH, WORDS])}},
};

function declareLogits(graph, words) {
  const inputs = {x: {type: 'float32', shape: ['b', 's', words]}};
  const [{type}] = fromBinary(ModelProtoSchema, modelBytes({nodes: [], inputs})).graph.input;
  Object.assign(graph.output[0], {name: 'logits', type});
}

function decoderWith({nodes, weights}, {isHalf, ...options} = {}) {
  const model = fromBinary(ModelProtoSchema, decoderBytes({layers: 1, heads: 1, kvHeads: 1, rows: 64, ...options}));
  const {graph} = model;
  const [product] = graph.node.splice(-2);
  const last = node('Cast', ['y'], 'logits', {to: isHalf ? 10 : 1});
  graph.node.push(...[node('Identity', [product.input[0]], 'x'), ...nodes, last].map(each => create(NodeProtoSchema, each)));
  graph.initializer.push(...fromBinary(ModelProtoSchema, modelBytes({nodes: [], weights})).graph.initializer);
  declareLogits(graph, WORDS);
  return toBinary(ModelProtoSchema, model);
}

async function withProfile({graph}, changes, work) {
  const before = {...graph.profile};
  Object.assign(graph.profile, changes);
  try {
    return await work();
  } finally {
    Object.assign(graph.profile, before);
  }
}

/** The last `padding` tokens of a second sequence are padding. */
function feedsFor(start, end, earlier, padding) {
  const batch = padding === undefined ? 1 : 2;
  const table = (length, element) => new Tensor('int64', Array.from({length: batch * length}, (_, i) => element(i)), [batch, length]);
  const past = name => earlier?.[`present.0.${name}`] ?? new Tensor('float32', [], [batch, 1, 0, WIDTH]);
  return {
    'input_ids': table(end - start, i => (start + i) ** 2 % VOCABULARY),
    'attention_mask': table(end, i => Number(i < batch * end - (padding ?? 0))),
    'past.0.key': past('key'), 'past.0.value': past('value'),
  };
}

const numbersIn = values => values instanceof Uint16Array ? Float32Array.from(values, FLOAT16.widen) : values;
const disposeAll = outputs => Object.values(outputs).forEach(output => output.dispose());

describeOnGpu('logits that pass a binding', {}, () => {
  let session, tensorsBefore;
  const inSmallBindings = (work, changes) =>
    withProfile(session.handler.engine.backend, {maxBindingBytes: SMALL_BINDING, ...changes}, work);

  /** The logits of a prompt and of a token after it. */
  async function converse(padding) {
    const first = await session.run(feedsFor(0, TOKENS, undefined, padding));
    const second = await session.run(feedsFor(TOKENS, TOKENS + 1, first, padding));
    const results = [first, second].map(({logits: {dims, type, data: values}}) => ({dims, type, values}));
    [first, second].forEach(disposeAll);
    return results;
  }

  async function expectSameInPieces(bytes, {padding, ...changes} = {}) {
    session = await InferenceSession.create(bytes);
    const [got, wanted] = [await inSmallBindings(() => converse(padding), changes), await converse(padding)];
    wanted.forEach(({dims, type, values}, i) => {
      expect([got[i].dims, got[i].type, got[i].values.constructor]).toEqual([dims, type, values.constructor]);
      assertValues(numbersIn(got[i].values), numbersIn(values), type === 'float16' ? 2e-3 : 1e-4);
    });
  }

  beforeEach(() => tensorsBefore = tf.memory().numTensors);
  afterEach(async () => {
    await session.release();
    expect(tf.memory().numTensors).toBe(tensorsBefore);
  });

  it('reach the host after a prompt in chunks', () => expectSameInPieces(decoderWith(HEADS.capped), {prefillTokens: 16}));
  it('reach the host from a padded batch, as float16', () => expectSameInPieces(decoderWith(HEADS.packed, {isHalf: true}), {padding: 3}));
  it('reach the host with the one scale of a dynamically quantized head', () => expectSameInPieces(decoderWith(HEADS.quantized)));

  it('go into the caller\'s tensor, or nowhere', async () => {
    session = await InferenceSession.create(decoderWith(HEADS.capped));
    const logits = new Tensor('float32', new Float32Array(TOKENS * WORDS), [1, TOKENS, WORDS]);
    await inSmallBindings(async () => {
      await session.run(feedsFor(0, TOKENS), {logits});
      disposeAll(await session.run(feedsFor(0, TOKENS), ['present.0.key']));
    });
    assertValues(logits.data, (await session.run(feedsFor(0, TOKENS), ['logits'])).logits.data, 1e-4);
  });

  it('are named, with the ways out, where they must stay on the GPU or their positions mix', async () => {
    const message = 'the output \'logits\' is too large.* 1000 numbers for each of 37 positions.*at most 16 in a call.*addNumLogitsToKeep';
    const expectRefusal = end =>
      inSmallBindings(() => expectAsync(session.run(feedsFor(0, TOKENS))).toBeRejectedWithError(new RegExp(message + end)));
    session = await InferenceSession.create(decoderWith(HEADS.capped), {preferredOutputLocation: 'gpu-buffer'});
    await expectRefusal('.*through /ort');
    await session.release();
    session = await InferenceSession.create(decoderWith(HEADS.mixing));
    await expectRefusal('(?!.*/ort)');
    const model = await loadOnnxModel(decoderWith(HEADS.capped));
    for (const prefillTokens of [16, 512]) {
      await withProfile(tf.backend(), {maxBindingBytes: SMALL_BINDING, prefillTokens}, () =>
        expect(() => tf.tidy(() => Batch.empty(model).extended(TOKENS).outputs)).toThrowError(new RegExp(message)));
    }
    model.dispose();
  });
});

describeOnGpu('addNumLogitsToKeep', {}, () => {
  const logitsOf = (model, count) => tf.tidy(() =>
    model.execute(Batch.empty(model).inputsFor(TOKENS, 0, {num_logits_to_keep: () => tf.scalar(count, 'int32')})).logits);

  /** Returns the most elements that a tensor as wide as the logits had, for the last position alone. */
  async function expectLastLogits(bytes, words = WORDS) {
    const [plain, model] = [await loadOnnxModel(bytes), await loadOnnxModel(bytes, {addNumLogitsToKeep: true})];
    expect(model.inputs).toEqual([...plain.inputs, {name: 'num_logits_to_keep', shape: [], dtype: 'int32'}]);
    const all = await logitsOf(plain).data();
    for (const [count, rows] of [[1, 1], [5, 5], [0, TOKENS], [TOKENS + 1, TOKENS]]) {
      const logits = logitsOf(model, count);
      expect(logits.shape).toEqual([1, rows, words]);
      assertValues(await logits.data(), all.subarray(-rows * words), 1e-4);
    }
    const {kernels} = await tf.profile(() => logitsOf(model, 1));
    [plain, model].forEach(each => each.dispose());
    const shapes = kernels.flatMap(({outputShapes}) => outputShapes).filter(shape => shape.at(-1) === words);
    return Math.max(...shapes.map(shape => tf.util.sizeFromShape(shape)));
  }

  // The graph is the same on any backend.
  beforeEach(() => tf.setBackend('cpu'));

  for (const name of ['capped', 'packed', 'quantized']) {
    it(`sends only the last positions through a ${name} head`, async () =>
      expect(await expectLastLogits(decoderWith(HEADS[name]))).toBe(WORDS));
  }

  it('cuts the logits themselves where positions mix, or each has its own bias', async () => {
    const biased = {...HEADS.capped, weights: {...HEADS.capped.weights, bias: noise([TOKENS, 1])}};
    for (const head of [HEADS.mixing, biased]) expect(await expectLastLogits(decoderWith(head))).toBe(TOKENS * WORDS);
  });

  it('finds the head in each branch of a merged decoder', async () => {
    const model = fromBinary(ModelProtoSchema, decoderBytes({layers: 1, heads: 1, kvHeads: 1, isInBranch: true}));
    const {graph} = model;
    for (const {g} of graph.node[0].attribute) g.node.at(-1).output[0] = g.output[0].name = 'in branch';
    graph.node[0].output[0] = 'logits';
    declareLogits(graph, VOCABULARY);
    expect(await expectLastLogits(toBinary(ModelProtoSchema, model), VOCABULARY)).toBe(VOCABULARY);
  });

  it('on env changes only decoders, whose prompts then fit and still run in chunks', async () => {
    const [bytes, sessions] = [decoderWith(HEADS.capped), []];
    const encoder = fromBinary(ModelProtoSchema, modelBytes({
      nodes: [node('Relu', ['x'], 'logits')], inputs: {x: {type: 'float32', shape: ['b', 's', 2]}}, outputs: {logits: 'float32'},
    }));
    declareLogits(encoder.graph, 2);
    env.addNumLogitsToKeep = true;
    try {
      for (const each of [bytes, toBinary(ModelProtoSchema, encoder)]) sessions.push(await InferenceSession.create(each));
    } finally {
      delete env.addNumLogitsToKeep;
    }
    const [session, other, plain] = [...sessions, await InferenceSession.create(bytes)];
    expect([other.inputNames, session.inputNames]).toEqual([['x'], [...plain.inputNames, 'num_logits_to_keep']]);
    expect(session.outputMetadata[0].shape).toEqual(['b', 'num_logits_to_keep', WORDS]);
    const all = (await plain.run(feedsFor(0, TOKENS), ['logits'])).logits.data;
    const {engine: {backend}, model: {segments}} = session.handler;
    const replay = spyOn(segments, 'replay').and.callThrough();
    for (const [count, rows, runs] of [[1, 1, 3], [0, TOKENS, 3 + 3]]) {
      replay.calls.reset();
      const {logits} = await withProfile(backend, {maxBindingBytes: SMALL_BINDING, prefillTokens: 16}, () =>
        session.run({...feedsFor(0, TOKENS), num_logits_to_keep: new Tensor('int64', [count], [])}, ['logits']));
      assertValues(logits.data, all.subarray(-rows * WORDS), 1e-4);
      expect(replay.calls.allArgs().filter(([, , index]) => index === 0).length).toBe(runs);
    }
    for (const each of [session, other, plain]) await each.release();
  });
});
