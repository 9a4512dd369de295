/** The formats in which a weight's elements can be stored. They lie in 32-bit words, low bits first, as in a file. */
import {CODE_TABLES} from '../../wgsl/code_tables';
import {unroll} from '../../wgsl/syntax';

export const BITS = {float32: 32, float16: 16, bfloat16: 16, uint16: 16, int8: 8, uint8: 8, int4: 4, uint4: 4, uint2: 2, fp4: 4, nf4: 4};

export type PackedFormat = keyof typeof BITS;

/** The formats in which the bytes of a uint8 weight can be read. */
export type CodeFormat = 'uint4'|'uint2'|keyof typeof CODE_TABLES;

/** Unlike the others, these have the first of two elements in the high half of a byte. */
export function hasTable(format: PackedFormat): format is keyof typeof CODE_TABLES {
  return format in CODE_TABLES;
}

export function holdsFloats(format: PackedFormat): boolean {
  return format.includes('float') || hasTable(format);
}

/** How many elements one load of 16 bytes brings. */
export function elementsPerChunk(format: PackedFormat): number {
  return 128 / BITS[format];
}

/** WGSL for the elements `4 * quad` to `4 * quad + 3` of the i32 words that `word` names: a vec4 of f32, i32 or u32. */
export function unpackQuad(format: PackedFormat, word: (i: number) => string, quad: number): string {
  const bits = BITS[format];
  const at = (lane: number): string => word(Math.floor((quad * 4 + lane) * bits / 32));
  if (format === 'float16') return `vec4(floatsOfHalves(u32(${at(0)})), floatsOfHalves(u32(${at(2)})))`;
  const words = `vec4(${bits < 16 ? at(0) : unroll(4, at, ', ')})`;
  if (format === 'float32') return `bitcast<vec4<f32>>(${words})`;
  const lowestBit = (lane: number): number => (quad * 4 + lane) * bits % 32;
  const shifts = (by: (lane: number) => number): string => `vec4(${unroll(4, lane => `${by(lane)}u`, ', ')})`;
  if (hasTable(format)) return `${format}Floats(vec4<u32>(${words}) >> ${shifts(lane => lowestBit(lane ^ 1))})`;
  if (format[0] === 'u') return `((vec4<u32>(${words}) >> ${shifts(lowestBit)}) & vec4(${2 ** bits - 1}u))`;
  const atTop = `(${words} << ${shifts(lane => 32 - bits - lowestBit(lane))})`;
  return format === 'bfloat16' ? `bitcast<vec4<f32>>(${atTop} & vec4(-65536))` : `(${atTop} >> vec4(${32 - bits}u))`;
}
