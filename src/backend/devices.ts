/** Opens the devices that backends run on, in a browser or on another platform. */
import {flag} from '../flags';
import {type DeviceContext, reliableSubgroups, requestDevice, type SyncReader} from '../runtime/device/device';
import {describeLoss, LossWatch} from '../runtime/device/loss';
import {CanvasReader} from '../runtime/transfer/canvas_reader';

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

export async function contextOf(device: GPUDevice, isApplications: boolean): Promise<DeviceContext> {
  const watch = LossWatch.of(device);
  const [languageFeatures, syncReader] = [await platform.languageFeatures(), await platform.createSyncReader(device)];
  const subgroups = await reliableSubgroups(device, languageFeatures);
  await watch.ask();
  const context = {device, subgroups, languageFeatures, syncReader, pollsSlowly: platform === BROWSER};
  // This is how WebGPU refuses a device when the fault is not the request's.
  if (watch.info !== null) throw new Error(`WebGPU gave no working device: ${describeLoss(watch.info)} Try again, or restart the browser.`);
  platform.onOpen?.(context, isApplications);
  return context;
}

export function openDevice(adapterOptions: GPURequestAdapterOptions): Promise<DeviceContext> {
  const powerPreference = flag('WEBGPU_USE_LOW_POWER_GPU') ? 'low-power' : 'high-performance';
  const options: GPURequestAdapterOptions = {powerPreference, ...adapterOptions};
  const defaultLimits = flag('WEBGPU_CUSTOM_DEFAULT_LIMITS');
  const key = JSON.stringify([options, defaultLimits, flag('WEBGPU_CUSTOM_MIXED_PRECISION'), flag('WEBGPU_CUSTOM_SUBGROUP_MATRIX')]);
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
