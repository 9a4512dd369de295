/** Writes tiny models. model.json, of TF.js, and model.onnx each give the largest value of every channel of a picture. */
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

export function typedTensor(name, sizes, elemType) {
  const known = size => typeof size === 'string' ? {case: 'dimParam', value: size} : {case: 'dimValue', value: BigInt(size)};
  const dim = sizes.map(size => size === -1 ? {} : {value: known(size)});
  return {name, type: {value: {case: 'tensorType', value: {elemType, shape: {dim}}}}};
}

export const floatTensor = (name, sizes) => typedTensor(name, sizes, TensorProto_DataType.FLOAT);

export const ONNX_MODEL = {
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

export const WORDS = 16;

/** It counts: the likeliest token is the one after the last. Its cache holds the logits of all tokens so far. */
export const DECODER_MODEL = {
  ...ONNX_MODEL,
  graph: {
    initializer: [
      {name: 'successors', dataType: TensorProto_DataType.FLOAT, dims: [BigInt(WORDS), BigInt(WORDS)],
        floatData: Array.from({length: WORDS * WORDS}, (_, i) => Number(i % WORDS === Math.floor(i / WORDS) + 1))},
      {name: 'head axis', dataType: TensorProto_DataType.INT64, dims: [1n], int64Data: [1n]},
    ],
    node: [
      {opType: 'Gather', input: ['successors', 'input_ids'], output: ['logits']},
      {opType: 'Unsqueeze', input: ['logits', 'head axis'], output: ['key']},
      {opType: 'Concat', input: ['past_key_values.0.key', 'key'], output: ['present.0.key'],
        attribute: [{name: 'axis', type: AttributeProto_AttributeType.INT, i: 2n}]},
    ],
    input: [
      ...['input_ids', 'attention_mask'].map(name => typedTensor(name, [1, -1], TensorProto_DataType.INT64)),
      floatTensor('past_key_values.0.key', [1, 1, 'past_sequence_length', WORDS]),
    ],
    output: [floatTensor('logits', [1, -1, WORDS]), floatTensor('present.0.key', [1, 1, -1, WORDS])],
  },
};

export function writeModelFiles(folder) {
  writeFileSync(join(folder, 'model.json'), JSON.stringify(GRAPH_MODEL));
  writeFileSync(join(folder, 'model.bin'), Int32Array.of(1, 2));
  for (const [name, model] of Object.entries({model: ONNX_MODEL, packed: PACKED_MODEL, decoder: DECODER_MODEL})) {
    writeFileSync(join(folder, `${name}.onnx`), toBinary(ModelProtoSchema, create(ModelProtoSchema, model)));
  }
}
