/** Empty tensors, the ends of each type's range, and what exporters write that ONNX's own tests do not. */
import * as tf from '@tensorflow/tfjs-core';
import {capture} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, BACKEND, describeOnGpu} from '../support/backends.js';
import {data, execute, int64, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar, typeCode} from '../support/onnx_models.js';

function graphOf(op, tensors, attributes, type = tensors[0].type) {
  const names = tensors.map((tensor, i) => tensor === null ? '' : `x${i}`);
  const inputs = Object.fromEntries(names.map((name, i) => [name, tensors[i]]).filter(([name]) => name !== ''));
  return {nodes: [node(op, names, 'y', attributes)], inputs, outputs: {y: type}};
}

async function resultOf(graph) {
  const [{shape, values}] = await runHere(modelBytes(graph), graph.inputs);
  return {shape, values: [...values]};
}

async function expectSameAsOnnxRuntime(graph) {
  assertSameResults(await runHere(modelBytes(graph), graph.inputs), await runOnOnnxRuntime(modelBytes(graph), graph.inputs), 1e-5);
}

function resizeOfLine(values, scale, attributes, type = 'float32') {
  return graphOf('Resize', [data(type, values, [1, values.length]), null, data('float32', [1, scale])], attributes);
}

const CORNERS = {mode: 'linear', coordinate_transformation_mode: 'align_corners'};

describeOnGpu('ONNX edge cases', {WEBGPU_CPU_FORWARD: false}, () => {
  for (const backend of [BACKEND, 'cpu']) {
    describe(`on ${backend}:`, () => {
      beforeEach(() => tf.setBackend(backend));

      it('the extremes of nothing are the ends of the type', async () => {
        const ends = {float32: [-Infinity, Infinity], int32: [-(2 ** 31), 2 ** 31 - 1], int8: [-128, 127], uint8: [0, 255], bool: [0, 1]};
        for (const [type, [least, most]] of Object.entries(ends)) {
          const inputs = [data(type, [], [2, 0]), int64(1)];
          expect(await resultOf(graphOf('ReduceMax', inputs))).toEqual({shape: [2, 1], values: [least, least]});
          expect(await resultOf(graphOf('ReduceMin', inputs, {keepdims: 0}))).toEqual({shape: [2], values: [most, most]});
        }
      });

      it('Where broadcasts a size of 1 to 0', async () => {
        const graph = graphOf('Where', [data('bool', [], [0, 1]), noise([3]), scalar(1)], {}, 'float32');
        expect(await resultOf(graph)).toEqual({shape: [0, 3], values: []});
      });

      it('activations keep the shape of an empty tensor', async () => {
        for (const op of ['Selu', 'ThresholdedRelu', 'Sign', 'IsInf']) {
          expect((await resultOf(graphOf(op, [noise([2, 0])]))).shape).withContext(op).toEqual([2, 0]);
        }
      });

      it('a half spectrum is padded or cut to the length of its signal', async () => {
        const signalOf = async (parts, length) => (await resultOf(
            graphOf('DFT', [data('float32', parts, [1, parts.length / 2, 2]), scalar(length, 'int64')], {inverse: 1, onesided: 1}))).values;
        assertValues(await signalOf([4, 0, 2, 0], 4), [2, 1, 0, 1], 1e-6);
        assertValues(await signalOf([3, 0, 0, 0, 5, 0, 7, 0], 3), [1, 1, 1], 1e-6);
      });

      it('RoiAlign visits only those samples of a huge box that lie in the image', async () => {
        const inputs = [data('float32', [1, 2, 3, 4], [1, 1, 2, 2]), data('float32', [0, 0, 2 ** 30, 2 ** 30], [1, 4]), int64(0)];
        expect((await resultOf(graphOf('RoiAlign', inputs, {mode: 'max'}))).values).toEqual([4]);
      });

      it('a uint32 shifts through its top bit', async () => {
        const nodes = [
          ...['x', 'places'].map(name => node('Cast', [name], `${name}32`, {to: 12})),
          node('BitShift', ['x32', 'places32'], 'high', {direction: 'LEFT'}),
          node('BitShift', ['high', 'places32'], 'y', {direction: 'RIGHT'}),
        ];
        const inputs = {x: data('int32', [0x1ff, 3, 7, 7]), places: data('int32', [24, 31, 0, 32])};
        expect((await resultOf({nodes, inputs, outputs: {y: null}})).values).toEqual([0xff, 1, 7, 0]);
      });

      it('nothing is sampled, transformed and attended to', async () => {
        const cases = [
          ['RoiAlign', [noise([1, 3, 2, 2]), noise([0, 4]), int64()], [0, 3, 1, 1]],
          ['GridSample', [noise([1, 3, 2, 2]), noise([1, 0, 5, 2])], [1, 3, 0, 5]],
          ['DFT', [noise([0, 4, 1])], [0, 4, 2]],
          ['STFT', [noise([0, 8, 1]), int64(2), noise([4])], [0, 3, 3, 2]],
          ['Attention', [noise([1, 2, 0, 4]), noise([1, 2, 3, 4]), noise([1, 2, 3, 5])], [1, 2, 0, 5]],
          ['RandomNormalLike', [noise([2, 0])], [2, 0]],
          ['BitwiseOr', [int64(), int64(1)], [0]],
        ];
        for (const [op, inputs, shape] of cases) expect(await resultOf(graphOf(op, inputs))).withContext(op).toEqual({shape, values: []});
      });

      it('Sign keeps NaN', async () => {
        expect((await resultOf(graphOf('Sign', [data('float32', [NaN, -3, 0, Infinity])]))).values).toEqual([NaN, -1, 0, 1]);
      });

      it('integers past 2^24 stay exact', async () => {
        expect((await resultOf(graphOf('Abs', [int64(-16777217)]))).values).toEqual([16777217]);
        expect((await resultOf(graphOf('ReduceL1', [int64(-16777217, 2)]))).values).toEqual([16777219]);
        expect((await resultOf(graphOf('ReduceSumSquare', [int64(30001, 20001)]))).values).toEqual([1300100002]);
      });

      it('a cubic Resize of bytes does not leave their range', async () => {
        const {values} = await resultOf(resizeOfLine([0, 0, 255, 255], 2, {mode: 'cubic'}, 'uint8'));
        expect(values).toEqual([0, 0, 0, 57, 197, 255, 255, 255]);
      });

      it('align_corners reaches the last corner where a scale gives no whole size', async () => {
        assertValues((await resultOf(resizeOfLine([0, 3, 6], 1.5, CORNERS))).values, [0, 2, 4, 6], 1e-6);
        const halving = resizeOfLine([0, 1, 2, 3, 4, 5, 6], 0.5, CORNERS);
        assertValues((await resultOf(halving)).values, [0, 3, 6], 1e-6);
        assertValues((await resultOf({...halving, opset: 18, producerName: 'pytorch'})).values, [0, 3, 6], 1e-6);
        assertValues((await resultOf({...halving, opset: 18})).values, [0, 2.4, 4.8], 1e-6);
      });

      it('tf_crop_and_resize spans its region where a scale gives no whole size', async () => {
        const inputs = [noise([1, 1, 5, 7]), data('float32', [0, 0, 0.1, 0.2, 1, 1, 0.9, 0.7]), data('float32', [1, 1, 1.5, 0.5])];
        await expectSameAsOnnxRuntime(graphOf('Resize', inputs, {mode: 'linear', coordinate_transformation_mode: 'tf_crop_and_resize'}));
      });
    });
  }

  it('captures a model whose shape arithmetic gathers tuples, sums, scatters and clamps', async () => {
    const nodes = [
      node('Shape', ['x'], 'shape'), node('GatherND', ['shape', 'swap'], 'swapped'),
      node('CumSum', ['swapped', 'zero'], 'sums'), node('ScatterND', ['sums', 'first', 'one'], 'assigned'),
      node('Relu', ['assigned'], 'sizes'), node('Reshape', ['x', 'sizes'], 'y'),
    ];
    const weights = {swap: data('int64', [1, 0], [2, 1]), zero: scalar(0, 'int64'), first: data('int64', [0], [1, 1]), one: int64(1)};
    const model = await loadOnnxModel(modelBytes({nodes, weights, inputs: {x: {type: 'float32', shape: ['a', 'b']}}}));
    const step = capture(x => model.execute({x}).y);
    step(tf.zeros([2, 2]));
    expect(await step(tf.tensor([[1, 2], [3, 4]])).array()).toEqual([[1, 2, 3, 4]]);
    step.dispose();
    model.dispose();
  });

  it('CastLike takes the type of its second input, and its width', async () => {
    const inputs = [data('float32', [1.5, 200]), data('int8', [])];
    expect((await resultOf(graphOf('CastLike', inputs, {}, 'int8'))).values).toEqual([1, -56]);
  });

  it('takes opset 26, whose Cast has a round_mode', async () => {
    const graph = graphOf('Cast', [scalar(2.5)], {to: typeCode('int32'), round_mode: 'up'}, 'int32');
    expect((await resultOf({...graph, opset: 26})).values).toEqual([2]);
  });

  it('works out the dtype of an output that is declared only by name', async () => {
    await tf.setBackend('cpu');
    const nodes = [
      node('Less', ['x', 'x'], 'less'), node('IsNaN', ['x'], 'nan'), node('IsInf', ['x'], 'inf'), node('Shape', ['x'], 'shape'),
      node('Size', ['x'], 'size'), node('ArgMax', ['x'], 'best'), node('Constant', [], 'one', {value_ints: [1]}),
      node('TopK', ['x', 'one'], ['top', 'place']), node('Dropout', ['x'], ['kept', 'mask']), node('ConstantOfShape', ['one'], 'zeros'),
      node('MaxPool', ['x'], ['pooled', 'winner'], {kernel_shape: [2]}), node('Split', ['less'], ['left', 'right'], {axis: 2}),
      node('Where', ['less', 'size', 'size'], 'chosen'), node('Not', ['less'], 'not'),
    ];
    const inputs = {x: noise([1, 1, 2])};
    const outputs = Object.fromEntries(nodes.flatMap(({output}) => output).map(name => [name, null]));
    const model = await loadOnnxModel(modelBytes({nodes, inputs, outputs}));
    expect(model.outputs[0]).toEqual({name: 'less', shape: null, dtype: 'bool'});
    expect(model.outputs.map(({dtype}) => dtype)).toEqual((await execute(model, inputs)).map(({dtype}) => dtype));
    model.dispose();
    await expectAsync(loadOnnxModel(modelBytes({nodes, inputs: {x: {type: null}}, outputs}))).toBeRejectedWithError(/'x' has no type/);
  });
});
