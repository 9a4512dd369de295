import type {Kernel} from './kernel';

export const COMPLEX_KERNELS: Kernel[] = [];
