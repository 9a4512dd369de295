/** From a tensor in the file to a value. */
import {reshape, type Tensor, tensor, util} from '@tensorflow/tfjs-core';
import {type TensorProto, TensorProto_DataType as Code} from 'onnx-buf';
import {product, range} from '../../arithmetic';
import {check, shapeText, within} from '../errors';
import {assertBuildable, assertRank} from '../limits';
import {staysOnHost} from '../values/host';
import {packedTensor} from '../values/packed';
import {assertFitsInt32, type Element, OnnxValue} from '../values/value';
import {type ElementType, elementType} from './element_types';

/** A tensor whose bytes went to the GPU as they were read has this in place of them. */
export interface StreamedProto extends TensorProto {
  streamed?: {readonly tensor: Tensor, readonly dataType: number, readonly bytes: number};
  /** Where its bytes lie in the model's file, if they were left for later. */
  skipped?: {readonly offset: number, readonly length: number};
  /** JavaScript needs its elements, so it must not be streamed. */
  isForHost?: boolean;
}

export function declaredShape({dims}: TensorProto): number[] {
  assertRank(dims.length);
  const shape = dims.map(Number);
  check(shape.every(size => size >= 0), () => `its declared shape ${shapeText(shape)} has a negative size`);
  if (shape.includes(0)) assertBuildable(shape);
  return shape;
}

export function declaredBytes(proto: TensorProto): number {
  return Math.ceil(product(declaredShape(proto)) * elementType(proto.dataType).bits / 8);
}

export function assertComplete(proto: StreamedProto, shape: readonly number[]): void {
  const {raw, field} = elementType(proto.dataType);
  const bytes = proto.rawData.length || (proto.streamed?.bytes ?? 0);
  const [needed, found, unit] = bytes === 0 ?
      [declaredBytes(proto) / raw.BYTES_PER_ELEMENT, proto[field].length, 'elements'] :
      [declaredBytes(proto), bytes, 'bytes'];
  check(found === needed, () => `its declared shape ${shapeText(shape)} needs ${needed} ${unit}, but its data has ${found}`);
}

/** As the file has them, so that two of 4 bits are one. */
export function storedElementsOf(proto: TensorProto): ArrayLike<number>|ArrayLike<bigint> {
  const {raw, field} = elementType(proto.dataType);
  const {rawData} = proto;
  if (rawData.length === 0) return proto[field];
  const aligned = rawData.byteOffset % raw.BYTES_PER_ELEMENT === 0 ? rawData : new Uint8Array(rawData);
  return new raw(aligned.buffer, aligned.byteOffset, aligned.length / raw.BYTES_PER_ELEMENT);
}

/** The raw data of a tensor of float32 or of a type of up to 16 bits, wherever the file has its elements. */
export function packedBytesOf(proto: TensorProto): Uint8Array {
  if (proto.rawData.length > 0) return proto.rawData;
  const {bits} = elementType(proto.dataType);
  const elements = bits === 32 ? new Float32Array(proto.floatData) : new (bits === 16 ? Uint16Array : Uint8Array)(proto.int32Data);
  return new Uint8Array(elements.buffer);
}

const PACKED_TYPES = ['float', 'float16', 'bfloat16', 'int8', 'uint8', 'int4', 'uint4'];
const MOST_UNPACKED_ELEMENTS = 256;
/** Biases and gains take little room, and as float32 they let a model's layers share shaders whatever their widths. */
const LONGEST_UNPACKED_FLOAT_VECTOR = 16384;

function goesAsBytes({name, dtype}: ElementType, shape: readonly number[]): boolean {
  const isFloatVector = dtype === 'float32' && shape.filter(size => size > 1).length === 1;
  return PACKED_TYPES.includes(name) && product(shape) > (isFloatVector ? LONGEST_UNPACKED_FLOAT_VECTOR : MOST_UNPACKED_ELEMENTS);
}

/** Whether what is known of a tensor so far says that these bytes are all its elements, as the GPU will hold them. */
export function canStream({dataType, dims}: TensorProto, bytes: number): boolean {
  return PACKED_TYPES.includes(Code[dataType]?.toLowerCase()) && dims.every(size => size > 0n) &&
      Math.ceil(product(dims.map(Number)) * elementType(dataType).bits / 8) === bytes;
}

export function packedFormatOf({dataType}: TensorProto): string {
  return dataType === Code.FLOAT ? 'float32' : elementType(dataType).name;
}

/** Undefined where the host has the elements. Protobuf lets a later field replace an earlier one. */
export function streamedTensorOf({streamed, rawData, dataType}: StreamedProto): Tensor|undefined {
  if (streamed === undefined || rawData.length > 0) return undefined;
  check(streamed.dataType === dataType, () => 'it has two element types');
  return streamed.tensor;
}

/** More than a tuple of indices has. */
const MOST_COLUMNS = 16;

/** They let operators check constant indices, and see that zero points are equal, without a read. */
function extremesOf(numbers: ArrayLike<number>, shape: readonly number[]): number[] {
  const width = shape[shape.length - 1];
  const columns = range(width <= MOST_COLUMNS ? width : 1);
  const [least, most] = [0, 1].map(() => columns.map(column => numbers[column]));
  for (let i = 0; i < numbers.length; i++) {
    const column = i % columns.length;
    least[column] = Math.min(least[column], numbers[i]);
    most[column] = Math.max(most[column], numbers[i]);
  }
  return [...least, ...most];
}

export function valueOf(proto: TensorProto): OnnxValue {
  return within(`tensor '${proto.name}'`, () => {
    const type = elementType(proto.dataType);
    const {dtype, bits, widen} = type;
    const shape = declaredShape(proto);
    const size = product(shape);
    assertComplete(proto, shape);
    const streamed = streamedTensorOf(proto);
    if (streamed !== undefined) return OnnxValue.of(reshape(streamed, shape));
    const mayBeZeroPoints = dtype === 'int32' && bits === 8 && shape.length === 1;
    if (!staysOnHost([], shape) && goesAsBytes(type, shape)) {
      const packed = packedTensor(packedBytesOf(proto), packedFormatOf(proto), shape);
      const extremes = mayBeZeroPoints ? extremesOf(storedElementsOf(proto) as ArrayLike<number>, shape) : [];
      if (packed !== undefined) return OnnxValue.of(packed, undefined, extremes);
    }
    const elements = storedElementsOf(proto);
    const storedAt = (i: number): Element => bits === 4 ? (elements[i >> 1] as number) >> (i & 1) * 4 & 15 : elements[i];
    const elementAt = (i: number): Element => widen?.(storedAt(i) as number) ?? storedAt(i);
    if (staysOnHost([], shape)) return OnnxValue.onHost(range(size).map(elementAt), shape, dtype);
    // A copy, because a backend may keep the array, and with it the whole file.
    if (elements instanceof Float32Array) return OnnxValue.of(tensor(elements.slice(), shape));
    const numbers = util.getTypedArrayFromDType(dtype, size);
    for (let i = 0; i < numbers.length; i++) {
      const number = numbers[i] = Number(elementAt(i));
      if (dtype === 'int32') assertFitsInt32(number);
    }
    const mayBeIndices = dtype === 'int32' && bits >= 32;
    return OnnxValue.of(tensor(numbers, shape, dtype), undefined, mayBeIndices || mayBeZeroPoints ? extremesOf(numbers, shape) : []);
  });
}
