/** Weights in each storage format, with the numbers that they stand for. */
import {randomValues} from './inputs.js';

export const BITS = {float32: 32, float16: 16, bfloat16: 16, int8: 8, uint8: 8, int4: 4, uint4: 4};

export function halfValue(bits) {
  const [exponent, mantissa] = [bits >> 10 & 31, bits & 1023];
  const magnitude = exponent === 31 ? (mantissa === 0 ? Infinity : NaN) : exponent === 0 ? mantissa * 2 ** -24 :
                                                                                             (1 + mantissa / 1024) * 2 ** (exponent - 15);
  return bits >> 15 ? -magnitude : magnitude;
}

/** Two integers of four bits to a byte, the first in the low half. */
export function bytesOfHalves(codes) {
  return Uint8Array.from({length: Math.ceil(codes.length / 2)}, (_, i) => codes[2 * i] & 15 | codes[2 * i + 1] << 4);
}

/** `stored` is a typed array of the file's own, and `values` the numbers in it. Floats are under 2 in magnitude. */
export function randomStored(format, size, seed = 0) {
  const floats = Float32Array.from(randomValues(size, seed, 'float32'), value => value % 2);
  const words = Array.from(new Uint32Array(floats.buffer));
  const mixed = words.map((word, i) => Math.imul(word ^ i, 0x9e3779b1) >>> 16);
  if (format === 'float32') return {stored: floats, values: Array.from(floats)};
  if (format === 'bfloat16') {
    const values = Array.from(new Float32Array(Uint32Array.from(words, word => word & 0xffff0000).buffer));
    return {stored: Uint16Array.from(words, word => word >>> 16), values};
  }
  if (format === 'float16') {
    const stored = Uint16Array.from(mixed, bits => bits & 0x8fff | 0x3000);
    return {stored, values: Array.from(stored, halfValue)};
  }
  const unused = 32 - BITS[format];
  const values = mixed.map(bits => format[0] === 'u' ? bits << unused >>> unused : bits << unused >> unused);
  return {stored: BITS[format] === 4 ? bytesOfHalves(values) : Uint8Array.from(values), values};
}
