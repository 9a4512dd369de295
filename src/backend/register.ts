/** Registers the backend and its kernels with TF.js. */
import {engine, findBackendFactory, getKernel, registerKernel, removeBackend, unregisterKernel} from '@tensorflow/tfjs-core';
import {flag, registerFlags} from '../flags';
import type {DeviceOpener} from '../graph/recovery';
import {ALL_KERNELS} from '../kernels/all_kernels';
import {type Kernel, kernelConfig} from '../kernels/kernel';
import {type DeviceContext, reliableSubgroups, requestDevice, shortfallOf, type SyncReader} from '../runtime/device/device';
import {describeLoss, LossWatch} from '../runtime/device/loss';
import {CanvasReader} from '../runtime/transfer/canvas_reader';
import {WebGPUCustomBackend} from './backend';
import {afterStockLoads, replaceReductionGradients} from './patches';

const BACKEND_NAME = 'webgpu-custom';
/** Above the stock WebGPU backend's 3, so that `tf.ready()` picks this one. */
const PRIORITY = 4;
const STOCK_NAME = 'webgpu';

export interface BackendOptions {
  /** Defaults to 'webgpu-custom'. A backend that already has the name is replaced. */
  readonly name?: string;
  /** The application's own device. The backend keeps to its limits and features, and never destroys it. */
  readonly device?: GPUDevice;
  /** For `requestAdapter`, where no `device` is given. */
  readonly adapterOptions?: GPURequestAdapterOptions;
  /** `tf.ready()` picks the highest. Defaults to 5, above the 4 of the backend that the import registers. */
  readonly priority?: number;
}

/** What differs between a browser and Node. */
export interface Platform {
  requestAdapter(options: GPURequestAdapterOptions): Promise<GPUAdapter>;
  /** Called once there is a device, and before anything uses it. */
  languageFeatures(): ReadonlySet<string>|Promise<ReadonlySet<string>>;
  createSyncReader(device: GPUDevice): SyncReader|Promise<SyncReader>;
  onOpen?(context: DeviceContext, isApplications: boolean): void;
}

/** The canvas is painted from a storage buffer, which compatibility mode may deny to a fragment shader. */
const NO_CANVAS_READER: SyncReader = {
  get usage() {
    return GPUBufferUsage.STORAGE;
  },
  read() {
    throw new Error('A synchronous read needs a maxStorageBuffersInFragmentStage of 1, and this device has 0. Use await tensor.data().');
  },
};

const BROWSER: Platform = {
  // With no WebGPU it throws rather than rejects, so that code that never awaits tf.ready() still finds the next backend.
  requestAdapter(options) {
    if (typeof navigator === 'undefined' || navigator.gpu == null) {
      throw new Error(
          'WebGPU is not available: navigator.gpu is missing. Use a browser with WebGPU on an https or localhost page. ' +
          'In Node, import \'tfjs-backend-webgpu-custom/node\'.');
    }
    // Chromium on Linux can answer null while its GPU process is still starting.
    return navigator.gpu.requestAdapter(options).then(adapter => adapter ?? navigator.gpu.requestAdapter(options)).then(adapter => {
      if (adapter === null) throw new Error('WebGPU offers no adapter. Check that the browser\'s GPU acceleration is on.');
      return adapter;
    });
  },
  languageFeatures: () => navigator.gpu.wgslLanguageFeatures ?? new Set(),
  createSyncReader: device => device.limits.maxStorageBuffersInFragmentStage === 0 ? NO_CANVAS_READER : new CanvasReader(device),
};

let platform = BROWSER;
/** By the options and flags they were made with. Backends share a device, and with it the compiled pipelines. */
const devices = new Map<string, Promise<DeviceContext>>();

export function setPlatform(replacement: Platform): void {
  platform = replacement;
}

async function contextOf(device: GPUDevice, isApplications: boolean): Promise<DeviceContext> {
  const watch = LossWatch.of(device);
  const [languageFeatures, syncReader] = [await platform.languageFeatures(), await platform.createSyncReader(device)];
  const subgroups = await reliableSubgroups(device, languageFeatures);
  await watch.ask();
  const context = {device, subgroups, syncReader, pollsSlowly: platform === BROWSER};
  // This is how WebGPU refuses a device when the fault is not the request's.
  if (watch.info !== null) throw new Error(`WebGPU gave no working device: ${describeLoss(watch.info)} Try again, or restart the browser.`);
  platform.onOpen?.(context, isApplications);
  return context;
}

function openDevice(adapterOptions: GPURequestAdapterOptions): Promise<DeviceContext> {
  const powerPreference = flag('WEBGPU_USE_LOW_POWER_GPU') ? 'low-power' : 'high-performance';
  const options: GPURequestAdapterOptions = {powerPreference, ...adapterOptions};
  const defaultLimits = flag('WEBGPU_CUSTOM_DEFAULT_LIMITS');
  const key = `${JSON.stringify(options)},${defaultLimits},${flag('WEBGPU_CUSTOM_MIXED_PRECISION')}`;
  // A read can fail, and the application start a new backend, before the loss is announced.
  const shared = devices.get(key)?.then(
      async context => await LossWatch.of(context.device).ask() ? openDevice(adapterOptions) : context);
  if (shared !== undefined) return shared;
  const opening =
      platform.requestAdapter(options).then(adapter => requestDevice(adapter, defaultLimits)).then(device => contextOf(device, false));
  devices.set(key, opening);
  const forget = (): void => void devices.delete(key);
  opening.then(({device}) => LossWatch.of(device).info === null ? LossWatch.of(device).listeners.add(forget) : forget(), forget);
  return opening;
}

function checkOptions(name: string, priority: number, {device, adapterOptions}: BackendOptions): void {
  const fail = (cause: string): never => {
    throw new Error(`registerBackend: ${cause}.`);
  };
  if (typeof name !== 'string' || name === '') fail(`name must be a string that is not empty, not ${JSON.stringify(name)}`);
  if (!Number.isFinite(priority)) fail(`priority must be a number, not ${priority}`);
  const inUse = engine().registry[name]?.numDataIds() ?? 0;
  if (inUse > 0) fail(`the backend '${name}' holds ${inUse} tensors. Register before using it, or dispose them, or pick another name`);
  if (device === undefined) return;
  checkDevice(device, fail);
  if (adapterOptions !== undefined) fail('give device or adapterOptions, not both');
}

function checkDevice(device: GPUDevice, fail: (cause: string) => never): void {
  if (typeof device?.createBuffer !== 'function') fail('device must be a GPUDevice');
  const shortfall = shortfallOf(device.limits);
  if (shortfall !== undefined) fail(`the device's ${shortfall}`);
}

function refuseRecovery(cause: string): never {
  throw new Error(`recover: ${cause}.`);
}

/** TF.js warns with an error's stack, which in Firefox and Safari lacks the message. */
function failToStart(error: Error): never {
  if (!error.stack?.includes(error.message)) error.stack = `${error.message}\n${error.stack}`;
  throw error;
}

/** The factory that this package last registered under the stock backend's name. */
let stockNameFactory: unknown = null;

function keepStockName(factory: unknown): void {
  if (stockNameFactory === null) {
    afterStockLoads(() => {
      if (findBackendFactory(STOCK_NAME) === stockNameFactory) registerKernels(STOCK_NAME);
    });
  }
  stockNameFactory = factory;
}

function openerOf(device: GPUDevice|undefined, adapterOptions: GPURequestAdapterOptions): DeviceOpener {
  return successor => {
    if (successor === undefined) {
      return device === undefined ? openDevice(adapterOptions) : refuseRecovery('this backend ran on your own device, so pass a new one');
    }
    checkDevice(successor, refuseRecovery);
    return contextOf(successor, true);
  };
}

/** @internal A backend that TF.js does not list, and so never picks. Its kernels go by `name`. */
export async function startUnlistedBackend(
    name: string, device: GPUDevice|undefined, adapterOptions: GPURequestAdapterOptions): Promise<WebGPUCustomBackend> {
  if (getKernel(ALL_KERNELS[0].name, name) === undefined) {
    if (findBackendFactory(BACKEND_NAME) === null) registerFlags();
    registerKernels(name);
  }
  if (device !== undefined) {
    checkDevice(device, cause => {
      throw new Error(cause);
    });
  }
  const reopen = openerOf(device, adapterOptions);
  return new WebGPUCustomBackend(await reopen(device), reopen);
}

/** Registers the backend under a name, or on a device, of the application's choice. Start it with `tf.setBackend(name)`. */
export function registerBackend(options: BackendOptions = {}): void {
  if (typeof options !== 'object' || options === null) throw new Error('registerBackend takes an object, such as {name, device}.');
  const {name = BACKEND_NAME, device, priority = PRIORITY + 1} = options;
  checkOptions(name, priority, options);
  const reopen = openerOf(device, {...options.adapterOptions});
  const factory = (): Promise<WebGPUCustomBackend> => {
    try {
      return reopen(device).then(context => {
        replaceReductionGradients(active => active instanceof WebGPUCustomBackend);
        return new WebGPUCustomBackend(context, reopen);
      }, failToStart);
    } catch (error) {
      return failToStart(error as Error);
    }
  };
  if (findBackendFactory(name) !== null) removeBackend(name);
  engine().registerBackend(name, factory, priority);
  registerKernels(name);
  if (name === STOCK_NAME) keepStockName(factory);
}

export function register(): void {
  if (findBackendFactory(BACKEND_NAME) !== null) return;
  registerFlags();
  registerBackend({priority: PRIORITY});
}

const kernels = [...ALL_KERNELS];
const namesWithKernels = new Set<string>();

/** For every backend of this package, whether it is registered before or after. */
export function addKernels(added: readonly Kernel[]): void {
  kernels.push(...added);
  for (const name of namesWithKernels) registerKernels(name, added);
}

/** Replaces the kernels that another backend of this name left. An application's own kernels stay. */
function registerKernels(backendName: string, which: readonly Kernel[] = kernels): void {
  namesWithKernels.add(backendName);
  for (const kernel of which) {
    if (getKernel(kernel.name, backendName) !== undefined) unregisterKernel(kernel.name, backendName);
    registerKernel(kernelConfig(kernel, backendName));
  }
}

