/** Downloads a file, and reports how much of it has come. */
import {check} from '../errors';
import {openBytes, type OpenFile} from './open_file';

/** `total` is 0 where the server does not give it. */
export type OnBytes = (loaded: number, total: number) => void;

/** Chromium has no longer array. */
const LARGEST_PAGE_BYTES = 2 ** 31 - 2 ** 21;
/** For what comes past the stated length, which is that of the compressed bytes if the server compresses. */
const SPARE_PAGE_BYTES = 2 ** 22;

/** A read that lies in one page copies nothing. */
function openPages(pages: readonly Uint8Array<ArrayBuffer>[], size: number): OpenFile {
  return {
    size,
    async read(offset, length) {
      const end = Math.min(offset + length, size);
      let first = 0;
      const pieces = pages.map(page => {
        const piece = page.subarray(Math.max(offset - first, 0), Math.max(end - first, 0));
        first += page.length;
        return piece;
      }).filter(piece => piece.length > 0);
      if (pieces.length === 1) return pieces[0];
      const joined = new Uint8Array(Math.max(end - offset, 0));
      pieces.reduce((at, piece) => (joined.set(piece, at), at + piece.length), 0);
      return joined;
    },
  };
}

/** A file of the stated length goes straight into the array that it is decoded from, and so is in memory only once. */
export async function fetchBlob(url: URL, onBytes: OnBytes): Promise<OpenFile> {
  const response = await fetch(url);
  check(response.ok, () => `the server answered ${response.status} ${response.statusText}`.trim());
  if (response.body === null) return openBytes(new ArrayBuffer(0));
  const total = Number(response.headers.get('content-length'));
  const pages: Uint8Array<ArrayBuffer>[] = [];
  let room = new Uint8Array(0);
  let loaded = 0;
  await response.body.pipeTo(new WritableStream<Uint8Array>({
    write(chunk): void {
      for (let rest = chunk; rest.length > 0;) {
        const expected = total > loaded ? Math.min(total - loaded, LARGEST_PAGE_BYTES) : SPARE_PAGE_BYTES;
        if (room.length === 0) pages.push(room = new Uint8Array(expected));
        const count = Math.min(rest.length, room.length);
        room.set(rest.subarray(0, count));
        [room, rest] = [room.subarray(count), rest.subarray(count)];
        loaded += count;
      }
      onBytes(loaded, total);
    },
  }));
  return openPages(pages, loaded);
}
