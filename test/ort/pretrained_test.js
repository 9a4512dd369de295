/** The slower pipelines of transformers.js on pretrained models, on the built package and on onnxruntime-web's wasm. */
import assert from 'node:assert/strict';
import {after, before, describe, it} from 'node:test';
import {SMOLLM, WHISPER} from '../pretrained/files.js';
import {assertNear, openSite} from './site.js';

const SENTIMENT = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english';
const RESNET = 'microsoft/resnet-50';

describe('in Chromium, transformers.js', () => {
  let site;
  before(async () => site = await openSite('ort_pretrained', [SENTIMENT, RESNET, WHISPER, SMOLLM]));
  after(() => site?.close());

  async function onBoth(way, {dtype = 'fp32', ...job}) {
    const {result: wanted} = await site.inWindow('reference', {...job, options: {dtype}});
    const {result: got} = await site.inWindow(way, {...job, options: {dtype, device: way === 'alias' ? 'webgpu' : 'auto'}});
    return [got, wanted];
  }

  for (const [task, model, way] of [['text-classification', SENTIMENT, 'global'], ['image-classification', RESNET, 'alias']]) {
    it(`does ${task}`, async () => {
      const results = await onBoth(way, {task, model});
      assert.deepEqual(...results.map(classes => classes.map(({label}) => label)));
      assertNear(...results.map(classes => classes.map(({score}) => score)));
    });
  }

  it('streams an answer', async () => {
    const [got, wanted] = await onBoth('global', {task: 'text-generation', model: SMOLLM, content: 'Name a colour.', tokens: 5});
    assert.deepEqual([got.text, got.pieces], [wanted.text, wanted.pieces]);
    assertNear(got.logits, wanted.logits);
    assert.deepEqual(got.steps.map(({reads}) => reads), got.steps.map(() => 1));
  });

  it('recognizes speech', async () => {
    const results = await onBoth('global', {task: 'automatic-speech-recognition', model: WHISPER});
    assert.deepEqual(results.map(({text}) => text.trim()), Array(2).fill('Hello, how are you today?'));
  });
});
