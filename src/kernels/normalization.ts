import type {Kernel} from './kernel';

export const NORMALIZATION_KERNELS: Kernel[] = [];
