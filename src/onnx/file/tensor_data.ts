/** From a tensor in the file to a value. */
import {tensor, util} from '@tensorflow/tfjs-core';
import type {TensorProto} from 'onnx-buf';
import {product, range} from '../../arithmetic';
import {check, shapeText, within} from '../errors';
import {staysOnHost} from '../host';
import {assertBuildable, assertRank} from '../limits';
import {assertFitsInt32, type Element, OnnxValue} from '../value';
import {elementType} from './element_types';

function declaredShape({dims}: TensorProto): number[] {
  assertRank(dims.length);
  const shape = dims.map(Number);
  check(shape.every(size => size >= 0), () => `its declared shape ${shapeText(shape)} has a negative size`);
  if (shape.includes(0)) assertBuildable(shape);
  return shape;
}

export function declaredBytes(proto: TensorProto): number {
  return product(declaredShape(proto)) * elementType(proto.dataType).raw.BYTES_PER_ELEMENT;
}

function elementsOf(proto: TensorProto, shape: readonly number[]): ArrayLike<number>|ArrayLike<bigint> {
  const {raw, field} = elementType(proto.dataType);
  const {rawData} = proto;
  const size = product(shape);
  const mismatch = (needed: number, found: number, unit: string): string =>
      `its declared shape ${shapeText(shape)} needs ${needed} ${unit}, but its data has ${found}`;
  if (rawData.length === 0) {
    check(proto[field].length === size, () => mismatch(size, proto[field].length, 'elements'));
    return proto[field];
  }
  check(rawData.length === declaredBytes(proto), () => mismatch(declaredBytes(proto), rawData.length, 'bytes'));
  const aligned = rawData.byteOffset % raw.BYTES_PER_ELEMENT === 0 ? rawData : new Uint8Array(rawData);
  return new raw(aligned.buffer, aligned.byteOffset, size);
}

/** More than a tuple of indices has. */
const MOST_COLUMNS = 16;

/** They let operators check constant indices without a read. */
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
    const {dtype, raw, widen} = elementType(proto.dataType);
    const shape = declaredShape(proto);
    const elements = elementsOf(proto, shape);
    const elementAt = (i: number): Element => widen?.(elements[i] as number) ?? elements[i];
    if (staysOnHost([], shape)) return OnnxValue.onHost(range(elements.length).map(elementAt), shape, dtype);
    // A copy, because a backend may keep the array, and with it the whole file.
    if (elements instanceof Float32Array) return OnnxValue.of(tensor(elements.slice(), shape));
    const numbers = util.getTypedArrayFromDType(dtype, elements.length);
    for (let i = 0; i < numbers.length; i++) {
      const number = numbers[i] = Number(elementAt(i));
      if (dtype === 'int32') assertFitsInt32(number);
    }
    const mayBeIndices = dtype === 'int32' && raw.BYTES_PER_ELEMENT >= 4;
    return OnnxValue.of(tensor(numbers, shape, dtype), undefined, mayBeIndices ? extremesOf(numbers, shape) : []);
  });
}
