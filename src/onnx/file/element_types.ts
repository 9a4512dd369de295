/** ONNX's element types, and the dtype that holds each here. */
import {type TensorProto, TensorProto_DataType as Code} from 'onnx-buf';
import {check} from '../errors';
import type {DType} from '../value';

type Elements = ArrayLike<number>|ArrayLike<bigint>;

export interface ElementType {
  readonly dtype: DType;
  readonly raw: {new(buffer: ArrayBuffer, offset: number, length: number): Elements, readonly BYTES_PER_ELEMENT: number};
  /** Where the elements are if they are not raw. */
  readonly field: keyof TensorProto & `${'float'|'double'|'int32'|'int64'|'uint64'}Data`;
  /** From an element's bits to its value. */
  readonly widen?: (bits: number) => number;
  /** The width at which the integers wrap, where that is 32 bits or fewer. */
  readonly wraps?: {readonly bits: number, readonly isSigned: boolean};
}

function widenHalf(bits: number): number {
  const [exponent, mantissa] = [(bits >> 10) & 31, bits & 1023];
  const finite = (exponent === 0 ? mantissa * 2 : (1024 + mantissa) * (1 << exponent)) / 2 ** 25;
  const magnitude = exponent < 31 ? finite : mantissa === 0 ? Infinity : NaN;
  return bits & 0x8000 ? -magnitude : magnitude;
}

const word = new DataView(new ArrayBuffer(4));

function widenBrainFloat(bits: number): number {
  word.setUint16(0, bits);
  return word.getFloat32(0);
}

function smallInteger(raw: ElementType['raw'], isSigned: boolean): ElementType {
  return {dtype: 'int32', raw, field: 'int32Data', wraps: {bits: raw.BYTES_PER_ELEMENT * 8, isSigned}};
}

const TYPES = new Map<number, ElementType>([
  [Code.FLOAT, {dtype: 'float32', raw: Float32Array, field: 'floatData'}],
  [Code.DOUBLE, {dtype: 'float32', raw: Float64Array, field: 'doubleData'}],
  [Code.FLOAT16, {dtype: 'float32', raw: Uint16Array, field: 'int32Data', widen: widenHalf}],
  [Code.BFLOAT16, {dtype: 'float32', raw: Uint16Array, field: 'int32Data', widen: widenBrainFloat}],
  [Code.BOOL, {dtype: 'bool', raw: Uint8Array, field: 'int32Data', widen: bits => Number(bits !== 0)}],
  [Code.INT8, smallInteger(Int8Array, true)],
  [Code.UINT8, smallInteger(Uint8Array, false)],
  [Code.INT16, smallInteger(Int16Array, true)],
  [Code.UINT16, smallInteger(Uint16Array, false)],
  [Code.INT32, smallInteger(Int32Array, true)],
  [Code.UINT32, {dtype: 'int32', raw: Uint32Array, field: 'uint64Data'}],
  [Code.INT64, {dtype: 'int32', raw: BigInt64Array, field: 'int64Data'}],
  [Code.UINT64, {dtype: 'int32', raw: BigUint64Array, field: 'uint64Data'}],
]);

export const [BOOL, FLOAT, INT64] = [Code.BOOL, Code.FLOAT, Code.INT64].map(elementType);

/** The least and the greatest value of a type, as it is held here. */
export function limitsOf({dtype, wraps = {bits: 32, isSigned: true}}: ElementType): [number, number] {
  if (dtype !== 'int32') return dtype === 'bool' ? [0, 1] : [-Infinity, Infinity];
  const least = wraps.isSigned ? -(2 ** (wraps.bits - 1)) : 0;
  return [least, least + 2 ** wraps.bits - 1];
}

export function elementType(code: number): ElementType {
  const type = TYPES.get(code);
  check(type !== undefined, () => `the element type ${Code[code] ?? code} is not supported`);
  return type;
}
