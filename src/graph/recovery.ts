/** Tells the application that the device is lost, and moves a graph to a new one. */
import {backend_util} from '@tensorflow/tfjs-core';
import type {DeviceContext} from '../runtime/device/device';
import {describeLoss, LossWatch} from '../runtime/device/loss';
import {Runtime} from '../runtime/runtime';
import type {Graph} from './graph';

export type DeviceLostCallback = (info: GPUDeviceLostInfo) => void;

/** Opens the given device, or else one like the first. */
export type DeviceOpener = (device?: GPUDevice) => Promise<DeviceContext>;

export class Recovery {
  private readonly callbacks = new Set<DeviceLostCallback>();
  private loss: GPUDeviceLostInfo|null = null;
  private running: Promise<void>|null = null;
  private isDisposed = false;

  constructor(private readonly graph: Graph, private readonly open: DeviceOpener) {
    this.watch();
  }

  subscribe(callback: DeviceLostCallback): () => void {
    if (typeof callback !== 'function') throw new Error('onDeviceLost takes a function.');
    this.callbacks.add(callback);
    if (this.loss !== null) this.tell(callback, this.loss);
    return () => void this.callbacks.delete(callback);
  }

  recover(device?: GPUDevice): Promise<void> {
    return this.running ??= this.replaceRuntime(device).finally(() => this.running = null);
  }

  dispose(): void {
    this.isDisposed = true;
    this.callbacks.clear();
  }

  private watch(): void {
    this.graph.runtime.lifetime.onLoss = info => {
      this.loss = info;
      for (const callback of this.callbacks) this.tell(callback, info);
      if (this.callbacks.size === 0) backend_util.warn(`webgpu-custom: ${describeLoss(info)} To go on, await tf.backend().recover().`);
    };
  }

  /** Each in a microtask of its own, so that one that throws stops no other. */
  private tell(callback: DeviceLostCallback, info: GPUDeviceLostInfo): void {
    queueMicrotask(() => this.callbacks.has(callback) && callback(info));
  }

  private async replaceRuntime(device?: GPUDevice): Promise<void> {
    const {graph} = this;
    const old = graph.runtime;
    // A synchronous read fails before the loss is announced.
    await LossWatch.of(old.device).ask();
    const context = this.loss === null || this.isDisposed ? null : await this.open(device);
    if (this.isDisposed) throw new Error('recover: the backend was removed.');
    if (context === null) return;
    graph.moveTo(new Runtime(context));
    for (const [key, name] of old.choices.winners) graph.runtime.choices.set(key, name);
    this.loss = null;
    this.watch();
  }
}
