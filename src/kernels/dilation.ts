import type {Kernel} from './kernel';

export const DILATION_KERNELS: Kernel[] = [];
