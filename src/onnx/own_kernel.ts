/** The kernels that only this backend has. */
import {backend, engine, type NamedAttrMap, type NamedTensorMap, type Tensor} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../api';
import '../loader_kernels';

/** Undefined where the caller must compose the kernel of standard ones: on other backends, and under a gradient tape. */
export function ownKernel(name: string, inputs: NamedTensorMap, attrs: NamedAttrMap = {}): Tensor|undefined {
  return backend() instanceof WebGPUCustomBackend && !engine().isTapeOn() ? engine().runKernel(name, inputs, attrs) as Tensor : undefined;
}
