/** Installs the package outside the checkout, and uses it in every way that it offers. */
import assert from 'node:assert/strict';
import {createHash} from 'node:crypto';
import {existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {after, before, describe, it} from 'node:test';
import {gzipSync} from 'node:zlib';
import {build} from 'vite';
import {ROOT} from '../../scripts/bundle.js';
import {startBrowser} from './support/browser.js';
import {install, makeApplication, makeRepository, pack, temporaryFolder} from './support/installs.js';
import {lastLineAsJson, node, run} from './support/processes.js';
import {codeBlocks} from './support/samples.js';

const NAME = 'tfjs-backend-webgpu-custom';
const MOST_GZIPPED_BYTES = 200000;
const NOT_FOR_BROWSERS = /src\/node\b|onnx|bufbuild|backend-cpu\/dist\/(base|register|kernels\/.*(Conv|MatMul|Pool))/;
const FINDINGS = {backend: 'webgpu-custom', first: [[7.5, 0]], replayed: [[31.5, 8]], callsInReplay: 0, onnx: [[50175, 100351, 150527]]};
const IN_NODE = {...FINDINGS, cores: ['tf-core.node.js']};
/** Node 20.19 and later can `require` an ES module, which would hide the need for it. */
const NO_REQUIRE_OF_MODULES = process.features.require_module ? ['--no-experimental-require-module'] : [];

const [repository, app] = [temporaryFolder(), temporaryFolder()];
const installed = join(app, 'node_modules', NAME);
const tool = (cwd, name, ...args) => run(cwd, join(ROOT, 'node_modules/.bin', name), ...args);
const findingsOf = script => lastLineAsJson(node(app, ...NO_REQUIRE_OF_MODULES, script));
const installedFiles = () => readdirSync(installed, {recursive: true}).filter(file => statSync(join(installed, file)).isFile());
const read = file => readFileSync(join(installed, file), 'utf8');
const sourcesOf = file => JSON.parse(read(`${file}.map`)).sources;
const viteBuild = options =>
  build({root: app, base: './', configFile: false, logLevel: 'error', build: {reportCompressedSize: false, ...options}});

describe('the installed package', () => {
  let gitUrl, tarball, browser;

  before(async () => {
    gitUrl = makeRepository(repository);
    tarball = pack(repository);
    makeApplication(app, tarball);
    browser = await startBrowser(app);
  });
  after(async () => {
    await browser?.close();
    for (const folder of [repository, app]) rmSync(folder, {recursive: true});
  });

  it('satisfies publint', () => assert.match(tool(app, 'publint', '--strict', tarball), /All good/));

  it('satisfies arethetypeswrong', () => assert.match(tool(app, 'attw', '--no-definitely-typed', tarball), /No problems found/));

  for (const [module, resolution] of [['node16', 'node16'], ['preserve', 'bundler']]) {
    it(`has types that check, with every library's, under ${resolution} resolution`, () => assert.equal(tool(
        app, 'tsc', '--noEmit', '--strict', '--target', 'es2022', '--module', module, '--moduleResolution', resolution,
        '--skipDefaultLibCheck', 'typed.mts'), ''));
  }

  it('runs models in Node by import, beside @tensorflow/tfjs', () => assert.deepEqual(findingsOf('import_tfjs.mjs'), IN_NODE));

  it('runs models in Node by require, beside tfjs-core', () => assert.deepEqual(findingsOf('require_core.cjs'), IN_NODE));

  it('replays in Node where import and require are mixed', () => assert.deepEqual(findingsOf('mixed.mjs'), IN_NODE));

  it('runs a session of /ort in Node, with its flags, and with no onnxruntime installed and no backend registered', () =>
    assert.deepEqual(findingsOf('session.mjs'), {onnx: FINDINGS.onnx, backends: [], byteDots: false, isOneCopy: true}));

  it('runs models in a Vite production build that mixes import and require, with one copy of itself and of core', async () => {
    const {output} = await viteBuild({outDir: 'site'});
    const modules = output.flatMap(chunk => chunk.moduleIds ?? []);
    assert.equal(modules.filter(path => /tfjs-core\/dist\/(engine|tf-core.*)\.js$/.test(path)).length, 1);
    assert.deepEqual(modules.filter(path => path.includes(NAME) && !path.includes('dist/esm/')), []);
    writeFileSync(join(app, 'site/model.onnx'), readFileSync(join(app, 'model.onnx')));
    assert.deepEqual(await browser.evaluate('site/', () => globalThis.findings), FINDINGS);
  });

  it('runs models from the script tags of the manual', async () => {
    const [{code}] = codeBlocks('docs/devices.md', 'html');
    writeFileSync(join(app, 'tags.html'), `<!doctype html>${code}<script src="models.js"></script>`);
    const findings = await browser.evaluate('tags.html', () =>
      globalThis.runModels({tf: globalThis.tf, ...globalThis.tfWebGPUCustom, ...globalThis.tfWebGPUCustomOnnx}));
    assert.deepEqual(findings, FINDINGS);
  });

  it('gets kernels, programs and a rewrite for packed weights from the ONNX script', async () => {
    const [{code}] = codeBlocks('docs/devices.md', 'html');
    writeFileSync(join(app, 'packed.html'), `<!doctype html>${code}`);
    const findings = await browser.evaluate('packed.html', async () => {
      const {tf, tfWebGPUCustom: {listDispatches}, tfWebGPUCustomOnnx: {loadOnnxModel}} = globalThis;
      const model = await loadOnnxModel('packed.onnx');
      const input = tf.tensor([Array(16).fill(2)]);
      const dispatches = await listDispatches(() => model.execute({input}));
      return [dispatches.length, await model.execute({input}).output.array()];
    });
    assert.deepEqual(findings, [1, [Array(32).fill(1024)]]);
  });

  it('runs under Human, which carries its own TF.js, from the script tags of the manual', async () => {
    const [{code}] = codeBlocks('docs/libraries.md', 'html');
    const human = 'node_modules/@vladmandic/human/dist/human.js';
    writeFileSync(join(app, 'human.js'), readFileSync(join(ROOT, human)));
    writeFileSync(join(app, 'human.html'), `<!doctype html>${code.replace(human, 'human.js')}`);
    const findings = await browser.evaluate('human.html', async () => {
      const {tf, tfWebGPUCustom} = globalThis;
      await tf.setBackend('webgpu');
      return [tf.backend() instanceof tfWebGPUCustom.WebGPUCustomBackend, await tf.sum(tf.range(0, 2000)).array()];
    });
    assert.deepEqual(findings, [true, 1999000]);
  });

  it('says what to do where a script tag finds no global tf, or no main script', async () => {
    const tag = suffix => `<script src="node_modules/${NAME}/dist/tf-backend-webgpu-custom${suffix}.min.js"></script>`;
    writeFileSync(join(app, 'no_tf.html'), `<!doctype html>${tag('')}`);
    writeFileSync(join(app, 'no_main.html'), `<!doctype html><script>tf = {};</script>${tag('-onnx')}`);
    await assert.rejects(browser.evaluate('no_tf.html', () => null), /needs TF.js as the global tf.*set window.tf/);
    await assert.rejects(browser.evaluate('no_main.html', () => null), /needs its main script/);
  });

  it('has source maps, no code of tfjs-core but in the script for /ort, and the notices of the code that it bundles', () => {
    const bundles = installedFiles().filter(file => /\.c?js$/.test(file) && !/(\/(index|node)\.c?js|-ort\.min\.js)$/.test(file));
    const packages = bundles.flatMap(sourcesOf).flatMap(path => /.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
    assert.deepEqual(
        [...new Set(packages)].sort(), ['@bufbuild/protobuf', '@tensorflow/tfjs-backend-cpu', 'onnx-buf', 'onnxruntime-common']);
    const notices = [/Copyright .* Buf [^]*Redistribution and use/, /Copyright 20\d\d Google LLC/, /Copyright .* Microsoft[^]*MIT licence/];
    for (const notice of notices) assert.match(read('dist/THIRD_PARTY_NOTICES.txt'), notice);
    for (const name of ['@tensorflow/tfjs-core', 'seedrandom']) assert.match(read('dist/THIRD_PARTY_NOTICES.txt'), RegExp(`== ${name} `));
    assert.deepEqual(Object.keys(JSON.parse(read('package.json')).dependencies), ['enhanced-resolve', 'unplugin']);
  });

  it('has a browser entry with no Node or ONNX code, and only the cpu backend\'s host kernels, under 200 KB', async t => {
    const [{output: [{code, moduleIds}]}] = await viteBuild({
      write: false, lib: {entry: 'whole_entry.mjs', formats: ['iife'], name: 'entry'},
      rolldownOptions: {external: '@tensorflow/tfjs-core', output: {globals: {'@tensorflow/tfjs-core': 'tf'}}},
    });
    const script = 'dist/tf-backend-webgpu-custom.min.js';
    const files = moduleIds.filter(path => path.startsWith(installed) && existsSync(`${path}.map`))
        .map(path => path.slice(installed.length));
    for (const sources of [files.flatMap(sourcesOf), sourcesOf(script)]) {
      assert(sources.some(path => path.endsWith('src/backend/backend.ts')));
      assert.deepEqual(sources.filter(path => NOT_FOR_BROWSERS.test(path)), []);
    }
    const sizes = [code, read(script)].map(text => gzipSync(text, {level: 9}).length);
    t.diagnostic(`the browser entry, minified and gzipped: ${sizes[0]} bytes through Vite, ${sizes[1]} as a script`);
    assert(Math.max(...sizes) < MOST_GZIPPED_BYTES, `It has ${Math.max(...sizes)} bytes.`);
  });

  it('builds itself from a git URL into the same files, and runs models', () => {
    const digests = () => Object.fromEntries(installedFiles().map(file => [file, createHash('sha256').update(read(file)).digest('hex')]));
    const fromTarball = digests();
    run(app, 'npm', 'uninstall', '--offline', '--no-audit', NAME);
    assert(!existsSync(installed));
    install(app, gitUrl);
    assert.deepEqual(digests(), fromTarball);
    assert.deepEqual(findingsOf('mixed.mjs'), IN_NODE);
  });
});
