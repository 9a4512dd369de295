import * as tf from '@tensorflow/tfjs-core';
import * as converter from '@tensorflow/tfjs-converter';
import {accelerate, warmUp, whyEager} from 'tfjs-backend-webgpu-custom';
import {describeOnGpu} from '../support/backends.js';
import {graphArtifacts, graphModel} from '../support/graph_models.js';
import {random} from '../support/inputs.js';
import {contentsOf, expectSameContents, kernelsOf, settle} from '../support/replays.js';

const int = value => [[], [value], 'int32'];
const WEIGHTS = {zero: int(0), one: int(1), half: [[], [0.5]], rest: [[1], [-1], 'int32']};
const text = string => ({s: btoa(string)});
const enter = (name, isConstant = false) => ['Enter', [name], {frame_name: text('loop'), is_constant: {b: isConstant}}];

/** Sinh, Atan and Asinh mark the parts that must replay. Each graph takes x of 8 by 4, and a count. */
function graphOf(nodes) {
  // A weight that nothing reads would be an output.
  const used = Object.entries(WEIGHTS).filter(([name]) => Object.values(nodes).some(([, inputs]) => inputs.includes(name)));
  return {inputs: {x: 'float32', count: 'int32'}, weights: Object.fromEntries(used), nodes: {head: ['Sinh', ['x']], ...nodes}};
}

const SUPPRESSION = graphOf({
  scores: ['Sum', ['head', 'one']],
  kept: ['NonMaxSuppressionV5', ['head', 'scores', 'count', 'half', 'half', 'half']],
  boxes: ['GatherV2', ['head', 'kept', 'zero']], flat: ['Reshape', ['boxes', 'rest']], out: ['Atan', ['flat']], best: ['Asinh', ['kept:1']],
});

const LOOP = {
  i0: enter('zero'), sum0: enter('head'), limit: enter('count', true), step: enter('scaled', true), scaled: ['Atan', ['x']],
  i: ['Merge', ['i0', 'i1']], sum: ['Merge', ['sum0', 'sum1']], less: ['Less', ['i', 'limit']], goesOn: ['LoopCond', ['less']],
  iIn: ['Switch', ['i', 'goesOn']], sumIn: ['Switch', ['sum', 'goesOn']], next: ['AddV2', ['iIn:1', 'one']],
  added: ['AddV2', ['sumIn:1', 'step']], i1: ['NextIteration', ['next']], sum1: ['NextIteration', ['added']], total: ['Exit', ['sumIn']],
};
const FLOAT_LIST = {element_dtype: {type: 'DT_FLOAT'}};

const GRAPHS = {
  'a suppression': SUPPRESSION,
  'a loop': graphOf({...LOOP, tail: ['Asinh', ['total']], out: ['Mul', ['tail', 'head']]}),
  'a branch': graphOf({
    isMany: ['Greater', ['count', 'one']], branch: ['Switch', ['head', 'isMany']], no: ['Neg', ['branch']], yes: ['Square', ['branch:1']],
    either: ['Merge', ['no', 'yes']], out: ['Atan', ['either']],
  }),
  'a tensor list': graphOf({
    list: ['TensorListFromTensor', ['head', 'rest'], FLOAT_LIST], same: ['Identity', ['list']],
    row: ['TensorListGetItem', ['same', 'count', 'rest'], FLOAT_LIST], product: ['Mul', ['row', 'head']], out: ['Atan', ['product']],
  }),
  'a Where, with shapes and small values that cross it': graphOf({
    shape: ['Shape', ['x']], twice: ['AddV2', ['count', 'count']], halves: ['Split', ['one', 'head'], {num_split: {i: 2}}],
    isLess: ['Less', ['halves', 'halves:1']], places: ['Where', ['isLess']], total: ['Sum', ['places', 'zero']],
    offset: ['Sum', ['total', 'zero']], moved: ['AddV2', ['offset', 'twice']], scaled: ['Mul', ['head', 'moved']],
    done: ['NoOp', ['^places']], shaped: ['Reshape', ['scaled', 'shape', '^done']], out: ['Atan', ['shaped']],
    steps: ['Range', ['zero', 'twice', 'one'], {Tidx: {type: 'DT_INT32'}}],
  }),
};

const inputsAt = i => ({x: random([8, 4], i), count: tf.scalar(i % 4, 'int32')});
const held = () => [tf.memory().numTensors, tf.backend().numDataIds(), tf.backend().graph.bytesPinnedByCaptures];

async function call(model, inputs, outputs) {
  const {numTensors} = tf.memory();
  let result;
  const kernels = await kernelsOf(async () => result = await (outputs ? model.executeAsync(inputs, outputs) : model.predictAsync(inputs)));
  const contents = await contentsOf(result);
  tf.dispose(result);
  return {kernels, contents, leaked: tf.memory().numTensors - numTensors};
}

describeOnGpu('accelerate, of a GraphModel with', {WEBGPU_CPU_FORWARD: true}, () => {
  for (const [name, description] of Object.entries(GRAPHS)) {
    it(`${name} replays the parts around it, and holds nothing once it is disposed`, async () => {
      const [plain, all] = [graphModel(description), [1, 2, 3, 4].map(inputsAt)];
      const before = held();
      const model = accelerate(graphModel(description));
      for (const inputs of all) await warmUp(() => model.predictAsync(inputs));
      for (const inputs of all) {
        const [wanted, got] = [await call(plain, inputs), await call(model, inputs)];
        expectSameContents(got.contents, wanted.contents);
        expect(wanted.kernels).toEqual(jasmine.arrayContaining(['Sinh', 'Atan']));
        // An empty result is on the host, and is not worth a replay.
        const marks = [got.contents].flat().some(({values}) => values.length === 0) ? /Sinh/ : /Sinh|Atan|Asinh/;
        expect([got.kernels.filter(kernel => marks.test(kernel)), got.leaked]).toEqual([[], 0]);
      }
      model.dispose();
      expect(held()).toEqual(before);
    });
  }

  it('a loop takes calls that overlap, other inputs and outputs, and new weights', async () => {
    const [plain, model] = [graphModel(GRAPHS['a loop']), accelerate(graphModel(GRAPHS['a loop']))];
    expect(await settle(model, () => model.executeAsync(inputsAt(1)))).toBeNull();
    const overlapping = each => Promise.all([3, 1, 2].map(i => each.executeAsync(inputsAt(i)).then(contentsOf)));
    expectSameContents(await overlapping(model), await overlapping(plain));
    for (const each of [plain, model]) each.weights.one[0] = tf.keep(tf.scalar(2, 'int32'));
    for (const each of [plain, model]) each.executor.weightMap = each.weights;
    for (const [inputs, outputs] of [[inputsAt(3)], [{...inputsAt(3), head: random([8, 4])}, ['total', 'tail', 'scaled']]]) {
      for (let i = 0; i < 3; i++) {
        expectSameContents((await call(model, inputs, outputs)).contents, (await call(plain, inputs, outputs)).contents);
      }
    }
    for (const each of [plain, model]) each.dispose();
  });

  it('a suppression uses its input before the call returns, and throws what the plain model throws', async () => {
    const [plain, model] = [graphModel(SUPPRESSION), accelerate(graphModel(SUPPRESSION))];
    expect(await settle(model, () => model.executeAsync(inputsAt(3)))).toBeNull();
    const inputs = inputsAt(3);
    const running = model.executeAsync(inputs);
    inputs.x.dispose();
    expectSameContents(await contentsOf(await running), await contentsOf(await plain.executeAsync(inputsAt(3))));
    const {x, count} = inputsAt(1);
    for (const args of [[{x}], [{x, count}, 'none'], [{x, count, other: x}], [{x: count, count}], [{x: random([8]), count}], [inputs]]) {
      await expectAsync(model.executeAsync(...args)).toBeRejectedWithError(await plain.executeAsync(...args).catch(({message}) => message));
    }
    tf.env().set('KEEP_INTERMEDIATE_TENSORS', true);
    await model.executeAsync({x, count});
    expect(Object.keys(model.getIntermediateTensors())).toContain('scores');
    tf.env().set('KEEP_INTERMEDIATE_TENSORS', false);
    model.disposeIntermediateTensors();
  });

  it('a function that passes its argument on, and a custom op, runs those each time', async () => {
    let gain = 1;
    converter.registerOp('Gain', async ({inputs: [x]}) => x.mul(gain));
    const arg = {name: 'a', type: 'DT_FLOAT'};
    const branches = {then_branch: {func: {name: 'same'}}, else_branch: {func: {name: 'same'}}};
    const artifacts = graphArtifacts(graphOf({
      passed: ['If', ['count', 'head'], branches], gained: ['Gain', ['passed']], sum: ['AddV2', ['gained', 'head']], out: ['Atan', ['sum']],
    }));
    artifacts.modelTopology.library = {function: [{signature: {name: 'same', inputArg: [arg], outputArg: [arg]}, ret: {a: 'a'}}]};
    const [plain, model] = [converter.loadGraphModelSync(artifacts), accelerate(converter.loadGraphModelSync(artifacts))];
    await warmUp(() => model.executeAsync(inputsAt(1)));
    for (gain = 2; gain < 4; gain++) {
      const got = await call(model, inputsAt(gain));
      expectSameContents(got.contents, (await call(plain, inputsAt(gain))).contents);
      expect([got.kernels, got.leaked, whyEager(model)]).toEqual([['Multiply'], 0, null]);
    }
    converter.deregisterOp('Gain');
  });
});
