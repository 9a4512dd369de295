/** npm run bench: bundles the benchmark into a folder that needs nothing else of the checkout, and runs it or leaves it. */
import {cpSync, mkdirSync, writeFileSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {bundle, ROOT} from '../scripts/bundle.js';
import {runCommand} from './driver/command_line.js';
import {readOptions} from './driver/options.js';
import {chooseRows, race} from './driver/race.js';
import {ensureReferences, referencePath} from './driver/references.js';
import {sourceTrees} from './driver/source_trees.js';
import {copyModels} from './model_files.js';
import {DETECTOR_NAMES, HUMAN_NAMES, MODEL_NAMES} from './model_names.js';

const REFERENCES = join(ROOT, 'build/references');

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
  await writeFolder(folder, sourceTrees(options.source, ['stock']));
  if (options.write === undefined) return race(folder, REFERENCES, options);
  const rows = await chooseRows(folder, options.filter);
  await ensureReferences(folder, REFERENCES, rows);
  for (const row of rows.filter(({referenceId}) => referenceId !== undefined)) {
    cpSync(referencePath(REFERENCES, row), referencePath(join(folder, 'references'), row));
  }
  console.log(`Run it with: node ${join(options.write, 'bench.cjs')} [--browser] [--filter REGEX]`);
});
