/**
 * Synchronous reads over Dawn. Dawn learns that a buffer is mapped by polling, and schedules each poll through the
 * global setImmediate. Catching that callback lets a read do the polling itself. This leans on Dawn's internals,
 * which is why package.json pins its version range.
 */
import {backend_util} from '@tensorflow/tfjs-core';
import type {SyncReader} from '../runtime/device/device';
import {PollPace} from './poll_pace';

const TIMEOUT_MS = 10 * 60 * 1000;

/** A poll that is pending at this many turns of the event loop is scheduling itself again. */
const TURNS = 3;

/** They hold about 200 MB. */
const MANY_READS = 25_000;

type Poll = () => void;

/** Of native functions, bound ones have a name and a promise's resolvers have a parameter. */
function isPoll(callback: Poll): boolean {
  return callback.name === '' && callback.length === 0 && Function.prototype.toString.call(callback).includes('[native code]');
}

/** Until the result is called, `onPoll` sees each poll that Dawn schedules, and returns whether to hold it back. */
function watchPolls(onPoll: (poll: Poll) => boolean): () => void {
  const original = globalThis.setImmediate;
  let isWatching = true;
  const watcher = (callback: Poll, ...args: []): unknown =>
      isWatching && isPoll(callback) && onPoll(callback) ? null : original(callback, ...args);
  globalThis.setImmediate = watcher as typeof setImmediate;
  return () => {
    isWatching = false;
    if (globalThis.setImmediate === watcher) globalThis.setImmediate = original;
  };
}

/** Polls that include one of the device's Dawn instance. Each instance has its own, and any of them serves for ever. */
async function findPolls(device: GPUDevice): Promise<Poll[]> {
  let seen: Poll[] = [];
  for (let turn = 0; turn < TURNS; turn++) {
    seen = [];
    const stop = watchPolls(poll => {
      seen.push(poll);
      return false;
    });
    void device.queue.onSubmittedWorkDone().catch(() => undefined);
    // Dawn schedules no poll while one is pending. Then that one is due in this turn, and may schedule the next.
    const isExact = seen.length > 0;
    if (!isExact) await new Promise(resolve => setImmediate(resolve));
    stop();
    if (isExact) break;
  }
  return seen;
}

export class DawnSyncReader implements SyncReader {
  readonly usage = GPUBufferUsage.MAP_READ;
  private readonly pace = new PollPace();
  private readsThisTurn = 0;
  private hasWarned = false;

  static async create(device: GPUDevice): Promise<DawnSyncReader> {
    return new DawnSyncReader(await findPolls(device));
  }

  private constructor(private readonly polls: readonly Poll[]) {}

  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void {
    this.countRead();
    // Each poll schedules its successor. Dawn rejects promises through callbacks that look the same, so each must run once.
    const owed: Poll[] = [];
    const stop = watchPolls(poll => {
      owed.push(poll);
      return true;
    });
    try {
      // A failure shows in mapState below.
      staging.mapAsync(GPUMapMode.READ, 0, bytes).catch(() => undefined);
      this.pace.run(waitedMs => {
        for (const poll of owed.length > 0 ? owed.splice(0) : this.polls) poll();
        return owed.length + this.polls.length === 0 || staging.mapState !== 'pending' || waitedMs > TIMEOUT_MS;
      });
    } finally {
      stop();
      for (const poll of owed) setImmediate(poll);
    }
    if (staging.mapState !== 'mapped') return;
    use(staging.getMappedRange(0, bytes));
    staging.unmap();
  }

  /** Node runs the finalizers of Dawn's objects from the event loop, and JavaScript has no way to run them sooner. */
  private countRead(): void {
    if (this.readsThisTurn++ === 0) setImmediate(() => this.readsThisTurn = 0).unref();
    if (this.readsThisTurn < MANY_READS || this.hasWarned) return;
    this.hasWarned = true;
    backend_util.warn(`webgpu-custom: ${MANY_READS} synchronous reads have run with no turn of the event loop, and each holds about 8 KB ` +
        'until one comes. Use await tensor.data() now and then.');
  }
}
