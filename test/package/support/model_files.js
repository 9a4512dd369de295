/** Writes a tiny TF.js graph model and a tiny ONNX model. Each gives the largest value of every channel of a picture. */
import {writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {create, toBinary} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType, ModelProtoSchema, TensorProto_DataType} from 'onnx-buf';

const GRAPH_MODEL = {
  format: 'graph-model',
  modelTopology: {
    versions: {producer: 1},
    node: [
      {name: 'image', op: 'Placeholder', attr: {dtype: {type: 'DT_FLOAT'}, shape: {shape: {dim: [1, 192, 192, 3].map(size => ({size}))}}}},
      {name: 'axes', op: 'Const', attr: {dtype: {type: 'DT_INT32'}}},
      {name: 'scores', op: 'Max', input: ['image', 'axes'], attr: {}},
    ],
  },
  weightsManifest: [{paths: ['model.bin'], weights: [{name: 'axes', shape: [2], dtype: 'int32'}]}],
};

function floatTensor(name, sizes) {
  const dim = sizes.map(size => ({value: size < 0 ? {case: 'dimParam', value: 'batch'} : {case: 'dimValue', value: BigInt(size)}}));
  return {name, type: {value: {case: 'tensorType', value: {elemType: TensorProto_DataType.FLOAT, shape: {dim}}}}};
}

const ONNX_MODEL = {
  irVersion: 10n,
  opsetImport: [{version: 21n}],
  graph: {
    node: [{opType: 'GlobalMaxPool', input: ['input'], output: ['pooled']}, {opType: 'Flatten', input: ['pooled'], output: ['output']}],
    input: [floatTensor('input', [-1, 3, 224, 224])],
    output: [floatTensor('output', [-1, 3])],
  },
};

/** The product of two products with 16 x 32 float16 ones. */
const PACKED_MODEL = {
  ...ONNX_MODEL,
  graph: {
    initializer: ['gate', 'up'].map(name => ({
      name, dataType: TensorProto_DataType.FLOAT16, dims: [16n, 32n], rawData: new Uint8Array(new Uint16Array(512).fill(0x3c00).buffer),
    })),
    node: [
      ...['gate', 'up'].flatMap(name => [
        {opType: 'Cast', input: [name], output: [`${name}32`], attribute: [{name: 'to', type: AttributeProto_AttributeType.INT, i: 1n}]},
        {opType: 'MatMul', input: ['input', `${name}32`], output: [`by ${name}`]},
      ]),
      {opType: 'Mul', input: ['by gate', 'by up'], output: ['output']},
    ],
    input: [floatTensor('input', [1, 16])],
    output: [floatTensor('output', [1, 32])],
  },
};

export function writeModelFiles(folder) {
  writeFileSync(join(folder, 'model.json'), JSON.stringify(GRAPH_MODEL));
  writeFileSync(join(folder, 'model.bin'), Int32Array.of(1, 2));
  writeFileSync(join(folder, 'model.onnx'), toBinary(ModelProtoSchema, create(ModelProtoSchema, ONNX_MODEL)));
  writeFileSync(join(folder, 'packed.onnx'), toBinary(ModelProtoSchema, create(ModelProtoSchema, PACKED_MODEL)));
}
