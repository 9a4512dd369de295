/** npm run bench: bundles the benchmark into a folder that needs nothing else of the checkout, and runs it or leaves it. */
import {cpSync, existsSync, mkdirSync, writeFileSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {bundle, ROOT} from '../scripts/bundle.js';
import {runCommand} from './driver/command_line.js';
import {CURRENT, readOptions} from './driver/options.js';
import {chooseRows, race} from './driver/race.js';
import {ensureReferences, referencePath} from './driver/references.js';
import {copyModels} from './model_files.js';
import {DETECTOR_NAMES, HUMAN_NAMES, MODEL_NAMES} from './model_names.js';

const REFERENCES = join(ROOT, 'build/references');

/** From `--source NAME=FOLDER` to the folder of each version's source tree, by name. */
function sourceTrees(sources) {
  const trees = new Map([[CURRENT, ROOT]]);
  for (const source of sources) {
    const [, name, folder] = /^([\w-]+)=(.+)$/.exec(source) ?? [];
    if (name === undefined) throw new Error(`--source takes NAME=FOLDER, such as old=../checkout, not ${source}.`);
    if (trees.has(name) || name === 'stock') throw new Error(`--source: the name ${name} is taken.`);
    if (!existsSync(join(folder, 'src/index.ts'))) throw new Error(`--source: ${folder} has no src/index.ts.`);
    trees.set(name, resolve(folder));
  }
  return trees;
}

async function writeFolder(folder, trees) {
  mkdirSync(folder, {recursive: true});
  copyModels(join(folder, 'models'), [...MODEL_NAMES, ...DETECTOR_NAMES, ...HUMAN_NAMES]);
  writeFileSync(join(folder, 'versions.json'), JSON.stringify([...trees.keys()]));
  const write = (entry, output, platform, tree) => bundle(`import './bench/${entry}';`, join(folder, output), platform, tree);
  await Promise.all([
    write('driver/standalone.js', 'bench.cjs', 'node'),
    ...[...trees].flatMap(([name, tree]) => [
      write('worker/in_node.js', `versions/${name}.cjs`, 'node', tree),
      write('worker/in_page.js', `versions/${name}.js`, 'browser', tree),
    ]),
  ]);
}

runCommand(async () => {
  const options = readOptions({isInCheckout: true});
  const folder = resolve(options.write ?? join(ROOT, 'build/bench'));
  await writeFolder(folder, sourceTrees(options.source));
  if (options.write === undefined) return race(folder, REFERENCES, options);
  const rows = await chooseRows(folder, options.filter);
  await ensureReferences(folder, REFERENCES, rows);
  for (const row of rows.filter(({referenceId}) => referenceId !== undefined)) {
    cpSync(referencePath(REFERENCES, row), referencePath(join(folder, 'references'), row));
  }
  console.log(`Run it with: node ${join(options.write, 'bench.cjs')} [--browser] [--filter REGEX]`);
});
