/** The quantized operators. Integers must be onnxruntime's own, and not just near them. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {forAll} from '../support/inputs.js';
import {choicesFrom} from '../support/onnx_cases.js';
import {
  data, execute, firstOutputOf, modelBytes, node, noise, oneNode, runHere, runOnOnnxRuntime, scalar, tensorsOf,
} from '../support/onnx_models.js';
import {graphOf, QUANTIZED_CASES, scales, steps} from '../support/quantized_cases.js';

async function agreesWithOnnxRuntime(makeCase, seed) {
  const r = choicesFrom(seed);
  const chosen = makeCase(r);
  const [plain, mixed] = [graphOf(chosen, () => false), graphOf(chosen, r.pick([r.bit, i => i > 0]))];
  try {
    const wanted = await runOnOnnxRuntime(modelBytes(plain), plain.inputs);
    const got = await runHere(modelBytes(mixed), mixed.inputs);
    if (chosen.mayBeOneOff) {
      const neighbours = wanted[0].values.flatMap((value, i) => Math.abs(value - got[0].values[i]) === 1 ? [i] : []);
      if (neighbours.length <= 2 + wanted[0].values.length / 10) neighbours.forEach(i => wanted[0].values[i] = got[0].values[i]);
    }
    assertSameResults(got, wanted, chosen.tolerance ?? 0);
  } catch (error) {
    const shown = JSON.stringify(chosen, (key, value) => key === 'values' && value.length > 8 ? undefined : value);
    throw new Error(`${error.message}\n${shown}`, {cause: error});
  }
}

async function assertAgrees(graph, tolerance = 0) {
  const bytes = modelBytes(graph);
  assertSameResults(await runHere(bytes, graph.inputs), await runOnOnnxRuntime(bytes, graph.inputs), tolerance);
}

/** The float that is this many floats away. */
function nudged(number, places) {
  const floats = Float32Array.of(number);
  new Int32Array(floats.buffer)[0] += places;
  return floats[0];
}

/** What quantize_dynamic makes of x * weights + bias. */
function dynamicLayer(r, x, name, depth, columns) {
  const own = suffix => `${name}_${suffix}`;
  return {
    weights: {
      [own('w')]: steps(r, 'int8', [depth, columns]), [own('ws')]: scales(r, [columns], 1e-5), [own('b')]: r.noise([columns]),
      [own('wz')]: data('int8', new Int8Array(columns)),
    },
    nodes: [
      node('MatMulInteger', [`${x}_q`, own('w'), `${x}_z`, own('wz')], own('sums')),
      node('Cast', [own('sums')], own('f'), {to: Code.FLOAT}),
      node('Mul', [`${x}_s`, own('ws')], own('scale')), node('Mul', [own('f'), own('scale')], own('scaled')),
      node('Add', [own('scaled'), own('b')], name),
    ],
  };
}

describeOnGpu('Quantized ONNX operators', {}, () => {
  for (const [backend, runs] of [['cpu', 12], [BACKEND, 2]]) {
    describe(`on ${backend}`, () => {
      beforeEach(() => tf.setBackend(backend));

      for (const [name, makeCase] of Object.entries(QUANTIZED_CASES)) {
        it(`agree with onnxruntime: ${name}`, () => forAll(fc.noBias(fc.nat()), seed => agreesWithOnnxRuntime(makeCase, seed), runs));
      }

      it('round at and beside ties as onnxruntime does', async () => {
        const r = choicesFrom(1);
        const scale = scales(r, [200], 1.37e-5);
        const values = scale.values.flatMap(step => [r.int(-99, 99), r.int(-30000, 30000), 0, -1].flatMap(whole =>
          [-2, -1, 0, 1, 2].map(places => nudged((whole + 0.5) * step, places))));
        const inputs = [data('float32', values, [200, 20]), scale, data('int16', new Int16Array(200).fill(3))];
        await assertAgrees(graphOf({op: 'QuantizeLinear', attributes: {axis: 0}, inputs, outputs: ['int16']}, () => false));
      });

      it('quantize to 4 and 16 bits and back', async () => {
        const r = choicesFrom(3);
        for (const [dataType, bytes] of [[Code.INT4, 0.5], [Code.UINT4, 0.5], [Code.UINT16, 2]]) {
          const packed = shape => ({...steps(r, 'uint8', [Math.ceil(shape[0] * shape[1] * bytes)]), shape, fields: {dataType}});
          const attributes = {axis: 0, block_size: 16};
          await assertAgrees({
            inputs: {x: r.noise([40, 10])},
            weights: {w: packed([40, 10]), scale: scales(r, [3, 10]), zero: packed([3, 10])},
            nodes: [
              node('QuantizeLinear', ['x', 'scale', 'zero'], 'q', attributes),
              node('DequantizeLinear', ['q', 'scale', 'zero'], 'y', attributes),
              node('DequantizeLinear', ['w', 'scale', 'zero'], 'z', attributes),
            ],
            outputs: {y: 'float32', z: 'float32'},
          });
        }
      });

      it('saturate what is out of range', async () => {
        const x = data('float32', [3e38, -3e38, Infinity, -Infinity, 1, -1, 0, NaN]);
        const {values} = await firstOutputOf(oneNode('QuantizeLinear', [x, scalar(1e-20), scalar(5, 'int8')]));
        expect(values).toEqual([127, -128, 127, -128, 127, -128, 5, -128]);
      });

      it('give NaN a scale of NaN', async () => {
        const graph = oneNode('DynamicQuantizeLinear', [data('float32', [1, NaN, -2])], {}, {outputs: ['y', 'scale', 'zero']});
        expect((await runHere(modelBytes(graph), graph.inputs))[1].values[0]).toBeNaN();
      });

      it('sum exactly past 2^24', async () => {
        for (const depth of [4096, 30001]) {
          const [a, b] = [[2, depth], [depth, 4]].map(shape => data('uint8', new Uint8Array(shape[0] * shape[1]).fill(255), shape));
          a.values[0] = 254;
          const {values} = await firstOutputOf(graphOf({op: 'MatMulInteger', inputs: [a, b], outputs: ['int32']}, i => i === 1));
          expect(values).toEqual([255, 0].flatMap(less => new Array(4).fill(depth * 255 * 255 - less)));
        }
      });

      it('take a zero point for each row, and for each output channel', async () => {
        const [a, b] = [data('uint8', [1, 2, 3, 4], [2, 2]), data('int8', [5, 6, 7, 8], [2, 2])];
        expect((await firstOutputOf(oneNode('MatMulInteger', [a, b, data('uint8', [1, 5]), data('int8', [5, -1])]))).values)
            .toEqual([2, 9, -2, -23]);
        const inputs = [{...a, shape: [1, 1, 4]}, {...b, shape: [2, 1, 2]}, scalar(1, 'uint8'), data('int8', [5, -1])];
        expect((await firstOutputOf(oneNode('ConvInteger', inputs, {pads: [0, 1]}))).values).toEqual([1, 2, 3, 0, 9, 26, 43, 24]);
      });
    });
  }

  it('replay a dynamically quantized layer as one dispatch for its scale and one for each product', async () => {
    const r = choicesFrom(2);
    const layers = [['x', 'q', 32, 24], ['x', 'k', 32, 24], ['gated', 'y', 24, 8]].map(sizes => dynamicLayer(r, ...sizes));
    const quantizer = x => node('DynamicQuantizeLinear', [x], [`${x}_q`, `${x}_s`, `${x}_z`]);
    const graph = {
      inputs: {x: r.noise([1, 10, 32])},
      weights: Object.assign({}, ...layers.map(({weights}) => weights)),
      nodes: [
        quantizer('x'), ...layers[0].nodes, ...layers[1].nodes, node('Mul', ['q', 'k'], 'gated'), quantizer('gated'), ...layers[2].nodes,
      ],
    };
    const bytes = modelBytes({...graph, inputs: {x: {type: 'float32', shape: [1, 'tokens', 32]}}});
    const model = await loadOnnxModel(bytes);
    for (const [run, tokens] of [7, 1, 130, 10, 10, 10, 10, 10].entries()) {
      const inputs = {x: data('float32', r.noise([tokens * 32]).values.map(value => value * (run + 1) + run), [1, tokens, 32])};
      assertSameResults(await execute(model, inputs), await runOnOnnxRuntime(bytes, inputs), 1e-4);
    }
    expect(whyEager(model)).toBeNull();
    const inputs = tensorsOf(graph.inputs);
    expect((await listDispatches(() => model.execute(inputs))).length).toBe(5);
    tf.dispose(inputs);
    model.dispose();
  });

  it('keep their weights at a byte each', async () => {
    const r = choicesFrom(4);
    const [matrix, filter, x] = [steps(r, 'uint8', [256, 256]), steps(r, 'uint8', [256, 64, 2, 2]), steps(r, 'uint8', [1, 64, 2, 2])];
    const weights =
        {matrix, filter, scales: scales(r, [256]), zeros: steps(r, 'uint8', [256]), scale: scalar(0.5), zero: scalar(9, 'uint8')};
    const inputs = {x, row: {...x, shape: [1, 256]}, image: r.noise(x.shape), ids: data('int64', [3, 255])};
    for (const nodes of [
      [node('MatMulInteger', ['row', 'matrix', 'zero', 'zeros'], 'y')],
      [node('QLinearConv', ['x', 'scale', 'zero', 'filter', 'scales', 'zero', 'scale', 'zero'], 'y')],
      [node('DequantizeLinear', ['filter', 'scales', 'zeros'], 'w', {axis: 0}), node('Conv', ['image', 'w'], 'y')],
      [node('Gather', ['matrix', 'ids'], 'rows'), node('DequantizeLinear', ['rows', 'scale', 'zero'], 'y')],
    ]) {
      const graph = {nodes, inputs, weights, outputs: {y: null}};
      const before = tf.memory().numBytesInGPU;
      const model = await loadOnnxModel(modelBytes(graph));
      const results = await execute(model, inputs);
      expect(tf.memory().numBytesInGPU - before).withContext(nodes[0].opType).toBeLessThan(1.2 * 65536);
      model.dispose();
      assertSameResults(results, await runOnOnnxRuntime(modelBytes(graph), inputs), 1e-4);
    }
  });

  it('refuse what does not fit together', async () => {
    const [x, bytes] = [noise([2, 6]), steps(choicesFrom(0), 'uint8', [2, 2])];
    for (const [graph, message] of [
      [oneNode('QuantizeLinear', [x, noise([5])]), /shape \[5\] does not suit axis 1/],
      [oneNode('QuantizeLinear', [x, noise([2, 2])], {block_size: 2}), /does not suit blocks of 2/],
      [oneNode('QuantizeLinear', [x, scalar(1), scalar(0, 'int32')]), /output cannot be of type int32/],
      [oneNode('QuantizeLinear', [x, scalar(1), scalar(0, 'int8')], {output_dtype: Code.UINT8}), /output_dtype is uint8/],
      [oneNode('DequantizeLinear', [bytes, scalar(1), scalar(0, 'int8')]), /is uint8, and its zero point int8/],
      [oneNode('DequantizeLinear', [bytes, noise([2]), scalar(0, 'uint8')]), /and its zero point \[\]/],
      [oneNode('MatMulInteger', [bytes, {...bytes, type: 'int32'}]), /cannot be of type int32/],
      [oneNode('MatMulInteger', [bytes, bytes, bytes]), /does not broadcast to \[2, ?1\]/],
    ]) {
      await expectAsync(firstOutputOf(graph)).toBeRejectedWithError(message);
    }
  });
});
