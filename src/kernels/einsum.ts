import type {Kernel} from './kernel';

export const EINSUM_KERNELS: Kernel[] = [];
