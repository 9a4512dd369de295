/** Which files a model may name. */
import {realpath} from 'node:fs/promises';
import {dirname, join, sep} from 'node:path';

/** Of a real path. A link may lead to where the model really is, as in a download cache, and nowhere else. */
export async function isBeside(path: string, model: URL): Promise<boolean> {
  const folders = [await realpath(new URL('.', model)), dirname(await realpath(model))];
  return folders.some(folder => path.startsWith(join(folder, sep)));
}
