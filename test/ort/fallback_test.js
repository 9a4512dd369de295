/** `env.fallback` in Chromium, for visitors with WebGPU, with no adapter, and with no WebGPU at all. */
import assert from 'node:assert/strict';
import {cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {createServer} from 'node:http';
import {extname, join} from 'node:path';
import {after, before, describe, it} from 'node:test';
import {chromium} from 'playwright-core';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {CHROMIUM_FLAGS, findChromium} from '../../scripts/chromium.js';
import {node} from '../package/support/processes.js';

const SITE = join(ROOT, 'build/ort_fallback');
const WEB = join(ROOT, 'node_modules/onnxruntime-web/dist');
const TYPES = {'.html': 'text/html', '.js': 'text/javascript', '.mjs': 'text/javascript', '.wasm': 'application/wasm'};
const NO_ADAPTER = [...CHROMIUM_FLAGS.filter(flag => !/webgpu|vulkan|angle/i.test(flag)), '--disable-gpu'];
/** With no device there is no GPUBuffer to be in. */
const [ON_DEVICE, ON_HOST] = ['gpu-buffer', 'cpu'].map(location => ({isOurTensor: true, location, values: [8, 9]}));

/** The models need the package's name resolved to the source, as the specs do. `large` has more than one piece of a download. */
const WRITE_MODELS = `
  import {writeFileSync} from 'node:fs';
  import {modelBytes, node, noise} from './test/support/onnx_models.js';
  import {OWN, REFUSED, withExternalWeights} from './test/support/refused_models.js';
  const [external, weights] = withExternalWeights(modelBytes(OWN));
  const large = modelBytes({
    ...OWN, nodes: [...OWN.nodes, node('MatMul', ['x', 'wide'], 'z')], weights: {...OWN.weights, wide: noise([2, 2 ** 20])},
    outputs: {y: 'float32', z: 'float32'},
  });
  const files = {
    'own.onnx': modelBytes(OWN), 'refused.onnx': REFUSED, 'external.onnx': external, 'w.bin': weights, 'large.onnx': large,
    'cut.onnx': large.subarray(0, 2 ** 22),
  };
  for (const [name, bytes] of Object.entries(files)) writeFileSync(name, bytes);`;

async function writeSite() {
  rmSync(SITE, {recursive: true, force: true});
  mkdirSync(SITE, {recursive: true});
  node(SITE, await bundle(WRITE_MODELS, join(SITE, 'write.cjs'), 'node'));
  await bundle('import \'./test/ort/fallback_page.js\';', join(SITE, 'page.js'), 'browser');
  writeFileSync(join(SITE, 'index.html'), '<!doctype html><link rel="icon" href="data:,"><script src="page.js"></script>');
  cpSync(join(ROOT, 'test/support/scaled.ort'), join(SITE, 'scaled.ort'));
  cpSync(join(WEB, 'ort.min.mjs'), join(SITE, 'ort.min.mjs'));
  for (const end of ['mjs', 'wasm']) {
    const name = `ort-wasm-simd-threaded.jsep.${end}`;
    cpSync(join(WEB, name), join(SITE, 'wasm', name));
  }
}

function assertRan({progress, reason, ...report}, wanted, why) {
  assert.deepEqual(report, wanted);
  if (why === null) assert.equal(reason, null);
  else assert.match(reason, why);
  assert.deepEqual([progress[0], progress.at(-1), progress], [0, 1, [...new Set(progress)].sort((a, b) => a - b)]);
}

describe('env.fallback in Chromium', () => {
  let requests;
  // Nothing is cached, so each download shows.
  const server = createServer(({url}, response) => {
    requests.push(url.slice(1));
    const path = join(SITE, url);
    if (!existsSync(path)) return response.writeHead(404).end();
    const file = readFileSync(path);
    const type = TYPES[extname(path)] ?? 'application/octet-stream';
    response.writeHead(200, {'content-type': type, 'content-length': file.length, 'cache-control': 'no-store'}).end(file);
  });

  async function visit(args, addresses, prepare = () => {}) {
    requests = [];
    const browser = await chromium.launch({executablePath: findChromium(), args});
    try {
      const [page, errors] = [await browser.newPage(), []];
      page.on('pageerror', error => errors.push(error.stack));
      await page.addInitScript(prepare);
      await page.goto(`http://127.0.0.1:${server.address().port}/index.html`, {timeout: 0});
      const reports = await page.evaluate(given => globalThis.visit(given), addresses);
      assert.deepEqual(errors, []);
      assert.deepEqual(requests, [...new Set(requests)], 'A file was downloaded twice.');
      return reports;
    } finally {
      await browser.close();
    }
  }

  before(async () => {
    await writeSite();
    await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
  });
  after(() => server.close());

  it('with WebGPU, takes only an unsupported operator and a .ort file', async () => {
    const [own, external, refused, converted] = await visit(CHROMIUM_FLAGS, ['own.onnx', 'external.onnx', 'refused.onnx', 'scaled.ort']);
    for (const report of [own, external]) assertRan(report, {name: 'webgpu-custom', ...ON_DEVICE, loads: 0}, null);
    assertRan(refused, {name: 'fallback', ...ON_DEVICE, loads: 1}, /Binarizer/);
    assertRan(converted, {name: 'fallback', ...ON_DEVICE, loads: 1}, /\.ort format/);
  });

  const visitors = [
    ['no adapter', undefined, /offers no adapter/], ['no WebGPU', () => void delete Navigator.prototype.gpu, /navigator\.gpu is missing/],
  ];
  for (const [lack, prepare, why] of visitors) {
    it(`with ${lack}, runs every sound model on wasm, and is not loaded for a bad file`, async () => {
      const sound = ['own.onnx', 'external.onnx', 'large.onnx', 'refused.onnx', 'scaled.ort'];
      const [missing, cut, ...reports] = await visit(NO_ADAPTER, ['missing.onnx', 'cut.onnx', ...sound], prepare);
      assert.match(missing.message, /^Cannot load the ONNX model at missing.onnx: the server answered 404/);
      assert.match(cut.message, /^Cannot load the ONNX model at cut.onnx: the file .*is truncated/);
      assert.equal(cut.loads, 0);
      // Where the file is refused too, either cause may be found first.
      reports.forEach((report, i) => assertRan(report, {name: 'fallback', ...ON_HOST, loads: 1}, i < 3 ? why : /WebGPU|Binarizer|\.ort/));
    });
  }
});
