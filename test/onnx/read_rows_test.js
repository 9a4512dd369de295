/** A model that reads a few of its tokens computes its last layer for only those, in every plan but the first. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {ModelProtoSchema, TensorShapeProtoSchema} from 'onnx-buf';
import {listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnBothDevices} from '../support/backends.js';
import {filled} from '../support/case_parts.js';
import {compilesEnded} from '../support/compiles.js';
import {forAll} from '../support/inputs.js';
import {Batch, decoderBytes} from '../support/onnx_decoders.js';
import {execute, int64, modelBytes, node, noise, scalar, tensorsOf, typeCode} from '../support/onnx_models.js';
import {contrib, nBits, stored} from '../support/onnx_packed.js';

const END = 2 ** 31 - 1;

/** The nodes that take `y` from the tokens of `out`, and their constants. */
const sliced = (...bounds) => ({
  nodes: [node('Slice', ['out', 'start', 'end', 'axis', 'step'], 'y')],
  weights: Object.fromEntries(['start', 'end', 'axis', 'step'].map((name, i) => [name, int64(bounds[i])])),
});
const gathered = index => ({nodes: [node('Gather', ['out', 'index'], 'y', {axis: 1})], weights: {index: scalar(index, 'int64')}});
const SELECTIONS = {
  'the first': gathered(0), 'the last': gathered(-1), 'the last three': sliced(-3, END, 1, 1), 'some inner ones': sliced(2, 7, 1, 1),
  'every other of some, backwards': sliced(-2, -8, 1, -2),
};

/** Each gives the nodes and weights of y = a times a weight. */
const PRODUCTS = {
  floats: (a, y, K, N) => ({nodes: [node('MatMul', [a, `${y}.b`], y)], weights: {[`${y}.b`]: noise([K, N], K + N)}}),
  packed: (a, y, K, N) => {
    const {b, s} = nBits({K, N}).weights;
    const nodes = [contrib('MatMulNBits', [a, `${y}.b`, `${y}.s`], y, {K, N, bits: 4, block_size: 32})];
    return {nodes, weights: {[`${y}.b`]: b, [`${y}.s`]: s}};
  },
};

function bytesOf(parts, width, outputs = ['y']) {
  return modelBytes({
    nodes: parts.flatMap(part => part.nodes), weights: Object.assign({}, ...parts.map(part => part.weights)),
    inputs: {x: {type: 'float32', shape: ['batch', 'tokens', width]}}, outputs: Object.fromEntries(outputs.map(name => [name, 'float32'])),
  });
}

/** A transformer's layer from its attention on, for which a sum over the tokens stands. */
function layerBytes({product, selection, width, norm = 'LayerNormalization', outputs}) {
  const dense = PRODUCTS[product];
  return bytesOf([
    {nodes: [node('CumSum', ['x', 'one'], 'totals'), node('Sin', ['totals'], 'seen')], weights: {one: scalar(1, 'int64')}},
    dense('seen', 'o', width, width),
    {nodes: [node('Add', ['x', 'o'], 'sum'), node(norm, ['sum', 'gain'], 'normed')], weights: {gain: noise([width], 6)}},
    dense('normed', 'both', width, 2 * width),
    {nodes: [
      node('Split', ['both', 'halves'], ['gate', 'up'], {axis: -1}), node('Softmax', ['gate'], 'open', {axis: -1}),
      node('Mul', ['open', 'up'], 'hidden'),
    ], weights: {halves: int64(width, width)}},
    dense('hidden', 'down', width, width),
    {nodes: [node('Add', ['down', 'bias'], 'update'), node('Add', ['sum', 'update'], 'out')], weights: {bias: noise([width], 7)}},
    SELECTIONS[selection],
  ], width, outputs);
}

/** Its logits are declared to have three axes, as `addNumLogitsToKeep` asks. */
function decoderWith(attention) {
  const model = fromBinary(ModelProtoSchema, decoderBytes({attention, layers: 1, heads: 2, kvHeads: 1, headSize: 32}));
  model.graph.output[0].type.value.value.shape = create(TensorShapeProtoSchema, {dim: [{}, {}, {}]});
  return toBinary(ModelProtoSchema, model);
}

/** The result of `call`, and the multiply-adds of the plans that it ran. */
async function withWork(call) {
  const {runtime} = tf.backend().graph;
  let work = 0;
  runtime.run = (plan, ...rest) => {
    work += plan.steps.reduce((sum, step) => sum + step.work, 0);
    Object.getPrototypeOf(runtime).run.call(runtime, plan, ...rest);
  };
  const results = await call().finally(() => delete runtime.run);
  return {results, work};
}

async function improved(model) {
  while (model.segments.chores.doFirst('when idle'));
  await compilesEnded();
}

async function onCpu(bytes, work, options) {
  await tf.setBackend('cpu');
  const model = await loadOnnxModel(bytes, options);
  const results = await work(model);
  model.dispose();
  await tf.setBackend(BACKEND);
  return results;
}

/**
 * Calls a model on its first plan, then at two new lengths on the faster one, and then on an exact one. All must give what the cpu backend
 * does. Returns the work for a token of those last three calls, as a share of the first's.
 */
async function sharesOfWork(bytes, width, batch, tolerance = 1e-3) {
  // A batch of 1 gets a recording of its own, whose first plan serves the second call.
  const sizes = [[batch, 410], [batch, 409], [batch, 417], [batch === 1 ? 1 : batch + 1, 397], [batch, 400]];
  const feeds = sizes.map(size => ({x: noise([...size, width], size[1])}));
  const model = await loadOnnxModel(bytes);
  const works = [];
  for (const [i, feed] of feeds.entries()) {
    if (i === feeds.length - 1) await warmUp(() => tf.tidy(() => model.execute(tensorsOf(feed))));
    const {results, work} = await withWork(() => execute(model, feed));
    assertSameResults(results, await onCpu(bytes, reference => execute(reference, feed)), tolerance);
    works.push(work / (sizes[i][0] * sizes[i][1]));
    await improved(model);
  }
  model.dispose();
  return works.slice(2).map(work => work / works[0]);
}

async function expectTrimmed(settings) {
  const shares = await sharesOfWork(layerBytes(settings), settings.width, settings.batch);
  expect(Math.max(...shares)).withContext(JSON.stringify({...settings, shares})).toBeLessThan(0.25);
}

function specs() {
  // So that small layers count as large.
  beforeEach(() => void (tf.backend().graph.profile.threadsToFill = 64));

  it('equals the whole layer at any size', () => forAll(fc.record({
    product: fc.constantFrom(...Object.keys(PRODUCTS)), selection: fc.constantFrom(...Object.keys(SELECTIONS)),
    width: fc.constantFrom(32, 64, 96), batch: fc.integer({min: 1, max: 3}),
    norm: fc.constantFrom('LayerNormalization', 'SimplifiedLayerNormalization'),
  }), expectTrimmed, 4));

  it('takes every kind of selection, in rows that are no whole quads', async () => {
    for (const selection of Object.keys(SELECTIONS)) await expectTrimmed({product: 'floats', selection, width: 37, batch: 2});
  });

  it('takes more rows than a product of few has', () =>
    expectTrimmed({product: 'packed', selection: 'some inner ones', width: 32, batch: 5}));

  it('computes all rows of an output', async () => {
    const bytes = layerBytes({product: 'packed', selection: 'the last', width: 64, outputs: ['y', 'hidden']});
    const shares = await sharesOfWork(bytes, 64, 2);
    // The last product, which is a quarter of the work, still has few rows.
    for (const share of shares) expect(share).toBeCloseTo(0.75, 1);
  });

  it('quantizes by the scale of all rows', async () => {
    const bytes = bytesOf([{
      nodes: [
        node('DynamicQuantizeLinear', ['x'], ['q', 'scale', 'zero']), node('MatMulInteger', ['q', 'w', 'zero'], 'sums'),
        node('Cast', ['sums'], 'floats', {to: typeCode('float32')}), node('Mul', ['floats', 'scale'], 'out'),
      ],
      weights: {w: stored('int8', [64, 128])},
    }, SELECTIONS['the last']], 64);
    expect(Math.max(...await sharesOfWork(bytes, 64, 2, 1e-5))).toBeLessThan(0.25);
  });

  it('refuses a bad number in a row that it does not read, as the first plan does', async () => {
    const dense = PRODUCTS.floats('floats', 'out', 64, 64);
    const {nodes, weights} = SELECTIONS['the last'];
    const model = await loadOnnxModel(modelBytes({
      nodes: [node('Mul', ['x', 'x'], 'squares'), node('Cast', ['squares'], 'floats', {to: typeCode('float32')}), ...dense.nodes, ...nodes],
      weights: {...weights, ...dense.weights}, inputs: {x: {type: 'int64', shape: [1, 410, 64]}},
    }));
    const startingWith = first => ({x: filled('int64', [1, 410, 64], i => i === 0 ? first : 1)});
    await expectAsync(execute(model, startingWith(1e6))).toBeRejectedWithError(/does not fit int32/);
    await warmUp(() => tf.tidy(() => model.execute(tensorsOf(startingWith(1)))));
    await expectAsync(execute(model, startingWith(1e6))).toBeRejectedWithError(/does not fit int32/);
    model.dispose();
  });

  it('keeps the names of the nodes that it trims', async () => {
    const model = await loadOnnxModel(layerBytes({product: 'packed', selection: 'the last', width: 64}));
    const call = () => tf.tidy(() => model.execute(tensorsOf({x: noise([1, 410, 64], 1)})));
    await warmUp(call);
    const names = (await listDispatches(call)).flatMap(({nodes}) => nodes.filter(({opType}) => opType === 'MatMulNBits'));
    expect(new Set(names.map(({name}) => name)).size).toBe(3);
    model.dispose();
  });

  for (const attention of ['grouped', 'composed']) {
    it(`gives a decoder with ${attention} attention the logits that it asks for, and whole caches`, async () => {
      // With grouped attention, the last prompt has two chunks.
      tf.backend().graph.profile.prefillTokens = 96;
      const [bytes, options] = [decoderWith(attention), {addNumLogitsToKeep: true}];
      const prefill = async (model, length, count) => {
        const empty = Batch.empty(model, new Array(6).fill(0));
        const inputs = () => empty.inputsFor(length, 1, {num_logits_to_keep: () => tf.scalar(count, 'int32')});
        const filled = empty.after(length, tf.tidy(() => model.execute(inputs())));
        return filled.read().finally(() => [empty, filled].forEach(batch => batch.dispose()));
      };
      const model = await loadOnnxModel(bytes, options);
      for (const [length, count] of [[70, 1], [75, 3], [81, 2], [185, 1]]) {
        const wanted = await onCpu(bytes, reference => prefill(reference, length, count), options);
        const all = await withWork(() => prefill(model, length, 0));
        await prefill(model, length - 1, count);
        await improved(model);
        const {results, work} = await withWork(() => prefill(model, length, count));
        assertSameResults(results, wanted, 1e-3);
        expect(work / all.work).toBeLessThan(0.7);
      }
      model.dispose();
    });
  }
}

describeOnBothDevices('the rows that are read', specs);
