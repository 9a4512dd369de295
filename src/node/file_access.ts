/** Opens a model's files in Node, where an address may also be a path or a file URL. */
import {open, realpath, stat} from 'node:fs/promises';
import {pathToFileURL} from 'node:url';
import {Download} from '../onnx/file/download';
import {type OnBytes, type OpenFile, openSeekable, PIECE_BYTES} from '../onnx/file/open_file';
import type {FileAccess} from '../onnx/load';
import {isBeside} from './beside';

/** Node 20's `openAsBlob` would do, but it wraps sizes and offsets at 4 GiB. */
async function openPath(path: string, onBytes: OnBytes): Promise<OpenFile> {
  const {size, mtimeMs} = await stat(path);
  const file = await open(path);
  // Two arrays take turns, since new memory costs more than the read itself.
  const arrays = [0, 1].map(() => new Uint8Array(Math.min(size, PIECE_BYTES)));
  const opened = openSeekable(size, async (position, length) => {
    const {buffer, bytesRead} = await file.read(arrays.reverse()[0], 0, length, position);
    if (bytesRead === 0) throw new Error('the file shrank while it was read');
    // The graph of one model would otherwise run on the weights of another.
    if ((await file.stat()).mtimeMs !== mtimeMs) throw new Error('the file changed while it was read');
    return buffer.subarray(0, bytesRead);
  }, onBytes, () => void file.close());
  return {...opened, isOnDisk: true};
}

export const FILES_AND_NETWORK: FileAccess = {
  locate: address => /^(https?|file|data|blob):/i.test(address) ? new URL(address) : pathToFileURL(address),
  async open(url, onBytes, model) {
    if (url.protocol !== 'file:') return new Download(url, onBytes);
    const path = await realpath(url);
    if (model !== undefined && !await isBeside(path, model)) throw new Error('it is a link that leads out of the model\'s folder');
    return openPath(path, onBytes);
  },
};
