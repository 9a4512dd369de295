/**
 * Synchronous reads over Dawn. Dawn learns that a buffer is mapped by polling, and schedules each poll through the
 * global setImmediate. Catching that callback lets a read do the polling itself. This leans on Dawn's internals,
 * which is why package.json pins its version range.
 */
import type {SyncReader} from '../runtime/read_back';

const TIMEOUT_MS = 10 * 60 * 1000;

/** Dawn schedules no new poll while one is pending, so the last one seen is kept. */
let poll: (() => void)|null = null;

/** Runs `work` while holding back the polls that Dawn schedules, then schedules one if any is owed. */
function watchPolls<T>(work: () => T): T {
  const {setImmediate} = globalThis;
  let owed = null as (() => void)|null;
  globalThis.setImmediate = ((callback: () => void): void => {
    poll = owed = callback;
  }) as typeof setImmediate;
  try {
    return work();
  } finally {
    globalThis.setImmediate = setImmediate;
    if (owed !== null) setImmediate(owed);
  }
}

export class DawnSyncReader implements SyncReader {
  readonly usage = GPUBufferUsage.MAP_READ;

  static async create(device: GPUDevice): Promise<DawnSyncReader> {
    // The poll that requesting the device scheduled must run first, or Dawn would schedule none to catch.
    await new Promise(resolve => setImmediate(resolve));
    return new DawnSyncReader(device);
  }

  private constructor(device: GPUDevice) {
    // Catches a first poll, for a read that starts while one is pending.
    void watchPolls(() => device.queue.onSubmittedWorkDone());
  }

  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void {
    watchPolls(() => {
      // A failure shows in mapState below.
      staging.mapAsync(GPUMapMode.READ, 0, bytes).catch(() => undefined);
      const deadline = Date.now() + TIMEOUT_MS;
      while (poll !== null && staging.mapState === 'pending' && Date.now() < deadline) poll();
    });
    if (staging.mapState !== 'mapped') {
      throw new Error(`A synchronous read failed, with the buffer ${staging.mapState}: the device is lost or does not answer.`);
    }
    use(staging.getMappedRange(0, bytes));
    staging.unmap();
  }
}
