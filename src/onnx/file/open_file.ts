/** A file that is read from its start to its end, and of which only a piece or two are in memory. */

export type Bytes = ArrayBufferLike|ArrayBufferView|Blob;

/** `total` is 0 where the server does not give it. */
export type OnBytes = (loaded: number, total: number) => void;

export interface OpenFile {
  /** That of a download is known only at its end. */
  readonly size: number|null;
  /** Such a file is cheap to skip about in, and may be read again. */
  readonly isOnDisk?: boolean;
  /** Some bytes from `offset` on, or none at the end. They last until the next read, which must not start before their end. */
  read(offset: number): Promise<Uint8Array>;
  close(): void;
}

/** What a read throws when the bytes so far may be of another version of the file. The next read starts at 0. */
export class StartedAgain extends Error {}

export const NO_BYTES = new Uint8Array(0);
export const PIECE_BYTES = 2 ** 21;
/** What follows a skip may be only the head of the next weight. Pieces grow again from there. */
const PIECE_BYTES_AFTER_SKIP = 2 ** 14;

/** The next piece is read while the last is in use. The calls of `readPiece` never overlap. */
export function openSeekable(
    size: number, readPiece: (offset: number, length: number) => Promise<Uint8Array>, onBytes: OnBytes, close?: () => void): OpenFile {
  let [start, loaded, pieceBytes] = [0, 0, PIECE_BYTES];
  let ahead: Promise<Uint8Array> = Promise.resolve(NO_BYTES);
  const readAhead = (offset: number): void => {
    [start, ahead] = [offset, offset < size ? readPiece(offset, Math.min(pieceBytes, size - offset)) : Promise.resolve(NO_BYTES)];
    pieceBytes = Math.min(pieceBytes * 2, PIECE_BYTES);
    // Its failure is told by the next read, if there is one.
    ahead.catch(() => undefined);
  };
  return {
    size,
    async read(offset) {
      if (offset >= start + (await ahead).length || offset < start) {
        if (offset !== start) pieceBytes = PIECE_BYTES_AFTER_SKIP;
        readAhead(offset);
      }
      const piece = (await ahead).subarray(offset - start);
      readAhead(offset + piece.length);
      onBytes(Math.min(loaded += piece.length, size), size);
      return piece;
    },
    close: () => void ahead.then(close, close),
  };
}

/** What is in memory already is used where it lies. */
export type Contents = OpenFile|Uint8Array<ArrayBuffer>;

export function openBytes(bytes: Bytes, onBytes: OnBytes): Contents {
  if (bytes instanceof Blob) {
    return openSeekable(
        bytes.size, async (offset, length) => new Uint8Array(await bytes.slice(offset, offset + length).arrayBuffer()), onBytes);
  }
  if (typeof bytes?.byteLength !== 'number') throw new Error('give a URL, an ArrayBuffer, a typed array or a Blob');
  const [buffer, start] = ArrayBuffer.isView(bytes) ? [bytes.buffer, bytes.byteOffset] : [bytes, 0];
  return new Uint8Array(buffer as ArrayBuffer, start, bytes.byteLength);
}

/** A place in an open file, which only moves on. What it returns lasts until its next call. */
export class Cursor {
  position = 0;
  private window: Uint8Array = NO_BYTES;

  constructor(readonly file: OpenFile) {}

  /** What follows, which is at least `least` bytes unless the file ends before. */
  async peek(least = 1): Promise<Uint8Array> {
    while (this.window.length < least) {
      const rest = new Uint8Array(this.window);
      const piece = await this.file.read(this.position + rest.length);
      this.window = rest.length === 0 ? piece : joined([rest, piece]);
      if (piece.length === 0) break;
    }
    return this.window;
  }

  skip(count: number): void {
    this.position += count;
    this.window = this.window.subarray(count);
  }

  /** Up to `most` bytes, and none only at the end of the file. */
  async next(most: number): Promise<Uint8Array> {
    const bytes = (await this.peek()).subarray(0, most);
    this.skip(bytes.length);
    return bytes;
  }
}

export function joined(pieces: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((sum, {length}) => sum + length, 0));
  let end = 0;
  for (const piece of pieces) {
    whole.set(piece, end);
    end += piece.length;
  }
  return whole;
}
