import type {Kernel} from './kernel';

export const SCAN_KERNELS: Kernel[] = [];
