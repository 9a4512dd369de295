/** Random nodes of the operators whose result's size depends on data, against onnxruntime. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, describeOnGpu} from '../support/backends.js';
import {data, firstOutputOf, int64, modelBytes, node, noise, oneNode, runOnOnnxRuntime, scalar, tensorsOf} from '../support/onnx_models.js';
import {contentsIn, countReads, expectAgreement} from '../support/onnx_subgraphs.js';
import {kernelsOf} from '../support/replays.js';

const SHAPES = [[7], [3, 4], [2, 1, 5], [4, 6, 5], [0, 3], [150]];

/** Whole numbers below `levels`, so that many are equal. */
function coarse(shape, seed, levels, type = 'float32') {
  return data(type, noise(shape, seed).values.map(value => Math.floor(Math.abs(value) * 1000) % levels), shape);
}

describeOnGpu('ONNX\'s', {WEBGPU_CPU_FORWARD: false}, () => {
  it('NonZero agrees with onnxruntime', async () => {
    for (const [seed, shape] of [...SHAPES, []].entries()) {
      await expectAgreement(oneNode('NonZero', [coarse(shape, seed, 2, ['float32', 'bool', 'int64'][seed % 3])]));
    }
    await expectAgreement(oneNode('NonZero', [data('float32', [0, -0, 0])]));
    const nodes = [node('Transpose', ['x'], 'moved'), node('NonZero', ['moved'], 'places'), node('Transpose', ['places'], 'tuples'),
      node('GatherND', ['moved', 'tuples'], 'y')];
    for (const levels of [1, 3]) await expectAgreement({nodes, inputs: {x: coarse([9, 11], 1, levels)}});
  });

  it('NonZero needs no read where its input comes from a shape, as in old exports of arange', async () => {
    const nodes = [
      node('Shape', ['x'], 'shape'), node('ConstantOfShape', ['shape'], 'ones', {value: int64(1)}), node('NonZero', ['ones'], 'places'),
      node('Add', ['places', 'x'], 'y'),
    ];
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: noise([100], 0, 'int64')}}));
    const step = capture(x => model.execute({x}).y);
    assertValues(await step(tf.zeros([100], 'int32')).data(), [...new Array(100).keys()]);
    step.dispose();
    model.dispose();
  });

  it('Compress agrees with onnxruntime', async () => {
    for (const [seed, shape] of SHAPES.entries()) {
      for (const [axis, surplus, levels] of [[undefined, -1, 2], [0, 2, 2], [-1, 0, 2], [-1, 0, 1]]) {
        const length = Math.max((axis === undefined ? tf.util.sizeFromShape(shape) : shape.at(axis)) + surplus, 0);
        await expectAgreement(oneNode('Compress', [noise(shape, seed), coarse([length], seed + 1, levels, 'bool')], {axis}));
      }
    }
  });

  it('Unique agrees with onnxruntime', async () => {
    for (const [seed, shape] of SHAPES.entries()) {
      for (const [i, axis] of [undefined, 0, -1].entries()) {
        if (shape.includes(0) && axis !== undefined) continue;
        const x = coarse(shape, seed, shape.length === 1 ? 90 : 2, seed % 2 ? 'int64' : 'float32');
        await expectAgreement(oneNode('Unique', [x], {axis, sorted: (seed + i) % 2}, {outputs: ['y', 'first', 'inverse', 'counts']}));
      }
    }
  });

  it('NonMaxSuppression agrees with onnxruntime, on ties, flat boxes and overlaps at the threshold too', async () => {
    for (let seed = 0; seed < 16; seed++) {
      const [batches, classes, count] = [1 + seed % 2, 1 + seed % 3, [40, 5, 90, 0][seed % 4]];
      const make = seed % 3 === 0 ? noise : (shape, own) => coarse(shape, own, 5);
      const limits = [int64([100, 3, 2n ** 62n][seed % 3]), scalar([0.5, 0.25, 0][seed % 5 % 3]), scalar(seed % 2)];
      const inputs = [make([batches, count, 4], seed), make([batches, classes, count], seed + 50), ...limits.slice(0, seed < 4 ? seed : 3)];
      const graph = oneNode('NonMaxSuppression', inputs, {center_point_box: seed >> 2 & 1});
      if (seed % 3 === 2 && inputs.length > 2) {
        graph.weights = {x2: graph.inputs.x2};
        delete graph.inputs.x2;
      }
      await expectAgreement(graph);
    }
  });

  it('detector replays its network, though it reads the boxes and scores after it', async () => {
    const nodes = [
      node('MatMul', ['x', 'w'], 'mixed'), node('Relu', ['mixed'], 'features'), node('MatMul', ['features', 'w'], 'boxes'),
      node('Sigmoid', ['features'], 'chances'), node('Transpose', ['chances'], 'scores', {perm: [0, 2, 1]}), node('Shape', ['x'], 'shape'),
      node('NonMaxSuppression', ['boxes', 'scores', 'most', 'overlap'], 'picks'), node('Gather', ['picks', 'last'], 'places', {axis: 1}),
      node('Gather', ['boxes', 'places'], 'y', {axis: 1}),
    ];
    const weights = {w: noise([4, 4]), most: int64(3), overlap: scalar(0.3), last: scalar(2, 'int64')};
    const inputs = {x: {type: 'float32', shape: [1, 'count', 4]}};
    const bytes = modelBytes({nodes, weights, inputs, outputs: {y: 'float32', shape: 'int64', scores: 'float32'}});
    const held = () => [tf.memory().numTensors, tf.backend().graph.bytesPinnedByCaptures];
    const before = held();
    const model = await loadOnnxModel(bytes);
    const kernels = [];
    for (const [seed, count] of [30, 30, 30, 30, 30, 20, 30].entries()) {
      const x = noise([1, count, 4], seed + 1);
      const tensors = tensorsOf({x});
      let run;
      kernels.push(await kernelsOf(async () => run = await countReads(() => model.executeAsync(tensors))));
      expect(run.reads).toEqual({blocking: 0, awaited: 2});
      assertSameResults(await contentsIn(model, run.result), await runOnOnnxRuntime(bytes, {x}), 1e-5);
      tf.dispose([tensors, run.result]);
      await tf.backend().checkCompileCompletionAsync();
    }
    expect(kernels.slice(1).flat()).not.toContain('Sigmoid');
    expect(kernels[5]).withContext('at a new count of boxes').toEqual(kernels[4]);
    model.dispose();
    expect(held()).toEqual(before);
  });

  it('selections refuse shapes that do not fit', async () => {
    await expectAsync(firstOutputOf(oneNode('NonMaxSuppression', [noise([1, 3, 4]), noise([1, 3, 1])])))
        .toBeRejectedWithError(/do not suit/);
    await expectAsync(firstOutputOf(oneNode('Compress', [noise([2]), scalar(1, 'bool')]))).toBeRejectedWithError(/must be a list/);
  });
});
