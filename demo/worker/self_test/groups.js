/**
 * The groups of checks. Each runs on a backend of its own, started with its `flags`. A group for an optional path names the
 * device's `features` that it needs, and the `marker` that the path's WGSL has, so that a fallback cannot pass for it.
 */
import {CAPTURE_CHECKS, MIXED_PRECISION_CHECKS, PIXEL_CHECKS, SUBGROUP_CHECKS, SYNCHRONOUS_READ_CHECKS} from './optional_paths.js';
import {PROGRAM_CHECKS} from './programs.js';

export const GROUPS = {
  'programs': {checks: PROGRAM_CHECKS, flags: {WEBGPU_CUSTOM_SUBGROUPS: false}},
  'subgroups': {checks: SUBGROUP_CHECKS, features: ['subgroups'], marker: /enable[^;]*\bsubgroups\b/},
  'f16': {
    checks: MIXED_PRECISION_CHECKS, flags: {WEBGPU_CUSTOM_MIXED_PRECISION: true, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false},
    features: ['shader-f16'], marker: /enable[^;]*\bf16\b/,
  },
  'subgroup matrices': {
    checks: MIXED_PRECISION_CHECKS, flags: {WEBGPU_CUSTOM_MIXED_PRECISION: true},
    features: ['shader-f16', 'chromium-experimental-subgroup-matrix'], marker: /subgroupMatrixMultiply/,
  },
  'synchronous reads': {checks: SYNCHRONOUS_READ_CHECKS},
  'pixels': {checks: PIXEL_CHECKS},
  'capture': {checks: CAPTURE_CHECKS},
};
