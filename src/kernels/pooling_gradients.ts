import type {Kernel} from './kernel';

export const POOLING_GRADIENTS_KERNELS: Kernel[] = [];
