/** A runtime lives until its device is lost or its backend is removed. Nothing may wait for it after that. */
import {describeLoss, LossWatch} from './loss';

export class Lifetime {
  /** Called after the device is lost, unless the end came before. */
  onLoss: ((info: GPUDeviceLostInfo) => void)|null = null;
  private readonly watch: LossWatch;
  private cause: string|null = null;
  private readonly rejections = new Set<(error: Error) => void>();

  constructor(device: GPUDevice, private readonly onEnd: (cause: string) => void) {
    this.watch = LossWatch.of(device);
    this.watch.listeners.add(this.lose);
    // The device may be lost between its opening and now. The owner sets `onLoss` once this returns.
    const {info} = this.watch;
    if (info !== null) queueMicrotask(() => this.hasEnded || this.lose(info));
  }

  get hasEnded(): boolean {
    return this.cause !== null;
  }

  get isAwaited(): boolean {
    return this.rejections.size > 0;
  }

  throwIfEnded(): void {
    if (this.cause !== null) throw this.error();
  }

  /** The result rejects when the device is lost, whatever becomes of `work`. A race with `device.lost` would leak. */
  guard<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.rejections.add(reject);
      work.then(result => {
        this.rejections.delete(reject);
        resolve(result);
      }, (error: Error) => {
        this.rejections.delete(reject);
        reject(error);
      });
    });
  }

  /** Like `guard`, for work that also resolves on a lost device, perhaps before the loss is announced. */
  guardAndConfirm(work: Promise<unknown>): Promise<void> {
    return this.guard(work.then(async () => void await this.watch.ask()));
  }

  /** Reads that are under way still finish. */
  end(cause: string): void {
    if (this.cause !== null) return;
    this.cause = cause;
    this.watch.listeners.delete(this.lose);
    this.onEnd(cause);
  }

  private error(): Error {
    return new Error(`WebGPU cannot compute or read this: ${this.cause}`);
  }

  private readonly lose = (info: GPUDeviceLostInfo): void => {
    this.end(describeLoss(info));
    for (const reject of this.rejections) reject(this.error());
    this.rejections.clear();
    this.onLoss?.(info);
  };
}
