/** Runs the samples of docs/libraries.md in Chromium, on the built package: as they stand, and with no replays. */
import assert from 'node:assert/strict';
import {copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {after, before, describe, it} from 'node:test';
import {build} from 'esbuild';
import {copyModels} from '../../bench/model_files.js';
import {ROOT} from '../../scripts/bundle.js';
import {startBrowser} from '../package/support/browser.js';
import {samplesOf} from '../package/support/samples.js';

const PAGE = 'docs/libraries.md';
const FOLDER = join(ROOT, 'build/libraries');
const SITE = join(FOLDER, 'site');
const PACKAGE = 'tfjs-backend-webgpu-custom';
const WITHOUT_REPLAYS = `export * from '${PACKAGE}'; export const accelerate = each => each; export const capture = each => each;`;
const TELL_BACKEND = `import {WebGPUCustomBackend} from '${PACKAGE}'; Object.assign(globalThis, {WebGPUCustomBackend});`;
/** Not "already registered", which a library with a TF.js of its own always prints. */
const GPU_ERROR = /Invalid \w+|validation/i;

/** Of the largest value in a list. A replay fuses more, so it rounds differently. */
const TOLERANCE = 1e-3;
/** The library's own work around its models still calls kernels. */
const FEWER_CALLS = 3;

const libraries = [...readFileSync(join(ROOT, PAGE), 'utf8').matchAll(/^### (.+)/gm)].map(([, name]) => name);

function copyAllModels() {
  const folder = join(SITE, 'models');
  copyModels(folder, ['blazeface', 'facemesh', 'emotion', 'movenet-lightning']);
  for (const name of ['tiny_face_detector', 'face_landmark_68_tiny']) {
    for (const file of [`${name}_model.bin`, `${name}_model-weights_manifest.json`]) {
      copyFileSync(join(ROOT, 'node_modules/@vladmandic/face-api/model', file), join(folder, file));
    }
  }
}

async function buildSite() {
  rmSync(FOLDER, {recursive: true, force: true});
  mkdirSync(SITE, {recursive: true});
  copyAllModels();
  writeFileSync(join(SITE, 'index.html'), '<!doctype html>');
  writeFileSync(join(FOLDER, 'without_replays.js'), WITHOUT_REPLAYS);
  const samples = samplesOf(PAGE);
  assert.equal(samples.length, libraries.length, 'Each library needs a heading and one sample.');
  const entryPoints = {page: join(ROOT, 'test/libraries/page.js')};
  for (const [i, {source}] of samples.entries()) {
    for (const [mode, text] of Object.entries({fast: source, plain: source.replace(`'${PACKAGE}'`, '\'./without_replays.js\'')})) {
      const name = `${libraries[i]}-${mode}`;
      writeFileSync(entryPoints[name] = join(FOLDER, `${name}.js`), text + TELL_BACKEND);
    }
  }
  await build({entryPoints, outdir: SITE, bundle: true, format: 'esm', logLevel: 'error'});
}

function isAlike(got, wanted) {
  if (typeof wanted[0] === 'string') return got.join() === wanted.join();
  const largest = Math.max(...wanted.map(Math.abs));
  return got.length === wanted.length && wanted.every((value, i) => Math.abs(got[i] - value) <= TOLERANCE * largest);
}

describe('with the lines of the manual,', () => {
  let browser;
  before(async () => {
    await buildSite();
    browser = await startBrowser(SITE, GPU_ERROR);
  });
  after(() => browser?.close());

  const run = (library, mode) =>
    browser.evaluate('', async args => (await import('./page.js')).runLibrary(...args), [library, `./${library}-${mode}.js`]);

  for (const library of libraries) {
    it(`${library} finds the same, with far fewer kernel calls`, async context => {
      const [plain, fast] = [await run(library, 'plain'), await run(library, 'fast')];
      assert(plain.isOnThisBackend && fast.isOnThisBackend, 'The library chose another backend.');
      for (const [frame, {found}] of plain.frames.entries()) {
        for (const [name, wanted] of Object.entries(found)) {
          const got = fast.frames[frame].found[name];
          assert(wanted.length > 0, `Frame ${frame} has no ${name}.`);
          assert(isAlike(got, wanted), `The ${name} of frame ${frame} are ${got}, not ${wanted}.`);
        }
      }

      const [[plainBefore, plainLast], [fastBefore, fastLast]] = [plain, fast].map(({frames}) => frames.slice(-2));
      for (const [name, last] of Object.entries(plainLast.found).filter(([, [first]]) => typeof first === 'number')) {
        assert(!isAlike(plainBefore.found[name], last), `The ${name} of two frames are too alike to show a stale result.`);
      }
      context.diagnostic(`${library}: ${plainLast.kernelCalls} kernel calls a frame, and ${fastLast.kernelCalls} with replays`);
      assert(Math.max(fastBefore.kernelCalls, fastLast.kernelCalls) * FEWER_CALLS < plainLast.kernelCalls, 'Too little is replayed.');
      assert.equal(fastLast.tensors - fastBefore.tensors, plainLast.tensors - plainBefore.tensors, 'Replays leak tensors.');
    });
  }
});
