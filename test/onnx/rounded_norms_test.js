/** A normalization before MatMulNBits at `accuracy_level` 4, whose dispatch also rounds the rows to bytes. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {data, execute, int64, node, noise, runHere, scalar, tensorsOf, typeCode} from '../support/onnx_models.js';
import {contrib, expectSameBytes, joined, roundingDense as dense, rowsOf} from '../support/onnx_packed.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';

const COLUMNS = 24;
const FLOATS = 'float32';

/** Each row has a size and a mean of its own. */
const unevenRows = (rows, depth) =>
  data(FLOATS, noise([rows, depth], 5).values.map((value, i) => (value + Math.floor(i / depth) % 3) * (1 + Math.floor(i / depth) % 7)),
      [rows, depth]);

/** The nodes that compute `normed` from `x`. Those with a skip also give `sum`. */
const NORMS = {
  'RMS': [node('SimplifiedLayerNormalization', ['x', 'gain'], 'normed')],
  'RMS after a skip': [node('Neg', ['x'], 'negated'), node('Softplus', ['negated'], 'skip'),
    contrib('SkipSimplifiedLayerNormalization', ['x', 'skip', 'gain'], ['normed', '', '', 'sum'])],
  'layer': [node('LayerNormalization', ['x', 'gain', 'shift'], 'normed')],
  'layer after a skip': [node('Abs', ['x'], 'skip'),
    contrib('SkipLayerNormalization', ['x', 'skip', 'gain', 'shift'], ['normed', '', '', 'sum'])],
  'composed layer': [
    node('ReduceMean', ['x', 'last'], 'mean'), node('Sub', ['x', 'mean'], 'centred'), node('Pow', ['centred', 'two'], 'squares'),
    node('ReduceMean', ['squares', 'last'], 'variance'), node('Add', ['variance', 'epsilon'], 'padded'), node('Sqrt', ['padded'], 'spread'),
    node('Div', ['centred', 'spread'], 'scaled'), node('Mul', ['gain', 'scaled'], 'gained'), node('Add', ['gained', 'shift'], 'normed'),
  ],
  'by the length, with no gain': [
    node('Mul', ['x', 'x'], 'squares'), node('ReduceSum', ['squares', 'last'], 'total'), node('Sqrt', ['total'], 'length'),
    node('Div', ['x', 'length'], 'normed'),
  ],
};

const normWeights = depth =>
  ({gain: noise([depth], 6), shift: noise([depth], 7), last: int64(-1), two: scalar(2), epsilon: scalar(1e-5)});

async function dispatchesOf(model, inputs) {
  const dispatches = await listDispatches(() => tf.tidy(() => model.execute(tensorsOf(inputs))));
  const roundings = dispatches.filter(({wgsl}) => wgsl.includes('pack4x8snorm'));
  return {all: dispatches.length, roundings: roundings.length, inNorms: roundings.filter(({wgsl}) => wgsl.includes('sumOfSquares')).length};
}

/** Against the norm on the cpu backend, and then products that round its result in a dispatch of their own. */
async function expectSameAsComposed({kind, depth, rows, formats = [4], alsoGives = []}) {
  const norm = {nodes: [...NORMS[kind], node('Sin', ['normed'], 'sines')], weights: normWeights(depth)};
  const products = formats.map((bits, i) => dense('normed', `y${i}`, {K: depth, N: COLUMNS + 4 * i, bits}));
  const [ys, others] = [formats.map((_, i) => `y${i}`), [...alsoGives, ...kind.endsWith('skip') ? ['sum'] : []]];
  const model = await loadOnnxModel(joined([norm, ...products], {x: rowsOf(depth)}, [...ys, ...others]));
  for (const count of [rows, 2 * rows + 13]) {
    const inputs = {x: unevenRows(count, depth)};
    const got = await execute(model, inputs);
    await tf.setBackend('cpu');
    const [normed, ...wantedOthers] = await runHere(
        joined([norm, {nodes: [node('Identity', ['normed'], 'rows')]}], {x: rowsOf(depth)}, ['rows', ...others]), inputs);
    await tf.setBackend(BACKEND);
    const wanted = await runHere(joined(products, {normed: rowsOf(depth)}, ys), {normed: data(FLOATS, normed.values, normed.shape)});
    wanted.forEach(({values, shape}, i) => expectSameBytes(got[i].values, values, shape[1]));
    assertSameResults(got.slice(ys.length), wantedOthers, 1e-4);
  }
  expect(await dispatchesOf(model, {x: unevenRows(rows, depth)})).withContext(kind)
      .toEqual(jasmine.objectContaining({roundings: new Set(formats).size, inNorms: 1}));
  model.dispose();
}

/** A decoder's layer without its attention, and the norm and the product that follow it. */
function layerBytes(width) {
  const sizes = {K: width, N: width};
  return joined([
    dense('seen', 'o', sizes),
    {nodes: [contrib('SkipSimplifiedLayerNormalization', ['x', 'o', 'gain'], ['normed', '', '', 'sum'])], weights: normWeights(width)},
    dense('normed', 'gate', sizes), dense('normed', 'up', sizes),
    {nodes: [node('Sigmoid', ['gate'], 'open'), node('Mul', ['gate', 'open'], 'silu'), node('Mul', ['silu', 'up'], 'hidden')]},
    dense('hidden', 'down', sizes),
    {nodes: [
      contrib('SkipSimplifiedLayerNormalization', ['sum', 'down', 'gain'], ['next', '', '', 'residual']),
      node('Cast', ['next'], 'half', {to: typeCode('float16')}), node('Cast', ['half'], 'widened', {to: typeCode(FLOATS)}),
    ]},
    dense('widened', 'qkv', sizes),
  ], {seen: rowsOf(width), x: rowsOf(width)}, ['qkv', 'residual']);
}

function specs() {
  it('equals the composed ops, at any size', () => forAll(fc.record({
    kind: fc.constantFrom(...Object.keys(NORMS)), depth: fc.integer({min: 1, max: 140}).map(blocks => blocks * 32),
    rows: fc.integer({min: 24, max: 60}), formats: fc.constantFrom([4], [8], [4, 4], [8, 4]),
    alsoGives: fc.subarray(['normed', 'sines']),
  }), expectSameAsComposed, 6));

  it('takes in every kind of norm', async () => {
    for (const kind of Object.keys(NORMS)) await expectSameAsComposed({kind, depth: 96, rows: 25});
  });

  it('also stores rows that something else reads, in rows of several spans', () =>
    expectSameAsComposed({kind: 'layer after a skip', depth: 2080, rows: 24, alsoGives: ['sines']}));

  it('leaves a norm alone whose factor is wanted', async () => {
    const norm = {nodes: [node('LayerNormalization', ['x', 'gain'], ['normed', '', 'inverse'])], weights: normWeights(64)};
    const model = await loadOnnxModel(joined([norm, dense('normed', 'y', {K: 64, N: COLUMNS})], {x: rowsOf(64)}, ['y', 'inverse']));
    expect(await dispatchesOf(model, {x: unevenRows(30, 64)})).toEqual({all: 3, roundings: 1, inNorms: 0});
    model.dispose();
  });

  it('keeps a NaN or an infinity to its own row', async () => {
    const bytes = joined([{nodes: NORMS.RMS, weights: normWeights(64)}, dense('normed', 'y', {K: 64, N: COLUMNS})], {x: rowsOf(64)}, ['y']);
    const x = unevenRows(30, 64);
    [x.values[3 * 64 + 5], x.values[4 * 64 + 40]] = [NaN, Infinity];
    const [{values}] = await runHere(bytes, {x});
    expect(Array.from(values, Number.isFinite)).toEqual(Array.from(values, (_, i) => ![3, 4].includes(Math.floor(i / COLUMNS))));
  });

  it('leaves a layer without attention one dispatch that only rounds, for its input', async () => {
    const model = await loadOnnxModel(layerBytes(64));
    // That one, two norms, the gated pair and three other products.
    expect(await dispatchesOf(model, {seen: noise([40, 64], 1), x: noise([40, 64], 2)})).toEqual({all: 7, roundings: 4, inNorms: 2});
    model.dispose();
  });

  it('has one recording for every number of rows', () => {
    const feeds = [40, 57, 131, 24].map(rows => ({seen: noise([rows, 64], 1), x: noise([rows, 64], 2)}));
    return expectOneRecording(layerBytes(64), feeds, {tolerance: 1e-2});
  });
}

describeOnGpu('a norm that rounds its rows', {WEBGPU_CUSTOM_SUBGROUP_MATRIX: false}, specs);
describeOnGpu('a norm that rounds its rows, on default limits', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, specs);
