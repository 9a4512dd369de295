/** Converts between the arrays of onnxruntime's tensors and those of TF.js's. */
import type {Tensor as OrtTensor} from 'onnxruntime-common';
import {check} from '../onnx/errors';
import type {ElementType} from '../onnx/file/element_types';
import type {NumberArray} from '../onnx/values/tensor_ops';

const RENAMED: Readonly<Record<string, OrtTensor.Type>> = {float: 'float32', double: 'float64'};

export function typeNameOf({name}: ElementType): OrtTensor.Type {
  check(name !== 'bfloat16', () => 'onnxruntime\'s Tensor has no type bfloat16');
  return RENAMED[name] ?? name as OrtTensor.Type;
}

function refuseInteger(value: unknown): never {
  throw new Error(`${String(value)} does not fit the 32 signed bits in which integers are computed`);
}

/** Words are several times faster to read than bigints. */
function fromLongs(longs: BigInt64Array|BigUint64Array, isSigned: boolean): Int32Array {
  const words = new Int32Array(longs.buffer, longs.byteOffset, longs.length * 2);
  const integers = new Int32Array(longs.length);
  for (let i = 0; i < integers.length; i++) {
    const low = integers[i] = words[2 * i];
    if (words[2 * i + 1] !== low >> 31 || (low < 0 && !isSigned)) refuseInteger(longs[i]);
  }
  return integers;
}

function toLongs(integers: NumberArray): ArrayBuffer {
  const words = new Int32Array(integers.length * 2);
  for (let i = 0; i < integers.length; i++) {
    words[2 * i] = integers[i];
    words[2 * i + 1] = integers[i] >> 31;
  }
  return words.buffer;
}

const LEAST_NORMAL_HALF = 0x38800000;
/** The bits of 65520, which rounds to infinity. */
const HALF_OVERFLOW = 0x477ff000;

/** Rounds to the nearest, and a tie to even. */
function toHalves(floats: NumberArray): Uint16Array {
  const words = new Int32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = new Uint16Array(words.length);
  for (let i = 0; i < words.length; i++) {
    const magnitude = words[i] & 0x7fffffff;
    let bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    // A double from 2^52 on has no fraction, so the sum rounds.
    if (magnitude < LEAST_NORMAL_HALF) bits = Math.abs(floats[i]) * 2 ** 24 + 2 ** 52 - 2 ** 52;
    else if (magnitude < HALF_OVERFLOW) bits = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    halves[i] = words[i] >>> 16 & 0x8000 | bits;
  }
  return halves;
}

export function halvesIn(buffer: ArrayBuffer, size: number): OrtTensor.DataType {
  const {Float16Array = Uint16Array} = globalThis as {Float16Array?: Uint16ArrayConstructor};
  // Libraries take an array's buffer for its contents, so it must be no longer.
  return new Float16Array(buffer.byteLength === size * 2 ? buffer : buffer.slice(0, size * 2));
}

function toHalfBytes(integers: NumberArray): Uint8Array {
  const bytes = new Uint8Array(Math.ceil(integers.length / 2));
  integers.forEach((integer, i) => bytes[i >> 1] |= (integer & 15) << (i & 1) * 4);
  return bytes;
}

const shortFloatTables = new Map<ElementType, Float32Array>();
const MOST_REUSED_FLOATS = 2 ** 20;
let reusedFloats: Float32Array|undefined;

/** A decoder's first states are millions of them. Paging in a new array for each takes longer than filling it. */
function fromShortFloats(bits: Uint16Array, type: ElementType, isBrief: boolean): Float32Array {
  const table = shortFloatTables.get(type) ?? new Float32Array(2 ** 16).map((_, i) => type.widen?.(i) as number);
  shortFloatTables.set(type, table);
  const {length} = bits;
  const floats = isBrief && length <= MOST_REUSED_FLOATS ?
      (reusedFloats ??= new Float32Array(MOST_REUSED_FLOATS)).subarray(0, length) : new Float32Array(length);
  for (let i = 0; i < length; i++) floats[i] = table[bits[i]];
  return floats;
}

/**
 * The first `size` elements of a tensor's bytes, as TF.js holds them. The result may share those bytes, and one that `isBrief` lasts
 * only until the next call.
 */
export function widened({buffer, byteOffset}: ArrayBufferView, type: ElementType, size: number, isBrief = false): NumberArray {
  const {bits, dtype, widen, wraps} = type;
  const raw = new type.raw(buffer as ArrayBuffer, byteOffset, bits === 4 ? Math.ceil(size / 2) : size);
  if (raw instanceof Float32Array || raw instanceof Int32Array) return raw;
  if (raw instanceof BigInt64Array || raw instanceof BigUint64Array) return fromLongs(raw, wraps?.isSigned === true);
  if (raw instanceof Uint16Array && dtype === 'float32') return fromShortFloats(raw, type, isBrief);
  const numbers = raw as ArrayLike<number>;
  const values = dtype === 'float32' ? new Float32Array(size) : dtype === 'bool' ? new Uint8Array(size) : new Int32Array(size);
  if (widen === undefined) values.set(numbers);
  else for (let i = 0; i < size; i++) values[i] = widen(bits === 4 ? numbers[i >> 1] >> (i & 1) * 4 & 15 : numbers[i]);
  const rounded = raw instanceof Float64Array ? raw.find((number, i) => Math.abs(number) > 2 ** 24 && values[i] !== number) : undefined;
  check(rounded === undefined, () => `${rounded} would become ${Math.fround(rounded as number)} in float32, in which doubles are computed`);
  const tooLarge = raw instanceof Uint32Array ? values.findIndex(value => value < 0) : -1;
  return tooLarge < 0 ? values : refuseInteger(numbers[tooLarge]);
}

/** The array for a tensor of onnxruntime's. It may be `values` itself. */
export function narrowed(values: NumberArray, type: ElementType): OrtTensor.DataType {
  const {name, bits, raw, wraps} = type;
  if (name === 'float16') return halvesIn(toHalves(values).buffer as ArrayBuffer, values.length);
  if (bits === 4) return toHalfBytes(values);
  if (bits === 64 && wraps !== undefined) return new raw(toLongs(values), 0, values.length) as BigInt64Array;
  return values instanceof raw ? values : new (raw as unknown as Float64ArrayConstructor)(values);
}
