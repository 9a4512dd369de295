/** Sparse tensors, which are made dense on the host and are then weights like any other. */
import {create} from '@bufbuild/protobuf';
import {type GraphProto, type SparseTensorProto, type TensorProto, TensorProtoSchema} from 'onnx-buf';
import {product, sameNumbers} from '../../arithmetic';
import {check, shapeText, within} from '../errors';
import {assertAtMost, assertBuildable} from '../limits';
import {elementType} from './element_types';
import {assertComplete, declaredBytes, declaredShape, storedElementsOf} from './tensor_data';

/** Of all a model's sparse tensors, once they are dense. */
const MOST_DENSE_BYTES = 2 ** 31;

/** It has the dense tensor's name, type and shape, and no data until `fillSparse`. */
interface StandIn extends TensorProto {
  sparse?: {readonly values: TensorProto, readonly indices: TensorProto};
}

export function standInFor({values, indices, dims}: SparseTensorProto): TensorProto {
  check(values !== undefined && indices !== undefined, () => 'a sparse tensor lacks its values or its indices');
  return Object.assign(create(TensorProtoSchema, {name: values.name, dataType: values.dataType, dims}), {sparse: {values, indices}});
}

export function initializersOf({initializer, sparseInitializer}: GraphProto): TensorProto[] {
  return [...initializer, ...sparseInitializer.map(standInFor)];
}

/** The tensors that hold a sparse one's data. None for a dense one. */
export function sparsePartsOf({sparse}: StandIn): TensorProto[] {
  return Object.values(sparse ?? {});
}

function checkedElementsOf(part: TensorProto): ReturnType<typeof storedElementsOf> {
  assertComplete(part, declaredShape(part));
  return storedElementsOf(part);
}

/** Gives each value's place in the flat tensor. The file has those, or a row of coordinates for each. */
function placesIn(indices: TensorProto, count: number, shape: readonly number[]): (i: number) => number {
  const [given, {dtype, bits, name}] = [declaredShape(indices), elementType(indices.dataType)];
  const limits = given.length === 1 ? [product(shape)] : shape;
  check(dtype === 'int32' && bits >= 8, () => `its indices cannot be of type ${name}`);
  check(sameNumbers(given, [count]) || sameNumbers(given, [count, shape.length]), () =>
      `indices of shape ${shapeText(given)} do not suit ${count} values in the shape ${shapeText(shape)}`);
  const numbers = checkedElementsOf(indices);
  return i => limits.reduce((place, limit, axis) => {
    const index = Number(numbers[i * limits.length + axis]);
    check(index >= 0 && index < limit, () => `the index ${index} is out of range for an axis of ${limit}`);
    return place * limit + index;
  }, 0);
}

function denseBytesOf(proto: TensorProto, values: TensorProto, indices: TensorProto): Uint8Array<ArrayBuffer> {
  const [{raw, bits}, count] = [elementType(proto.dataType), product(declaredShape(values))];
  const [elements, placeOf] = [checkedElementsOf(values), placesIn(indices, count, declaredShape(proto))];
  const bytes = new Uint8Array(declaredBytes(proto));
  const dense = new raw(bytes.buffer, 0, bytes.length / raw.BYTES_PER_ELEMENT) as Record<number, number|bigint>;
  for (let i = 0; i < count; i++) {
    const place = placeOf(i);
    if (bits === 4) {
      const [half, shift] = [(elements[i >> 1] as number) >> (i & 1) * 4 & 15, (place & 1) * 4];
      bytes[place >> 1] = bytes[place >> 1] & ~(15 << shift) | half << shift;
    } else {
      dense[place] = bits === 32 ? Number(elements[i]) : elements[i];
    }
  }
  return bytes;
}

/** Gives the stand-ins among these their data. */
export function fillSparse(protos: readonly StandIn[]): void {
  let total = 0;
  for (const proto of protos) {
    const {sparse, name} = proto;
    if (sparse === undefined) continue;
    within(`sparse tensor '${name}'`, () => {
      assertBuildable(declaredShape(proto));
      assertAtMost(total += declaredBytes(proto), MOST_DENSE_BYTES, 'bytes for its sparse tensors');
      proto.rawData = denseBytesOf(proto, sparse.values, sparse.indices);
    });
  }
}
