import {GPU_FAMILIES, type GpuFamily, leanBudgetOf} from './gpu_families';

/** The sizes that a device's subgroups can have. Which one a shader gets is known only as it runs. */
export interface SubgroupSizes {
  readonly min: number;
  readonly max: number;
}

/** The sizes of the product that one subgroup-matrix instruction computes. */
export interface MatrixShape {
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
}

/** Subgroup matrices with f16 operands and f32 sums. */
export interface MatrixUnits {
  readonly shape: MatrixShape;
  readonly lanes: SubgroupSizes;
}

export interface MixedPrecision {
  /** Null where they are missing or turned off, which leaves plain f16. */
  readonly matrixUnits: MatrixUnits|null;
  /** A product stays float32 unless it has this many multiplications in all, and this many for each element to convert. */
  readonly leastWork: number;
  readonly leastReuse: number;
}

/** What planning and tuning know about a device. Plain data, so both run with no GPU. */
export interface DeviceProfile extends GpuFamily {
  /** Set where few shaders that are quick to compile matter more than their speed. */
  readonly isInterim?: boolean;
  /** Storage buffers that one fused dispatch may bind. */
  readonly maxBindings: number;
  readonly maxBindingBytes: number;
  readonly maxWorkgroupBytes: number;
  readonly maxWorkgroupsPerDimension: number;
  readonly uniformAlignment: number;
  /** Null where subgroups are missing, not full or turned off. */
  readonly subgroups: SubgroupSizes|null;
  /** Whether `dot4I8Packed` exists, and is faster than four multiplications. */
  readonly hasByteDots: boolean;
  /** A float16 model's plan stores in 16 bits once a temporary has this many elements. Fewer are not worth their rounding. */
  readonly leastNarrowElements: number;
  /** Null where they are missing or turned off. */
  readonly matrixUnits: MatrixUnits|null;
  /** Null unless it was asked for and the device has f16. */
  readonly mixedPrecision: MixedPrecision|null;
}

/** For a plan that serves only until a faster one has compiled. */
export function interimProfile(profile: DeviceProfile): DeviceProfile {
  return {...profile, ...leanBudgetOf(profile), isInterim: true};
}

/** WebGPU's default limits, which every adapter offers. */
export const BASELINE_PROFILE: DeviceProfile = {
  ...GPU_FAMILIES.default,
  maxBindings: 8,
  maxBindingBytes: 128 * 2 ** 20,
  maxWorkgroupBytes: 16384,
  maxWorkgroupsPerDimension: 65535,
  uniformAlignment: 256,
  subgroups: null,
  hasByteDots: false,
  leastNarrowElements: 2 ** 16,
  matrixUnits: null,
  mixedPrecision: null,
};

/** The same limits and features, with another family's defaults. */
export function inFamily(profile: DeviceProfile, family: GpuFamily): DeviceProfile {
  return {...profile, ...family};
}

/** Indices are i32. */
export const MAX_ELEMENTS = 2 ** 31 - 1;

/** Names the limit that a tensor of this size passes. */
export function describeExcess(size: number, {maxBindingBytes}: DeviceProfile): string {
  const limit = size > MAX_ELEMENTS ? `${MAX_ELEMENTS} elements` : `maxStorageBufferBindingSize, ${maxBindingBytes} bytes`;
  return `a tensor of ${size} elements (${size * 4} bytes) passes this device's limit: ${limit}.`;
}
