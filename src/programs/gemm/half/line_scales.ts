/**
 * Keeps operands within f16's range with no pass over them beforehand. Each row of A and each column of B is scaled by a power of two as it
 * is staged. A workgroup first tries the usual one, and meanwhile finds each line's peak: the bits of a bound on its magnitudes, at most
 * eight times too high. If a peak is out of range, it sums again with the scale that takes that peak close to f16's limit.
 */
import {unroll} from '../../../wgsl/syntax';
import type {HalfTile} from './tile';

/** The shared memory that the peaks of the largest tile take. */
export const MOST_PEAK_BYTES = 2048;
export const USUAL_EXPONENT = 3;

export const TO_HALVES = `fn powerOfTwo(exponent: i32) -> f32 { return bitcast<f32>((exponent + 127) << 23u); }
fn halvesOf(low: vec4<f32>, high: vec4<f32>) -> vec4<u32> {
  return vec4(pack2x16float(low.xy), pack2x16float(low.zw), pack2x16float(high.xy), pack2x16float(high.zw));
}`;

export const SCALING = `const INFINITE_PEAK = 0x7f800000u;
${TO_HALVES}
fn isUsual(peak: u32) -> bool { return (peak == 0u) | ((peak >= bitcast<u32>(0x1p-9f)) & (peak < bitcast<u32>(0x1.ffp12f))); }
fn exponentFor(peak: u32) -> i32 { return select(min(141 - i32((peak >> 23u) & 255u), 126), ${USUAL_EXPONENT}, isUsual(peak)); }
// A sum is cheaper than a maximum, and keeps a NaN.
fn peakOf(floats: mat2x4<f32>) -> u32 {
  let sums = abs(floats[0]) + abs(floats[1]);
  return bitcast<u32>((sums.x + sums.y) + (sums.z + sums.w));
}
fn scaledLine(floats: mat2x4<f32>, scale: f32, peak: ptr<function, u32>) -> vec4<u32> {
  *peak = max(*peak, peakOf(floats));
  return halvesOf(floats[0] * scale, floats[1] * scale);
}`;

const SCALED_LINES = `fn scaledLines(floats: mat2x4<f32>, scales: mat2x4<f32>, peaks: ptr<function, array<vec4<u32>, 2>>) -> vec4<u32> {
  ${unroll(2, j => `(*peaks)[${j}] = max((*peaks)[${j}], bitcast<vec4<u32>>(floats[${j}]) & vec4(0x7fffffffu));`, '\n  ')}
  return halvesOf(floats[0] * scales[0], floats[1] * scales[1]);
}`;

/** A thread has one line for each of its loads where octets run along the depth, and otherwise the same eight for all. */
export class LineScales {
  /** Its lines' peaks are in `peaks` from `first` on. */
  constructor(private readonly tile: HalfTile, private readonly first: number) {}

  static declarations(lines: number): string {
    return `${SCALING}
${SCALED_LINES}
var<workgroup> peaks: array<atomic<u32>, ${lines}>;
var<workgroup> hasUnusualLine: atomic<u32>;
fn handIn(line: u32, peak: u32) { atomicMax(&peaks[line], peak); }
fn scaleOfLine(line: u32) -> f32 { return powerOfTwo(exponentFor(atomicLoad(&peaks[line]))); }`;
  }

  /** At the start of an attempt. The peaks are all zero before the first. */
  setUp(): string {
    const {name, alongDepth, loads} = this.tile;
    const scale = (load: number, j = 0): string => `scaleOfLine(${this.lineOf(load, j)})`;
    return alongDepth ? unroll(loads, i => `let scale${name}${i} = ${scale(i)}; var peak${name}${i} = 0u;`, '\n  ') :
        `let scales${name} = mat2x4(${unroll(8, j => scale(0, j), ', ')}); var peaks${name}: array<vec4<u32>, 2>;`;
  }

  stage(): string {
    const {name, alongDepth} = this.tile;
    return this.tile.stage((octet, i) => alongDepth ? `scaledLine(floatsOf${name}(${octet}), scale${name}${i}, &peak${name}${i})` :
                                                      `scaledLines(floatsOf${name}(${octet}), scales${name}, &peaks${name})`);
  }

  handIn(): string {
    const {name, alongDepth} = this.tile;
    return alongDepth ? this.tile.eachLoad(i => `handIn(${this.lineOf(i)}, peak${name}${i});`) :
                        unroll(8, j => `handIn(${this.lineOf(0, j)}, peaks${name}[${j >> 2}][${j & 3}]);`, ' ');
  }

  private lineOf(load: number, offset = 0): string {
    return `${this.first + offset}u + ${this.tile.placeOf(load).outer}`;
  }
}
