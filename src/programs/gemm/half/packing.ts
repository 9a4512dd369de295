/**
 * Makes a tensor's f16 copy, as int32 words in octets of eight elements. The elements are first scaled by a power of two
 * that takes the largest close to f16's limit, so that small ones, such as gradients, keep their precision. One that f16
 * cannot hold becomes NaN. After the elements come an octet of zeros, and one whose words are the f32 that undoes the scale.
 */
import {ceilDiv} from '../../../arithmetic';
import {unroll} from '../../../wgsl/syntax';
import {int, type Uniforms} from '../../../wgsl/uniform_block';
import type {Triple, WebGPUProgram} from '../../program';

const THREADS = 256;
const OCTETS_PER_THREAD = 4;
const OCTETS_PER_GROUP = THREADS * OCTETS_PER_THREAD;

/** Where a copy's trailer starts, in elements. */
export function trailerOf(size: number): number {
  return ceilDiv(size, 8) * 8;
}

export function wordsOfCopy(size: number): number {
  return trailerOf(size) / 2 + 8;
}

function sourceCode(size: number): string {
  const quad = size % 4 === 0 ?
      'vec4<f32>(loadX4(min(index, uniforms.count - 4)))' :
      `vec4(${unroll(4, j => `f32(loadX(min(index + ${j}, uniforms.count - 1)))`, ', ')})`;
  return `// Past the end it repeats the last elements.
fn quadAt(index: i32) -> vec4<f32> { return ${quad}; }
fn magnitudes(quad: vec4<f32>) -> vec4<i32> { return bitcast<vec4<i32>>(quad) & vec4(0x7fffffff); }
fn fitsHalf(quad: vec4<f32>) -> vec4<bool> { return magnitudes(quad) <= vec4(bitcast<i32>(65504f)); }
var<workgroup> largest: atomic<i32>;`;
}

/** Each workgroup finds, in its share of a tensor, the bits of the largest magnitude that f16 can hold. */
export class LargestMagnitudesProgram implements WebGPUProgram {
  constructor(private readonly size: number) {}

  get variableNames(): string[] {
    return ['x'];
  }

  get outputShape(): number[] {
    return [Math.min(THREADS, ceilDiv(this.size, OCTETS_PER_GROUP * 8))];
  }

  get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [this.outputShape[0], 1, 1];
  }

  getUniforms(): Uniforms {
    return {count: int(this.size)};
  }

  getUserCode(): string {
    return `${sourceCode(this.size)}
fn main(group: vec3<i32>, local: i32) {
  var own: vec4<i32>;
  for (var first = group.x * ${OCTETS_PER_GROUP * 8}; first < uniforms.count; first += uniforms.size * ${OCTETS_PER_GROUP * 8}) {
    ${unroll(OCTETS_PER_THREAD * 2, i => `let quad${i} = quadAt(first + (local + ${i * THREADS}) * 4);`, '\n    ')}
    ${unroll(OCTETS_PER_THREAD * 2, i => `own = max(own, select(vec4(0), magnitudes(quad${i}), fitsHalf(quad${i})));`, '\n    ')}
  }
  atomicMax(&largest, max(max(own.x, own.y), max(own.z, own.w)));
  workgroupBarrier();
  if (local == 0) { store(group.x, atomicLoad(&largest)); }
}`;
  }
}

/** Its inputs are the tensor and the result of a LargestMagnitudesProgram on it. */
export class PackHalvesProgram implements WebGPUProgram {
  constructor(private readonly size: number) {}

  get variableNames(): string[] {
    return ['x', 'maxima'];
  }

  get outputShape(): number[] {
    return [wordsOfCopy(this.size)];
  }

  get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.size, OCTETS_PER_GROUP * 8), 1, 1];
  }

  getUniforms(): Uniforms {
    const {size} = this;
    return {count: int(size), octets: int(ceilDiv(size, 8)), shares: int(new LargestMagnitudesProgram(size).outputShape[0])};
  }

  getUserCode(): string {
    return `${sourceCode(this.size)}
fn powerOfTwo(exponent: i32) -> f32 { return bitcast<f32>((exponent + 127) << 23u); }
fn halves(quad: vec4<f32>, scale: f32) -> vec2<i32> {
  let fits = fitsHalf(quad);
  let scaled = select(vec4(0f), quad, fits) * scale;
  let nans = select(vec4(0x7e00u), vec4(0u), fits);
  return bitcast<vec2<i32>>(vec2(pack2x16float(scaled.xy), pack2x16float(scaled.zw)) | nans.xz | (nans.yw << vec2(16u)));
}
fn main(group: vec3<i32>, local: i32) {
  let first = group.x * ${OCTETS_PER_GROUP} + local;
  ${unroll(OCTETS_PER_THREAD, i => `let octet${i} = first + ${i * THREADS};
  let low${i} = quadAt(octet${i} * 8);
  let high${i} = quadAt(octet${i} * 8 + 4);`, '\n  ')}
  if (local < uniforms.shares) { atomicMax(&largest, loadMaxima(local)); }
  workgroupBarrier();
  // The largest lands between 2^14 and 2^15.
  let exponent = min(14 - ((atomicLoad(&largest) >> 23u) - 127), 126);
  let scale = powerOfTwo(exponent);
  ${unroll(OCTETS_PER_THREAD, i =>
      `if (octet${i} < uniforms.octets) { store4(octet${i} * 4, vec4(halves(low${i}, scale), halves(high${i}, scale))); }`, '\n  ')}
  if (first < 2) { store4((uniforms.octets + first) * 4, vec4(first * bitcast<i32>(powerOfTwo(-exponent)))); }
}`;
  }
}
