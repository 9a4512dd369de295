/** The versions of the backend that a race bundles. */
import {existsSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {ROOT} from '../../scripts/bundle.js';
import {CURRENT} from './options.js';

/** From `--source NAME=FOLDER` to the folder of each version's source tree, by name. */
export function sourceTrees(sources, takenNames) {
  const trees = new Map([[CURRENT, ROOT]]);
  for (const source of sources) {
    const [, name, folder] = /^([\w-]+)=(.+)$/.exec(source) ?? [];
    if (name === undefined) throw new Error(`--source takes NAME=FOLDER, such as old=../checkout, not ${source}.`);
    if (trees.has(name) || takenNames.includes(name)) throw new Error(`--source: the name ${name} is taken.`);
    if (!existsSync(join(folder, 'src/index.ts'))) throw new Error(`--source: ${folder} has no src/index.ts.`);
    trees.set(name, resolve(folder));
  }
  return trees;
}
