/** The cpu backend's results, which are slow to compute and so are kept in files. */
import {createHash} from 'node:crypto';
import {existsSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {inNode} from './node_session.js';
import {progress} from './progress.js';

export function referencePath(store, {referenceId}) {
  return join(store, `${createHash('sha1').update(referenceId).digest('hex').slice(0, 12)}.json`);
}

export function readReference(store, row) {
  return row.referenceId && JSON.parse(readFileSync(referencePath(store, row), 'utf8'));
}

export async function ensureReferences(folder, store, rows, {anew = false} = {}) {
  mkdirSync(store, {recursive: true});
  const byFile = new Map(rows.filter(row => row.referenceId !== undefined).map(row => [referencePath(store, row), row]));
  for (const [path, {id}] of byFile) {
    if (!anew && existsSync(path)) continue;
    progress(`computing the right answer on the cpu backend, once: ${id}`);
    writeFileSync(path, JSON.stringify(await inNode(folder, 'reference', {id, anew})));
  }
  progress('');
}
