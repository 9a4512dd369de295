/** npm run bench:onnx: bundles the race against onnxruntime-web into a folder that needs nothing else, and runs it or leaves it. */
import {cpSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {runCommand} from '../driver/command_line.js';
import {CURRENT} from '../driver/options.js';
import {copyOnnxRuntimeTo} from './onnxruntime_files.js';
import {readOptions} from './options.js';
import {race} from './race.js';

async function writeFolder(folder) {
  copyOnnxRuntimeTo(folder);
  for (const file of ['make_models.py', 'random_decoder.py']) cpSync(join(ROOT, 'bench/onnx', file), join(folder, file));
  const write = (entry, output, platform) => bundle(`import './bench/onnx/${entry}';`, join(folder, output), platform);
  await Promise.all([
    write('standalone.js', 'bench.cjs', 'node'),
    write('worker/in_node.js', `versions/${CURRENT}.cjs`, 'node'),
    write('worker/in_page.js', `versions/${CURRENT}.js`, 'browser'),
  ]);
}

runCommand(async () => {
  const options = readOptions({isInCheckout: true});
  const folder = resolve(options.write ?? join(ROOT, 'build/bench_onnx'));
  await writeFolder(folder);
  if (options.write === undefined) return race(folder, options);
  console.log(`Run it with: node ${join(options.write, 'bench.cjs')} [--browser] MODEL.onnx...`);
});
