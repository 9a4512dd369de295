/** Tiny decoders from onnxruntime-genai's builder, against the logits that build_decoders.py took from onnxruntime's CPU provider. */
import {readFileSync} from 'node:fs';
import * as tf from '@tensorflow/tfjs-core';
import {whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {describeOnGpu} from '../support/backends.js';
import {EXACT_PRODUCTS, loadHere, loadThroughOrt, withModel} from './engines.js';
import {BUILT_FAMILIES, pathOfBuilt} from './files.js';
import {Conversation} from './generation.js';
import {relativeDifference} from './similarity.js';

const LIMIT_MS = 600000;
const ENTRIES = {'loadOnnxModel': loadHere, '/ort': loadThroughOrt};
const TOLERANCES = {
  // onnxruntime rounds every result to 16 bits, and this backend does not.
  webgpu: 2e-2,
  webgpu_fp32: 1e-4,
  cpu: 1e-4,
};

const listOf = family => JSON.parse(readFileSync(pathOfBuilt(family, 'calls.json'), 'utf8'));

async function expectSameLogits(model, family, form) {
  const {calls, slidingRows} = listOf(family);
  const wanted = new Float32Array(new Uint8Array(readFileSync(pathOfBuilt(family, `${form}.logits`))).buffer);
  const conversation = new Conversation(model, {slidingRows});
  const [differences, reasons] = [[], new Set()];
  let offset = 0;
  for (const tokens of calls) {
    const {values} = await conversation.extend(tokens);
    differences.push(relativeDifference(values, wanted.subarray(offset, offset += values.length)));
    reasons.add(whyEager(model.onnxModel));
  }
  conversation.dispose();
  expect(offset).withContext('logits').toBe(wanted.length);
  expect(Math.max(...differences)).withContext(`by call, ${differences.map(each => each.toExponential(0))}`).toBeLessThan(TOLERANCES[form]);
  expect([...reasons]).withContext('whyEager').toEqual([null]);
}

function generateOfManual() {
  const [source] = /^async function generate[^]*?^}/m.exec(readFileSync('docs/language-models.md', 'utf8'));
  return new Function('tf', 'loadOnnxModel', `return ${source};`)(tf, loadOnnxModel);
}

for (const family of BUILT_FAMILIES) {
  describeOnGpu(`the builder's ${family}`, EXACT_PRODUCTS, () => {
    for (const form of Object.keys(TOLERANCES)) {
      for (const file of [`${form}.onnx`, `${form}_optimized.onnx`]) {
        for (const [entry, load] of Object.entries(ENTRIES)) {
          it(`${file} replays with onnxruntime's logits, through ${entry}`, () =>
            withModel(load, pathOfBuilt(family, file), model => expectSameLogits(model, family, form)), LIMIT_MS);
        }
      }
    }

    it('writes onnxruntime\'s greedy text in the manual\'s sample', async () => {
      const {calls: [prompt], greedy} = listOf(family);
      expect(await generateOfManual()(pathOfBuilt(family, 'webgpu_fp32.onnx'), prompt, greedy.length)).toEqual([...prompt, ...greedy]);
    }, LIMIT_MS);
  });
}
