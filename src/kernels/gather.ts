import type {Kernel} from './kernel';

export const GATHER_KERNELS: Kernel[] = [];
