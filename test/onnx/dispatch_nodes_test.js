/** The ONNX nodes that `listDispatches` gives for each dispatch. */
import {fromBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {ModelProtoSchema} from 'onnx-buf';
import {capture, listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {Batch, decoderBytes} from '../support/onnx_decoders.js';
import {data, modelBytes, node, noise, scalar, tensorsOf} from '../support/onnx_models.js';
import {loopNode} from '../support/onnx_subgraphs.js';

const namesIn = dispatches => dispatches.map(({nodes}) => nodes.map(({name}) => name).join(' '));

/** A model runs as ops while they are watched. */
async function listEagerly(work) {
  const {listObservers} = tf.backend().graph;
  listObservers.add(() => undefined);
  try {
    return await listDispatches(work);
  } finally {
    listObservers.clear();
  }
}

/** Eager, replayed, and inside a captured function. */
async function expectNames(graph, wanted) {
  const model = await loadOnnxModel(modelBytes(graph));
  const inputs = tensorsOf(graph.inputs);
  const call = () => model.execute(inputs);
  expect([namesIn(await listEagerly(call)), whyEager(model)]).toEqual([wanted, jasmine.stringMatching(/being tuned/)]);
  expect([namesIn(await listDispatches(call)), whyEager(model)]).toEqual([wanted, null]);
  const step = capture(each => model.execute(each));
  tf.dispose(step(inputs));
  expect(namesIn(await listDispatches(() => step(inputs)))).withContext('captured').toEqual(wanted);
  step.dispose();
  model.dispose();
}

const layer = (input, name) => [
  node('MatMul', [input, 'w'], `${name}Product`), node('Relu', [`${name}Product`], `${name}Relu`),
  node('LogSoftmax', [`${name}Relu`], name),
];
const layers = (first, second) => ({
  inputs: {x: noise([96, 96])}, weights: {w: noise([96, 96], 1)}, nodes: [...layer('x', first), ...layer(first, second)],
  outputs: {[second]: 'float32'},
});

describeOnGpu('the nodes of a dispatch', {}, () => {
  it('have a name and an operator, and a dispatch of TF.js ops has none', async () => {
    const nodes = [node('Neg', ['x'], 'negated', {}, {name: '/block/Neg'}), node('Exp', ['negated'], 'y')];
    const graph = {inputs: {x: noise([64])}, nodes};
    const model = await loadOnnxModel(modelBytes(graph));
    const dispatches = await listDispatches(() => tf.softmax(model.execute(tensorsOf(graph.inputs)).y));
    expect(dispatches.map(each => each.nodes)).toEqual([[{name: '/block/Neg', opType: 'Neg'}, {name: 'y', opType: 'Exp'}], []]);
    model.dispose();
  });

  it('are their own, though equal layers and models share plans', async () => {
    await expectNames(layers('a', 'b'), ['aProduct aRelu', 'a', 'bProduct bRelu', 'b']);
    await expectNames(layers('c', 'd'), ['cProduct cRelu', 'c', 'dProduct dRelu', 'd']);
  });

  it('include those that the loader has merged, and those that the compiler has replaced by attention', async () => {
    const channels = data('float32', [1, 2, 3, 4]);
    await expectNames({
      inputs: {x: noise([1, 4, 1, 1])}, weights: {w: noise([4, 4, 1, 1], 1), p: channels},
      nodes: [node('Conv', ['x', 'w'], 'conv'), node('BatchNormalization', ['conv', 'p', 'p', 'p', 'p'], 'y')],
    }, ['conv y']);
    await expectNames({
      inputs: {x: noise([2, 37, 24])},
      weights: {...Object.fromEntries(['wq', 'wk', 'wv', 'wo'].map((name, i) => [name, noise([24, 24], i)])), root: scalar(5)},
      nodes: [
        ...['q', 'k', 'v'].map(name => node('MatMul', ['x', `w${name}`], name)), node('Transpose', ['k'], 'turned', {perm: [0, 2, 1]}),
        node('MatMul', ['q', 'turned'], 'scores'), node('Div', ['scores', 'root'], 'logits'), node('Softmax', ['logits'], 'weights'),
        node('MatMul', ['weights', 'v'], 'mixed'), node('MatMul', ['mixed', 'wo'], 'y'),
      ],
    }, ['q k v', 'scores logits weights mixed', 'y']);
  });

  it('are in each dispatch of a node that takes several', async () => {
    await expectNames({
      inputs: {x: noise([1, 2 ** 18])}, nodes: [node('ReduceSum', ['x'], 'sum'), node('Neg', ['sum'], 'y')],
    }, ['sum', 'sum y']);
  });

  it('include a transpose that only an output needs, and a loop for the stacking of its results', async () => {
    await expectNames({inputs: {x: noise([8, 40])}, nodes: [node('Transpose', ['x'], 'y')]}, ['y']);
    const body = {
      inputs: {trip: scalar(0, 'int64'), goesOn: scalar(1, 'bool'), state: {type: 'float32'}},
      nodes: [node('Softmax', ['state'], 'next'), node('Identity', ['next'], 'row')],
      outputs: {goesOn: 'bool', next: 'float32', row: 'float32'},
    };
    await expectNames({
      inputs: {x: noise([64])}, weights: {trips: scalar(2, 'int64')}, nodes: [loopNode(['trips', '', 'x'], ['last', 'y'], body)],
    }, ['next', 'last']);
  });

  it('cover every product and attention of a decoder, in its prompt and in a token', async () => {
    const bytes = decoderBytes({layers: 2, heads: 2, kvHeads: 1, headSize: 8});
    const model = await loadOnnxModel(bytes);
    const wanted = fromBinary(ModelProtoSchema, bytes).graph.node.filter(({opType}) => /MatMul|Attention|Normalization/.test(opType));
    let batch = Batch.empty(model);
    for (const tokens of [5, 1, 1, 1]) {
      const dispatches = await listDispatches(async () => void (batch = batch.extended(tokens)));
      const listed = new Set(dispatches.flatMap(({nodes}) => nodes.map(({name}) => name)));
      expect([wanted.length > 16, wanted.map(({output}) => output[0]).filter(name => !listed.has(name))]).toEqual([true, []]);
      expect(namesIn(dispatches)).not.toContain('');
    }
    model.dispose();
  });
});
