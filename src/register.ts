/** Registers the backend and its kernels with TF.js. */
import {findBackendFactory, registerBackend, registerKernel} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from './backend';
import {flag, registerFlags} from './flags';
import {replaceReductionGradients} from './gradients';
import {ALL_KERNELS} from './kernels/all_kernels';
import {kernelConfig} from './kernels/kernel';
import {CanvasReader} from './runtime/canvas_reader';
import {type DeviceContext, requestDevice} from './runtime/device';
import type {SyncReader} from './runtime/read_back';

export const BACKEND_NAME = 'webgpu-custom';
/** Above the stock WebGPU backend's 3, so that `tf.ready()` picks this one. */
const PRIORITY = 4;

/** What differs between a browser and Node. */
export interface Platform {
  requestAdapter(options: GPURequestAdapterOptions): Promise<GPUAdapter>;
  /** Called after `requestAdapter`. */
  languageFeatures(): ReadonlySet<string>;
  createSyncReader(device: GPUDevice): SyncReader|Promise<SyncReader>;
}

const BROWSER: Platform = {
  async requestAdapter(options) {
    if (typeof navigator === 'undefined' || navigator.gpu === undefined) {
      throw new Error(
          'WebGPU is not available: navigator.gpu is missing. Use a browser with WebGPU on an https or localhost page. ' +
          'In Node, import \'tfjs-backend-webgpu-custom/node\'.');
    }
    const adapter = await navigator.gpu.requestAdapter(options);
    if (adapter === null) throw new Error('WebGPU offers no adapter. Check that the browser\'s GPU acceleration is on.');
    return adapter;
  },
  languageFeatures: () => navigator.gpu.wgslLanguageFeatures,
  createSyncReader: device => new CanvasReader(device),
};

let platform = BROWSER;
/** By the flags they were made with. Backends share a device, and with it the compiled pipelines. */
const devices = new Map<string, Promise<DeviceContext>>();

export function setPlatform(replacement: Platform): void {
  platform = replacement;
}

async function createBackend(): Promise<WebGPUCustomBackend> {
  const powerPreference = flag('WEBGPU_USE_LOW_POWER_GPU') ? 'low-power' : 'high-performance';
  const defaultLimits = flag('WEBGPU_CUSTOM_DEFAULT_LIMITS');
  const key = `${powerPreference},${defaultLimits},${flag('WEBGPU_CUSTOM_MIXED_PRECISION')}`;
  let opening = devices.get(key);
  if (opening === undefined) {
    opening = platform.requestAdapter({powerPreference}).then(async adapter => {
      const device = await requestDevice(adapter, defaultLimits);
      return {device, syncReader: await platform.createSyncReader(device), languageFeatures: platform.languageFeatures()};
    });
    devices.set(key, opening);
    const forget = (): void => void devices.delete(key);
    opening.then(({device}) => device.lost).then(forget, forget);
  }
  const context = await opening;
  replaceReductionGradients();
  return new WebGPUCustomBackend(context);
}

export function register(): void {
  if (findBackendFactory(BACKEND_NAME) !== null) return;
  registerFlags();
  registerBackend(BACKEND_NAME, createBackend, PRIORITY);
  for (const kernel of ALL_KERNELS) registerKernel(kernelConfig(kernel, BACKEND_NAME));
}
