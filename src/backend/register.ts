/** Registers the backend and its kernels with TF.js. */
import {
  engine, findBackendFactory, GatherV2, getKernel, registerKernel, removeBackend, type Tensor, unregisterKernel,
} from '@tensorflow/tfjs-core';
import {registerFlags} from '../flags';
import type {DeviceOpener} from '../graph/recovery';
import {ALL_KERNELS} from '../kernels/all_kernels';
import {type Kernel, kernelConfig} from '../kernels/kernel';
import {checkedIndices} from '../ops/assertions';
import {shortfallOf} from '../runtime/device/device';
import {WebGPUCustomBackend} from './backend';
import {contextOf, openDevice} from './devices';
import {afterStockLoads, replaceGradients} from './patches';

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

/** @internal Lets an application that has no listed backend of this package set the flags, some of which count only before a start. */
export function offerFlags(): void {
  if (findBackendFactory(BACKEND_NAME) === null) registerFlags();
}

/** @internal A backend that TF.js does not list, and so never picks. Its kernels go by `name`. */
export async function startUnlistedBackend(
    name: string, device: GPUDevice|undefined, adapterOptions: GPURequestAdapterOptions): Promise<WebGPUCustomBackend> {
  if (getKernel(ALL_KERNELS[0].name, name) === undefined) registerKernels(name);
  if (device !== undefined) {
    checkDevice(device, cause => {
      throw new Error(cause);
    });
  }
  const reopen = openerOf(device, adapterOptions);
  return new WebGPUCustomBackend(await reopen(device), reopen);
}

function checkedAsInGather(indices: Tensor, limit: number): Tensor {
  const backend = engine().backend as WebGPUCustomBackend;
  return backend.tensorOf(checkedIndices(backend.graph, backend.operandOf(indices), [limit], GatherV2));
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
        replaceGradients(active => active instanceof WebGPUCustomBackend, checkedAsInGather);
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

