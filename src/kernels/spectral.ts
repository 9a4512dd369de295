import type {Kernel} from './kernel';

export const SPECTRAL_KERNELS: Kernel[] = [];
