import type {Kernel} from './kernel';

export const TOP_K_KERNELS: Kernel[] = [];
