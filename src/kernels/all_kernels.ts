import {CONVOLUTION_KERNELS} from './convolution';
import {CREATION_KERNELS} from './creation';
import {DEPTHWISE_GRADIENTS_KERNELS, DEPTHWISE_KERNELS} from './depthwise';
import {DILATION_KERNELS} from './dilation';
import {EINSUM_KERNELS} from './einsum';
import {COMPLEX_KERNELS, ELEMENTWISE_KERNELS} from './elementwise';
import {GATHER_KERNELS} from './gather';
import {HOST_KERNELS} from './host/kernels';
import {IMAGE_KERNELS} from './image';
import type {Kernel} from './kernel';
import {MAT_MUL_KERNELS} from './mat_mul';
import {MULTINOMIAL_KERNELS} from './multinomial';
import {NORMALIZATION_KERNELS} from './normalization';
import {PIXELS_KERNELS} from './pixels';
import {POOLING_GRADIENTS_KERNELS, POOLING_KERNELS} from './pooling';
import {REDUCTION_KERNELS, SCAN_KERNELS, TOP_K_KERNELS} from './reduction';
import {SCATTER_KERNELS} from './scatter';
import {SEGMENT_KERNELS} from './segment';
import {SHAPE_KERNELS} from './shape';
import {SPECTRAL_KERNELS} from './spectral';

export const ALL_KERNELS: readonly Kernel[] = [
  ...COMPLEX_KERNELS,
  ...CONVOLUTION_KERNELS,
  ...CREATION_KERNELS,
  ...DEPTHWISE_KERNELS,
  ...DEPTHWISE_GRADIENTS_KERNELS,
  ...DILATION_KERNELS,
  ...EINSUM_KERNELS,
  ...ELEMENTWISE_KERNELS,
  ...GATHER_KERNELS,
  ...HOST_KERNELS,
  ...IMAGE_KERNELS,
  ...MAT_MUL_KERNELS,
  ...MULTINOMIAL_KERNELS,
  ...NORMALIZATION_KERNELS,
  ...PIXELS_KERNELS,
  ...POOLING_KERNELS,
  ...POOLING_GRADIENTS_KERNELS,
  ...REDUCTION_KERNELS,
  ...SCAN_KERNELS,
  ...SCATTER_KERNELS,
  ...SEGMENT_KERNELS,
  ...SHAPE_KERNELS,
  ...SPECTRAL_KERNELS,
  ...TOP_K_KERNELS,
];
