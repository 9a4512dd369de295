/** The libraries of test/ort/packages on their large pretrained models, against their results on onnxruntime-web. */
import assert from 'node:assert/strict';
import {after, before, describe, it} from 'node:test';
import {download, downloadMiniLm, KOKORO, KOKORO_SETTINGS, MINILM} from '../pretrained/files.js';
import {openPackageSite} from './package_site.js';
import {assertNear} from './site.js';
import {STEADY_KOKORO, writeSteadyKokoro} from './steady_kokoro.js';

const WHISPER = 'Xenova/whisper-tiny.en';
const FILES = {
  [KOKORO]: [...KOKORO_SETTINGS, 'onnx/model.onnx', 'onnx/model_quantized.onnx'],
  [WHISPER]: [
    'config.json', 'generation_config.json', 'preprocessor_config.json', 'tokenizer.json', 'tokenizer_config.json',
    'onnx/encoder_model_quantized.onnx', 'onnx/decoder_model_merged_quantized.onnx',
  ],
};
const [WORDS, HEARD] = ['Good morning.', /^\W*good morning\W*$/i];

/** The loudness of each 20 ms. Kokoro adds up a phase over the whole sound, so its samples differ even between two onnxruntimes. */
function loudnessOf(samples) {
  return Array.from({length: Math.floor(samples.length / 480)}, (_, i) => Math.hypot(...samples.slice(i * 480, (i + 1) * 480)));
}

const speaking = (dtype, model = 'real/kokoro') => ({model, options: {dtype}, texts: [[WORDS, 1.2]]});

/** Kokoro gives 24 kHz, and Whisper takes 16. */
function listening(sound) {
  const at = place => (sound[Math.floor(place)] + sound[Math.ceil(place)]) / 2;
  const input = Array.from({length: Math.floor(sound.length / 1.5)}, (_, i) => at(i * 1.5));
  return {task: 'automatic-speech-recognition', model: WHISPER, loading: {quantized: true}, input, options: {max_new_tokens: 8}};
}

describe('in Chromium,', () => {
  let site;
  before(async () => {
    await downloadMiniLm();
    await Promise.all(Object.entries(FILES).flatMap(([repository, files]) => files.map(file => download(repository, file))));
    writeSteadyKokoro();
    site = await openPackageSite('ort_pretrained_packages', {repositories: [MINILM, WHISPER, STEADY_KOKORO], withWeights: true});
  });
  after(() => site?.close());

  it('@xenova/transformers 2 embeds texts with MiniLM in float32', async () => {
    const [wanted, got] = await site.compare('xenova', {task: 'feature-extraction', model: MINILM});
    assertNear(got, wanted);
  });

  it('transformers.js 3 embeds texts with MiniLM', async () => {
    const [wanted, got] = await site.compare('transformers3', {task: 'feature-extraction', model: MINILM, options: {dtype: 'fp32'}});
    assertNear(got.result, wanted.result);
  });

  it('@xenova/transformers 2 recognizes speech with Whisper in 8 bits', async () => {
    const [sound] = await site.run('reference', 'kokoro', speaking('fp32'));
    const [wanted, got] = await site.compare('xenova', listening(sound));
    assert.match(wanted.output.text, HEARD);
    assert.deepEqual(got.output, wanted.output);
    assertNear(got.logits, wanted.logits, 0.03);
    assertNear(got.cache, wanted.cache);
  });

  for (const dtype of ['fp32', 'q8']) {
    it(`kokoro-js speaks with Kokoro in ${dtype}, and Whisper understands it`, async () => {
      const [[wanted], [got]] = await site.compare('kokoro', speaking(dtype));
      assert.match((await site.run('reference', 'xenova', listening(got))).output.text, HEARD);
      // In 8 bits a sound's length is rounded the other way even by another onnxruntime.
      assertNear([got.length], [wanted.length], dtype === 'q8' ? 0.05 : 0);
      assertNear(...[got, wanted].map(sound => [Math.hypot(...loudnessOf(sound))]), 0.1);
    });
  }

  it('kokoro-js makes the same sound where no phase hangs on a rounding error', async () => {
    const [[wanted], [got]] = await site.compare('kokoro', speaking('fp32', STEADY_KOKORO));
    assertNear(loudnessOf(got), loudnessOf(wanted), 0.01);
  });

  // In 8 bits each layer rounds its activations, and a last bit can tip that.
  for (const [model, levels] of [['isnet_fp16', 2], ['isnet_quint8', 12]]) {
    it(`@imgly/background-removal cuts out a picture with ${model}`, async () => {
      const [wanted, got] = await site.compare('background_removal', {model});
      assert(wanted.includes(0) && wanted.some(opacity => opacity > 250));
      assertNear(got, wanted, levels / 255);
    });
  }
});
