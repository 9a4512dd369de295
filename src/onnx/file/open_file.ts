/** A file whose parts can be read without the rest. */

export type Bytes = ArrayBufferLike|ArrayBufferView|Blob;

export interface OpenFile {
  readonly size: number;
  /** It stops at the end of the file. */
  read(offset: number, length: number): Promise<Uint8Array<ArrayBuffer>>;
}

export function openBytes(bytes: Bytes): OpenFile {
  if (bytes instanceof Blob) {
    return {size: bytes.size, read: async (offset, length) => new Uint8Array(await bytes.slice(offset, offset + length).arrayBuffer())};
  }
  if (typeof bytes?.byteLength !== 'number') throw new Error('give a URL, an ArrayBuffer, a typed array or a Blob');
  const [buffer, start] = ArrayBuffer.isView(bytes) ? [bytes.buffer, bytes.byteOffset] : [bytes, 0];
  const size = bytes.byteLength;
  return {size, read: async (offset, length) => new Uint8Array(buffer as ArrayBuffer, start + offset, Math.min(length, size - offset))};
}
