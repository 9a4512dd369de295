/**
 * A browser is slow to notice finished GPU work unless it is asked. Chromium looks when any command arrives, and otherwise
 * every few milliseconds, which is longer than a frame of most models. Firefox looks at a submit, and otherwise every
 * 100 ms. So while something waits for the GPU, empty commands go to and fro, one at a time.
 */

/** For each wait. More would keep a core busy for little gain, and a browser that answers at once from its event loop. */
const QUICK_TRIPS = 64;
const PAUSE_MS = 2;

export class Hurrier {
  private waits = 0;
  private quickTripsLeft = 0;
  private isAsking = false;
  private endPause: (() => void)|null = null;

  /** `needsSubmits` is for a browser that polls as Firefox does. It is also asked after the quick trips, with pauses. */
  constructor(private readonly device: GPUDevice, private readonly needsSubmits: boolean) {}

  add(wait: Promise<unknown>): void {
    const end = (): number => this.waits--;
    wait.then(end, end);
    this.waits++;
    this.quickTripsLeft = QUICK_TRIPS;
    this.endPause?.();
    // A device that cannot answer fails the waits themselves.
    if (!this.isAsking) this.ask().catch(() => undefined);
  }

  private async ask(): Promise<void> {
    const {device, needsSubmits} = this;
    this.isAsking = true;
    try {
      while (this.waits > 0 && (this.quickTripsLeft-- > 0 || needsSubmits)) {
        device.pushErrorScope('validation');
        if (needsSubmits) device.queue.submit([]);
        await device.popErrorScope();
        if (this.quickTripsLeft <= 0 && needsSubmits) await this.pause();
      }
    } finally {
      this.isAsking = false;
    }
  }

  /** A new wait ends it early: in a background tab, a timer can take a second. */
  private pause(): Promise<void> {
    return new Promise(resolve => setTimeout(this.endPause = resolve, PAUSE_MS));
  }
}

const hurriers = new WeakMap<GPUDevice, Hurrier>();

/** For a browser's device. Nothing in WebGPU tells how it is polled, so the browser's name has to. */
export function hurryWaitsOn(device: GPUDevice): void {
  if (!hurriers.has(device)) hurriers.set(device, new Hurrier(device, /Firefox/.test(globalThis.navigator?.userAgent)));
}

/** Returns `wait`, which settles when the GPU has finished something, and sees that it does so promptly. */
export function hurry<T>(device: GPUDevice, wait: Promise<T>): Promise<T> {
  hurriers.get(device)?.add(wait);
  return wait;
}

/** Resolves once all that was submitted is done. */
export function workDone(device: GPUDevice): Promise<void> {
  return hurry(device, device.queue.onSubmittedWorkDone());
}
