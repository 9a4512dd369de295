/** Writes small ONNX models. */
import {create, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {randomValues} from '../seeded.js';

const TYPES = {
  float32: [Code.FLOAT, Float32Array], float64: [Code.DOUBLE, Float64Array], float16: [Code.FLOAT16, Uint16Array],
  bool: [Code.BOOL, Uint8Array], int8: [Code.INT8, Int8Array], uint8: [Code.UINT8, Uint8Array], int16: [Code.INT16, Int16Array],
  int32: [Code.INT32, Int32Array], int64: [Code.INT64, BigInt64Array], bfloat16: [Code.BFLOAT16, Uint16Array],
  uint32: [Code.UINT32, Uint32Array], uint64: [Code.UINT64, BigUint64Array],
};

export const typeCode = type => TYPES[type][0];
export const dtypeOf = type => type === 'bool' ? type : type.includes('int') ? 'int32' : 'float32';

/** Tensors are described as {type, shape, values}. */
export const data = (type, values, shape = [values.length]) => ({type, shape, values: Array.from(values)});
export const int64 = (...values) => data('int64', values);
export const scalar = (value, type = 'float32') => data(type, [value], []);

export function noise(shape, seed = 0, type = 'float32') {
  return data(type, randomValues(tf.util.sizeFromShape(shape), seed, dtypeOf(type)), shape);
}

export function typedArrayOf({type, values}) {
  return TYPES[type][1].from(values, type.endsWith('int64') ? BigInt : Number);
}

/** `fields` replaces fields of the TensorProto. */
export function tensorProto(name, tensor) {
  const rawData = new Uint8Array(typedArrayOf(tensor).buffer);
  return {name, dataType: typeCode(tensor.type), dims: tensor.shape.map(BigInt), rawData, ...tensor.fields};
}

const FLOAT_ATTRIBUTES = new RegExp(`^(${[
  'alpha|beta|gamma|bias|(.*_)?epsilon|min|max|value|clip|cubic_coeff_a|extrapolation_value|scales|activation_.*',
  'scale|softcap|spatial_scale|mask_filter_value|lambd|low|high|mean|seed|swiglu_limit',
].join('|')})$`);

function attributeProto([name, value]) {
  const text = string => new TextEncoder().encode(string);
  const isFloat = FLOAT_ATTRIBUTES.test(name);
  if (typeof value === 'string') return {name, type: Kind.STRING, s: text(value)};
  if (value.shape !== undefined) return {name, type: Kind.TENSOR, t: tensorProto(name, value)};
  if (!Array.isArray(value)) return isFloat ? {name, type: Kind.FLOAT, f: value} : {name, type: Kind.INT, i: BigInt(value)};
  if (typeof value[0] === 'string') return {name, type: Kind.STRINGS, strings: value.map(text)};
  return isFloat ? {name, type: Kind.FLOATS, floats: value} : {name, type: Kind.INTS, ints: value.map(BigInt)};
}

export function node(opType, input, output, attributes = {}, fields = {}) {
  const attribute = Object.entries(attributes).filter(([, value]) => value !== undefined).map(attributeProto);
  return {opType, input, output: [output].flat(), attribute, ...fields};
}

function valueInfo(name, {type, shape}) {
  if (type === null) return {name};
  const dim = shape?.map(size =>
    ({value: typeof size === 'string' ? {case: 'dimParam', value: size} : {case: 'dimValue', value: BigInt(size)}}));
  return {name, type: {value: {case: 'tensorType', value: {elemType: typeCode(type), shape: dim && {dim}}}}};
}

/** `inputs` and `weights` are tensors by name, and `outputs` types by name. A null type is not declared. */
export function modelBytes({opset = 21, producerName, nodes, inputs = {}, weights = {}, outputs = {y: 'float32'}}) {
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {
    irVersion: 10n,
    producerName,
    opsetImport: [{domain: '', version: BigInt(opset)}],
    graph: {
      name: 'test',
      node: nodes,
      initializer: Object.entries(weights).map(([name, tensor]) => tensorProto(name, tensor)),
      input: Object.entries(inputs).map(([name, tensor]) => valueInfo(name, tensor)),
      output: Object.entries(outputs).map(([name, type]) => valueInfo(name, {type})),
    },
  }));
}
