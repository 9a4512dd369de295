/** Gets a device with the adapter's real limits, and describes it. */
import {BASELINE_PROFILE, type DeviceProfile} from '../device_profile';
import {flag} from '../flags';
import type {SyncReader} from './read_back';

const WANTED_FEATURES: readonly GPUFeatureName[] = ['timestamp-query', 'subgroups'];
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
] as const;

/** More would only make shaders slow to compile. */
const MOST_BINDINGS = 32;

/** A device, with what the backend needs to know of its platform. */
export interface DeviceContext {
  readonly device: GPUDevice;
  readonly syncReader: SyncReader;
  readonly languageFeatures: ReadonlySet<string>;
}

export function requestDevice(adapter: GPUAdapter, defaultLimits: boolean): Promise<GPUDevice> {
  if (defaultLimits) return adapter.requestDevice();
  return adapter.requestDevice({
    requiredFeatures: WANTED_FEATURES.filter(feature => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(WANTED_LIMITS.map(name => [name, adapter.limits[name]])),
  });
}

export function profileOf({limits, features, adapterInfo}: GPUDevice, language: ReadonlySet<string>): DeviceProfile {
  // Without subgroup_id, WGSL does not say which threads share a subgroup.
  const hasSubgroups = features.has('subgroups') && language.has('subgroup_id') && flag('WEBGPU_CUSTOM_SUBGROUPS');
  return {
    maxBindings: Math.min(limits.maxStorageBuffersPerShaderStage, MOST_BINDINGS),
    // Buffers are padded to 16 bytes.
    maxBindingBytes: Math.floor(Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize) / 16) * 16,
    maxWorkgroupBytes: limits.maxComputeWorkgroupStorageSize,
    maxWorkgroupsPerDimension: limits.maxComputeWorkgroupsPerDimension,
    uniformAlignment: limits.minUniformBufferOffsetAlignment,
    // WebGPU does not tell a device's size, and the vendor is the only hint.
    threadsToFill: adapterInfo.vendor === 'nvidia' ? 65536 : BASELINE_PROFILE.threadsToFill,
    subgroups: hasSubgroups ? {min: adapterInfo.subgroupMinSize ?? 4, max: adapterInfo.subgroupMaxSize ?? 128} : null,
  };
}
