/** The environment flags that this backend reads. */
import {env} from '@tensorflow/tfjs-core';

const DEFAULTS = {
  WEBGPU_CPU_FORWARD: true,
  WEBGPU_CPU_HANDOFF_SIZE_THRESHOLD: 1000,
  WEBGPU_USE_LOW_POWER_GPU: false,
  WEBGPU_CUSTOM_FUSION: true,
  WEBGPU_CUSTOM_DEFAULT_LIMITS: false,
  WEBGPU_CUSTOM_SUBGROUPS: true,
  WEBGPU_CUSTOM_MIXED_PRECISION: false,
  WEBGPU_CUSTOM_SUBGROUP_MATRIX: true,
};

type Flags = typeof DEFAULTS;

export function registerFlags(): void {
  for (const [name, value] of Object.entries(DEFAULTS)) env().registerFlag(name, () => value);
}

export function flag<Name extends keyof Flags>(name: Name): Flags[Name] {
  return env().get(name) as Flags[Name];
}
