/** The entry point `/onnx` in Node, where a model may also be a path or a file URL. */
import {openAsBlob} from 'node:fs';
import {realpath} from 'node:fs/promises';
import {dirname, join, sep} from 'node:path';
import {pathToFileURL} from 'node:url';
import {fetchBlob} from '../onnx/file/fetch_blob';
import type {OnnxLoadOptions, OnnxModel} from '../onnx/index';
import {type FileAccess, load, type OnnxSource} from '../onnx/load';

export type {OnnxLoadOptions, OnnxModel, OnnxTensorInfo} from '../onnx/index';

/** A link may lead to where the model really is, as in a download cache, and nowhere else. */
async function assertBeside(path: string, model: URL): Promise<void> {
  const folders = [await realpath(new URL('.', model)), dirname(await realpath(model))];
  if (!folders.some(folder => path.startsWith(join(folder, sep)))) throw new Error('it is a link that leads out of the model\'s folder');
}

const FILES_AND_NETWORK: FileAccess = {
  locate: address => /^(https?|file|data|blob):/i.test(address) ? new URL(address) : pathToFileURL(address),
  async open(url, onBytes, model) {
    if (url.protocol !== 'file:') return fetchBlob(url, onBytes);
    const path = await realpath(url);
    if (model !== undefined) await assertBeside(path, model);
    return await openAsBlob(path) as Blob;
  },
};

/** Loads a model from a URL, a path or its bytes. Its weights go to the active backend. */
export function loadOnnxModel(source: OnnxSource, options?: OnnxLoadOptions): Promise<OnnxModel> {
  return load(FILES_AND_NETWORK, source, options);
}
