/** node test/pretrained/prepare.js: exports the pretrained models that are missing, and first installs the tools for that. */
import {spawnSync} from 'node:child_process';
import {existsSync, renameSync, rmSync} from 'node:fs';
import {join} from 'node:path';
import {ROOT} from '../../scripts/bundle.js';
import {BUILT_FAMILIES, BUILT_FOLDER, MINILM, MODELS_FOLDER, pathOf, pathOfBuilt, SMOLLM, WHISPER} from './files.js';

const PREFIX = join(ROOT, 'build/torch');
const PYTHON = join(PREFIX, 'bin/python');
/** It is installed last, so it also marks a complete environment. */
const FOR_GENAI = join(PREFIX, 'for_genai');
/** PyPI's PyTorch for Linux brings gigabytes of CUDA. */
const FROM_CONDA = ['python=3.11', 'pip', 'pytorch-cpu=2.13', 'torchvision'];
const FROM_PYPI = [
  'onnx==1.24.*', 'onnxruntime==1.32.*', 'onnxruntime-genai==0.18.*', 'optimum-onnx==0.1.*', 'onnx-ir', 'onnxscript', 'accelerate',
];

/** By the names of export_models.py, the file that each writes last. */
const LAST_FILES = {
  minilm: pathOf(MINILM, 'onnx/model_q4f16.onnx'),
  smollm: pathOf(SMOLLM, 'onnx/model.onnx'),
  whisper: pathOf(WHISPER, 'speech_features.f32'),
  sentiment: pathOf('distilbert/distilbert-base-uncased-finetuned-sst-2-english', 'onnx/model.onnx'),
  resnet: pathOf('microsoft/resnet-50', 'onnx/model.onnx'),
};

function fail(message) {
  console.error(message);
  process.exit(1);
}

function runWith(variables, command, ...args) {
  console.log(`> ${command} ${args.join(' ')}`);
  const {status, error} = spawnSync(command, args, {cwd: ROOT, stdio: 'inherit', env: {...process.env, ...variables}});
  if (error?.code === 'ENOENT') fail(`Exporting the models needs ${command}, which is not installed.`);
  if (status !== 0) fail(`${command} failed.`);
}

const run = (...command) => runWith({DEBIAN_FRONTEND: 'noninteractive'}, ...command);

function installPython() {
  run('micromamba', 'create', '--quiet', '--yes', '--override-channels', '--channel', 'conda-forge', '--prefix', PREFIX, ...FROM_CONDA);
  run(PYTHON, '-m', 'pip', 'install', '--quiet', ...FROM_PYPI);
  const unfinished = `${FOR_GENAI}.unfinished`;
  rmSync(unfinished, {recursive: true, force: true});
  run(PYTHON, '-m', 'pip', 'install', '--quiet', '--no-warn-conflicts', '--target', unfinished, 'transformers==5.27.*');
  renameSync(unfinished, FOR_GENAI);
}

function installSpeech() {
  if (process.getuid?.() !== 0) fail('espeak-ng is missing. On Debian install it with: sudo apt-get install espeak-ng');
  run('apt-get', 'update', '-qq');
  run('apt-get', 'install', '-y', '-qq', '--no-install-recommends', 'espeak-ng');
}

const missing = Object.keys(LAST_FILES).filter(name => !existsSync(join(ROOT, LAST_FILES[name])));
const unbuilt = BUILT_FAMILIES.filter(family => !existsSync(join(ROOT, pathOfBuilt(family, 'calls.json'))));
if (missing.includes('whisper') && spawnSync('espeak-ng', ['--version']).status !== 0) installSpeech();
if (missing.length + unbuilt.length > 0 && !existsSync(FOR_GENAI)) installPython();
for (const name of missing) run(PYTHON, 'test/pretrained/export_models.py', MODELS_FOLDER, name);
// As in export_models.py, the builder needs the newer transformers, and PyTorch needs conda's C++ library.
const FOR_BUILDER = {PYTHONPATH: FOR_GENAI, LD_LIBRARY_PATH: join(PREFIX, 'lib')};
if (unbuilt.length > 0) runWith(FOR_BUILDER, PYTHON, 'test/pretrained/build_decoders.py', BUILT_FOLDER, ...unbuilt);
