/** Opens a model's files in Node, where an address may also be a path or a file URL. */
import {open, realpath, stat} from 'node:fs/promises';
import {dirname, join, sep} from 'node:path';
import {pathToFileURL} from 'node:url';
import {fetchBlob} from '../onnx/file/fetch_blob';
import type {OpenFile} from '../onnx/file/open_file';
import type {FileAccess} from '../onnx/load';

/** A link may lead to where the model really is, as in a download cache, and nowhere else. */
async function assertBeside(path: string, model: URL): Promise<void> {
  const folders = [await realpath(new URL('.', model)), dirname(await realpath(model))];
  if (!folders.some(folder => path.startsWith(join(folder, sep)))) throw new Error('it is a link that leads out of the model\'s folder');
}

/** One read of Node's takes less than 2 GiB. */
const MOST_BYTES_A_READ = 2 ** 30;

/** Node 20's `openAsBlob` would do, but it wraps sizes and offsets at 4 GiB. */
async function openPath(path: string): Promise<OpenFile> {
  const {size} = await stat(path);
  return {
    size,
    async read(offset, length) {
      const bytes = new Uint8Array(Math.min(length, size - offset));
      const file = await open(path);
      try {
        for (let done = 0; done < bytes.length;) {
          const {bytesRead} = await file.read(bytes.subarray(done, done + MOST_BYTES_A_READ), {position: offset + done});
          if (bytesRead === 0) throw new Error('the file shrank while it was read');
          done += bytesRead;
        }
      } finally {
        await file.close();
      }
      return bytes;
    },
  };
}

export const FILES_AND_NETWORK: FileAccess = {
  locate: address => /^(https?|file|data|blob):/i.test(address) ? new URL(address) : pathToFileURL(address),
  async open(url, onBytes, model) {
    if (url.protocol !== 'file:') return fetchBlob(url, onBytes);
    const path = await realpath(url);
    if (model !== undefined) await assertBeside(path, model);
    return openPath(path);
  },
};
