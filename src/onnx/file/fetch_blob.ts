/** Downloads a file, and reports how much of it has come. */
import {check} from '../errors';
import {openBytes, type OpenFile} from './open_file';

/** `total` is 0 where the server does not give it. */
export type OnBytes = (loaded: number, total: number) => void;

export async function fetchBlob(url: URL, onBytes: OnBytes): Promise<OpenFile> {
  const response = await fetch(url);
  check(response.ok, () => `the server answered ${response.status} ${response.statusText}`.trim());
  const total = Number(response.headers.get('content-length'));
  let loaded = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      onBytes(loaded += chunk.byteLength, total);
      controller.enqueue(chunk);
    },
  });
  return openBytes(await new Response(response.body?.pipeThrough(counter)).blob());
}
