/** ONNX's element types, and the dtype that holds each here. */
import {type TensorProto, TensorProto_DataType as Code} from 'onnx-buf';
import {Unsupported} from '../errors';
import type {DType} from '../values/tensor_ops';

type Elements = ArrayLike<number>|ArrayLike<bigint>;

export interface FloatFormat {
  readonly mantissaBits: number;
  readonly mostExponent: number;
}

export interface ElementType {
  readonly name: string;
  readonly dtype: DType;
  readonly raw: {new(buffer: ArrayBuffer, offset: number, length: number): Elements, readonly BYTES_PER_ELEMENT: number};
  /** The width of an element in the file. Of 4 bits, two share each raw byte, the first in the low half. */
  readonly bits: number;
  /** Where the elements are if they are not raw. */
  readonly field: keyof TensorProto & `${'float'|'double'|'int32'|'int64'|'uint64'}Data`;
  /** From an element's bits to its value. */
  readonly widen?: (bits: number) => number;
  /** The width at which the integers wrap. */
  readonly wraps?: {readonly bits: number, readonly isSigned: boolean};
  /** Of the floats that are narrower than float32. */
  readonly format?: FloatFormat;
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

type Description = Omit<ElementType, 'name'|'bits'>;

function integer(raw: ElementType['raw'], isSigned: boolean, field: ElementType['field'] = 'int32Data'): Description {
  return {dtype: 'int32', raw, field, wraps: {bits: raw.BYTES_PER_ELEMENT * 8, isSigned}};
}

function halfByte(isSigned: boolean): Description {
  return {...integer(Uint8Array, isSigned), wraps: {bits: 4, isSigned}, widen: bits => isSigned ? bits << 28 >> 28 : bits};
}

function shortFloat(widen: ElementType['widen'], format: FloatFormat): Description {
  return {dtype: 'float32', raw: Uint16Array, field: 'int32Data', widen, format};
}

const DESCRIPTIONS: readonly (readonly [Code, Description])[] = [
  [Code.FLOAT, {dtype: 'float32', raw: Float32Array, field: 'floatData'}],
  [Code.DOUBLE, {dtype: 'float32', raw: Float64Array, field: 'doubleData'}],
  [Code.FLOAT16, shortFloat(widenHalf, {mantissaBits: 10, mostExponent: 15})],
  [Code.BFLOAT16, shortFloat(widenBrainFloat, {mantissaBits: 7, mostExponent: 127})],
  [Code.BOOL, {dtype: 'bool', raw: Uint8Array, field: 'int32Data', widen: bits => Number(bits !== 0)}],
  [Code.INT4, halfByte(true)],
  [Code.UINT4, halfByte(false)],
  [Code.INT8, integer(Int8Array, true)],
  [Code.UINT8, integer(Uint8Array, false)],
  [Code.INT16, integer(Int16Array, true)],
  [Code.UINT16, integer(Uint16Array, false)],
  [Code.INT32, integer(Int32Array, true)],
  [Code.UINT32, integer(Uint32Array, false, 'uint64Data')],
  [Code.INT64, integer(BigInt64Array, true, 'int64Data')],
  [Code.UINT64, integer(BigUint64Array, false, 'uint64Data')],
];

const TYPES = new Map<number, ElementType>(DESCRIPTIONS.map(([code, type]) =>
    [code, {...type, name: Code[code].toLowerCase(), bits: type.wraps?.bits ?? type.raw.BYTES_PER_ELEMENT * 8}]));

export const [BOOL, DOUBLE, FLOAT, FLOAT16, INT64, UINT32] =
    [Code.BOOL, Code.DOUBLE, Code.FLOAT, Code.FLOAT16, Code.INT64, Code.UINT32].map(elementType);

/** The least and the greatest value of a type, as it is held here. */
export function limitsOf({dtype, wraps}: ElementType): [number, number] {
  if (wraps === undefined) return dtype === 'bool' ? [0, 1] : [-Infinity, Infinity];
  const span = 2 ** Math.min(wraps.bits, 32);
  return wraps.isSigned ? [-span / 2, span / 2 - 1] : [0, Math.min(span, 2 ** 31) - 1];
}

export function hasElementType(code: number): boolean {
  return TYPES.has(code);
}

export function elementType(code: number): ElementType {
  const type = TYPES.get(code);
  if (type !== undefined) return type;
  throw new (code > Code.UNDEFINED ? Unsupported : Error)(`the element type ${Code[code] ?? code} is not supported`);
}
