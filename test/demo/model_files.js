/** Tiny models of each format, as files to hand to the page. */
import {create, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorProto_DataLocation, TensorProto_DataType} from 'onnx-buf';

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
