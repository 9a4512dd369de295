import {CONVOLUTION_KERNELS} from './convolution';
import {CREATION_KERNELS} from './creation';
import {DEPTHWISE_KERNELS} from './depthwise';
import {ELEMENTWISE_KERNELS} from './elementwise';
import {IMAGE_KERNELS} from './image';
import type {Kernel} from './kernel';
import {MAT_MUL_KERNELS} from './mat_mul';
import {POOLING_KERNELS} from './pooling';
import {REDUCTION_KERNELS} from './reduction';
import {SHAPE_KERNELS} from './shape';

export const ALL_KERNELS: readonly Kernel[] = [
  ...CONVOLUTION_KERNELS,
  ...CREATION_KERNELS,
  ...DEPTHWISE_KERNELS,
  ...ELEMENTWISE_KERNELS,
  ...IMAGE_KERNELS,
  ...MAT_MUL_KERNELS,
  ...POOLING_KERNELS,
  ...REDUCTION_KERNELS,
  ...SHAPE_KERNELS,
];
