/** Gets a device with the adapter's real limits, and describes it. */
import {
  BASELINE_PROFILE, type DeviceProfile, type MatrixShape, type MatrixUnits, type MixedPrecision, type SubgroupSizes,
} from '../../device_profile';
import {flag} from '../../flags';
import {familyNamed, familyOfVendor, type GpuFamily} from '../../gpu_families';
import {acceptsMatrixCode} from './matrix_check';
import {hasFullSubgroups} from './subgroup_check';

const WANTED_FEATURES: readonly GPUFeatureName[] = ['timestamp-query', 'subgroups'];
const BYTE_DOTS = 'packed_4x8_integer_dot_product';
const SUBGROUP_MATRIX = 'chromium-experimental-subgroup-matrix' as GPUFeatureName;
const WANTED_LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
  'maxComputeWorkgroupStorageSize',
  'maxComputeInvocationsPerWorkgroup',
  'maxComputeWorkgroupSizeX',
  'maxComputeWorkgroupSizeY',
  'maxComputeWorkgroupsPerDimension',
  'maxTextureDimension2D',
  'maxUniformBufferBindingSize',
  'maxStorageBuffersInFragmentStage',
] as const;

/** WebGPU's defaults, which the programs rely on. Only compatibility mode has less. */
const LEAST_LIMITS = {maxComputeInvocationsPerWorkgroup: 256, maxComputeWorkgroupSizeX: 256, maxStorageBuffersPerShaderStage: 8} as const;

/** Metal has 31 slots for buffers of all kinds, and the uniforms and the browser take some. */
const MOST_BINDINGS = 28;

/** How a platform gets a buffer's bytes without returning to the event loop. */
export interface SyncReader {
  /** The usage that the staging buffer needs beside COPY_DST. */
  readonly usage: GPUBufferUsageFlags;
  /** What may keep it from reading a sound buffer of a working device. */
  readonly ownFailure?: string;
  /** Calls `use` with at least the first `bytes` of the buffer, which are valid only during the call, unless it cannot get them. */
  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void;
}

/** A device, with what the backend needs to know of its platform. */
export interface DeviceContext {
  readonly device: GPUDevice;
  readonly syncReader: SyncReader;
  /** Null unless the programs can rely on them. */
  readonly subgroups: SubgroupSizes|null;
  readonly languageFeatures: ReadonlySet<string>;
  /** Whether it learns late of finished work, unless it is asked. */
  readonly pollsSlowly: boolean;
}

/** Dawn's description of a kind of subgroup matrix, which WebGPU's types do not have yet. */
interface SubgroupMatrixConfig {
  readonly componentType: string;
  readonly resultComponentType: string;
  readonly M: number;
  readonly N: number;
  readonly K: number;
}

/** Only the adapter lists its subgroup matrices: a device's own `adapterInfo` does not. */
const matrixShapes = new WeakMap<GPUDevice, MatrixShape>();

/** The largest subgroup matrix with f16 operands and f32 sums that the tiles can be cut into. */
function matrixShapeOf(info: GPUAdapterInfo & {subgroupMatrixConfigs?: Iterable<SubgroupMatrixConfig>}): MatrixShape|undefined {
  return [...info.subgroupMatrixConfigs ?? []]
      .filter(config => config.componentType === 'f16' && config.resultComponentType === 'f32')
      .filter(({M, N, K}) => [M, N, K].every(size => size === 8 || size === 16))
      .sort((a, b) => b.M * b.N * b.K - a.M * a.N * a.K)
      .map(({M, N, K}) => ({rows: M, columns: N, depth: K}))[0];
}

const adapterInfos = new WeakMap<GPUDevice, GPUAdapterInfo|undefined>();

/** Before Chrome 132 only the adapter has this, and before 127 neither has. */
export function adapterInfoOf(device: GPUDevice): Partial<GPUAdapterInfo> {
  return device.adapterInfo ?? adapterInfos.get(device) ?? {};
}

/** Names the first of an adapter's or a device's limits that is too low for the backend. */
export function shortfallOf(limits: GPUSupportedLimits): string|undefined {
  for (const [name, least] of Object.entries(LEAST_LIMITS)) {
    const actual = limits[name as keyof typeof LEAST_LIMITS];
    if (actual < least) return `${name} is ${actual}, and the backend needs ${least}`;
  }
  return undefined;
}

export async function requestDevice(adapter: GPUAdapter, defaultLimits: boolean): Promise<GPUDevice> {
  const shortfall = shortfallOf(adapter.limits);
  if (shortfall !== undefined) throw new Error(`This GPU cannot run webgpu-custom: its ${shortfall}. Use another backend.`);
  const refused = (cause: Error): never => {
    const advice = defaultLimits ? '' : ', or set the flag WEBGPU_CUSTOM_DEFAULT_LIMITS to ask for less';
    throw new Error(`WebGPU refused a device (${cause.message}). Close other users of the GPU or update its driver${advice}.`, {cause});
  };
  const mayUseMatrices = flag('WEBGPU_CUSTOM_SUBGROUP_MATRIX') && !defaultLimits && adapter.features.has(SUBGROUP_MATRIX);
  // The feature is experimental, so a device that could not gain from it does not get it.
  const shape = mayUseMatrices ? matrixShapeOf(adapter.info) : undefined;
  const wanted = [...WANTED_FEATURES];
  if (shape !== undefined) wanted.push(SUBGROUP_MATRIX);
  if (shape !== undefined || flag('WEBGPU_CUSTOM_MIXED_PRECISION')) wanted.push('shader-f16');
  // A browser refuses a limit that it does not know.
  const knownLimits = WANTED_LIMITS.filter(name => adapter.limits[name] !== undefined);
  const device = await adapter.requestDevice(defaultLimits ? {requiredLimits: LEAST_LIMITS} : {
    requiredFeatures: wanted.filter(feature => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(knownLimits.map(name => [name, adapter.limits[name]])),
  }).catch(refused);
  adapterInfos.set(device, adapter.info);
  if (shape !== undefined && await acceptsMatrixCode(device, shape)) matrixShapes.set(device, shape);
  return device;
}

function matrixUnitsOf(device: GPUDevice, lanes: SubgroupSizes|null): MatrixUnits|null {
  const shape = flag('WEBGPU_CUSTOM_SUBGROUP_MATRIX') ? matrixShapes.get(device) : undefined;
  // The smallest tile takes four subgroups, and a workgroup may be limited to 256 threads.
  return shape === undefined || lanes === null || lanes.max > 64 ? null : {shape, lanes};
}

function mixedPrecisionOf(device: GPUDevice, matrixUnits: MatrixUnits|null, {threadsToFill, isLean}: GpuFamily): MixedPrecision|null {
  if (!flag('WEBGPU_CUSTOM_MIXED_PRECISION') || !device.features.has('shader-f16')) return null;
  // Plain f16 saves no arithmetic, and its 8x8 sums spill where registers are few.
  const canGain = matrixUnits !== null || !isLean;
  // On an H100, converting both operands pays for itself between 512³ and 1024³.
  return {matrixUnits, leastWork: canGain ? 8192 * threadsToFill : Infinity, leastReuse: 128};
}

export async function reliableSubgroups(device: GPUDevice, language: ReadonlySet<string>): Promise<SubgroupSizes|null> {
  // Without subgroup_id, WGSL does not say which threads share a subgroup.
  if (!device.features.has('subgroups') || !language.has('subgroup_id')) return null;
  const {subgroupMinSize: min = 4, subgroupMaxSize: max = 128} = adapterInfoOf(device);
  return await hasFullSubgroups(device, {min, max}) ? {min, max} : null;
}

export function profileOf(context: DeviceContext): DeviceProfile {
  const {device} = context;
  const {limits} = device;
  const subgroups = flag('WEBGPU_CUSTOM_SUBGROUPS') ? context.subgroups : null;
  const matrixUnits = matrixUnitsOf(device, subgroups);
  const familyName = flag('WEBGPU_CUSTOM_GPU_FAMILY');
  const family = familyName === '' ? familyOfVendor(adapterInfoOf(device).vendor) : familyNamed(familyName);
  return {
    ...family,
    maxBindings: Math.min(limits.maxStorageBuffersPerShaderStage, MOST_BINDINGS),
    // Buffers are padded to 16 bytes.
    maxBindingBytes: Math.floor(Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize) / 16) * 16,
    maxWorkgroupBytes: limits.maxComputeWorkgroupStorageSize,
    maxWorkgroupsPerDimension: limits.maxComputeWorkgroupsPerDimension,
    uniformAlignment: limits.minUniformBufferOffsetAlignment,
    maxDispatchWork: flag('WEBGPU_CUSTOM_MAX_DISPATCH_WORK') || family.maxDispatchWork,
    subgroups,
    leastNarrowElements: BASELINE_PROFILE.leastNarrowElements,
    hasByteDots: flag('WEBGPU_CUSTOM_BYTE_DOTS') && context.languageFeatures.has(BYTE_DOTS) && family.emulatesByteDots !== true,
    matrixUnits,
    mixedPrecision: mixedPrecisionOf(device, matrixUnits, family),
  };
}
