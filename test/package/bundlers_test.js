/** Applications outside the checkout, made from the tarball and the README's blocks, for visitors with WebGPU and without. */
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {cpSync, readdirSync, readFileSync, rmSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {createInterface} from 'node:readline';
import {after, before, describe, it} from 'node:test';
import {gzipSync} from 'node:zlib';
import {assertNear} from '../ort/site.js';
import {buildSite, BUNDLERS, pageWith, README_PAGE, readmeConfig, writeFiles} from './support/bundlers.js';
import {install, makeRepository, makeWebApplication, pack, temporaryFolder} from './support/installs.js';
import {writeMockLibraries} from './support/mock_libraries.js';
import {writeModelFiles} from './support/model_files.js';
import {run} from './support/processes.js';
import {codeBlocks} from './support/samples.js';
import {embeddingOf, writeTinyHub} from './support/tiny_hub.js';
import {startVisitors} from './support/visitors.js';

const PAGE = 'docs/transformers-js.md';
const NAME = 'tfjs-backend-webgpu-custom';
const GLOBAL_LINES = codeBlocks(PAGE, 'js').find(({code}) => code.includes('Symbol.for')).code;
/** onnxruntime-web's script has this, and no other. */
const IN_THE_FALLBACK = '_OrtCreateSession';
const VECTORS = ['Hello.', 'Good morning!'].flatMap(embeddingOf);
const ON_EVERY_DEVICE = `import './hub.js';
  import {AutoModelForCausalLM, Tensor} from '@huggingface/transformers';

  const results = [];
  for (const device of ['webgpu', 'wasm', 'auto', undefined]) {
    const model = await AutoModelForCausalLM.from_pretrained('tiny/counter', {device});
    const [input_ids, attention_mask] = [[1n, 2n, 3n], [1n, 1n, 1n]].map(values => new Tensor('int64', values, [1, 3]));
    const tokens = await model.generate({input_ids, attention_mask, max_new_tokens: 2});
    const {engine, inputNames} = model.sessions.model;
    results.push([engine.name, inputNames.at(-1), tokens.data.join(), (await model({input_ids, attention_mask})).logits.dims]);
  }
  report({results});`;
const SLOW = {timeout: 600000};

const [repository, app] = [temporaryFolder(), temporaryFolder()];
let visitors, files;

/** Starts the dev server of the Vite that `home` has installed, and gives its port to `work`. */
async function withDevServer(folder, work, home = app) {
  writeFiles(folder, {'vite.config.js': readmeConfig('vite'), 'index.html': pageWith('/src/index.js')});
  const server = spawn(process.execPath, [join(home, 'node_modules/vite/bin/vite.js'), '--host', '127.0.0.1', '--port', '0'],
      {cwd: folder, env: {...process.env, NO_COLOR: '1'}, stdio: ['pipe', 'pipe', 'inherit']});
  const ended = once(server, 'close');
  try {
    for await (const line of createInterface({input: server.stdout})) {
      const [, port] = /127\.0\.0\.1:(\d+)/.exec(line) ?? [];
      if (port !== undefined) return await work(port);
    }
    throw new Error('The dev server did not start.');
  } finally {
    server.kill();
    await ended;
  }
}

/** An application whose transformers.js takes the test's server for Hugging Face. */
function writeApplication(name, sources) {
  writeFiles(join(app, name), {
    'package.json': '{"type": "module"}',
    'src/hub.js': `import {env} from '@huggingface/transformers';
      Object.assign(env, {remoteHost: 'http://127.0.0.1:${files}/hub/', remotePathTemplate: '{model}/', useBrowserCache: false});`,
    ...sources,
  });
  return join(app, name);
}

const FINDINGS = '{engine: embed.model.sessions.model.engine.name, dims: vectors.dims, values: [...vectors.data]}';
const START_WORKER = `Object.assign(new Worker(new URL('./worker.js', import.meta.url), {type: 'module'}), {
  onmessage: ({data}) => report(data), onerror: ({message}) => reportError(new Error(message ?? 'The worker did not load.')),
});`;

/** The README's lines, in the page or with `?worker` in a worker. */
function writeEmbedding(name, {hasWorker = false} = {}) {
  const lines = report => `import './hub.js';\n${README_PAGE}\n${report}(${FINDINGS});`;
  return writeApplication(name, !hasWorker ? {'src/index.js': lines('report')} : {
    'src/page.js': lines('report'),
    'src/worker.js': lines('postMessage'),
    'src/devices.js': ON_EVERY_DEVICE,
    'src/index.js': `if (location.search === '') import('./page.js');
      else if (location.search === '?devices') import('./devices.js');
      else ${START_WORKER}`,
  });
}

async function assertEmbeds(visitor, port, path) {
  const {engine, dims, values, fetched} = await visitors.visit(visitor, port, path);
  assert.deepEqual([engine, dims], [visitor === 'WebGPU' ? 'webgpu-custom' : 'fallback', [2, 384]]);
  assertNear(values, VECTORS);
  const scripts = await Promise.all(fetched.filter(url => /\.m?js\b(?!on)/.test(url))
      .map(async url => (await fetch(Object.assign(new URL(url), {hostname: '127.0.0.1'}))).text()));
  const downloads = {wasm: fetched.some(url => /\.wasm\b/.test(url)), script: scripts.some(text => text.includes(IN_THE_FALLBACK))};
  assert.deepEqual(downloads, {wasm: visitor !== 'WebGPU', script: visitor !== 'WebGPU'});
}

async function assertLibrariesWork(port) {
  const visit = visitor => visitors.visit(visitor, port, `?model=http://127.0.0.1:${files}/decoder.onnx`);
  const [withGpu, without] = [await visit('WebGPU'), await visit('no adapter')];
  assert.deepEqual(withGpu.lastInputs, ['num_logits_to_keep', ...Array(5).fill('past_key_values.0.key')]);
  assert.deepEqual([withGpu.loaded, withGpu.asset, withGpu.isOneEngine, withGpu.areSessions], [[], 'no runtime', true, true]);
  assert.deepEqual(without.lastInputs,
      ['nested webgpu at feeding/', 'linked wasm at requiring/', 'old at undefined', ...Array(3).fill('hoisted all at application/')]);
  assert.deepEqual(without.loaded.sort(), ['hoisted all', 'linked wasm', 'nested webgpu', 'old']);
}

function writeLibraries(name) {
  writeFiles(join(app, name), {'package.json': '{"type": "module"}'});
  writeMockLibraries(join(app, name));
  return join(app, name);
}

describe('an application made from the README', () => {
  before(async () => {
    makeRepository(repository);
    makeWebApplication(app, pack(repository));
    writeModelFiles(app);
    writeTinyHub(join(app, 'hub'));
    visitors = await startVisitors();
    files = await visitors.serve(app);
  }, SLOW);
  after(async () => {
    await visitors?.close();
    for (const folder of [repository, app]) rmSync(folder, {recursive: true});
  });

  describe('built by Vite', () => {
    let port;
    before(async () => port = await visitors.serve(buildSite(writeEmbedding('vite', {hasWorker: true}), 'vite')), SLOW);

    it('embeds in a page and in a worker, with WebGPU and without', SLOW, async () => {
      for (const path of ['', '?worker']) for (const visitor of ['WebGPU', 'no navigator.gpu']) await assertEmbeds(visitor, port, path);
    });

    it('generates on every device of transformers.js, which feeds num_logits_to_keep', SLOW, async () => {
      const visitorsGet = {'WebGPU': ['webgpu-custom', 'num_logits_to_keep'], 'no adapter': ['fallback', 'past_key_values.0.key']};
      for (const [visitor, session] of Object.entries(visitorsGet)) {
        assert.deepEqual((await visitors.visit(visitor, port, '?devices')).results, Array(4).fill([...session, '1,2,3,4,5', [1, 3, 16]]));
      }
    });
  });

  it('embeds under Vite\'s dev server', SLOW, () => withDevServer(writeEmbedding('dev', {hasWorker: true}), async port => {
    for (const path of ['', '?worker']) for (const visitor of ['WebGPU', 'no adapter']) await assertEmbeds(visitor, port, path);
  }));

  it('embeds under the dev server of Vite 6, which prepares dependencies with esbuild', SLOW, async () => {
    const folder = writeEmbedding('dev6');
    install(folder, 'vite@6.4.6');
    await withDevServer(folder, async port => {
      for (const visitor of ['WebGPU', 'no adapter']) await assertEmbeds(visitor, port);
    }, folder);
  });

  for (const [bundler, paths] of [['webpack', ['', '?worker']], ['esbuild', ['']], ['rollup', ['']]]) {
    it(`embeds with ${bundler}, with WebGPU and without`, SLOW, async () => {
      const port = await visitors.serve(buildSite(writeEmbedding(bundler, {hasWorker: paths.length > 1}), bundler));
      for (const path of paths) for (const visitor of ['WebGPU', 'no adapter']) await assertEmbeds(visitor, port, path);
    });
  }

  it('embeds by the manual\'s lines with the global, in a worker that Vite builds with no plugin', SLOW, async () => {
    const folder = writeApplication('global', {
      'index.html': pageWith('/src/index.js'), 'src/index.js': START_WORKER,
      'src/worker.js': `${GLOBAL_LINES.replace('const embed', 'await import(\'./hub.js\');\n$&')}\npostMessage(${FINDINGS});`,
      'vite.config.js': 'export default {worker: {format: \'es\'}};',
    });
    run(folder, join(app, 'node_modules/.bin/vite'), 'build');
    const {engine, values} = await visitors.visit('WebGPU', await visitors.serve(join(folder, 'dist')));
    assert.equal(engine, 'webgpu-custom');
    assertNear(values, VECTORS);
  });

  it('passes strict TypeScript, as do the manual\'s lines with the global', () => {
    const types = {vite: 'UserConfig', webpack: 'Configuration', esbuild: 'BuildOptions', rollup: 'RollupOptions'};
    const sources = {
      'page.ts': README_PAGE, 'global.ts': GLOBAL_LINES,
      ...Object.fromEntries(BUNDLERS.map(name =>
        [`${name}.config.ts`, `${readmeConfig(name).trim().slice(0, -1)} satisfies import('${name}').${types[name]};`])),
    };
    writeFiles(app, sources);
    assert.equal(run(app, join(app, 'node_modules/.bin/tsc'), '--noEmit', '--strict', '--skipLibCheck', '--target', 'es2022',
        '--module', 'preserve', '--moduleResolution', 'bundler', ...Object.keys(sources)), '');
  });

  for (const bundler of BUNDLERS) {
    it(`gives each library its own fallback and settings under ${bundler}`, SLOW, async () =>
      assertLibrariesWork(await visitors.serve(buildSite(writeLibraries(`${bundler}_libraries`), bundler, {mode: 'none'}))));
  }

  it('does so under Vite\'s dev server', SLOW, () => withDevServer(writeLibraries('dev_libraries'), assertLibrariesWork));

  describe('that imports /ort by name and onnxruntime-web/webgl, and claims to have no side effects', () => {
    const folder = join(app, 'direct');
    async function assertFallsBack() {
      writeFiles(folder, {'site/index.html': pageWith('main.js')});
      cpSync(new URL('../support/scaled.ort', import.meta.url), join(folder, 'site/scaled.ort'));
      const {results} = await visitors.visit('no adapter', await visitors.serve(join(folder, 'site')));
      assert.deepEqual(results, Array(2).fill(['fallback', 2, 6]));
      rmSync(join(folder, 'site'), {recursive: true});
    }
    before(() => writeFiles(folder, {
      'package.json': '{"sideEffects": false}',
      'src/index.js': `import {InferenceSession, Tensor} from '${NAME}/ort';
        import * as webgl from 'onnxruntime-web/webgl';
        Promise.all([InferenceSession, webgl.InferenceSession].map(async factory => {
          const session = await factory.create('scaled.ort');
          return [session.engine.name, ...(await session.run({x: new Tensor('float32', [1, 2], [1, 2])})).y.data];
        })).then(results => report({results}));`,
      'webpack.config.js': `module.exports = {mode: 'production', optimization: {minimize: false}, output: {path: __dirname + '/site'},
        plugins: [require('${NAME}/webpack').webgpuCustom()]};`,
      'rollup.config.cjs': `module.exports = {input: {main: __dirname + '/src/index.js'}, output: {dir: __dirname + '/site'},
        treeshake: false, plugins: [require('@rollup/plugin-node-resolve').nodeResolve({browser: true}),
          require('@rollup/plugin-commonjs')(), require('${NAME}/rollup').webgpuCustom()]};`,
    }));

    it('falls back under webpack', SLOW, () => {
      run(folder, join(app, 'node_modules/.bin/webpack'));
      return assertFallsBack();
    });

    it('falls back under a Rollup that is run from outside any package', SLOW, () => {
      run(dirname(app), join(app, 'node_modules/.bin/rollup'), '--config', join(folder, 'rollup.config.cjs'));
      return assertFallsBack();
    });
  });

  it('has no onnxruntime-web with the option fallback: false, and then says what is missing', SLOW, async t => {
    const folder = join(app, 'alone');
    writeFiles(folder, {'package.json': '{"type": "module"}', 'src/index.js': `import * as ort from 'onnxruntime-web';
      globalThis.ort = ort;
      ort.InferenceSession.create('http://127.0.0.1:${files}/model.onnx').catch(({message}) => report({message}));`});
    const site = buildSite(folder, 'vite', {options: '{fallback: false}'});
    const [asset, ...others] = readdirSync(join(site, 'assets'));
    const script = readFileSync(join(site, 'assets', asset));
    assert.deepEqual([others, script.includes(IN_THE_FALLBACK)], [[], false]);
    assert.match((await visitors.visit('no adapter', await visitors.serve(site))).message, /adapter[^]*env\.fallback/);
    t.diagnostic(`/ort with tfjs-core in a Vite page: ${gzipSync(script, {level: 9}).length} bytes gzipped`);
  });

  it('leaves a build for a server alone, and gives the plugins to require', () => {
    writeFiles(app, {'server.js': 'export * from \'onnxruntime-web\';', 'server.cjs': `
      const [vite, webpack, esbuild] = ['vite', 'webpack', 'esbuild'].map(name => [require('${NAME}/' + name).webgpuCustom()]);
      require('${NAME}/rollup').webgpuCustom();
      require('vite').build(
          {plugins: vite, ssr: {noExternal: true}, build: {ssr: 'server.js', outDir: 'for_vite'}, configFile: false, logLevel: 'error'});
      require('esbuild').build({plugins: esbuild, entryPoints: ['server.js'], bundle: true, platform: 'node', outdir: 'for_esbuild'});
      require('webpack')({plugins: webpack, mode: 'none', target: 'node', entry: {server: './server.js'},
        output: {path: __dirname + '/for_webpack'}}, () => {});`});
    run(app, process.execPath, 'server.cjs');
    for (const bundler of ['vite', 'esbuild', 'webpack']) {
      const code = readFileSync(join(app, `for_${bundler}/server.js`), 'utf8');
      assert.deepEqual([bundler, code.includes(IN_THE_FALLBACK), code.includes('webgpu-custom-ort')], [bundler, true, false]);
    }
  });

  it('refuses an unknown option, and an esbuild format in which the fallback cannot find its wasm', () => {
    const folder = writeEmbedding('refused');
    assert.throws(() => buildSite(folder, 'esbuild', {options: '{fallbak: false}'}), /has no option 'fallbak'/);
    assert.throws(() => buildSite(folder, 'esbuild', {options: '{fallback: () => null}'}), /is true or false/);
    writeFiles(folder, {'esbuild.config.js': readmeConfig('esbuild'), 'script.js': `import {build} from 'esbuild';
      import config from './esbuild.config.js';
      await build({...config, entryPoints: ['src/hub.js'], outdir: 'site', bundle: true});`});
    assert.throws(() => run(folder, process.execPath, 'script.js'), /Build with format: 'esm'/);
  });

  it('runs a session from the manual\'s script tag, with WebGPU and without, and leaves the page\'s TF.js alone', SLOW, async () => {
    writeFiles(app, {'tag.html': `<!doctype html><script src="node_modules/@tensorflow/tfjs-core/dist/tf-core.min.js"></script>
      ${codeBlocks(PAGE, 'html')[0].code}
      <script type="module">
        const session = await ort.InferenceSession.create('model.onnx');
        const input = new ort.Tensor(Float32Array.from({length: 3 * 224 * 224}, (_, i) => i), [1, 3, 224, 224]);
        const {output} = await session.run({input});
        report({engine: session.engine.name, values: [...output.data], kernels: tf.getKernelsForBackend('webgpu-custom-ort').length});
      </script>`});
    for (const [visitor, name] of [['WebGPU', 'webgpu-custom'], ['no adapter', 'fallback']]) {
      const {fetched, ...findings} = await visitors.visit(visitor, files, 'tag.html');
      assert.deepEqual(findings, {engine: name, values: [50175, 100351, 150527], kernels: 0});
      assert.equal(fetched.some(url => url.includes('onnxruntime-web')), name === 'fallback');
    }
  });
});
