/** The weights of one model that lie on the host. They get their buffers at once, and are sent once its shaders have been asked for. */
import type {BufferPool} from '../memory/buffer_pool';
import type {DeviceBuffer} from '../memory/device_buffer';

/** The driver holds what the GPU has not taken yet. That is at most two such batches. */
const BATCH_BYTES = 32 * 2 ** 20;

interface Weight {
  readonly buffer: DeviceBuffer;
  readonly words: Uint8Array;
  readonly bytes: number;
  sentBytes: number;
}

export class WeightUpload {
  private readonly unsent: Weight[] = [];
  /** Their buffers, while something else could be written to one before them. */
  private readonly reserved: DeviceBuffer[] = [];
  private hasLostBytes = false;

  constructor(
      private readonly pool: BufferPool, private readonly write: (buffer: DeviceBuffer, words: Uint8Array, offset: number) => void) {}

  get isSent(): boolean {
    return this.unsent.length === 0;
  }

  add(buffer: DeviceBuffer, words: Uint8Array): void {
    buffer.references++;
    this.reserved.push(buffer);
    this.unsent.push({buffer, words, bytes: words.length, sentBytes: 0});
  }

  /** For when work has been queued, since all that follows is then queued too, and so comes after the weights. */
  unreserve(): void {
    for (const buffer of this.reserved.splice(0)) this.pool.release(buffer);
  }

  send(mostBytes = Infinity): void {
    for (let room = mostBytes; room > 0 && !this.isSent;) {
      const [weight] = this.unsent;
      const {buffer, words, bytes, sentBytes} = weight;
      this.hasLostBytes ||= words.length < bytes;
      if (this.hasLostBytes) return this.abandon();
      const piece = words.subarray(sentBytes, sentBytes + room);
      this.write(buffer, piece, sentBytes);
      room -= piece.length;
      if ((weight.sentBytes += piece.length) === bytes) this.unsent.shift();
    }
    if (this.isSent) this.unreserve();
  }

  /** The first batch goes before it returns. `taken` resolves once the GPU has all that was written before its call. */
  async sendInBatches(taken: () => Promise<unknown>): Promise<void> {
    let earlier: Promise<unknown>|null = null;
    for (this.send(BATCH_BYTES); !this.isSent; this.send(BATCH_BYTES)) {
      // Whatever fails it also fails the work that follows the weights.
      const latest = taken().catch(() => undefined);
      await earlier;
      earlier = latest;
    }
    if (this.hasLostBytes) throw new Error('its bytes were transferred or resized before it had loaded');
  }

  abandon(): void {
    this.unsent.length = 0;
    this.unreserve();
  }
}
