/** The environment flags that this backend reads. */
import {env} from '@tensorflow/tfjs-core';

const DEFAULTS = {
  WEBGPU_CPU_FORWARD: true,
  WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD: 1000,
  WEBGPU_USE_LOW_POWER_GPU: false,
  WEBGPU_PRINT_SHADER: '',
  WEBGPU_ENGINE_COMPILE_ONLY: false,
  WEBGPU_CUSTOM_FUSION: true,
  WEBGPU_CUSTOM_DEFAULT_LIMITS: false,
  WEBGPU_CUSTOM_GPU_FAMILY: '',
  WEBGPU_CUSTOM_MAX_DISPATCH_WORK: 0,
  WEBGPU_CUSTOM_TUNING: true,
  WEBGPU_CUSTOM_SUBGROUPS: true,
  WEBGPU_CUSTOM_BYTE_DOTS: true,
  WEBGPU_CUSTOM_FLOAT16_STORAGE: true,
  WEBGPU_CUSTOM_MIXED_PRECISION: false,
  WEBGPU_CUSTOM_SUBGROUP_MATRIX: true,
};

/** The stock backend's other flags, which mean nothing here. It may be loaded too, so they keep its defaults. */
const IGNORED = {
  WEBGPU_DEFERRED_SUBMIT_BATCH_SIZE: 15,
  WEBGPU_MATMUL_PROGRAM_TYPE: -1,
  WEBGPU_THRESHOLD_TO_INCREASE_WORKGROUPS_FOR_MATMUL: -1,
  WEBGPU_USE_NAIVE_CONV2D_TRANSPOSE: true,
  WEBGPU_USE_NAIVE_CONV2D_DEBUG: false,
  WEBGPU_CONV_SEPARATE_IM2COL_SHADER: false,
  WEBGPU_USE_PROFILE_TOOL: false,
  WEBGPU_IMPORT_EXTERNAL_TEXTURE: true,
};

type Flags = typeof DEFAULTS;

export function registerFlags(): void {
  for (const [name, value] of Object.entries({...DEFAULTS, ...IGNORED})) env().registerFlag(name, () => value);
}

export function flag<Name extends keyof Flags>(name: Name): Flags[Name] {
  return env().get(name) as Flags[Name];
}
