/** The backend that sessions run on. TF.js does not list it, and it is the active one only while a session's own code runs. */
import {engine, keep, type KernelBackend, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {env} from 'onnxruntime-common';
import type {WebGPUCustomBackend} from '../api';
import {openDevice} from '../backend/devices';
import {startUnlistedBackend} from '../backend/register';
import {messageOf, Unsupported} from '../onnx/errors';
import type {Enter} from '../onnx/running/execution';

const KERNELS_NAME = 'webgpu-custom-ort';

/** Core keeps two of these private. */
interface Choice {
  backendName: string;
  backendInstance: KernelBackend|null;
  pendingBackendInit: Promise<boolean>|null;
}

export class Engine {
  constructor(readonly backend: WebGPUCustomBackend) {}

  /** `tf.setBackend` would not do, as it is asynchronous. The application's open scopes must not see these tensors either. */
  readonly enter: Enter = work => {
    const choice = engine() as unknown as Choice;
    const {backendName, backendInstance, pendingBackendInit} = choice;
    const {state} = engine();
    const {activeScope, scopeStack, gradientDepth} = state;
    Object.assign(choice, {backendName: KERNELS_NAME, backendInstance: this.backend, pendingBackendInit: null});
    Object.assign(state, {activeScope: null, scopeStack: [], gradientDepth: 0});
    try {
      return work();
    } finally {
      Object.assign(choice, {backendName, backendInstance, pendingBackendInit});
      Object.assign(state, {activeScope, scopeStack, gradientDepth});
    }
  };

  /** Frees every tensor that `work` makes but its result. */
  make(work: () => Tensor): Tensor {
    return this.enter(() => keep(tidy(work)));
  }
}

/** By the application's device. Undefined stands for the device that the backend opens itself. */
const engines = new Map<GPUDevice|undefined, Promise<Engine>>();
const ownDevices = new WeakSet<GPUDevice>();

export class NoDevice extends Unsupported {}

/** The backend then shares this device. Opening it apart tells a machine that has none from a fault in the backend's start. */
async function requireDevice(adapterOptions: GPURequestAdapterOptions): Promise<void> {
  try {
    await openDevice(adapterOptions);
  } catch (cause) {
    throw new NoDevice(messageOf(cause), {cause});
  }
}

async function start(device: GPUDevice|undefined): Promise<Engine> {
  const {powerPreference, forceFallbackAdapter} = env.webgpu;
  const adapterOptions = {...powerPreference && {powerPreference}, ...forceFallbackAdapter && {forceFallbackAdapter}};
  if (device === undefined) await requireDevice(adapterOptions);
  const backend = await startUnlistedBackend(KERNELS_NAME, device, adapterOptions);
  if (device === undefined) ownDevices.add(env.webgpu.device = backend.device);
  // A later session then starts afresh.
  backend.onDeviceLost(() => engines.delete(device));
  return new Engine(backend);
}

export async function engineOn(asked: GPUDevice|undefined): Promise<Engine> {
  const named = asked ?? await env.webgpu.device as GPUDevice|undefined;
  const device = named !== undefined && ownDevices.has(named) ? undefined : named;
  const starting = engines.get(device) ?? start(device);
  engines.set(device, starting);
  starting.catch(() => engines.delete(device));
  return starting;
}
