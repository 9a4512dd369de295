/** Specs of all-MiniLM-L6-v2, for any of its files. */
import {loadHere, loadOnOnnxRuntime, loadTokenizer, outputOf, withModel} from './engines.js';
import {MINILM, pathOf} from './files.js';
import {cosine, relativeDifference} from './similarity.js';

/** The first two mean the same. Their lengths differ, so two are padded. */
const SENTENCES = ['A cat sleeps on the sofa.', 'The kitten is napping on a couch.', 'Interest rates rose.'];

async function statesOf(file) {
  const tokenize = await loadTokenizer(MINILM);
  const encoded = Object.entries(tokenize(SENTENCES, {padding: true}));
  const inputs = Object.fromEntries(encoded.map(([name, {data, dims}]) => [name, {values: Array.from(data, Number), shape: dims}]));
  const on = load => withModel(load, pathOf(MINILM, `onnx/${file}.onnx`), model => outputOf(model, inputs, 'last_hidden_state'));
  const [wanted, got] = [await on(loadOnOnnxRuntime), await on(loadHere)];
  expect(got.shape).toEqual([...inputs.input_ids.shape, 384]);
  const [cat, kitten, rates] = embeddingsOf(got, inputs.attention_mask.values);
  expect(cosine(cat, kitten)).withContext('sentences that are alike').toBeGreaterThan(0.6);
  expect(cosine(cat, rates)).withContext('sentences that are not').toBeLessThan(0.2);
  return [got.values, wanted.values];
}

/** The sum over each sentence's tokens. */
function embeddingsOf({values, shape: [sentences, length, width]}, mask) {
  const sums = Array.from({length: sentences}, () => new Float32Array(width));
  values.forEach((value, i) => sums[Math.floor(i / width / length)][i % width] += value * mask[Math.floor(i / width)]);
  return sums;
}

export function itAgrees(file, tolerance) {
  it(`${file} agrees with onnxruntime`, async () => {
    expect(relativeDifference(...await statesOf(file))).toBeLessThan(tolerance);
  });
}

/** Where activations are quantized, a last bit can move one by a whole step, and that spreads until it is as large as all rounding. */
export function itAgreesWithinRounding(file) {
  it(`${file} agrees with onnxruntime, within the rounding of its activations`, async () => {
    const [got, wanted] = await statesOf(file);
    expect(cosine(got, wanted)).toBeGreaterThan(0.98);
    expect(Math.hypot(...got) / Math.hypot(...wanted)).toBeCloseTo(1, 1);
  });
}
