/** Large quantized products, which multiply bytes four at a time. The cpu backend's int32 products are the reference, bit for bit. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {listDispatches} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {filled, maybe, microsoft, times} from '../support/case_parts.js';
import {forAll} from '../support/inputs.js';
import {choicesFrom} from '../support/onnx_cases.js';
import {data, execute, modelBytes, node, runHere, scalar, tensorsOf} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {byteType, graphOf, operand, scales, steps} from '../support/quantized_cases.js';
import {keysTunedFor} from '../support/tunable.js';

const sizes = r => [r.pick([24, 33, 64, 131]), r.pick([64, 65, 66, 100, 259, 520]), r.pick([16, 21, 64, 70, 132])];
/** The dispatches of a call that have these in their code. */
const [PRODUCT, PACKING] = [/dot4I8Packed\(/, /return i32\(pack4xI8\(/];

function convolution(r) {
  const rank = r.pick([1, 2, 2, 3]);
  const [group, kernel] = [r.pick([1, 1, 2]), times(rank, () => r.int(1, rank === 3 ? 2 : 3))];
  const from = Math.ceil(64 / kernel.reduce((a, b) => a * b)) + r.pick([0, 0, 1, 4]);
  const pads = [...kernel, ...kernel].map(size => r.int(0, size - 1));
  const attributes = {group, pads, strides: times(rank, () => r.int(1, 2)), dilations: times(rank, () => r.int(1, 2))};
  const input = times(rank, () => [30, 12, 7][rank - 1] + r.int(0, 1));
  return [[2, group * from, ...input], [group * r.pick([16, 19, 36]), from, ...kernel], attributes];
}

const CASES = {
  MatMulInteger(r) {
    const [[rows, depth, columns], left, right] = [sizes(r), byteType(r), byteType(r)];
    const [aBatch, bBatch] = r.pick([[[], []], [[2], []], [[2], [2]], [[2, 1], [2]]]);
    const zeroPoints = [steps(r, left, r.pick([[], [rows], [...aBatch, rows, 1]])), steps(r, right, r.pick([[], [columns]]))];
    const inputs = [steps(r, left, [...aBatch, rows, depth]), steps(r, right, [...bBatch, depth, columns])];
    return {op: 'MatMulInteger', inputs: [...inputs, ...zeroPoints.map(each => maybe(r, each))], outputs: ['int32']};
  },
  QGemm(r) {
    const [[rows, depth, columns], left, transA, transB] = [sizes(r), byteType(r), r.bit(), r.bit()];
    const inputs = [
      ...operand(r, left, transA ? [depth, rows] : [rows, depth]),
      ...operand(r, byteType(r), transB ? [columns, depth] : [depth, columns], r.pick([[], [columns]])),
      filled('int32', [columns], () => r.int(-9999, 9999)), scales(r, [], 2e-4 * depth), steps(r, left),
    ];
    return microsoft('QGemm', {attributes: {transA, transB}, inputs, outputs: [left]});
  },
  ConvInteger(r) {
    const [[x, filter, attributes], left, right] = [convolution(r), byteType(r), byteType(r)];
    const zeroPoints = [steps(r, left), steps(r, right, r.pick([[], [filter[0]]]))].map(each => maybe(r, each));
    return {op: 'ConvInteger', attributes, inputs: [steps(r, left, x), steps(r, right, filter), ...zeroPoints], outputs: ['int32']};
  },
  QLinearConv(r) {
    const [[x, filter, attributes], left] = [convolution(r), byteType(r)];
    const weights = operand(r, byteType(r), filter, r.pick([[], [filter[0]]]));
    const bias = filled('int32', [filter[0]], () => r.int(-9999, 9999));
    const inputs = [...operand(r, left, x), ...weights, scales(r, [], 2e-2), steps(r, left), bias];
    return {op: 'QLinearConv', attributes, inputs, outputs: [left]};
  },
  QLinearMatMul(r) {
    const [[rows, depth, columns], left] = [sizes(r), byteType(r)];
    const right = operand(r, byteType(r), [depth, columns], r.pick([[], [columns]]));
    const inputs = [...operand(r, left, [rows, depth]), ...right, scales(r, [], 2e-4 * depth), steps(r, left)];
    return {op: 'QLinearMatMul', inputs, outputs: [left]};
  },
  DynamicQuantizeMatMul(r) {
    const [rows, depth, columns] = sizes(r);
    const inputs = [r.noise([rows, depth]), ...operand(r, byteType(r), [depth, columns], r.pick([[], [columns]]))];
    return microsoft('DynamicQuantizeMatMul', {inputs});
  },
  MatMulIntegerToFloat(r) {
    const [rows, depth, columns] = sizes(r);
    const [first, second] = [operand(r, byteType(r), [rows, depth]), operand(r, byteType(r), [depth, columns], [columns])];
    return microsoft('MatMulIntegerToFloat', {inputs: first.flatMap((each, i) => [each, second[i]])});
  },
  QAttention(r) {
    const [[x, scale, zeroPoint], [weights, , weightZeroPoint]] = [operand(r, 'uint8', [2, 13, 64]), operand(r, byteType(r), [64, 48])];
    const inputs = [x, weights, r.noise([48]), scale, scales(r, [], 1e-7), null, zeroPoint, weightZeroPoint];
    return microsoft('QAttention', {attributes: {num_heads: 2}, inputs, tolerance: 1e-4});
  },
};

/** The steps that `work` runs. */
async function stepsOf(work) {
  const {graph} = tf.backend();
  const seen = [];
  graph.run = (plan, ...rest) => (seen.push(...plan.steps), Object.getPrototypeOf(graph).run.call(graph, plan, ...rest));
  try {
    await work();
  } finally {
    delete graph.run;
  }
  return seen;
}

const countOf = (seen, marker) => seen.filter(({code}) => marker.test(code)).length;

async function onCpu(graph) {
  await tf.setBackend('cpu');
  return runHere(modelBytes(graph), graph.inputs).finally(() => tf.setBackend(BACKEND));
}

async function assertMultipliesBytes(graph, wanted, tolerance = 0) {
  const seen = await stepsOf(async () => assertSameResults(await runHere(modelBytes(graph), graph.inputs), wanted, tolerance));
  if (countOf(seen, PRODUCT) === 0) throw new Error('No dispatch multiplied bytes.');
}

/** What quantize_dynamic makes of two products of one activation. */
function sharedActivation(r, depth, columns) {
  const layers = ['p', 'q'].flatMap(name => [
    node('MatMulInteger', ['steps', `${name}_w`, 'zero'], `${name}_sums`), node('Cast', [`${name}_sums`], name, {to: Code.FLOAT}),
  ]);
  return {
    weights: {p_w: steps(r, 'int8', [depth, columns]), q_w: steps(r, 'uint8', [depth, columns + 4])},
    nodes: [node('DynamicQuantizeLinear', ['x'], ['steps', 'scale', 'zero']), ...layers],
    outputs: {p: 'float32', q: 'float32'},
  };
}

describeOnGpu('Products of bytes', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}, () => {
  /** Every Dawn has the dot products, if only by emulation. A device that few threads fill finds small products large. */
  const takeDeviceFor = traits => Object.assign(tf.backend().graph.profile, {hasByteDots: true, threadsToFill: 4, ...traits});

  for (const [name, makeCase] of Object.entries(CASES)) {
    it(`are exact: ${name}`, () => forAll(fc.noBias(fc.nat()), async seed => {
      const r = choicesFrom(seed);
      const chosen = makeCase(r);
      const graph = graphOf(chosen, r.pick([() => false, i => i > 0, i => i > 0]));
      takeDeviceFor({isLean: r.pick([false, true])});
      await assertMultipliesBytes(graph, await onCpu(graph), chosen.tolerance);
    }, name.endsWith('Integer') ? 4 : 1));
  }

  it('are what a warm-up tunes', async () => {
    const r = choicesFrom(1);
    const graph = graphOf({op: 'MatMulInteger', inputs: [steps(r, 'uint8', [264, 64]), steps(r, 'int8', [64, 64])], outputs: ['int32']},
        i => i > 0);
    takeDeviceFor({isLean: true});
    const model = await loadOnnxModel(modelBytes(graph));
    expect(await keysTunedFor(() => model.execute(tensorsOf(graph.inputs)))).toEqual([jasmine.stringMatching(/^bytes gemm/)]);
    assertSameResults(await execute(model, graph.inputs), await onCpu(graph), 0);
    model.dispose();
  });

  it('are exact at the ends of both types, and wrap as int32 does', async () => {
    takeDeviceFor({});
    for (const [type, value, zeroPoint, depth] of [['uint8', 255, 0, 33100], ['int8', -128, 127, 1001], ['uint8', 0, 255, 1001]]) {
      const [a, b] = [[24, depth], [depth, 16]].map(shape => data(type, new Array(shape[0] * shape[1]).fill(value), shape));
      const inputs = [a, b, scalar(zeroPoint, type), scalar(zeroPoint, type)];
      const wanted = [{shape: [24, 16], dtype: 'int32', values: new Int32Array(24 * 16).fill(depth * 255 * 255)}];
      await assertMultipliesBytes(graphOf({op: 'MatMulInteger', inputs, outputs: ['int32']}, i => i > 0), wanted);
    }
  });

  it('read a weight on the left, and each part of one that passes a binding', async () => {
    const r = choicesFrom(5);
    const [left, right] = [operand(r, 'int8', [30, 256]), operand(r, 'uint8', [256, 320], [320])];
    const {maxBindingBytes} = takeDeviceFor({});
    const onLeft = graphOf({op: 'MatMulInteger', inputs: [left[0], right[0], left[2], right[2]], outputs: ['int32']}, i => i % 2 === 0);
    await assertMultipliesBytes(onLeft, await onCpu(onLeft));
    try {
      takeDeviceFor({maxBindingBytes: 49152});
      for (const transB of [0, 1]) {
        const inputs = [...left, {...right[0], shape: transB ? [320, 256] : [256, 320]}, ...right.slice(1)];
        const graph = graphOf(microsoft('QGemm', {attributes: {transB}, inputs}), i => i > 0);
        await assertMultipliesBytes(graph, await onCpu(graph));
      }
    } finally {
      takeDeviceFor({maxBindingBytes});
    }
  });

  it('quantize an activation once for all its products, and add no dispatch to small ones', async () => {
    const r = choicesFrom(2);
    for (const [rows, packings, products] of [[600, 1, 2], [3, 0, 0]]) {
      const graph = {...sharedActivation(r, 256, 16), inputs: {x: r.noise([rows, 256])}};
      takeDeviceFor({});
      const model = await loadOnnxModel(modelBytes(graph));
      const wanted = await onCpu(graph);
      const seen = await stepsOf(async () => assertSameResults(await execute(model, graph.inputs), wanted, 0));
      expect([countOf(seen, PACKING), countOf(seen, PRODUCT)]).toEqual([packings, products]);
      expect(seen.filter(({code}) => PRODUCT.test(code) && /nearestStep/.test(code))).toEqual([]);
      const inputs = tensorsOf(graph.inputs);
      if (products === 0) expect((await listDispatches(() => model.execute(inputs))).length).toBe(3);
      model.dispose();
    }
  });

  it('serve every size from one recording', async () => {
    const r = choicesFrom(3);
    takeDeviceFor({});
    // With no shape to guess from, the first call is the example.
    const free = type => ({type});
    const conv = node('ConvInteger', ['x', 'w', 'zero'], 'y', {pads: [1, 1, 1, 1]});
    for (const [graph, feedOf, calls] of [
      [{...sharedActivation(r, 64, 16), inputs: {x: free('float32')}}, rows => ({x: r.noise([rows, 64])}), [[40], [2], [131]]],
      [
        {
          nodes: [node('MatMulInteger', ['a', 'b', 'zero'], 'y')], weights: {zero: scalar(7, 'int8')}, outputs: {y: 'int32'},
          inputs: {a: free('int8'), b: free('uint8')},
        },
        (batch, rows, depth, columns) => ({a: steps(r, 'int8', [batch, rows, depth]), b: steps(r, 'uint8', [batch, depth, columns])}),
        [[2, 28, 72, 20], [3, 5, 7, 9], [2, 70, 131, 67]],
      ],
      [
        {
          nodes: [conv], weights: {w: steps(r, 'int8', [16, 8, 3, 3]), zero: scalar(200, 'uint8')}, outputs: {y: 'int32'},
          inputs: {x: free('uint8')},
        },
        (height, width) => ({x: steps(r, 'uint8', [1, 8, height, width])}), [[9, 6], [2, 3], [11, 13]],
      ],
    ]) {
      const seen = await stepsOf(() => expectOneRecording(modelBytes(graph), calls.map(call => feedOf(...call)), {tolerance: 0}));
      expect(countOf(seen, PRODUCT)).withContext(graph.nodes[0].opType).toBe(calls.length * Object.keys(graph.outputs).length);
    }
  });
});
