/**
 * Keeps float32 operands of any size within f16's range. Each is scaled by the power of two that takes its largest element close to f16's
 * limit, so that small ones, such as gradients, keep their precision. An element past that limit becomes NaN. An operand's two peaks are
 * the bits of its largest magnitude within the limit, and of its largest of all.
 */
import {ceilDiv} from '../../../arithmetic';
import {unroll} from '../../../wgsl/syntax';
import {int, type Uniforms} from '../../../wgsl/uniform_block';
import {PerElementProgram, type Triple, type WebGPUProgram} from '../../program';
import type {SideName} from '../problem';
import {TO_HALVES} from './line_scales';

const THREADS = 256;
const MOST_GROUPS = 256;
const QUADS_PER_THREAD = 8;
const ELEMENTS_PER_TRIP = THREADS * QUADS_PER_THREAD * 4;

const MAGNITUDES = `fn magnitudes(quad: vec4<f32>) -> vec4<i32> { return bitcast<vec4<i32>>(quad) & vec4(0x7fffffff); }
fn fitsHalf(quad: vec4<f32>) -> vec4<bool> { return magnitudes(quad) <= vec4(bitcast<i32>(65504f)); }`;

export const TENSOR_SCALING = `${TO_HALVES}
${MAGNITUDES}
// The largest lands between 2^14 and 2^15.
fn exponentFor(peaks: vec2<i32>) -> i32 { return min(141 - (peaks.x >> 23u), 126); }
fn scaledHalves(floats: mat2x4<f32>, peaks: vec2<i32>) -> vec4<u32> {
  let scale = powerOfTwo(exponentFor(peaks));
  if (peaks.x == peaks.y) { return halvesOf(floats[0] * scale, floats[1] * scale); }
  ${unroll(2, j => `let fits${j} = fitsHalf(floats[${j}]); let nans${j} = select(vec4(0x7e00u), vec4(0u), fits${j});`, '\n  ')}
  let nans = vec4(nans0.xz, nans1.xz) | (vec4(nans0.yw, nans1.yw) << vec4(16u));
  return nans | halvesOf(${unroll(2, j => `select(vec4(0f), floats[${j}], fits${j}) * scale`, ', ')});
}`;

/** For a program with the input `peaks`. */
export function peaksOf(name: SideName): string {
  return `loadPeaks4(0).${name === 'A' ? 'xy' : 'zw'}`;
}

/** Each workgroup gives a quad: the peaks of its share of A, then those of B. */
export class PeaksProgram implements WebGPUProgram {
  constructor(private readonly sizeA: number, private readonly sizeB: number) {}

  get variableNames(): string[] {
    return ['a', 'b'];
  }

  get outputShape(): number[] {
    return [Math.min(MOST_GROUPS, ceilDiv(Math.max(this.sizeA, this.sizeB), ELEMENTS_PER_TRIP)), 4];
  }

  get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [this.outputShape[0], 1, 1];
  }

  getUniforms(): Uniforms {
    return {countA: int(this.sizeA), countB: int(this.sizeB), stride: int(this.outputShape[0] * ELEMENTS_PER_TRIP)};
  }

  getUserCode(): string {
    return `${MAGNITUDES}
var<workgroup> peaks: array<atomic<i32>, 4>;
fn handIn(place: i32, own: vec4<i32>) { atomicMax(&peaks[place], max(max(own.x, own.y), max(own.z, own.w))); }
fn main(group: vec3<i32>, local: i32) {
  ${measuringCode('A', this.sizeA, 0)}
  ${measuringCode('B', this.sizeB, 2)}
  workgroupBarrier();
  if (local == 0) { store4(group.x * 4, vec4(${unroll(4, i => `atomicLoad(&peaks[${i}])`, ', ')})); }
}`;
  }
}

/** Past the end it repeats the last elements. */
function measuringCode(name: SideName, size: number, place: number): string {
  const count = `uniforms.count${name}`;
  const quadAt = (index: string): string => size % 4 === 0 ?
      `vec4<f32>(load${name}4(min(${index}, ${count} - 4)))` :
      `vec4(${unroll(4, j => `f32(load${name}(min(${index} + ${j}, ${count} - 1)))`, ', ')})`;
  return `var fitting${name}: vec4<i32>;
  var all${name}: vec4<i32>;
  for (var first = group.x * ${ELEMENTS_PER_TRIP}; first < ${count}; first += uniforms.stride) {
    ${unroll(QUADS_PER_THREAD, i => `let quad${i} = ${quadAt(`first + (local + ${i * THREADS}) * 4`)};`, '\n    ')}
    ${unroll(QUADS_PER_THREAD, i => `all${name} = max(all${name}, magnitudes(quad${i}));
    fitting${name} = max(fitting${name}, select(vec4(0), magnitudes(quad${i}), fitsHalf(quad${i})));`, '\n    ')}
  }
  handIn(${place}, fitting${name});
  handIn(${place + 1}, all${name});`;
}

/** An operand of whole octets as its scaled halves, two to a word, and then an octet of zeros for its padding. */
export class HalvingProgram extends PerElementProgram {
  constructor(private readonly name: SideName, size: number) {
    super([size / 2 + 4], 4);
  }

  get variableNames(): string[] {
    return ['x', 'peaks'];
  }

  getElementCode(): string {
    return `${TENSOR_SCALING}
fn element(index: i32) -> vec4<i32> {
  if (index == uniforms.size - 4) { return vec4(0); }
  let floats = mat2x4(vec4<f32>(loadX4(index * 2)), vec4<f32>(loadX4(index * 2 + 4)));
  return bitcast<vec4<i32>>(scaledHalves(floats, ${peaksOf(this.name)}));
}`;
  }
}
