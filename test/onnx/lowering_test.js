/** Element types, folding, layouts and shape arithmetic. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, assertValues, countWork, describeOnGpu} from '../support/backends.js';
import {
  data, execute, int64, modelBytes, node, noise, runHere, runOnOnnxRuntime, scalar, tensorsOf, typeCode,
} from '../support/onnx_models.js';

const INT64_MAX = 2n ** 63n - 1n;

async function valuesOf(graph) {
  return (await runHere(modelBytes(graph), graph.inputs ?? {})).map(({values}) => [...values]);
}

async function kernelsOf(model, inputs) {
  const tensors = tensorsOf(inputs);
  return (await tf.profile(() => model.execute(tensors))).kernels.map(({name}) => name);
}

const NORM = ['scale', 'offset', 'mean', 'variance'];
const CONVNET = {
  inputs: {x: noise([2, 4, 6, 6])},
  weights: {
    w: noise([4, 4, 3, 3], 1), bias: noise([4], 2), scale: noise([4], 3), offset: noise([4], 4), mean: noise([4], 5),
    variance: data('float32', [1, 2, 3, 4]), gain: noise([4, 1, 1], 6), mixer: noise([3, 8, 1, 1], 7),
  },
  nodes: [
    node('Conv', ['x', 'w', 'bias'], 'a', {pads: [1, 1, 1, 1]}), node('BatchNormalization', ['a', ...NORM], 'b', {epsilon: 0.1}),
    node('Relu', ['b'], 'c'), node('Exp', ['gain'], 'folded'), node('Mul', ['c', 'folded'], 'd'),
        node('Concat', ['c', 'd'], 'e', {axis: 1}),
    node('MaxPool', ['e'], 'f', {kernel_shape: [2, 2]}), node('Conv', ['f', 'mixer'], 'y'),
  ],
};

describeOnGpu('an ONNX model', {WEBGPU_CPU_FORWARD: false}, () => {
  it('moves the rows of a tied embedding once, and not in every layer', async () => {
    const layer = (x, y) => [node('MatMul', [x, 'w'], `${y}.dense`), node('Add', [x, `${y}.dense`], y)];
    const graph = {
      inputs: {ids: data('int64', [3, 0, 6, 3, 1, 5], [2, 3])}, weights: {head: noise([40, 70], 1), w: noise([40, 40], 2)},
      nodes: [
        node('Transpose', ['head'], 'table'), node('Gather', ['table', 'ids'], 'a'), ...layer('a', 'b'), ...layer('b', 'c'),
        node('MatMul', ['c', 'head'], 'y'),
      ],
    };
    const model = await loadOnnxModel(modelBytes(graph));
    expect((await kernelsOf(model, graph.inputs)).filter(name => name === 'Transpose').length).toBeLessThanOrEqual(1);
    assertSameResults(await execute(model, graph.inputs), await runOnOnnxRuntime(modelBytes(graph), graph.inputs), 1e-5);
    model.dispose();
  });

  it('folds constants and batch norms at load, and changes layout only at its edges', async () => {
    const model = await loadOnnxModel(modelBytes(CONVNET));
    assertSameResults(await execute(model, CONVNET.inputs), await runOnOnnxRuntime(modelBytes(CONVNET), CONVNET.inputs), 1e-5);
    expect((await kernelsOf(model, CONVNET.inputs)).filter(name => name !== 'Reshape' && name !== 'Identity'))
        .toEqual(['Transpose', 'Conv2D', 'Add', 'Relu', 'Multiply', 'Concat', 'Pool', 'Conv2D', 'Transpose']);
    model.dispose();
  });

  it('does not fold a batch norm into a convolution that is read elsewhere', async () => {
    const bytes = modelBytes({...CONVNET, outputs: {b: 'float32', a: 'float32'}});
    assertSameResults(await runHere(bytes, CONVNET.inputs), await runOnOnnxRuntime(bytes, CONVNET.inputs), 1e-5);
  });

  it('compiles nothing after warmUp, fuses, and replays under capture', async () => {
    const model = await loadOnnxModel(modelBytes(CONVNET));
    const {x} = tensorsOf(CONVNET.inputs);
    await warmUp(() => model.execute({x}));
    const work = await countWork(() => model.execute({x}).y.data());
    expect(work.pipelinesCreated).toBe(0);
    expect(work.dispatches).toBeLessThanOrEqual(6);
    const step = capture(input => model.execute({x: input}));
    step(tf.zerosLike(x));
    assertValues(await step(x).y.data(), await model.execute({x}).y.data(), 1e-5);
    step.dispose();
    model.dispose();
  });

  it('does its shape arithmetic with no kernel, for any size', async () => {
    const nodes = [
      node('Shape', ['x'], 'shape'), node('Gather', ['shape', 'zero'], 'batch'), node('Unsqueeze', ['batch', 'zeros'], 'head'),
      node('Slice', ['shape', 'ones', 'end'], 'rest'), node('ReduceProd', ['rest'], 'area'), node('Cast', ['area'], 'real', {to: 1}),
      node('Sqrt', ['real'], 'root'), node('Cast', ['root'], 'side', {to: 7}), node('Div', ['area', 'side'], 'other'),
      node('Concat', ['head', 'side', 'other'], 'sizes', {axis: 0}), node('Reshape', ['x', 'sizes'], 'y'),
    ];
    const weights = {zero: scalar(0, 'int64'), zeros: int64(0), ones: int64(1), end: int64(INT64_MAX)};
    const model = await loadOnnxModel(modelBytes({nodes, weights, inputs: {x: {type: 'float32', shape: ['n', 'h', 'w']}}}));
    expect((await execute(model, {x: noise([2, 9, 4])}))[0].shape).toEqual([2, 6, 6]);
    expect((await execute(model, {x: noise([1, 2, 8])}))[0].shape).toEqual([1, 4, 4]);
    expect(await kernelsOf(model, {x: noise([1, 2, 8])})).toEqual(['Reshape', 'Identity']);
    model.dispose();
  });

  it('gives outputs of their own, even where they are inputs, weights or each other', async () => {
    const nodes = [node('Identity', ['x'], 'same'), node('Identity', ['x'], '__proto__')];
    const outputs = {same: 'float32', ['__proto__']: 'float32', x: 'float32', w: 'float32'};
    const model = await loadOnnxModel(modelBytes({nodes, inputs: {x: scalar(0)}, weights: {w: scalar(5)}, outputs}));
    const x = tf.scalar(2);
    for (let run = 0; run < 2; run++) {
      expect(Object.values(model.execute({x})).map(tensor => [tensor.dataSync()[0], tensor.dispose()][0])).toEqual([2, 2, 2, 5]);
    }
    model.dispose();
  });

  it('survives the scope in which it was loaded, and a chain deeper than the stack', async () => {
    const depth = 20000;
    const nodes = Array.from({length: depth}, (_, i) => node('Identity', [`v${i}`], `v${i + 1}`));
    tf.engine().startScope();
    const model = await loadOnnxModel(modelBytes(
        {nodes: [node('Add', [`v${depth}`, 'w'], 'y'), ...nodes.reverse()], inputs: {v0: scalar(0)}, weights: {w: scalar(1)}}));
    tf.engine().endScope();
    expect((await execute(model, {v0: scalar(2)}))[0].values[0]).toBe(3);
    model.dispose();
  });

  it('widens float16 and small integers, and narrows doubles, in small and large tensors', async () => {
    const halves = {0x3c00: 1, 0xc100: -2.5, 0x0001: 2 ** -24, 0x7bff: 65504, 0x7c00: Infinity, 0x7e00: NaN};
    const cases = [
      ['float16', Object.keys(halves).map(Number), Object.values(halves)], ['float64', [0.1, -1e300], [Math.fround(0.1), -Infinity]],
      ['int8', [-128, 127]], ['uint8', [0, 255]], ['int16', [-32768, 5]], ['int64', [-(2 ** 31), 2 ** 31 - 1]],
    ];
    for (const [type, stored, wanted = stored] of cases) {
      for (const repeats of [1, 50]) {
        const repeated = values => new Array(repeats).fill(values).flat();
        expect(await valuesOf({nodes: [], weights: {y: data(type, repeated(stored))}, outputs: {y: type}})).toEqual([repeated(wanted)]);
      }
    }
    const unpacked = {...data('float16', [0]), fields: {rawData: new Uint8Array(0), int32Data: [0xc100]}};
    expect(await valuesOf({nodes: [], weights: {y: unpacked}})).toEqual([[-2.5]]);
  });

  it('wraps small integers as their own type does', async () => {
    const nodes = [node('Identity', ['x'], 'a'), node('Add', ['a', 'a'], 'y'), node('Cast', ['x'], 'z', {to: typeCode('int8')})];
    for (const place of ['inputs', 'weights']) {
      const graph = {nodes, [place]: {x: data('uint8', [200, 3])}, outputs: {y: 'uint8', z: 'int8'}};
      expect(await valuesOf(graph)).toEqual([[144, 6], [-56, 3]]);
    }
  });

  it('refuses an int64 that matters and does not fit, and takes one that only means no limit', async () => {
    const run = (op, names, big) =>
      valuesOf({nodes: [node(op, names, 'y')], inputs: {x: int64(-7, 7)}, weights: {big}, outputs: {y: 'int64'}});
    const unfit = /the integer 4294967296 does not fit int32/;
    await expectAsync(run('Add', ['x', 'big'], int64(2 ** 32))).toBeRejectedWithError(unfit);
    await expectAsync(run('Max', ['x', 'big'], int64(2 ** 32))).toBeRejectedWithError(unfit);
    await expectAsync(run('Mul', ['big', 'big'], int64(2 ** 16))).toBeRejectedWithError(unfit);
    await expectAsync(run('Identity', ['big'], int64(...new Array(100).fill(2 ** 32)))).toBeRejectedWithError(unfit);
    expect(await run('Mod', ['big', 'big'], int64(INT64_MAX))).toEqual([[0]]);
    expect(await run('Min', ['x', 'big'], int64(INT64_MAX))).toEqual([[-7, 7]]);
    expect(await run('Clip', ['x', 'big'], scalar(-INT64_MAX, 'int64'))).toEqual([[-7, 7]]);
    expect(await run('Div', ['big', 'big'], int64(2 ** 40))).toEqual([[1]]);
  });

  it('puts no name from the file into a shader', async () => {
    const name = 'secret*/ } fn secret() {';
    const createShaderModule = spyOn(tf.backend().device, 'createShaderModule').and.callThrough();
    const nodes = [node('Acosh', [name], `${name}1`, {}, {name}), node('Atanh', [`${name}1`], `${name}2`)];
    await valuesOf({nodes, inputs: {[name]: noise([3])}, outputs: {[`${name}2`]: 'float32'}});
    expect(createShaderModule).toHaveBeenCalled();
    expect(JSON.stringify(createShaderModule.calls.allArgs())).not.toContain('secret');
  });
});
