/** A site with the libraries of test/ort/packages and transformers.js 4, each on its own onnxruntime-web and on the built package. */
import assert from 'node:assert/strict';
import {rmSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {build} from 'esbuild';
import {webgpuCustom} from 'tfjs-backend-webgpu-custom/esbuild';
import {ROOT} from '../../scripts/bundle.js';
import {startBrowser} from '../package/support/browser.js';
import {installPackages} from './install_packages.js';
import {writePackageFiles} from './package_files.js';

const FOLDER = join(ROOT, 'test/ort');
const pageOf = name => join(FOLDER, `with_${name}.js`);
const PAGES = {
  ...Object.fromEntries(['xenova', 'transformers3', 'kokoro', 'background_removal', 'ocr', 'tensors'].map(name => [name, pageOf(name)])),
  transformers4: pageOf('library'),
};
const TROUBLE = /Invalid \w+|validation|Content Security Policy/i;

/** For each way to run a page: its build, whether the visitor has WebGPU, and the engines that the sessions of /ort must run on. */
const WAYS = {
  reference: {folder: 'reference', hasGpu: true, engines: []},
  plugin: {folder: 'plugin', hasGpu: true, engines: ['webgpu-custom']},
  withoutGpu: {folder: 'plugin', hasGpu: false, engines: ['fallback']},
  global: {folder: 'global', hasGpu: true, engines: ['webgpu-custom']},
};

/** The pages get their libraries from `packages`, all but that of transformers.js 4, which the project has. */
const librariesIn = packages => ({
  name: 'libraries',
  setup(builder) {
    builder.onResolve({filter: /^(@|kokoro-js$|onnxruntime-web$)/}, ({path, kind, importer}) =>
      dirname(importer) === FOLDER && importer !== PAGES.transformers4 ?
          builder.resolve(path, {kind, resolveDir: packages, importer: join(packages, 'package.json')}) : undefined);
    // OpenCV names Node's modules, and uses them only there.
    builder.onResolve({filter: /^(fs|path|crypto)$/}, ({importer}) => importer.includes('opencv') ? {external: true} : undefined);
  },
});

async function bundlePages(packages, site) {
  const bundleInto = (folder, pages, ...plugins) => build({
    absWorkingDir: ROOT, bundle: true, format: 'esm', splitting: true, logLevel: 'error', outdir: join(site, folder),
    entryPoints: {...pages, engine_log: join(FOLDER, 'engine_log.js')}, plugins: [librariesIn(packages), ...plugins],
  });
  await bundleInto('reference', PAGES);
  await bundleInto('plugin', PAGES, webgpuCustom());
  await bundleInto('global', {transformers3: pageOf('transformers3_global')});
}

async function inPage({folder, hasGpu, page, job}) {
  const {prototype} = globalThis.GPUComputePassEncoder;
  const {dispatchWorkgroups} = prototype;
  let hasUsedGpu = false;
  prototype.dispatchWorkgroups = function(...grid) {
    hasUsedGpu = true;
    dispatchWorkgroups.apply(this, grid);
  };
  if (!hasGpu) delete Navigator.prototype.gpu;
  const {engines} = await import(`./${folder}/engine_log.js`);
  const result = await (await import(`./${folder}/${page}.js`)).run(job);
  return {result, engines: [...engines], hasUsedGpu};
}

/** `repositories` are those of build/models that it serves. `withWeights` adds the large models of background-removal. */
export async function openPackageSite(name, {repositories, withWeights = false}) {
  const packages = installPackages({withWeights});
  const site = join(ROOT, 'build', name, 'site');
  rmSync(dirname(site), {recursive: true, force: true});
  await writePackageFiles(site, packages, {repositories, withWeights});
  await bundlePages(packages, site);
  const browser = await startBrowser(site, TROUBLE);
  async function run(way, page, job) {
    const {result, ...used} = await browser.evaluate('', inPage, {...WAYS[way], page, job});
    const {engines} = WAYS[way];
    assert.deepEqual(used, {engines, hasUsedGpu: engines.includes('webgpu-custom')});
    return result;
  }
  /** The result on onnxruntime-web, and then that of each way. */
  async function compare(page, job, ways = ['plugin']) {
    const results = [];
    for (const way of ['reference', ...ways]) results.push(await run(way, page, job));
    return results;
  }
  return {run, compare, close: () => browser.close()};
}
