/** Tells whoever uses a device of its loss. A listener can leave, which a callback on `device.lost` cannot. */

/** A failed read may be heard of before the loss that caused it. */
const NEWS_MS = 100;

type Listener = (info: GPUDeviceLostInfo) => void;

const watches = new WeakMap<GPUDevice, LossWatch>();

export function describeLoss({reason, message}: GPUDeviceLostInfo): string {
  return `the GPU device was lost (${reason}): ${message}`;
}

export class LossWatch {
  info: GPUDeviceLostInfo|null = null;
  readonly listeners = new Set<Listener>();

  private constructor(device: GPUDevice) {
    void device.lost.then(info => {
      this.info = info;
      for (const listener of this.listeners) listener(info);
    });
  }

  static of(device: GPUDevice): LossWatch {
    let watch = watches.get(device);
    if (watch === undefined) watches.set(device, watch = new LossWatch(device));
    return watch;
  }

  /** Whether the device is lost, after a round trip to it that lets the news arrive. It is quicker than `catchUp`, and less sure. */
  static async isLost(device: GPUDevice): Promise<boolean> {
    await device.queue.onSubmittedWorkDone().catch(() => undefined);
    return LossWatch.of(device).info !== null;
  }

  /** Resolves once a loss that has already happened is known. */
  catchUp(): Promise<void> {
    if (this.info !== null) return Promise.resolve();
    return new Promise(resolve => {
      const done = (): void => {
        clearTimeout(timer);
        this.listeners.delete(done);
        resolve();
      };
      const timer = setTimeout(done, NEWS_MS);
      this.listeners.add(done);
    });
  }
}
