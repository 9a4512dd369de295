/** Runs every JavaScript sample of the manual on the built package. */
import assert from 'node:assert/strict';
import {mkdirSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {after, before, describe, it} from 'node:test';
import {fileURLToPath, pathToFileURL} from 'node:url';
import {build} from 'esbuild';
import {ROOT} from '../../scripts/bundle.js';
import {startBrowser} from './support/browser.js';
import {writeModelFiles} from './support/model_files.js';
import {lastLineAsJson, node} from './support/processes.js';
import {manualPages, samplesOf} from './support/samples.js';

const FOLDER = join(ROOT, 'build/samples');
const RUNNER = new URL('support/sample_runner.js', import.meta.url);
const BROWSER_RUNNER = `export * from ${JSON.stringify(fileURLToPath(RUNNER))}; import 'tfjs-backend-webgpu-custom';`;
const WRONG_SAMPLE = 'expectStated([tf.ones([2])], [[1, 2]], \'ones\'); export const declared = {};';

const fileOf = ({place}) => `${place.replace(/\W/g, '_')}.js`;
// The samples of other people's libraries need a page each, and test/libraries and test/ort run them.
// bundlers_test.js makes applications of the README's.
const FOR_AN_APPLICATION = /'(@huggingface\/transformers|tfjs-backend-webgpu-custom\/vite)'/;
const pages = manualPages().filter(page => !['docs/libraries.md', 'docs/transformers-js.md'].includes(page))
    .map(page => ({page, samples: samplesOf(page).filter(({code}) => page !== 'README.md' || !FOR_AN_APPLICATION.test(code))}))
    .filter(({samples}) => samples.length > 0);

describe('the samples of', () => {
  const wrong = {place: 'wrong', platform: 'browser', source: WRONG_SAMPLE};
  let browser;

  before(async () => {
    rmSync(FOLDER, {recursive: true, force: true});
    mkdirSync(join(FOLDER, 'site'), {recursive: true});
    const all = [...pages.flatMap(({samples}) => samples), wrong];
    for (const sample of all) writeFileSync(join(FOLDER, fileOf(sample)), sample.source);
    writeFileSync(join(FOLDER, 'runner.js'), BROWSER_RUNNER);
    writeFileSync(join(FOLDER, 'site/index.html'), '<!doctype html><progress></progress><canvas></canvas>');
    writeModelFiles(join(FOLDER, 'site'));
    const entryPoints = ['runner.js', ...all.filter(({platform}) => platform === 'browser').map(fileOf)];
    await build({absWorkingDir: FOLDER, entryPoints, outdir: 'site', bundle: true, splitting: true, format: 'esm', logLevel: 'error'});
    browser = await startBrowser(join(FOLDER, 'site'));
  });
  after(() => browser?.close());

  const listOf = (samples, urlOf) => samples.map(sample => ({...sample, source: undefined, url: urlOf(fileOf(sample))}));
  const runOn = {
    browser: samples =>
      browser.evaluate('', async list => (await import('./runner.js')).runSamples(list), listOf(samples, file => `./${file}`)),
    node: samples => lastLineAsJson(node(join(FOLDER, 'site'), '--input-type=module', '--eval', `
      const {runSamples} = await import(${JSON.stringify(RUNNER)});
      await import('tfjs-backend-webgpu-custom/node');
      console.log(await runSamples(${JSON.stringify(listOf(samples, file => pathToFileURL(join(FOLDER, file))))}));`)),
  };

  for (const {page, samples} of pages) {
    it(`${page} run, and give the values that they state`, async () => {
      let checked = 0;
      for (const platform of new Set(samples.map(sample => sample.platform))) {
        checked += await runOn[platform](samples.filter(sample => sample.platform === platform));
      }
      const stated = samples.reduce((sum, {checkCount}) => sum + checkCount, 0);
      assert(stated > 0, 'No sample of the page states a value in a comment.');
      assert(checked >= stated, `Only ${checked} of the ${stated} stated values were reached.`);
    });
  }

  it('a page that states a wrong value fail', () =>
    assert.rejects(runOn.browser([wrong]), /wrong: ones gives \[\[1,1\]\], not \[\[1,2\]\]/));
});
