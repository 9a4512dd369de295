/** From the address of a TF.js model to its files. */
import {existsSync, statSync} from 'node:fs';
import {basename, join, resolve} from 'node:path';
import {fileURLToPath} from 'node:url';

const SCHEME = 'file://';
const MODEL_JSON = 'model.json';

export function isFileUrl(address: string): boolean {
  return address.startsWith(SCHEME);
}

/** A single letter before a colon is a drive. */
export function isPath(address: string): boolean {
  return !/^[a-z][a-z\d+.-]+:/i.test(address);
}

/**
 * Programs write `file://${path}` with any path, relative ones too, as tfjs-node only cuts the scheme off. A true URL has escapes, which
 * are decoded unless the disk has a name with those very characters.
 */
export function pathOf(address: string): string {
  if (!isFileUrl(address)) return resolve(address);
  const literal = address.slice(SCHEME.length);
  const isTrueUrl = /^\/([^%?#]|%[\da-f]{2})*$/i.test(literal) && !existsSync(/^.*%[^/]*/.exec(literal)?.[0] ?? '');
  return isTrueUrl ? fileURLToPath(address) : resolve(literal);
}

/** `path` is that of a model's folder, or of its JSON. Neither need exist. */
export function jsonPathOf(path: string): string {
  const isFolder = statSync(path, {throwIfNoEntry: false})?.isDirectory() ?? !path.endsWith('.json');
  return isFolder ? join(path, MODEL_JSON) : path;
}

/** Models that share a folder must not share their weights' file. */
export function weightsNameFor(jsonPath: string): string {
  return basename(jsonPath) === MODEL_JSON ? 'weights.bin' : `${basename(jsonPath, '.json')}.weights.bin`;
}
