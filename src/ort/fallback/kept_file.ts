/** A download that keeps what this engine has read of it, so that the fallback needs only the rest. */
import {check} from '../../onnx/errors';
import {joined, type OnBytes, type OpenFile, StartedAgain} from '../../onnx/file/open_file';

/** A larger file streams to the GPU so as never to be in memory. If it is refused at its end, it is asked for again. */
const MOST_KEPT_BYTES = 2 ** 26;

function unlessStartedAgain(error: unknown): void {
  if (!(error instanceof StartedAgain)) throw error;
}

export class KeptFile implements OpenFile {
  /** Null once a part of the file is missing. */
  private pieces: Uint8Array[]|null = [];
  private length = 0;
  private lastRead: Promise<unknown> = Promise.resolve();
  private isTaken = false;

  /** `listener` has the callback that `file` reports to. */
  constructor(private readonly file: OpenFile, private readonly listener: {onBytes: OnBytes}) {}

  get size(): number|null {
    return this.file.size;
  }

  async read(offset: number): Promise<Uint8Array> {
    check(!this.isTaken, () => 'the fallback has taken over');
    return this.lastRead = this.readAndKeep(offset, MOST_KEPT_BYTES);
  }

  close(): void {
    // The download stays open for the fallback, until `end`.
  }

  end(): void {
    this.file.close();
  }

  /** Reads on to the end, and lets go of the pieces. Null if a part is missing. It fails as the last read did. */
  async take(onBytes: OnBytes): Promise<Uint8Array|null> {
    this.isTaken = true;
    this.listener.onBytes = onBytes;
    try {
      await this.lastRead.catch(unlessStartedAgain);
      while (this.pieces !== null && this.length !== this.file.size) {
        await this.readAndKeep(this.length, Infinity).catch(unlessStartedAgain);
      }
      return this.pieces && joined(this.pieces);
    } finally {
      this.pieces = null;
      this.end();
    }
  }

  private async readAndKeep(offset: number, mostBytes: number): Promise<Uint8Array> {
    try {
      const piece = await this.file.read(offset);
      if (this.length === this.file.size) return piece;
      if (offset !== this.length || (this.length += piece.length) > mostBytes) this.pieces = null;
      this.pieces?.push(new Uint8Array(piece));
      return piece;
    } catch (error) {
      [this.pieces, this.length] = [error instanceof StartedAgain ? [] : null, 0];
      throw error;
    }
  }
}
