/** Tells whoever uses a device of its loss. A listener can leave, which a callback on `device.lost` cannot. */
import {IS_CHROMIUM} from './browsers';

/** A failed read may be heard of before the loss that caused it. */
const NEWS_MS = 100;
/** How long the announcement may take of a loss that the device has already shown. */
const CERTAIN_NEWS_MS = 2000;

type Listener = (info: GPUDeviceLostInfo) => void;

const watches = new WeakMap<GPUDevice, LossWatch>();

export function describeLoss({reason, message}: GPUDeviceLostInfo): string {
  return `the GPU device was lost (${reason}): ${message}`;
}

/** Chromium freezes the page if it collects a lost device that has an unanswered submit. The callbacks refer to it till then. */
function keepUntilAnswered(device: GPUDevice): void {
  device.queue.onSubmittedWorkDone().then(() => device, () => device);
}

export class LossWatch {
  info: GPUDeviceLostInfo|null = null;
  readonly listeners = new Set<Listener>();

  private constructor(private readonly device: GPUDevice) {
    void device.lost.then(info => {
      this.info = info;
      for (const listener of this.listeners) listener(info);
      if (IS_CHROMIUM) keepUntilAnswered(device);
    });
  }

  static of(device: GPUDevice): LossWatch {
    let watch = watches.get(device);
    if (watch === undefined) watches.set(device, watch = new LossWatch(device));
    return watch;
  }

  /**
   * Whether the device is lost, by one round trip that waits for no queued work. WebGPU does not order `lost` against its
   * other promises, but a lost device reports no errors, so this makes one.
   */
  async ask(): Promise<boolean> {
    if (this.info !== null) return true;
    this.device.pushErrorScope('validation');
    this.device.createSampler({lodMinClamp: -1});
    if (await this.device.popErrorScope().catch(() => null) === null) await this.awaitNews(CERTAIN_NEWS_MS);
    return this.info !== null;
  }

  /** Resolves once a loss that has already happened is known. */
  async catchUp(): Promise<void> {
    if (!await this.ask()) await this.awaitNews(NEWS_MS);
  }

  private awaitNews(ms: number): Promise<void> {
    if (this.info !== null) return Promise.resolve();
    return new Promise(resolve => {
      const done = (): void => {
        clearTimeout(timer);
        this.listeners.delete(done);
        resolve();
      };
      const timer = setTimeout(done, ms);
      this.listeners.add(done);
    });
  }
}
