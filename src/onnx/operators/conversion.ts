/** Keeps values within their ONNX element types, of which several share each dtype. */
import * as tf from '@tensorflow/tfjs-core';
import {decide, derive} from '../../symbolic/derived';
import {type ElementType, FLOAT, FLOAT16, type FloatFormat, limitsOf} from '../file/element_types';
import {asEntry} from '../values/host';
import {ownKernel} from '../values/own_kernel';
import {dimsOf, fillTensor, where} from '../values/tensor_ops';
import {type Element, type Entry, OnnxValue, TO_DTYPE} from '../values/value';
import {cast, scalarLike} from './elementwise';

export function roundHalfToEven(number: number): number {
  return Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
}

/** Halfway between the greatest finite number and the next power of two. */
function overflowOf({mantissaBits, mostExponent}: FloatFormat): number {
  return (2 - 2 ** -(mantissaBits + 1)) * 2 ** mostExponent;
}

function roundedNumber(number: number, format: FloatFormat): number {
  if (Math.abs(number) >= overflowOf(format)) return number * Infinity;
  const spacing = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(number))), 1 - format.mostExponent) - format.mantissaBits);
  return roundHalfToEven(number / spacing) * spacing;
}

/** A GPU's logarithms and powers are not exact, so each element's power of two is found by bisection. */
function composedRounding(x: tf.Tensor, format: FloatFormat): tf.Tensor {
  const {mantissaBits, mostExponent} = format;
  const magnitude = tf.abs(x);
  let power: tf.Tensor = fillTensor(dimsOf(x), 2 ** (1 - mostExponent));
  for (let step = mostExponent + 1; step >= 1; step /= 2) {
    // In two halves, as 2^128 is no float32.
    const next = step > 64 ? tf.mul(tf.mul(power, 2 ** (step / 2)), 2 ** (step / 2)) : tf.mul(power, 2 ** step);
    power = where(tf.greaterEqual(magnitude, next), next, power);
  }
  const rounded = tf.mul(tf.mul(tf.round(tf.mul(tf.div(x, power), 2 ** mantissaBits)), 2 ** -mantissaBits), power);
  return where(tf.greaterEqual(magnitude, overflowOf(format)), tf.mul(x, Infinity), rounded);
}

function roundedTensor(x: tf.Tensor, type: ElementType): tf.Tensor {
  return ownKernel(type === FLOAT16 ? 'RoundToHalf' : 'RoundToBfloat', {x}) ?? composedRounding(x, type.format as FloatFormat);
}

function narrowed(element: Element, type: ElementType): Element {
  const {wraps, format} = type;
  if (wraps !== undefined) return (wraps.isSigned ? BigInt.asIntN : BigInt.asUintN)(wraps.bits, BigInt(element));
  if (format !== undefined) return roundedNumber(Number(element), format);
  return type === FLOAT ? Math.fround(Number(element)) : element;
}

const keepsValue = (element: Element, type: ElementType): boolean => Number(narrowed(element, type)) === element;
const narrowedTo = (element: Element, type: ElementType): Element => TO_DTYPE[type.dtype](narrowed(element, type));

/** A size that its type holds keeps its identity. */
function narrowedEntry(entry: Entry, type: ElementType): Entry {
  if (typeof entry !== 'object') return narrowed(entry, type);
  return type.dtype === 'int32' && decide(keepsValue, entry, type) ? entry : asEntry(derive(narrowedTo, entry, type), type.dtype);
}

function saturated(element: Element, limit: bigint): Element {
  return TO_DTYPE.int32(element >= limit ? limit - 1n : element < -limit ? -limit : element);
}

/** Integers of 8 and 16 bits are held as int32, and wrap as their own type does. */
function wrappedTensor(x: tf.Tensor, type: ElementType): tf.Tensor {
  const [least, most] = limitsOf(type);
  return tf.add(tf.mod(tf.sub(x, scalarLike(x, least)), scalarLike(x, most - least + 1)), scalarLike(x, least));
}

/** An operator's result as its element type has it. Operators compute on the host in doubles and in integers of any length. */
export function inType(x: OnnxValue, type: ElementType, mayOverflow: boolean): OnnxValue {
  // A constant that has a tensor too was only passed on.
  if (x.isOnHost && x.stored !== null && !mayOverflow) return x;
  if (x.entries !== null) return OnnxValue.onHost(x.entries.map(entry => narrowedEntry(entry, type)), x.shape, type.dtype);
  // Some kernels of the cpu backend give float32 for any input.
  const typed = cast(x, type.dtype);
  return mayOverflow && (type.wraps?.bits ?? 32) < 32 ? typed.map(stored => wrappedTensor(stored, type)) : typed;
}

/** `inType` completes it. */
export function converted(x: OnnxValue, from: ElementType, to: ElementType): OnnxValue {
  const {format, wraps} = to;
  if (x.entries !== null && x.dtype === 'float32' && wraps !== undefined) {
    // ONNX leaves a float that is out of range open. It saturates, as on the GPU, so that an infinite end stays "no limit".
    const limit = 1n << BigInt(Math.max(wraps.bits, 32) - Number(wraps.isSigned));
    return OnnxValue.onHost(x.entries.map(entry => asEntry(derive(saturated, entry, limit), 'int32')), x.shape, 'int32');
  }
  const result = cast(x, to.dtype);
  const losesBits = format !== undefined && from !== to && from.raw.BYTES_PER_ELEMENT > 1;
  return losesBits && !result.isOnHost && !x.isEmpty ? result.map(stored => roundedTensor(stored, to)) : result;
}
