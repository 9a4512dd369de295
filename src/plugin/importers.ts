/** What an importer of onnxruntime-web would have got, and what it expects. */
import {existsSync, readFileSync} from 'node:fs';
import {dirname, isAbsolute, relative} from 'node:path';
import enhancedResolve from 'enhanced-resolve';

/** transformers.js 4 looks for this input in a session, and 3 does not. The code tells even where it was bundled into another library. */
const FEEDS_KEPT_LOGITS = /\.inputNames\.includes\((["'`])num_logits_to_keep\1\)/;

function fileOf(importer: string): string|undefined {
  const [path] = importer.split('?');
  return isAbsolute(path) && existsSync(path) ? path : undefined;
}

/** The file for browsers, from the working directory, or undefined if onnxruntime-web or that sub-path is not installed for `importer`. */
export function installedFile(specifier: string, importer: string, conditions: readonly string[]): Promise<string|undefined> {
  const find = enhancedResolve.create({
    conditionNames: [...conditions.filter(name => name.startsWith('onnxruntime-web')), 'browser', 'import'],
    mainFields: ['browser', 'module', 'main'],
  });
  const file = fileOf(importer);
  return new Promise(resolve =>
    find(file === undefined ? process.cwd() : dirname(file), specifier, (_, found) => resolve(found ? relative('', found) : undefined)));
}

export function feedsKeptLogits(importer: string): boolean {
  const file = fileOf(importer);
  return file !== undefined && FEEDS_KEPT_LOGITS.test(readFileSync(file, 'utf8'));
}
