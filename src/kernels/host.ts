import type {Kernel} from './kernel';

export const HOST_KERNELS: Kernel[] = [];
