import type {Kernel} from './kernel';

export const PIXELS_KERNELS: Kernel[] = [];
