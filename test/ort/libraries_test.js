/** Libraries that were written for onnxruntime-web, unchanged on the built package, against their own results on its wasm. */
import assert from 'node:assert/strict';
import {after, before, describe, it} from 'node:test';
import {downloadMiniLm, MINILM} from '../pretrained/files.js';
import {assertNear, openSite} from './site.js';

describe('in Chromium,', () => {
  let site;
  before(async () => {
    await downloadMiniLm();
    site = await openSite('ort_libraries', [MINILM]);
  });
  after(() => site?.close());

  it('the manual\'s lines for transformers.js embed texts with MiniLM', async () => {
    const job = {task: 'feature-extraction', model: MINILM, options: {dtype: 'fp32'}};
    const [{result: wanted}, [dims, values]] = [await site.inWindow('reference', job), await site.inWindow('lines')];
    assert.deepEqual(dims, [2, 384]);
    assertNear(values, wanted);
  });

  for (const [way, place, device, kind] of [['global', 'inWorker', 'auto', 'grouped'], ['alias', 'inWindow', 'webgpu', 'composed']]) {
    it(`transformers.js streams text through the ${way} ${place}, with ${kind} attention, replayed and reading only logits`, async t => {
      const job = {task: 'text-generation', model: `tiny/${kind}`, content: 'red sun rain', tokens: 8};
      const {result: wanted} = await site.inWindow('reference', {...job, options: {dtype: 'fp32'}});
      const {result, fetched, tensorsLeft} = await site[place](way, {...job, rounds: 2, options: {device}});
      assert.deepEqual([result.text, result.pieces], [wanted.text, wanted.pieces]);
      assert(result.pieces.length > 1);
      assertNear(result.logits, wanted.logits);
      t.diagnostic(`kernel calls for each token: ${result.steps.map(({kernels}) => kernels)}`);
      assert.deepEqual(result.steps.map(({reads}) => reads), Array(job.tokens).fill(1));
      assert.equal(result.steps.at(-1).kernels, 0, 'The tokens are not replayed.');
      assert.deepEqual([fetched.filter(path => path.includes('wasm')), tensorsLeft], [[], 0]);
    });
  }

  it('vad-web finds speech through the plugin for Vite', async () => {
    const [wanted, got] = [await site.inWindow('vad_reference'), await site.inWindow('vad_alias')];
    assert.deepEqual([wanted.isOnThisEngine, got.isOnThisEngine, wanted.segments.length], [false, true, 1]);
    assert.deepEqual(got.segments, wanted.segments);
    assertNear(got.chances, wanted.chances);
  });

  it('the manual\'s session runs', async () => assert.deepEqual(await site.inWindow('direct'), [1, 3]));

  it('an application keeps WebGL, though it never chose it', async () => {
    const {found, output, backends} = await site.inWindow('tfjs');
    assert.deepEqual([found, backends], [['400 on webgl'], ['cpu', 'webgl']]);
    assert(output.length === 3 && output.every(value => value > 0));
  });
});
