/** The products of float16 and quantized models on subgroup matrices. */
import * as tf from '@tensorflow/tfjs-core';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {profileOf, requestDevice} from '../../src/runtime/device/device';
import {requestAdapter} from '../support/adapters.js';
import {assertValues, describeOnGpu} from '../support/backends.js';
import {expectAsOnCpu, FLAGS, hereAndOnCpu, mapped, run, withLooseSubgroups, withProfile} from '../support/matrices.js';
import {data, modelBytes, node, noise, scalar, tensorsOf} from '../support/onnx_models.js';
import {bnb4} from '../support/onnx_packed.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {itOnPath, itWhereOffered, PATHS} from '../support/optional_paths.js';
import {inFloat16} from '../support/short_floats.js';

const PATH = PATHS.subgroupMatrix;
const MICROSOFT = {domain: 'com.microsoft'};
/** Rounds to 1 in f16, so a product with it tells which precision was used. */
const NEARLY_ONE = 1 + 2 ** -12;

/** Small integers, whose products are exact in f16 too. */
const whole = (shape, seed) => ({...noise(shape, seed, 'int32'), type: 'float32'});
const filled = (shape, value, type = 'float32') => data(type, new Array(tf.util.sizeFromShape(shape)).fill(value), shape);
const bytesOf = (shape, seed) => ({...mapped(noise(shape, seed), value => Math.floor(Math.abs(value) * 1e4) % 256), type: 'uint8'});

/** A model of one node in float16. Its inputs are fed as float32, and so may hold anything. */
function inHalves(op, inputs, weights, attributes) {
  return {
    nodes: [node(op, Object.keys({...inputs, ...weights}), 'y', attributes)], outputs: {y: 'float16'},
    inputs: Object.fromEntries(Object.entries(inputs).map(([name, tensor]) => [name, {...tensor, type: 'float16'}])),
    weights: Object.fromEntries(Object.entries(weights).map(([name, tensor]) => [name, inFloat16(tensor)])),
  };
}

function inBlocks(x, columns, {bits = 4, scale = i => 2 ** (i % 3), zeroPoints = false, level} = {}) {
  const depth = x.shape.at(-1);
  const blocks = depth / 32;
  const weights = {
    codes: bytesOf([columns, blocks, 4 * bits], 1), scales: mapped(filled([columns, blocks], 0), (_, i) => scale(i)),
    ...zeroPoints && {zeroPoints: bytesOf([columns, Math.ceil(blocks * bits / 8)], 2)},
  };
  const attributes = {K: depth, N: columns, bits, block_size: 32, accuracy_level: level};
  return {nodes: [node('MatMulNBits', ['x', ...Object.keys(weights)], 'y', attributes, MICROSOFT)], inputs: {x}, weights};
}

/** The largest error of any row, or of any column, relative to its own norm. */
function worstLine([{values: got}], [{values: wanted, shape}]) {
  const columns = shape.at(-1);
  const errors = [i => Math.floor(i / columns), i => i % columns].flatMap(lineOf => {
    const sums = [];
    wanted.forEach((value, i) => {
      const sum = sums[lineOf(i)] ??= {error: 0, norm: 0};
      sum.error += (got[i] - value) ** 2;
      sum.norm += value ** 2;
    });
    return sums.map(({error, norm}) => Math.sqrt(error / norm));
  });
  return Math.max(...errors);
}

/** Makes the device seem so small that the products here are large for it. */
function takeSmallProducts() {
  tf.backend().graph.profile.threadsToFill = 16;
}

async function shadersOf(work) {
  const spy = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
  await work();
  return spy.calls.allArgs().flatMap(([plan]) => plan.steps.map(step => step.code)).join('\n');
}

describeOnGpu('products on subgroup matrices', FLAGS, () => {
  const spec = (name, body) => itOnPath(PATH, name, body);
  beforeAll(takeSmallProducts);

  spec('round the operands of a float16 model, and sum in f32', async () => {
    const [{values}] = await run(inHalves('MatMul', {x: filled([24, 1000], NEARLY_ONE)}, {w: filled([1000, 24], 255)}));
    assertValues(values, new Array(576).fill(255000));
  });

  spec('are right for odd sizes, transposes and batches', async () => {
    await expectAsOnCpu(inHalves('MatMul', {x: whole([2, 35, 37], 1), z: whole([2, 37, 43], 2)}, {}));
    await expectAsOnCpu(inHalves('Gemm', {x: whole([40, 44], 1)}, {w: whole([27, 40], 2), c: whole([27], 3)}, {transA: 1, transB: 1}));
  });

  spec('are right for convolutions', async () => {
    const x = whole([1, 8, 9, 10], 1);
    await expectAsOnCpu(inHalves('Conv', {x}, {w: whole([48, 4, 3, 3], 2), b: whole([48], 3)}, {pads: [1, 1, 1, 1], group: 2}));
    await expectAsOnCpu(inHalves('ConvTranspose', {x}, {w: whole([8, 24, 3, 3], 2)}, {strides: [2, 2]}));
  });

  spec('are right for weights in blocks of 2, 4 and 8 bits', async () => {
    await expectAsOnCpu(inBlocks(whole([41, 96], 1), 35, {bits: 2, zeroPoints: true}));
    await expectAsOnCpu(inBlocks(whole([41, 96], 1), 35, {zeroPoints: true}));
    await expectAsOnCpu(inBlocks(whole([41, 64], 1), 40, {bits: 8}));
  });

  spec('are right for floats of 4 bits', () => expectAsOnCpu(bnb4({K: 72, N: 35, batch: [41]}), 2e-3));

  spec('win over bytes where MatMulNBits allows both', () => expectAsOnCpu(inBlocks(whole([41, 64], 1), 40, {bits: 8, level: 4})));

  spec('take weights that a DequantizeLinear scales by column', () => expectAsOnCpu({
    nodes: [node('DequantizeLinear', ['codes', 'scales'], 'w'), node('MatMul', ['x', 'w'], 'y')], inputs: {x: whole([30, 40], 1)},
    weights: {codes: bytesOf([40, 36], 1), scales: mapped(filled([36], 0), (_, i) => 2 ** (i * 3 - 50))},
  }));

  spec('keep the precision of each row and column, whatever its scale', async () => {
    const scales = [1, 1e-3, 1e-20, 7e4, 1e15, 3e3];
    const x = mapped(noise([36, 96], 1), (value, i) => value * scales[Math.floor(i / 96) % 6]);
    expect(worstLine(...await hereAndOnCpu(inHalves('MatMul', {x}, {w: noise([96, 32], 2)})))).toBeLessThan(2e-3);
    const byColumn = inBlocks(noise([41, 96], 1), 35, {zeroPoints: true, scale: i => scales[Math.floor(i / 3) % 6]});
    expect(worstLine(...await hereAndOnCpu(byColumn))).toBeLessThan(2e-3);
  });

  spec('give float32\'s result beside an infinity, a NaN, or an element that dwarfs its row', async () => {
    const [x, w] = [whole([36, 96], 1), whole([96, 32], 2)];
    [x.values[0], x.values[100], x.values[250], x.values[479], x.values[600]] = [65536, -(2 ** 100), Infinity, NaN, 2 ** 127];
    // The huge ones meet zeros, so that the rest of their rows decides.
    for (const k of [4, 24]) w.values.fill(0, k * 32, k * 32 + 32);
    await expectAsOnCpu(inHalves('MatMul', {x}, {w}));
    const graph = inHalves('MatMul', {x: whole([36, 96], 1)}, {w});
    graph.weights.w.values[70] = 0xfc00;
    await expectAsOnCpu(graph);
  });

  spec('are right with large tiles', () => {
    // A software adapter takes a minute to compile the largest, which it leaves to a GPU.
    const productSums = Math.max(tf.backend().graph.profile.productSums, 64);
    const x = depth => mapped(whole([125, depth], 1), (value, i) => i < depth ? value * 2 ** 20 : value);
    return withProfile({productSums}, async () => {
      for (const columns of [120, 248]) await expectAsOnCpu(inBlocks(x(64), columns));
      await expectAsOnCpu(inHalves('MatMul', {x: x(520)}, {w: whole([520, 248], 2)}));
    });
  });

  spec('combine each sum with its own elements of other inputs, up to every edge', async () => {
    for (const [rows, columns] of [[125, 120], [41, 35]]) {
      const {nodes, inputs, weights} = inBlocks(whole([rows, 64], 1), columns);
      const [residual, gate] = [3, 4].map(seed => whole([rows, columns], seed));
      await expectAsOnCpu({
        nodes: [{...nodes[0], output: ['product']}, node('Add', ['product', 'residual'], 'sum'), node('Max', ['sum', 'gate'], 'y')],
        inputs: {...inputs, residual, gate}, weights,
      });
    }
  });

  spec('are right with the depth split, and where subgroups are smaller than they might be', () => {
    const {lanes} = tf.backend().graph.profile.matrixUnits;
    const changes = {threadsToFill: lanes.max * 64, ...withLooseSubgroups()};
    const depth = lanes.max * 128;
    return withProfile(changes, () => expectAsOnCpu(inHalves('MatMul', {x: whole([24, depth], 1)}, {w: whole([depth, 24], 2)})));
  });

  spec('serve every size with one recording', () => {
    const graph = inHalves('MatMul', {x: {shape: ['batch', 'length', 96]}}, {w: whole([96, 32], 2)});
    return expectOneRecording(modelBytes(graph), [40, 57, 33, 90, 3].map(rows => ({x: whole([2, rows, 96], rows)})), {tolerance: 0});
  });

  spec('serve a prompt of any length with one recording, from weights in blocks', () => {
    const feeds = [40, 57, 5, 90, 24].map(rows => ({x: whole([rows, 96], rows)}));
    return expectOneRecording(modelBytes(inBlocks({type: 'float32', shape: ['length', 96]}, 128)), feeds, {tolerance: 0});
  });

  spec('take one dispatch with their bias and activation, and no copy of their weights', async () => {
    const graph = inHalves('Gemm', {x: whole([36, 96], 1)}, {w: whole([96, 32], 2), c: whole([32], 3)});
    const model = await loadOnnxModel(modelBytes({...graph, nodes: [...graph.nodes, node('Relu', ['y'], 'z')], outputs: {z: 'float16'}}));
    const inputs = tensorsOf(graph.inputs);
    await model.execute(inputs).z.data();
    expect((await listDispatches(() => model.execute(inputs))).length).toBe(1);
    model.dispose();
  });
});

describeOnGpu('subgroup matrices leave alone', FLAGS, () => {
  const x = filled([32, 64], NEARLY_ONE);
  const spec = (name, work) => itWhereOffered(PATH, name, async () => expect(await shadersOf(work)).not.toMatch(PATH.marker));
  beforeAll(takeSmallProducts);

  spec('a float32 model, also one whose weights are stored as float16', () => expectAsOnCpu({
    nodes: [node('Cast', ['halves'], 'w', {to: 1}), node('MatMul', ['x', 'w'], 'y')], inputs: {x},
    weights: {halves: inFloat16(whole([64, 32], 1))},
  }));

  spec('a MatMulNBits that asks for float32', () => expectAsOnCpu(inBlocks(x, 32, {level: 1}), 1e-6));

  spec('a few rows', () => expectAsOnCpu(inBlocks(filled([4, 64], NEARLY_ONE), 128), 1e-6));

  spec('integer products', () => expectAsOnCpu({
    nodes: [node('MatMulInteger', ['x', 'w', 'zero'], 'y')], inputs: {x: bytesOf([32, 512], 1)},
    weights: {w: bytesOf([512, 32], 2), zero: scalar(3, 'uint8')}, outputs: {y: 'int32'},
  }));

  spec('TF.js code after a float16 model', async () => {
    await run(inHalves('MatMul', {x: whole([2, 8], 1)}, {w: whole([8, 8], 2)}));
    assertValues(await tf.matMul(tf.fill([32, 64], NEARLY_ONE), tf.ones([64, 32])).data(), new Array(1024).fill(64 * NEARLY_ONE));
  });
});

describeOnGpu('an adapter with subgroup matrices', FLAGS, () => {
  /** Whether its device gets the feature, and whether the programs use that, if its matrices have these sums and rows. */
  async function outcomeOf(resultComponentType, M, alter = () => {}) {
    const config = {componentType: 'f16', resultComponentType, M, N: 16, K: 16};
    const adapter = Object.defineProperty(await requestAdapter(), 'info', {value: {subgroupMatrixConfigs: [config]}});
    const request = adapter.requestDevice.bind(adapter);
    adapter.requestDevice = descriptor => request(descriptor).then(device => (alter(device), device));
    const device = await requestDevice(adapter, false);
    const {matrixUnits} = profileOf({device, subgroups: {min: 32, max: 32}, languageFeatures: new Set()});
    device.destroy();
    return [device.features.has('chromium-experimental-subgroup-matrix'), matrixUnits !== null];
  }

  itWhereOffered(PATH, 'is not asked for them unless they sum in f32', async () => {
    expect([await outcomeOf('f32', 8), await outcomeOf('f32', 16), await outcomeOf('f16', 16)])
        .toEqual([[true, true], [true, true], [false, false]]);
  });

  itWhereOffered(PATH, 'goes without them if its compiler spells them otherwise', async () => {
    const withOtherSyntax = device => {
      const create = device.createShaderModule.bind(device);
      device.createShaderModule = ({code}) => create({code: code.replaceAll('row_major', 'unknown_layout')});
    };
    expect(await outcomeOf('f32', 16, withOtherSyntax)).toEqual([true, false]);
  });
});

describeOnGpu('without WEBGPU_CUSTOM_SUBGROUP_MATRIX', {...FLAGS, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false}, () => {
  beforeAll(takeSmallProducts);

  it('a float16 model multiplies in float32', () =>
    expectAsOnCpu(inHalves('MatMul', {x: filled([32, 64], NEARLY_ONE)}, {w: whole([64, 32], 1)})));
});
