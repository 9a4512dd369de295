/**
 * A browser is slow to notice finished GPU work unless it is asked. Chromium looks when any command arrives, and otherwise
 * every few milliseconds, which is longer than a frame of most models. Firefox looks at a submit, and otherwise every
 * 100 ms. So while something waits for the GPU, empty commands go to and fro, one at a time.
 */
import {IS_CHROMIUM, IS_FIREFOX} from './browsers';

/** For each wait. More would keep a core busy for little gain, and a browser that answers at once from its event loop. */
const QUICK_TRIPS = IS_CHROMIUM ? 256 : 64;
const PAUSE_MS = 2;
/** A trip is a good part of a wait this short. So after one, the next wait sends its commands without awaiting answers. */
const SHORT_WAIT_MS = 4;
const MS_BETWEEN_COMMANDS = 0.05;

export class Hurrier {
  private waits = 0;
  private quickTripsLeft = 0;
  private wasShort = false;
  private shortUntil = 0;
  private isAsking = false;
  private endPause: (() => void)|null = null;

  /**
   * `needsSubmits` is for a browser that polls as Firefox does. It is also asked after the quick trips, with pauses.
   * `nextTask` resolves in a new task. Without it, short waits are like any other.
   */
  constructor(
      private readonly device: GPUDevice, private readonly needsSubmits: boolean,
      private readonly nextTask: (() => Promise<unknown>)|null = null) {}

  add(wait: Promise<unknown>): void {
    const deadline = performance.now() + SHORT_WAIT_MS;
    const end = (): void => {
      this.waits--;
      this.wasShort = performance.now() < deadline;
    };
    if (this.wasShort) this.shortUntil = deadline;
    wait.then(end, end);
    this.waits++;
    this.quickTripsLeft = QUICK_TRIPS;
    this.endPause?.();
    // A device that cannot answer fails the waits themselves.
    if (!this.isAsking) this.ask().catch(() => undefined);
  }

  private async ask(): Promise<void> {
    const {device, needsSubmits, nextTask} = this;
    this.isAsking = true;
    try {
      while (this.waits > 0 && (this.quickTripsLeft-- > 0 || needsSubmits)) {
        if (nextTask !== null && performance.now() < this.shortUntil) {
          await this.askWithoutWaiting(nextTask);
          continue;
        }
        device.pushErrorScope('validation');
        if (needsSubmits) device.queue.submit([]);
        await device.popErrorScope();
        if (this.quickTripsLeft <= 0 && needsSubmits) await this.pause();
      }
    } finally {
      this.isAsking = false;
    }
  }

  private async askWithoutWaiting(nextTask: () => Promise<unknown>): Promise<void> {
    let lastAsked = -Infinity;
    for (let now = performance.now(); this.waits > 0 && now < this.shortUntil; now = performance.now()) {
      if (now - lastAsked >= MS_BETWEEN_COMMANDS) {
        lastAsked = now;
        this.device.pushErrorScope('validation');
        this.device.popErrorScope().catch(() => undefined);
      }
      await nextTask();
    }
  }

  /** A new wait ends it early: in a background tab, a timer can take a second. */
  private pause(): Promise<void> {
    return new Promise(resolve => setTimeout(this.endPause = resolve, PAUSE_MS));
  }
}

const hurriers = new WeakMap<GPUDevice, Hurrier>();

/** Unlike a timer, a message is not delayed. */
function taskWaiter(): () => Promise<unknown> {
  const {port1, port2} = new MessageChannel();
  return () => new Promise(resolve => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
}

/** For a browser's device. */
export function hurryWaitsOn(device: GPUDevice): void {
  if (!hurriers.has(device)) hurriers.set(device, new Hurrier(device, IS_FIREFOX, IS_CHROMIUM ? taskWaiter() : null));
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
