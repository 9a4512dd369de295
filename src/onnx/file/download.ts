/** Downloads a file, through dropped connections, and reports how much of it has come. */
import {inContext} from '../errors';
import {NO_BYTES, type OnBytes, type OpenFile, StartedAgain} from './open_file';

/** How much has come of one version of a file. */
class Version {
  readonly total: number;
  loaded = 0;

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

/** Returns the response with the version that its body belongs to: `earlier` where the server resumes that, and otherwise a new one. */
async function request(url: URL, earlier: Version|null, signal: AbortSignal): Promise<[Response, Version]> {
  if (earlier !== null && earlier.loaded > 0) {
    const rest = await fetch(url, {headers: {range: `bytes=${earlier.loaded}-`}, signal}).catch(interrupt);
    if (rest.status === 200) return [rest, new Version(rest.headers)];
    if (rest.status === 206 && earlier.goesOnIn(rest.headers)) return [rest, earlier];
    if (rest.status >= 500) throw new Interruption(answerIn(rest));
    await rest.body?.cancel().catch(interrupt);
  }
  const whole = await fetch(url, {signal}).catch(interrupt);
  if (!whole.ok) throw new (earlier === null ? Error : Interruption)(answerIn(whole));
  return [whole, new Version(whole.headers)];
}

/** In milliseconds, before each further request. They start over whenever the download gets further than it has been. */
const PAUSES = [0, 250, 1000];

export class Download implements OpenFile {
  size: number|null = null;
  private version: Version|null = null;
  private attempt = new AbortController();
  /** Null between two requests, and undefined for an answer with no body. */
  private body: ReadableStreamDefaultReader<Uint8Array>|null|undefined = null;
  private failures = 0;
  private furthest = 0;
  private isClosed = false;

  constructor(private readonly url: URL, private readonly onBytes: OnBytes) {}

  async read(offset: number): Promise<Uint8Array> {
    while (this.size === null) {
      const chunk = await this.nextChunk().catch(error => this.pauseAfter(error));
      const wanted = (this.version?.loaded ?? 0) - offset;
      if (chunk.length > 0 && wanted > 0) return chunk.subarray(-wanted);
    }
    return NO_BYTES;
  }

  close(): void {
    this.isClosed = true;
    if (this.size === null) this.attempt.abort();
  }

  private async nextChunk(): Promise<Uint8Array> {
    if (this.isClosed) throw new Error('the download was ended');
    if (this.body === null) {
      const earlier = this.version;
      const [{body}, version] = await request(this.url, earlier, (this.attempt = new AbortController()).signal);
      [this.body, this.version] = [body?.getReader(), version];
      if (earlier !== null && earlier.loaded > 0 && version !== earlier) throw new StartedAgain();
    }
    const [chunk, version] = [(await this.body?.read().catch(interrupt))?.value, this.version as Version];
    if (chunk === undefined) this.size = version.loaded;
    else this.onBytes(version.loaded += chunk.length, version.total);
    if (version.loaded > this.furthest) [this.failures, this.furthest] = [0, version.loaded];
    return chunk ?? NO_BYTES;
  }

  private async pauseAfter(error: unknown): Promise<Uint8Array> {
    if (!(error instanceof Interruption) || this.isClosed) throw error;
    this.attempt.abort();
    this.body = null;
    const came = `${this.furthest}${this.version?.total ? ` of ${this.version.total}` : ''} bytes`;
    if (this.failures === PAUSES.length) throw inContext(`the download of ${this.url.href.slice(0, 200)} failed after ${came}`, error);
    await new Promise(resolve => setTimeout(resolve, PAUSES[this.failures++]));
    return NO_BYTES;
  }
}
