/** npm run bench:onnx: bundles the race against onnxruntime-web into a folder that needs nothing else, and runs it or leaves it. */
import {cpSync, writeFileSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {runCommand} from '../driver/command_line.js';
import {sourceTrees} from '../driver/source_trees.js';
import {ENGINES} from './names.js';
import {copyOnnxRuntimeTo} from './onnxruntime_files.js';
import {readOptions} from './options.js';
import {race} from './race.js';

const MAKERS = ['decoder_families.py', 'make_models.py', 'published_models.py', 'random_decoder.py', 'torch_models.py'];

async function writeFolder(folder, trees) {
  copyOnnxRuntimeTo(folder);
  for (const file of MAKERS) cpSync(join(ROOT, 'bench/onnx', file), join(folder, file));
  writeFileSync(join(folder, 'versions.json'), JSON.stringify([...trees.keys()]));
  const write = (entry, output, platform, tree) => bundle(`import './bench/onnx/${entry}';`, join(folder, output), platform, tree);
  await Promise.all([
    write('standalone.js', 'bench.cjs', 'node'),
    ...[...trees].flatMap(([name, tree]) => [
      write('worker/in_node.js', `versions/${name}.cjs`, 'node', tree),
      write('worker/in_page.js', `versions/${name}.js`, 'browser', tree),
    ]),
  ]);
}

runCommand(async () => {
  const options = readOptions({isInCheckout: true});
  const folder = resolve(options.write ?? join(ROOT, 'build/bench_onnx'));
  await writeFolder(folder, sourceTrees(options.sources, ENGINES));
  if (options.write === undefined) return race(folder, options);
  console.log(`Run it with: node ${join(options.write, 'bench.cjs')} [--browser] MODEL.onnx...`);
});
