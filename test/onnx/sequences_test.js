/** Sequences and optionals inside a model. */
import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {BinaryReader} from '@bufbuild/protobuf/wire';
import * as tf from '@tensorflow/tfjs-core';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema, TensorProtoSchema} from 'onnx-buf';
import {ONNX_NODE_TESTS} from '../../scripts/onnx_tests.js';
import {elementType} from '../../src/onnx/file/element_types';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {firstOutputOf, int64, node, noise, runHere, scalar} from '../support/onnx_models.js';
import {expectAgreement, loopNode} from '../support/onnx_subgraphs.js';

const count = value => scalar(value, 'int64');

function collecting(...nodes) {
  const body = {inputs: {trip: count(0), goes: scalar(1, 'bool'), list: {type: null}}, nodes, outputs: {goes: 'bool', longer: null}};
  return [node('SequenceEmpty', [], 'none'), loopNode(['n', '', 'none'], 'all', body)];
}

describeOnGpu('ONNX sequences', {WEBGPU_CPU_FORWARD: false}, () => {
  it('split, change and join as onnxruntime\'s do', async () => {
    const splits = [[null, 0, 1], [null, -1, 0], [count(2), 1, 1], [count(9), 0, 1], [int64(1, 0, 4), 1, 1], [count(1), -2, 0]];
    for (const [i, [split, axis, keepdims]] of splits.entries()) {
      const isEven = split === null;
      const nodes = [
        node('Transpose', ['x'], 'moved'), node('SplitToSequence', isEven ? ['moved'] : ['moved', 'split'], 'parts', {axis, keepdims}),
        node('SequenceAt', ['parts', 'at'], 'part'), node('Neg', ['part'], 'negated'), node('SequenceInsert', ['parts', 'negated'], 'more'),
        node('SequenceInsert', ['more', 'part', 'at'], 'most'), node('SequenceErase', i % 2 ? ['most'] : ['most', 'at'], 'fewer'),
        node('ConcatFromSequence', ['fewer'], 'y', {axis, new_axis: Number(isEven || keepdims === 0)}),
        node('SequenceLength', ['most'], 'length'),
      ];
      const inputs = {x: noise([4, 5, 3], i), at: count(-(i % 2)), ...!isEven && {split}};
      await expectAgreement({nodes, inputs, outputs: {y: 'float32', length: 'int64'}});
    }
  });

  it('that grow from one sequence do not see each other\'s tensors', async () => {
    const nodes = [
      node('Neg', ['x'], 'a'), node('Abs', ['x'], 'b'), node('SequenceConstruct', ['x'], 'start'),
      node('SequenceInsert', ['start', 'a'], 'first'), node('SequenceInsert', ['start', 'b'], 'second'),
      ...['first', 'second', 'start'].map(name => node('ConcatFromSequence', [name], `${name}Joined`, {axis: 0})),
    ];
    const outputs = {firstJoined: 'float32', secondJoined: 'float32', startJoined: 'float32'};
    await expectAgreement({nodes, inputs: {x: noise([3])}, outputs});
  });

  it('collect the results of a long loop', async () => {
    const nodes = [
      ...collecting(node('Cast', ['trip'], 'real', {to: 1}), node('SequenceInsert', ['list', 'real'], 'longer')),
      node('ConcatFromSequence', ['all'], 'y', {axis: 0, new_axis: 1}),
    ];
    expect((await firstOutputOf({nodes, inputs: {n: count(300)}})).values).toEqual([...new Array(300).keys()]);
    nodes[2] = node('SequenceLength', ['all'], 'y');
    expect((await firstOutputOf({nodes, inputs: {n: count(50000)}})).values).toEqual([50000]);
  });

  it('are refused where they are misused', async () => {
    const [list, none] = [node('SequenceConstruct', ['x', 'x'], 'list'), node('SequenceEmpty', [], 'none')];
    for (const [cause, ...nodes] of [
      [/position 2 is out of range for a sequence of 2/, list, node('SequenceAt', ['list', 'n'], 'y')],
      [/'list' cannot be of type sequence of float/, list, node('Neg', ['list'], 'y')],
      [/'n' cannot be of type int64/, list, node('SequenceInsert', ['list', 'n'], 'a'), node('SequenceLength', ['a'], 'y')],
      [/'x' cannot be of type float/, node('SequenceLength', ['x'], 'y')],
      [/sequence is empty/, none, node('ConcatFromSequence', ['none'], 'y', {axis: 0})],
      [/position -1 is out of range/, none, node('SequenceErase', ['none'], 'a'), node('SequenceLength', ['a'], 'y')],
      [/must be tensors, not sequence of float/, node('SequenceEmpty', [], 'y')],
      [/'a' cannot be of type optional float/, node('Optional', ['x'], 'a'), node('Neg', ['a'], 'y')],
    ]) {
      await expectAsync(firstOutputOf({nodes, inputs: {x: noise([2]), n: count(2)}})).toBeRejectedWithError(cause);
    }
  });
});

/** The parts of a message that have this field number. onnx-buf has no schema for the data of sequences and optionals. */
function fieldsIn(bytes, wanted) {
  const [reader, found] = [new BinaryReader(bytes), []];
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    if (number === wanted) found.push(reader.bytes());
    else reader.skip(wireType);
  }
  return found;
}

const [TENSOR_FIELD, SEQUENCE_FIELD] = [3, 5];
const DECODERS = {
  tensorType: bytes => fromBinary(TensorProtoSchema, bytes),
  sequenceType: bytes => ({tensorValues: fieldsIn(bytes, TENSOR_FIELD).map(DECODERS.tensorType)}),
  optionalType: bytes =>
    ({content: fieldsIn(bytes, TENSOR_FIELD).map(DECODERS.tensorType)[0] ?? fieldsIn(bytes, SEQUENCE_FIELD).map(DECODERS.sequenceType)[0]}),
};

/**
 * A model takes and gives only tensors. So the case's inputs become nodes that build them from weights, and its outputs
 * nodes that take them apart. Returns the model and the tensors that it must give.
 */
function withTensorsAtEdges(folder, model) {
  const {graph} = model;
  const added = {node: [...graph.node], initializer: [...graph.initializer], output: []};
  const wanted = [];
  const read = (kind, {type}, i) => DECODERS[type.value.case](readFileSync(join(folder, 'test_data_set_0', `${kind}_${i}.pb`)));
  const build = (name, {value: kind}, value) => {
    if (kind.case === 'tensorType') {
      added.initializer.push(Object.assign(value, {name}));
    } else if (kind.case === 'sequenceType') {
      const names = value.tensorValues.map((tensor, i) => build(`${name}/${i}`, kind.value.elemType, tensor));
      added.node.push(node(names.length > 0 ? 'SequenceConstruct' : 'SequenceEmpty', names, name));
    } else {
      const content = value.content ? [build(`${name}/content`, kind.value.elemType, value.content)] : [];
      added.node.push(node('Optional', content, name, {}, {attribute: [{name: 'type', type: Kind.TYPE_PROTO, tp: kind.value.elemType}]}));
    }
    return name;
  };
  const derived = (opType, input, name) => (added.node.push(node(opType, input, name)), name);
  const give = (name, tensor) => (added.output.push({name}), wanted.push(tensor));
  const takeApart = (name, {value: kind}, value) => {
    if (kind.case === 'tensorType') {
      const {raw, dtype} = elementType(value.dataType);
      give(name, {shape: value.dims.map(Number), dtype, values: Array.from(new raw(new Uint8Array(value.rawData).buffer), Number)});
    } else if (kind.case === 'sequenceType') {
      give(derived('SequenceLength', [name], `${name}/length`), {shape: [], dtype: 'int32', values: [value.tensorValues.length]});
      value.tensorValues.forEach((tensor, i) => {
        added.node.push(node('Constant', [], `${name}/at${i}`, {value: count(i)}));
        takeApart(derived('SequenceAt', [name, `${name}/at${i}`], `${name}/${i}`), kind.value.elemType, tensor);
      });
    } else {
      give(derived('OptionalHasElement', [name], `${name}/has`), {shape: [], dtype: 'bool', values: [value.content ? 1 : 0]});
      if (value.content) takeApart(derived('OptionalGetElement', [name], `${name}/content`), kind.value.elemType, value.content);
    }
  };
  graph.input.filter(({name}) => !graph.initializer.some(weight => weight.name === name))
      .forEach((info, i) => build(info.name, info.type, read('input', info, i)));
  graph.output.forEach((info, i) => takeApart(info.name, info.type, read('output', info, i)));
  return {bytes: toBinary(ModelProtoSchema, create(ModelProtoSchema, {opsetImport: model.opsetImport, graph: added})), wanted};
}

describeOnGpu('ONNX\'s node tests that take or give sequences and optionals', {}, () => {
  const old = process.env.ONNX_TEST_DATA ?? '/usr/share/libonnx-testdata/data';
  const cases = [ONNX_NODE_TESTS, join(old, 'node'), join(old, 'simple')].filter(existsSync)
      .flatMap(suite => readdirSync(suite).filter(name => /seq|opt/.test(name)).map(name => join(suite, name)))
      .map(folder => [folder, fromBinary(ModelProtoSchema, readFileSync(join(folder, 'model.onnx')))])
      .filter(([folder, {graph}]) =>
        folder.includes('sequence_model') || [...graph.input, ...graph.output].some(({type}) => type.value.case !== 'tensorType'));

  it(`are installed, and number ${cases.length}`, () => {
    expect(cases.length).toBeGreaterThanOrEqual(30);
  });

  for (const [folder, model] of cases) {
    it(folder, async () => {
      const {bytes, wanted} = withTensorsAtEdges(folder, model);
      for (const backend of ['cpu', BACKEND]) {
        await tf.setBackend(backend);
        assertSameResults(await runHere(bytes, {}), wanted, 1e-6);
      }
    });
  }
});
