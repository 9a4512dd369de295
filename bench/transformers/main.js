/** npm run bench:transformers: bundles the race of transformers.js on both engines into a folder that needs nothing else. */
import {cpSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {join, resolve} from 'node:path';
import {fromBinary, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema} from 'onnx-buf';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {runCommand} from '../driver/command_line.js';
import {CURRENT} from '../driver/options.js';
import {copyOnnxRuntimeTo, ONNXRUNTIME_BESIDE} from '../onnx/onnxruntime_files.js';
import {MINILM, pathOf, SMOLLM} from '../pretrained_models.js';
import {readOptions} from './options.js';
import {LIBRARY_FILE, race} from './race.js';

const MOST_CARRIED_BYTES = 2 ** 14;

async function writeFolder(folder) {
  copyOnnxRuntimeTo(folder);
  await Promise.all([
    bundle('import \'./bench/transformers/standalone.js\';', join(folder, 'bench.cjs'), 'node', ROOT, {sourcemap: false}),
    bundle('import \'./bench/transformers/in_page.js\';', join(folder, `versions/${CURRENT}.js`), 'browser', ROOT, {sourcemap: false}),
    bundle('export * from \'@huggingface/transformers\';', join(folder, LIBRARY_FILE), 'browser', ROOT,
        {format: 'esm', sourcemap: false, plugins: [ONNXRUNTIME_BESIDE]}),
  ]);
}

/** What make_models.py needs: two tokenizers, and MiniLM's own graph without its matrices. */
function writeSeeds(folder) {
  for (const file of ['transformers/make_models.py', 'onnx/random_decoder.py']) {
    cpSync(join(ROOT, 'bench', file), join(folder, file.split('/')[1]));
  }
  for (const [seed, repository] of [['encoder', MINILM], ['decoder', SMOLLM]]) {
    mkdirSync(join(folder, seed), {recursive: true});
    for (const file of ['config.json', 'tokenizer.json', 'tokenizer_config.json']) {
      cpSync(join(ROOT, pathOf(repository, file)), join(folder, seed, file));
    }
  }
  const model = fromBinary(ModelProtoSchema, readFileSync(join(ROOT, pathOf(MINILM, 'onnx/model.onnx'))));
  for (const weight of model.graph.initializer) if (weight.rawData.length > MOST_CARRIED_BYTES) weight.rawData = new Uint8Array();
  writeFileSync(join(folder, 'encoder.onnx'), toBinary(ModelProtoSchema, model));
}

runCommand(async () => {
  const options = readOptions({isInCheckout: true});
  const folder = resolve(options.write ?? join(ROOT, 'build/bench_transformers'));
  await writeFolder(folder);
  if (options.write === undefined) return race(folder, options);
  try {
    writeSeeds(folder);
  } catch (error) {
    throw new Error(`${error.message}\nnpm run test:pretrained fetches the files that the folder's make_models.py needs.`);
  }
  console.log(`Run it with: node ${join(options.write, 'bench.cjs')} MODEL_FOLDER[:DTYPE]...`);
});
