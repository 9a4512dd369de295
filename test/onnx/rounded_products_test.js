/** MatMulNBits at `accuracy_level` 4, whose rows are rounded to bytes. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {data, execute, modelBytes, runHere, runOnOnnxRuntime, tensorsOf} from '../support/onnx_models.js';
import {nBits, onSteps} from '../support/onnx_packed.js';
import {keysTunedFor, withVariant} from '../support/tunable.js';

const LEVEL_4 = {accuracy_level: 4};
/** Such a weight is widened at load, and so never meets bytes. */
const MOST_WIDENED_BYTES = 256;
const COLUMNS = 64;

async function onCpu(bytes, inputs) {
  await tf.setBackend('cpu');
  const results = await runHere(bytes, inputs);
  await tf.setBackend(BACKEND);
  return results;
}

const errorOf = ([{values}], [{values: exact}]) =>
  Math.hypot(...Array.from(values, (value, i) => value - exact[i])) / Math.hypot(...exact);
const withFreeRows = graph => modelBytes({...graph, inputs: {a: {type: 'float32', shape: ['rows', graph.inputs.a.shape.at(-1)]}}});
const usesBytes = async (model, inputs) =>
  (await listDispatches(() => tf.tidy(() => model.execute(tensorsOf(inputs))))).some(({wgsl}) => wgsl.includes('dot4I8Packed'));

describeOnGpu('a product of rounded rows', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  it('is exact for rows that bytes hold, at any size', () => forAll(fc.record({
    bits: fc.constantFrom(4, 4, 8), block: fc.constantFrom(32, 64, 128), K: fc.integer({min: 1, max: 20}).map(blocks => blocks * 32),
    N: fc.integer({min: 1, max: 140}), zeroPoints: fc.constantFrom(null, 'packed', 'float'), hasBias: fc.boolean(),
    rows: fc.integer({min: 24, max: 150}),
  }).filter(({bits, K, N}) => K * N * bits / 8 > MOST_WIDENED_BYTES), async settings => {
    const bytes = withFreeRows(nBits(settings, LEVEL_4));
    const model = await loadOnnxModel(bytes);
    for (const rows of [settings.rows, settings.rows + 37]) {
      const inputs = {a: onSteps([rows, settings.K])};
      assertSameResults(await execute(model, inputs), await onCpu(bytes, inputs), 1e-5);
    }
    expect(await usesBytes(model, {a: onSteps([settings.rows, settings.K])})).toBeTrue();
    model.dispose();
  }, 8));

  it('is right with the largest tiles, whole and split', async () => {
    const inputs = {a: onSteps([70, 160])};
    for (const [weight, rowThreads, columnThreads, threadRows, tileBlocks, splits] of [
      [{zeroPoints: 'packed'}, 8, 16, 8, 2, 1], [{bits: 8}, 16, 8, 4, 1, 4],
    ]) {
      const bytes = modelBytes(nBits({K: 160, N: 132, batch: [70], ...weight}, LEVEL_4));
      const wanted = await onCpu(bytes, inputs);
      const config = {rowThreads, columnThreads, threadRows, columnQuads: 2, tileBlocks, splits};
      assertSameResults(await withVariant(config, () => runHere(bytes, inputs)), wanted, 1e-5);
    }
  });

  it('has the error of rounding each block to 127 steps, and no more', async () => {
    const settings = {K: 256, N: 64, batch: [40], zeroPoints: 'packed'};
    const graph = nBits(settings, LEVEL_4);
    const exact = await runOnOnnxRuntime(modelBytes(nBits(settings)), graph.inputs);
    // That is onnxruntime's method on a CPU. Even draws are off by half a step where they could have 127.
    expect(errorOf(await runHere(modelBytes(graph), graph.inputs), exact)).toBeLessThan(1.1 / 127 / 2);
  });

  it('loses under a tenth of that more on a GPU whose fma rounds its product, as WGSL allows', async () => {
    const {device} = tf.backend();
    const create = device.createShaderModule.bind(device);
    // The minimum changes nothing, but no compiler fuses across it.
    const UNFUSED = 'fn unfused(a: f32, b: f32, c: f32) -> f32 { return min(a * b, 0x1p127f) + c; }';
    const spy = spyOn(device, 'createShaderModule').and.callFake(({code}) =>
      create({code: code.includes('fn dot16') ? `${code.replaceAll('fma(', 'unfused(')}\n${UNFUSED}` : code}));
    // A step that is a power of two would make every product exact.
    const inputs = {a: data('float32', onSteps([70, 160]).values.map(value => value * 1.1), [70, 160])};
    // No default has these tiles, so no earlier spec has compiled their shaders.
    const config = {rowThreads: 8, columnThreads: 8, threadRows: 2, columnQuads: 1, tileBlocks: 2, splits: 1};
    for (const weight of [{}, {zeroPoints: 'packed'}, {bits: 8}]) {
      const bytes = modelBytes(nBits({K: 160, N: 132, batch: [70], ...weight}, LEVEL_4));
      expect(errorOf(await withVariant(config, () => runHere(bytes, inputs)), await onCpu(bytes, inputs))).toBeLessThan(0.1 / 127 / 2);
    }
    expect(spy.calls.allArgs().filter(([{code}]) => /fn dot16[^]*fma\(/.test(code)).length).toBe(3);
  });

  it('keeps a NaN or an infinity to its own row, and takes zeros and extreme magnitudes', async () => {
    const graph = nBits({K: 64, N: COLUMNS, batch: [30]}, LEVEL_4);
    const {values} = onSteps([30, 64]);
    const scaled = values.map((value, i) => value * ([0, 2 ** 100, 2 ** -100][i >> 6] ?? 1));
    [scaled[3 * 64 + 5], scaled[4 * 64 + 40]] = [NaN, Infinity];
    const inputs = {a: data('float32', scaled, [30, 64])};
    const [[got], [wanted]] = [await runHere(modelBytes(graph), inputs), await onCpu(modelBytes(graph), inputs)];
    for (let row = 0; row < 30; row++) {
      const [a, b] = [got, wanted].map(({values}) => ({values: values.slice(row * COLUMNS, (row + 1) * COLUMNS)}));
      const size = Math.max(...b.values.map(Math.abs));
      if (row === 3 || row === 4) expect(a.values.some(Number.isFinite)).toBeFalse();
      else expect(Math.max(...a.values.map((value, i) => Math.abs(value - b.values[i])))).toBeLessThanOrEqual(size * 1e-4);
    }
  });

  it('stays finite up to the largest floats', async () => {
    const tiles = {rowThreads: 8, columnThreads: 8, threadRows: 4, columnQuads: 1, tileBlocks: 2, splits: 1};
    for (const [weight, largest] of [[{}, 124], [{zeroPoints: 'packed'}, 123], [{bits: 8}, 119]]) {
      const bytes = modelBytes(nBits({K: 64, N: COLUMNS, batch: [30], ...weight}, LEVEL_4));
      const a = onSteps([30, 64]);
      const [{values: unscaled}] = await onCpu(bytes, {a});
      const factorOf = i => 2 ** (largest - (i >> 6));
      const inputs = {a: {...a, values: a.values.map((value, i) => value * factorOf(i))}};
      for (const config of [tiles, {...tiles, isLean: true}]) {
        const [{values}] = await withVariant(config, () => runHere(bytes, inputs));
        assertValues(values.map((value, i) => value / factorOf(i)), unscaled, 1e-5);
      }
    }
  });

  it('counts the last of an odd number of blocks once, whatever it holds', async () => {
    const [K, rows] = [96, 30];
    const tiles = {rowThreads: 16, columnThreads: 8, threadRows: 2, columnQuads: 1, tileBlocks: 2};
    const a = onSteps([rows, K]);
    const lastOf = row => (row + 1) * K - 1;
    const factorOf = row => row === 5 ? 2 ** 119 : 1;
    const values = a.values.map((value, i) => value * factorOf(Math.floor(i / K)));
    [values[lastOf(3)], values[lastOf(4)]] = [NaN, Infinity];
    for (const [weight, splits] of [[{}, 1], [{zeroPoints: 'packed'}, 2], [{bits: 8}, 3]]) {
      const bytes = modelBytes(nBits({K, N: COLUMNS, batch: [rows], ...weight}, LEVEL_4));
      const [{values: wanted}] = await onCpu(bytes, {a});
      const [{values: got}] = await withVariant({...tiles, splits}, () => runHere(bytes, {a: {...a, values}}));
      assertValues(got.map((value, i) => value / factorOf(Math.floor(i / COLUMNS))), wanted.fill(NaN, 3 * COLUMNS, 5 * COLUMNS), 1e-5);
    }
  });

  it('is what a warm-up tunes', async () => {
    const bytes = withFreeRows(nBits({K: 64, N: COLUMNS}, LEVEL_4));
    const [model, inputs] = [await loadOnnxModel(bytes), {a: onSteps([31, 64])}];
    expect(await keysTunedFor(() => model.execute(tensorsOf(inputs)))).toEqual([`bytes 31x${COLUMNS}x64 uint4`]);
    assertSameResults(await execute(model, inputs), await onCpu(bytes, inputs), 1e-5);
    model.dispose();
  });

  it('is not used at another level, nor for blocks of 16', async () => {
    for (const [block, level, isUsed] of [[32, 4, true], [32, 3, false], [16, 4, false]]) {
      const graph = nBits({K: 64, N: COLUMNS, block, batch: [30]}, {accuracy_level: level});
      const model = await loadOnnxModel(modelBytes(graph));
      expect(await usesBytes(model, graph.inputs)).toBe(isUsed);
      model.dispose();
    }
  });
});
