/** An MLP of MatMulNBits at `accuracy_level` 4, whose hidden rows are rounded to bytes by the dispatch that computes them. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {GPU_FAMILIES} from '../../src/gpu_families';
import {tunableBlockProduct} from '../../src/tuning/block_product';
import {assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {withProfile} from '../support/matrices.js';
import {data, execute, node, noise, runHere, scalar, tensorsOf, typeCode} from '../support/onnx_models.js';
import {expectSameBytes, joined, onSteps, roundingDense as dense, rowsOf} from '../support/onnx_packed.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {keysTunedFor, withVariant} from '../support/tunable.js';

const COLUMNS = 24;

/** The nodes that compute `hidden` from `up`, and from `gate` if they name it. */
const ACTIVATIONS = {
  'SwiGLU': [node('Sigmoid', ['gate'], 'open'), node('Mul', ['gate', 'open'], 'silu'), node('Mul', ['silu', 'up'], 'hidden')],
  'GeGLU': [node('Gelu', ['gate'], 'open', {approximate: 'tanh'}), node('Mul', ['up', 'open'], 'hidden')],
  'a difference in float16': [
    node('Sub', ['gate', 'up'], 'less'), node('Cast', ['less'], 'half', {to: typeCode('float16')}),
    node('Cast', ['half'], 'hidden', {to: typeCode('float32')}),
  ],
  'GELU': [node('Gelu', ['up'], 'hidden')],
  'squared ReLU': [node('Relu', ['up'], 'positive'), node('Pow', ['positive', 'two'], 'hidden')],
  'none': [node('Identity', ['up'], 'hidden')],
};

function partsOf({kind = 'SwiGLU', K = 64, N = 96, gate = {}, up = {}, downBits = 4}) {
  const isGated = ACTIVATIONS[kind].some(({input}) => input.includes('gate'));
  const products = [...isGated ? [dense('x', 'gate', {K, N, seed: 10, ...gate})] : [], dense('x', 'up', {K, N, seed: 20, ...up})];
  const activation = {nodes: ACTIVATIONS[kind], weights: {two: scalar(2)}};
  return {K, N, first: [...products, activation], down: dense('hidden', 'y', {K: N, N: COLUMNS, bits: downBits})};
}

function mlpBytes(settings, outputs = ['y']) {
  const {K, first, down} = partsOf(settings);
  return joined([...first, down], {x: rowsOf(K)}, outputs);
}

async function onCpu(settings, x, name) {
  const {K, first} = partsOf(settings);
  await tf.setBackend('cpu');
  const [result] = await runHere(joined(first, {x: rowsOf(K)}, [name]), {x});
  await tf.setBackend(BACKEND);
  return result;
}

/** The hidden rows from the cpu backend, and then a product that rounds them in a dispatch of its own. */
async function composed(settings, x) {
  const [{N, down}, {values, shape}] = [partsOf(settings), await onCpu(settings, x, 'hidden')];
  const [y] = await runHere(joined([down], {hidden: rowsOf(N)}, ['y']), {hidden: data('float32', values, shape)});
  return y.values;
}

/** Those that round or multiply. Another may add up the parts of a long sum. */
async function dispatchesOf(model, x) {
  const dispatches = await listDispatches(() => tf.tidy(() => model.execute(tensorsOf({x}))));
  return dispatches.filter(({wgsl}) => wgsl.includes('dot4I8Packed')).length;
}

/** Returns the number of dispatches. The first rounds the input, and the last is the product after the hidden rows. */
async function expectSameAsComposed(settings, rows = 30) {
  const model = await loadOnnxModel(mlpBytes(settings));
  const inputOf = count => onSteps([count, settings.K ?? 64]);
  for (const x of [rows, 2 * rows + 13].map(inputOf)) {
    const [{values}] = await execute(model, {x});
    expectSameBytes(values, await composed(settings, x), COLUMNS);
  }
  const dispatches = await dispatchesOf(model, inputOf(rows));
  model.dispose();
  return dispatches;
}

describeOnGpu('an MLP that rounds its hidden rows', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('equals the composed ops, at any size', () => {
    const weight = fc.record({zeroPoints: fc.constantFrom(null, 'packed', 'float')});
    return forAll(fc.record({
      kind: fc.constantFrom(...Object.keys(ACTIVATIONS)), blocks: fc.integer({min: 1, max: 4}), more: fc.integer({min: 0, max: 3}),
      gate: weight, up: weight, bits: fc.constantFrom(4, 8), block: fc.constantFrom(32, 64), downBits: fc.constantFrom(4, 8),
      rows: fc.integer({min: 24, max: 70}),
    }), async ({blocks, more, gate, up, bits, block, rows, ...rest}) => {
      const settings = {...rest, K: block * blocks, N: block * blocks + 32 * more, gate: {...gate, bits, block}, up: {...up, bits, block}};
      expect(await expectSameAsComposed(settings, rows)).withContext(JSON.stringify(settings)).toBe(3);
    }, 6);
  });

  it('takes one dispatch for the hidden rows, with every kind of activation', async () => {
    for (const kind of Object.keys(ACTIVATIONS)) {
      expect(await expectSameAsComposed({kind, gate: {hasBias: true}, up: {hasBias: true}})).withContext(kind).toBe(3);
    }
  });

  it('stores the gate where the weights differ in format, or need too many bindings', async () => {
    const whole = {zeroPoints: 'packed', hasBias: true};
    // The input is rounded once for each format.
    expect(await expectSameAsComposed({gate: {bits: 8}})).toBe(5);
    expect(await expectSameAsComposed({gate: whole, up: whole})).toBe(4);
  });

  it('is right with every tile of every family', async () => {
    const {profile} = tf.backend().graph;
    const product = {rows: 70, depth: 96, weights: [{size: 96 * 160, format: 'uint4'}], rounding: {}};
    const configs = tunableBlockProduct(product, {...profile, ...GPU_FAMILIES.nvidia}).candidates();
    expect(configs.length).toBe(7);
    const x = onSteps([70, 96]);
    for (const settings of [{K: 96, N: 160, up: {zeroPoints: 'packed'}}, {K: 96, N: 160, kind: 'GELU', downBits: 8}]) {
      for (const config of configs) {
        // The last product has the same variant in both, since variants differ where `fma` is not fused.
        await withVariant(config, async () => {
          const [{values}] = await runHere(mlpBytes(settings), {x});
          expectSameBytes(values, await composed(settings, x), COLUMNS);
        });
      }
    }
  });

  it('stores what something else reads', async () => {
    const x = onSteps([30, 64]);
    const y = await composed({}, x);
    for (const other of ['hidden', 'silu', 'gate']) {
      const [got, also] = await runHere(mlpBytes({}, ['y', other]), {x});
      expectSameBytes(got.values, y, COLUMNS);
      assertValues(also.values, (await onCpu({}, x, other)).values, 1e-4, other);
    }
  });

  it('rounds for each of a chain of products', async () => {
    const layers =
        [dense('x', 'a', {K: 64, N: 64, seed: 1}), dense('a', 'b', {K: 64, N: 96, seed: 5}), dense('b', 'y', {K: 96, N: COLUMNS})];
    const x = onSteps([30, 64]);
    const model = await loadOnnxModel(joined(layers, {x: rowsOf(64)}, ['y']));
    const [[got], [wanted]] = [await execute(model, {x}), await runHere(joined(layers, {x: rowsOf(64)}, ['y', 'a', 'b']), {x})];
    expectSameBytes(got.values, wanted.values, COLUMNS);
    expect(await dispatchesOf(model, x)).toBe(4);
    model.dispose();
  });

  it('keeps a NaN or an infinity to its own row', async () => {
    const x = onSteps([30, 64]);
    [x.values[3 * 64 + 5], x.values[4 * 64 + 40]] = [NaN, Infinity];
    const [{values}] = await runHere(mlpBytes({}), {x});
    expect(Array.from(values, Number.isFinite)).toEqual(Array.from(values, (_, i) => ![3, 4].includes(Math.floor(i / COLUMNS))));
  });

  it('has one recording for every number of rows', () =>
    expectOneRecording(mlpBytes({}), [40, 57, 131, 24].map(rows => ({x: noise([rows, 64], 2)})), {tolerance: 1e-2}));

  it('is tuned as one op', async () => {
    const [model, x] = [await loadOnnxModel(mlpBytes({})), onSteps([31, 64])];
    expect(await keysTunedFor(() => model.execute(tensorsOf({x}))))
        .toEqual(['bytes 31x96+96x64 uint4 rounded', `bytes 31x${COLUMNS}x96 uint4`]);
    // This one stores its hidden rows. After a warm-up its last product has the tuned variant too.
    const apart = await loadOnnxModel(mlpBytes({}, ['y', 'hidden']));
    for (const each of [model, apart]) await warmUp(() => each.execute(tensorsOf({x})));
    expectSameBytes((await execute(model, {x}))[0].values, (await execute(apart, {x}))[0].values, COLUMNS);
    model.dispose();
    apart.dispose();
  });

  // So small a device that these products are worth tuning.
  it('has its plan\'s shader in a trial of tuning, for a prompt and a token', () => withProfile({threadsToFill: 8192}, async () => {
    const {graph} = tf.backend();
    const run = spyOn(graph.runtime, 'run').and.callThrough();
    const model = await loadOnnxModel(mlpBytes({kind: 'GeGLU', K: 256, N: 8192, up: {hasBias: true}}));
    for (const rows of [30, 4]) {
      await warmUp(() => model.execute(tensorsOf({x: onSteps([rows, 256])})));
      const {steps, tunedOps} = run.calls.allArgs().map(([plan]) => plan).findLast(plan => plan.tunedOps.length > 0);
      const {planWith, tunable} = tunedOps.find(({key}) => key.includes('8192+8192'));
      const [{code}] = planWith(tunable.candidates()[0]).steps;
      expect(steps.map(step => step.code).includes(code)).withContext(`${rows} rows`).toBeTrue();
    }
    model.dispose();
  }));
});
