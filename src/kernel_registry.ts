/** Puts the kernels into TF.js's registry under a backend's name, and keeps them there. */
import {env, getKernel, registerKernel, unregisterKernel} from '@tensorflow/tfjs-core';
import {ALL_KERNELS} from './kernels/all_kernels';
import {kernelConfig} from './kernels/kernel';

/** Replaces the kernels that another backend of this name left. An application's own kernels stay. */
export function registerKernels(backendName: string): void {
  for (const kernel of ALL_KERNELS) {
    if (getKernel(kernel.name, backendName) !== undefined) unregisterKernel(kernel.name, backendName);
    registerKernel(kernelConfig(kernel, backendName));
  }
}

/**
 * Loading the stock package overwrites the kernels of 'webgpu', even where another backend has that name. The registry
 * has no events, but the package registers this flag first, and has finished loading by the next microtask.
 */
export function afterStockLoads(callback: () => void): void {
  const environment = env();
  const {registerFlag} = environment;
  environment.registerFlag = (name, ...rest) => {
    if (name === 'WEBGPU_DEFERRED_SUBMIT_BATCH_SIZE') queueMicrotask(callback);
    registerFlag.call(environment, name, ...rest);
  };
}
