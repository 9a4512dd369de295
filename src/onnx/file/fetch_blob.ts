/** Downloads a file, through dropped connections, and reports how much of it has come. */
import {inContext} from '../errors';
import type {OpenFile} from './open_file';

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

/** What has come of one version of a file. One of the stated length goes straight into the array that it is decoded from. */
class Download {
  readonly pages: Uint8Array<ArrayBuffer>[] = [];
  readonly total: number;
  loaded = 0;
  private room = new Uint8Array(0);

  constructor(private readonly headers: Headers) {
    this.total = Number(headers.get('content-length'));
  }

  /** Whether a partial response has just the rest. If-Range would need a CORS preflight, and another origin may hide Content-Range. */
  goesOnIn(rest: Headers): boolean {
    const isSameVersion = ['etag', 'last-modified'].every(name => rest.get(name) === this.headers.get(name));
    const [, first, last, size] = (/^bytes (\d+)-(\d+)\/(\d+)$/.exec(rest.get('content-range') ?? '') ?? []).map(Number);
    const end = size ?? this.loaded + Number(rest.get('content-length'));
    const isRest = size === undefined ? this.total > 0 : first === this.loaded && last === size - 1;
    return isSameVersion && isRest && end === (this.total || end) && !rest.has('content-encoding');
  }

  add(chunk: Uint8Array): void {
    for (let rest = chunk; rest.length > 0;) {
      const expected = this.total > this.loaded ? Math.min(this.total - this.loaded, LARGEST_PAGE_BYTES) : SPARE_PAGE_BYTES;
      if (this.room.length === 0) this.pages.push(this.room = new Uint8Array(expected));
      const count = Math.min(rest.length, this.room.length);
      this.room.set(rest.subarray(0, count));
      [this.room, rest] = [this.room.subarray(count), rest.subarray(count)];
      this.loaded += count;
    }
  }
}

/** A failure that another request may get past. */
class Interruption extends Error {}

/** Node's own messages, such as "terminated", have the reason in their cause. */
function interrupt(error: Error): never {
  throw new Interruption(error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message, {cause: error});
}

function answerIn({status, statusText}: Response): string {
  return `the server answered ${status} ${statusText}`.trim();
}

/** Returns the response with the download that its body belongs to: `earlier` where the server resumes that, and otherwise a new one. */
async function request(url: URL, earlier: Download|null, signal: AbortSignal): Promise<[Response, Download]> {
  if (earlier !== null && earlier.loaded > 0) {
    const rest = await fetch(url, {headers: {range: `bytes=${earlier.loaded}-`}, signal}).catch(interrupt);
    if (rest.status === 200) return [rest, new Download(rest.headers)];
    if (rest.status === 206 && earlier.goesOnIn(rest.headers)) return [rest, earlier];
    if (rest.status >= 500) throw new Interruption(answerIn(rest));
    await rest.body?.cancel().catch(interrupt);
  }
  const whole = await fetch(url, {signal}).catch(interrupt);
  if (!whole.ok) throw new (earlier === null ? Error : Interruption)(answerIn(whole));
  return [whole, new Download(whole.headers)];
}

/** In milliseconds, before each further request. They start over whenever the download gets further than it has been. */
const PAUSES = [0, 250, 1000];

export async function fetchBlob(url: URL, onBytes: OnBytes): Promise<OpenFile> {
  let download: Download|null = null;
  for (let failures = 0, furthest = 0; ; failures++) {
    const attempt = new AbortController();
    try {
      const [{body}, current]: [Response, Download] = await request(url, download, attempt.signal);
      download = current;
      for (const reader = body?.getReader(); ;) {
        const chunk = (await reader?.read().catch(interrupt))?.value;
        if (chunk === undefined) return openPages(current.pages, current.loaded);
        current.add(chunk);
        if (current.loaded > furthest) [failures, furthest] = [0, current.loaded];
        onBytes(current.loaded, current.total);
      }
    } catch (error) {
      attempt.abort();
      if (!(error instanceof Interruption)) throw error;
      const came = `${furthest}${download?.total ? ` of ${download.total}` : ''} bytes`;
      if (failures === PAUSES.length) throw inContext(`the download of ${url.href.slice(0, 200)} failed after ${came}`, error);
      await new Promise(resolve => setTimeout(resolve, PAUSES[failures]));
    }
  }
}
