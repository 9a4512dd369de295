/** A site with the libraries on onnxruntime-web, and on the built package in each way that the manual gives. */
import assert from 'node:assert/strict';
import {cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {build} from 'esbuild';
import {build as buildWithVite} from 'vite';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {startBrowser} from '../package/support/browser.js';
import {writeModelFiles} from '../package/support/model_files.js';
import {node} from '../package/support/processes.js';
import {codeBlocks} from '../package/support/samples.js';
import {pathOf} from '../pretrained/files.js';

const PAGE = 'docs/transformers-js.md';
const PACKAGE = 'tfjs-backend-webgpu-custom';
const VAD = '@ricky0123/vad-web';
const ASSETS = [
  ...['asyncify.wasm', 'jsep.wasm', 'jsep.mjs'].map(end => `onnxruntime-web/dist/ort-wasm-simd-threaded.${end}`),
  `${VAD}/dist/silero_vad_legacy.onnx`,
];
const here = name => join(ROOT, 'test/ort', `${name}.js`);

/** The test's models need the package's name resolved to the source, as the specs do. */
export async function writeTinyModels(folder) {
  const script = `import {writeTinyLanguageModel} from './test/support/tiny_language_model.js';
    for (const kind of ['grouped', 'composed']) writeTinyLanguageModel(${JSON.stringify(folder)} + '/tiny/' + kind, kind);`;
  node(ROOT, await bundle(script, join(folder, 'write.cjs'), 'node'));
}

async function bundleEveryWay(folder, site) {
  const blocks = codeBlocks(PAGE, 'js').map(({code}) => code);
  const [lines, viteConfig, direct] = ['Symbol.for', 'webgpuCustom()', 'session.run'].map(text => blocks.find(code => code.includes(text)));
  const write = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const settings = {absWorkingDir: ROOT, outdir: site, bundle: true, format: 'esm', logLevel: 'error'};
  const preamble = `import ${JSON.stringify(here('pipelines'))};`;
  await build({...settings, entryPoints: {
    reference: here('with_library'), global: here('with_global'), vad_reference: here('with_vad'), tfjs: here('with_tfjs'),
    lines: write('lines.js', `${preamble}\n${lines}\nexport const run = () => [vectors.dims, [...vectors.data]];`),
    direct: write('direct.js', `${direct}\nexport const run = () => output.dims;`),
  }});
  const alias = Object.fromEntries(['', '/wasm', '/webgpu'].map(path => [`onnxruntime-web${path}`, `${PACKAGE}/ort`]));
  await build({...settings, alias, entryPoints: {alias: here('with_library')}});
  const {default: config} = await import(pathToFileURL(
      write('vite.config.js', viteConfig.replace('webgpuCustom()', 'webgpuCustom({fallback: false})'))));
  // The package and the library are laid out as an install does.
  for (const part of ['package.json', 'dist']) cpSync(join(ROOT, part), join(folder, 'node_modules', PACKAGE, part), {recursive: true});
  cpSync(join(ROOT, 'node_modules', VAD), join(folder, 'node_modules', VAD), {recursive: true});
  const lib = {entry: write('vad.js', readFileSync(here('with_vad'))), formats: ['es'], fileName: 'vad_alias'};
  const [{output}] = await buildWithVite({
    ...config, root: folder, configFile: false, logLevel: 'error', build: {lib, outDir: site, emptyOutDir: false, minify: false},
  });
  assert.deepEqual(output.flatMap(chunk => chunk.moduleIds ?? []).filter(path => path.includes('node_modules/onnxruntime-web')), []);
}

async function inWorker([script, job]) {
  const worker = new Worker(script, {type: 'module'});
  const answer = () => new Promise((resolve, reject) => Object.assign(worker, {
    onmessage: ({data}) => data.failure === undefined ? resolve(data.value) : reject(new Error(data.failure)),
    onerror: ({message}) => reject(new Error(message)),
  }));
  await answer();
  worker.postMessage(job);
  return answer();
}

/** `repositories` are those of build/models that it serves. */
export async function openSite(name, repositories) {
  const folder = join(ROOT, 'build', name);
  const site = join(folder, 'site');
  rmSync(folder, {recursive: true, force: true});
  for (const repository of repositories) {
    mkdirSync(join(site, 'models', repository, '..'), {recursive: true});
    symlinkSync(join(ROOT, pathOf(repository, '')), join(site, 'models', repository), 'junction');
  }
  await writeTinyModels(join(site, 'models'));
  writeModelFiles(site);
  writeFileSync(join(site, 'index.html'), '<!doctype html>');
  for (const asset of ASSETS) cpSync(join(ROOT, 'node_modules', asset), join(site, asset.split('/').at(-1)));
  cpSync(join(ROOT, 'node_modules/@vladmandic/face-api/demo/sample1.jpg'), join(site, 'picture.jpg'));
  await bundleEveryWay(folder, site);
  const browser = await startBrowser(site, /Invalid \w+|validation/i);
  return {
    models: join(site, 'models'),
    inWindow: (script, job) => browser.evaluate('', async ([url, given]) => (await import(url)).run(given), [`./${script}.js`, job]),
    inWorker: (script, job) => browser.evaluate('', inWorker, [`./${script}.js`, job]),
    close: () => browser.close(),
  };
}

/** `tolerance` is a share of the largest value. */
export function assertNear(got, wanted, tolerance = 1e-3) {
  const largest = Math.max(...wanted.map(Math.abs));
  assert(largest > 0 && got.length === wanted.length, `There are ${got.length} values, not ${wanted.length}, or all are 0.`);
  const difference = Math.max(...wanted.map((value, i) => Math.abs(got[i] - value))) / largest;
  assert(difference <= tolerance, `The results differ by ${difference} of their largest value.`);
}
