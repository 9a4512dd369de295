import type {Kernel} from './kernel';

export const SCATTER_KERNELS: Kernel[] = [];
