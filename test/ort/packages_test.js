/** Other people's libraries, unchanged on the built package, against their results on the onnxruntime-web that each pins. */
import assert from 'node:assert/strict';
import {after, before, describe, it} from 'node:test';
import {downloadMiniLm, MINILM} from '../pretrained/files.js';
import {openPackageSite} from './package_site.js';
import {assertNear} from './site.js';

const PROMPT = 'red sun rain';
const TOKENS = 8;
const EVERY_VISITOR = ['plugin', 'withoutGpu'];

describe('in Chromium,', () => {
  let site;
  before(async () => {
    await downloadMiniLm();
    site = await openPackageSite('ort_packages_site', {repositories: [MINILM]});
  });
  after(() => site?.close());

  describe('@xenova/transformers 2', () => {
    it('embeds texts with its default, MiniLM in 8 bits', async () => {
      const [wanted, got] = await site.compare('xenova', {task: 'feature-extraction', model: MINILM, loading: {quantized: true}});
      // The activations are rounded to 8 bits in each layer, and a last bit can tip that.
      assertNear(got, wanted, 0.1);
    });

    const jobs = [
      ['a decoder, in beams that branch', {task: 'text-generation', model: 'tiny/decoder'}, {num_beams: 2}, 0],
      ['an encoder and a decoder', {task: 'text2text-generation', model: 'tiny/t5'}, {}, 1],
    ];
    for (const [name, job, options, encoderReads] of jobs) {
      it(`generates with ${name}, reads no cache until it is used, and falls back`, async () => {
        const [wanted, ...results] =
            await site.compare('xenova', {...job, input: PROMPT, options: {max_new_tokens: TOKENS, ...options}}, EVERY_VISITOR);
        assert(wanted.calls >= TOKENS);
        for (const got of results) {
          assert.deepEqual([got.output, got.calls], [wanted.output, wanted.calls]);
          assertNear(got.logits, wanted.logits);
          assertNear(got.cache, wanted.cache);
        }
        assert.equal(results[0].reads, wanted.calls + encoderReads);
      });
    }
  });

  const SET_UPS = {3: [['plugin', 'webgpu'], ['plugin', 'wasm'], ['global', 'auto']], 4: [['plugin', 'auto']]};
  for (const [version, setUps] of Object.entries(SET_UPS)) {
    describe(`transformers.js ${version}`, () => {
      const run = (way, device, job) =>
        site.run(way, `transformers${version}`, {...job, content: PROMPT, tokens: TOKENS, options: {dtype: 'fp32', device}});

      it('streams text with each device, reading only logits', async () => {
        const job = {task: 'text-generation', model: 'tiny/decoder'};
        const {result: wanted} = await run('reference', 'wasm', job);
        for (const [way, device] of setUps) {
          const {result, tensorsLeft} = await run(way, device, job);
          assert.deepEqual([result.text, result.pieces, tensorsLeft], [wanted.text, wanted.pieces, 0]);
          assertNear(result.logits, wanted.logits);
          assert.deepEqual(result.steps.map(({reads}) => reads), Array(TOKENS).fill(1));
        }
      });

      it('generates with an encoder and a decoder, and falls back', async () => {
        const job = {task: 'text2text-generation', model: 'tiny/t5'};
        const {result: wanted} = await run('reference', 'wasm', job);
        for (const way of EVERY_VISITOR) {
          const {result} = await run(way, 'auto', job);
          assert.deepEqual([result.text, result.reads], [wanted.text, way === 'plugin' ? TOKENS + 1 : 0]);
          assertNear(result.logits, wanted.logits);
        }
      });
    });
  }

  it('a cache on the GPU makes pictures and is posted, as one on the host', async () => {
    const [wanted, got] = await site.compare('tensors');
    assert.deepEqual([got.locations, wanted.locations, got.hasOwnData], [['gpu-buffer'], ['cpu'], true]);
    assert.deepEqual(got.results, wanted.results);
  });

  it('kokoro-js speaks at two lengths, and falls back', async () => {
    const job = {model: 'tiny/kokoro', texts: [['Hello.', 1], ['Good morning to you!', 2]]};
    const [wanted, ...results] = await site.compare('kokoro', job, EVERY_VISITOR);
    assert.notEqual(wanted[0].length, wanted[1].length);
    for (const got of results) wanted.forEach((sound, i) => assertNear(got[i], sound));
  });

  it('@imgly/background-removal cuts out a picture with either device, and falls back', async () => {
    const [wanted, ...results] = await site.compare('background_removal', {}, EVERY_VISITOR);
    results.push(await site.run('plugin', 'background_removal', {device: 'gpu'}));
    assert(new Set(wanted).size > 100);
    for (const got of results) assertNear(got, wanted, 2 / 255);
  });

  it('@gutenye/ocr-browser reads a sign with PaddleOCR, and falls back', async () => {
    const [wanted, ...results] = await site.compare('ocr', undefined, EVERY_VISITOR);
    assert.match(wanted[0].text, /Platform ?42/);
    for (const got of results) {
      assert.deepEqual(...[got, wanted].map(lines => lines.map(({text, box}) => [text, box])));
      assertNear(...[got, wanted].map(lines => lines.map(({mean}) => mean)));
    }
  });
});
