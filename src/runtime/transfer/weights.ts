/** Uploads of weights, which pass the runtime's queue or hold it back, so that none is copied on the host. */
import type {Backlog} from '../execute/backlog';
import type {BufferPool} from '../memory/buffer_pool';
import type {DeviceBuffer} from '../memory/device_buffer';
import type {Uploader} from './upload';
import {WeightUpload} from './upload_weights';

/** What it needs of the runtime. */
interface Owner {
  acquire(bytes: number): DeviceBuffer;
  afterWork(): void;
  workDone(): Promise<void>;
  /** Runs the work that has waited for weights. */
  resume(): void;
}

export class Weights {
  /** The upload that is still being added to. */
  postponed: WeightUpload|null = null;
  private readonly uploads = new Set<WeightUpload>();

  constructor(
      private readonly pool: BufferPool, private readonly uploader: Uploader, private readonly backlog: Backlog,
      private readonly owner: Owner) {}

  /** No queued work runs until they are sent. */
  get areAwaited(): boolean {
    return this.uploads.size > 0 && [...this.uploads].some(({isSent}) => !isSent);
  }

  bufferFor(bytes: number): DeviceBuffer {
    return this.owner.acquire(bytes);
  }

  /** Into a buffer from `bufferFor`. It is done with `words` when it returns. */
  write(buffer: DeviceBuffer, words: Uint8Array, offset: number): void {
    this.uploader.writeAt(buffer, words, offset);
    this.backlog.addTransfer(words.byteLength);
  }

  upload(words: Uint8Array): DeviceBuffer {
    const buffer = this.bufferFor(words.byteLength);
    if (buffer.failure !== null) return buffer;
    if (this.postponed === null) this.send(buffer, words, 0);
    else this.postponed.add(buffer, words);
    return buffer;
  }

  /**
   * The weights that `work` uploads are sent after it, unless something must have them sooner. The shaders that it asks for then
   * compile meanwhile. Their bytes must stay as they are until `sent` settles. What it computes is taken for weights too.
   */
  sendAfter<Result>(work: () => Result): [result: Result, sent: Promise<void>] {
    const upload = new WeightUpload(this.pool, this.send);
    const end = (): void => {
      this.uploads.delete(upload);
      this.owner.resume();
    };
    let result: Result;
    this.uploads.add(this.postponed = upload);
    this.pool.holdsLastingTensors = true;
    try {
      result = work();
    } catch (error) {
      upload.abandon();
      queueMicrotask(end);
      throw error;
    } finally {
      this.postponed = null;
      this.pool.holdsLastingTensors = false;
    }
    return [result, upload.sendInBatches(() => this.owner.workDone()).finally(end)];
  }

  sendAll(): void {
    for (const upload of this.uploads) upload.send();
  }

  abandon(): void {
    for (const upload of this.uploads) upload.abandon();
  }

  private readonly send = (buffer: DeviceBuffer, words: Uint8Array, offset: number): void => {
    this.write(buffer, words, offset);
    this.owner.afterWork();
  };
}
