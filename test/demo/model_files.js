/** Tiny models of each format, as files to hand to the page. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType, ModelProtoSchema, TensorProto_DataLocation, TensorProto_DataType} from 'onnx-buf';

export const file = (name, contents) => ({name, mimeType: 'application/octet-stream', buffer: Buffer.from(contents)});

/** Six floats: a 3x2 matrix. */
export const weights = (name, first = 1) => file(name, Float32Array.of(first, 2, 3, 4, 5, 6).buffer);

const manifest = name => [{paths: ['weights.bin'], weights: [{name, shape: [3, 2], dtype: 'float32'}]}];

/** `op` of an input of [?, 3] and the weights. */
export function graphJson(op = 'MatMul') {
  const dtype = {type: 'DT_FLOAT'};
  return JSON.stringify({weightsManifest: manifest('w'), modelTopology: {versions: {}, node: [
    {name: 'x', op: 'Placeholder', attr: {dtype, shape: {shape: {dim: [{size: '-1'}, {size: '3'}]}}}},
    {name: 'w', op: 'Const', attr: {dtype}},
    {name: 'y', op, input: ['x', 'w']},
  ]}});
}

/** It adds noise of its own, so no two runs agree, and `capture` refuses it. */
export function noisyGraphJson() {
  const json = JSON.parse(graphJson());
  json.modelTopology.node.push(
      {name: 'shape', op: 'Shape', input: ['y']},
      {name: 'noise', op: 'RandomUniform', input: ['shape'], attr: {dtype: {type: 'DT_FLOAT'}}},
      {name: 'z', op: 'Mul', input: ['y', 'noise']});
  return JSON.stringify(json);
}

/** The size of its output depends on the values, so it needs `executeAsync`. */
export function dynamicGraphJson() {
  const json = JSON.parse(graphJson());
  json.modelTopology.node.push({name: 'z', op: 'Where', input: ['y']});
  return JSON.stringify(json);
}

export function layersJson() {
  const dense = {class_name: 'Dense', config: {name: 'dense', units: 2, use_bias: false, batch_input_shape: [null, 3]}};
  return JSON.stringify({weightsManifest: manifest('dense/kernel'), modelTopology: {class_name: 'Sequential', config: {layers: [dense]}}});
}

/** `opType` of an input of [?, 3] and the weights, which are in weights.data. */
export function onnxBytes(inputName = 'x', opType = 'MatMul') {
  const {FLOAT} = TensorProto_DataType;
  const dim = [{value: {case: 'dimParam', value: 'batch'}}, {value: {case: 'dimValue', value: 3n}}];
  const info = (name, shape) => ({name, type: {value: {case: 'tensorType', value: {elemType: FLOAT, shape}}}});
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 21n}], graph: {
    node: [{opType, input: [inputName, 'w'], output: ['y']}],
    initializer: [{name: 'w', dataType: FLOAT, dims: [3n, 2n], dataLocation: TensorProto_DataLocation.EXTERNAL,
      externalData: [{key: 'location', value: 'weights.data'}]}],
    input: [info(inputName, {dim})],
    output: [info('y')],
  }}));
}

/** `json` after `change` has had its parsed form. */
export function changed(json, change) {
  const parsed = JSON.parse(json);
  change(parsed);
  return JSON.stringify(parsed);
}

/** The ONNX model after `change` has had its graph. */
export function changedOnnx(change) {
  const model = fromBinary(ModelProtoSchema, onnxBytes());
  change(model.graph);
  // With no type's name, `create` also fills in the plain objects that were added.
  const graph = {...model.graph, $typeName: undefined};
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {...model, $typeName: undefined, graph}));
}

/** The sum of float inputs, from the sizes of each by its name. */
export function sumOnnxBytes(sizesByName, elemType = TensorProto_DataType.FLOAT) {
  const dimOf = size => ({value: typeof size === 'string' ? {case: 'dimParam', value: size} : {case: 'dimValue', value: BigInt(size)}});
  const info = (name, shape) => ({name, type: {value: {case: 'tensorType', value: {elemType, shape}}}});
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 21n}], graph: {
    node: [{opType: 'Sum', input: Object.keys(sizesByName), output: ['y']}],
    input: Object.entries(sizesByName).map(([name, sizes]) => info(name, {dim: sizes.map(dimOf)})),
    output: [info('y')],
  }}));
}

/** The layers model again, with a layer that names its input. */
export function functionalJson() {
  return changed(layersJson(), json => json.modelTopology = {class_name: 'Model', config: {
    name: 'net', input_layers: [['x', 0, 0]], output_layers: [['dense', 0, 0]], layers: [
      {name: 'x', class_name: 'InputLayer', config: {name: 'x', batch_input_shape: [null, 3]}, inbound_nodes: []},
      {name: 'dense', class_name: 'Dense', config: {name: 'dense', units: 2, use_bias: false}, inbound_nodes: [[['x', 0, 0, {}]]]},
    ],
  }});
}

/** The files of an embedding of 3 tokens under a stateful RNN, whose state grows with each frame. */
export function statefulFiles() {
  const layers = [
    {class_name: 'Embedding', config: {name: 'words', input_dim: 3, output_dim: 2, batch_input_shape: [1, 2], dtype: 'float32'}},
    {class_name: 'SimpleRNN', config: {name: 'rnn', units: 1, activation: 'linear', use_bias: false, stateful: true}},
  ];
  const specs = [['words/embeddings', [3, 2]], ['rnn/kernel', [2, 1]], ['rnn/recurrent_kernel', [1, 1]]];
  const weightsManifest = [{paths: ['weights.bin'], weights: specs.map(([name, shape]) => ({name, shape, dtype: 'float32'}))}];
  return [
    file('model.json', JSON.stringify({weightsManifest, modelTopology: {class_name: 'Sequential', config: {layers}}})),
    file('weights.bin', Float32Array.of(1, 2, 3, 4, 5, 6, 0.5, 0.25, 0.9).buffer),
  ];
}

/** It looks int64 tokens up in the weights of weights.data, and has inputs and outputs of more types. */
export function typedOnnxBytes() {
  const {FLOAT, FLOAT16, INT64, UINT8, BOOL} = TensorProto_DataType;
  const info = (name, elemType, sizes) => ({name, type: {value: {case: 'tensorType', value: {
    elemType, shape: sizes && {dim: sizes.map(size => ({value: {case: typeof size === 'string' ? 'dimParam' : 'dimValue', value: size}}))},
  }}}});
  const others = [['bytes', UINT8], ['attention_mask', BOOL]];
  const toFloat = [{name: 'to', type: AttributeProto_AttributeType.INT, i: BigInt(FLOAT)}];
  const model = fromBinary(ModelProtoSchema, onnxBytes());
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 21n}], graph: {
    node: [
      {opType: 'Gather', input: ['w', 'ids'], output: ['rows']},
      ...others.map(([name]) => ({opType: 'Cast', input: [name], output: [`${name}32`], attribute: toFloat})),
      {opType: 'Sum', input: ['rows', 'attention_mask32'], output: ['sum']},
      {opType: 'Mul', input: ['sum', 'bytes32'], output: ['y']},
      {opType: 'ArgMax', input: ['y'], output: ['best']},
      {opType: 'Identity', input: ['half'], output: ['same']},
    ],
    initializer: model.graph.initializer,
    input: [
      info('ids', INT64, ['texts', 'tokens']), info('half', FLOAT16, [64n]),
      ...others.map(([name, type]) => info(name, type, ['texts', 'tokens', 2n])),
    ],
    output: [info('y', FLOAT), info('best', INT64), info('same', FLOAT16)],
  }}));
}
