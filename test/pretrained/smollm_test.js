import {describeOnGpu} from '../support/backends.js';
import {EXACT_PRODUCTS, loadHere, loadOnOnnxRuntime, loadTokenizer, withModel} from './engines.js';
import {pathOf, SMOLLM} from './files.js';
import {expectSameGeneration, expectSameLogits, generate} from './generation.js';

const PROMPT = 'The capital of France is';
const TOKENS = Number(process.env.PRETRAINED_TOKENS ?? 16);
const LIMIT_MS = 1800000;

const TOLERANCES = {
  // By optimum, in standard operators.
  model: 1e-4,
  // By onnxruntime-genai's builder, with GroupQueryAttention.
  model_gqa: 1e-4,
  model_q4: 1e-4,
  // onnxruntime rounds results to 16 bits, and this backend does not.
  model_q4f16: 1e-2,
};

async function generateOn(load, file, forced) {
  const prompt = (await loadTokenizer(SMOLLM)).encode(PROMPT);
  return withModel(load, pathOf(SMOLLM, `onnx/${file}.onnx`), model => generate(model, prompt, {most: TOKENS, forced}));
}

describeOnGpu('SmolLM2-135M-Instruct', EXACT_PRODUCTS, () => {
  for (const [file, tolerance] of Object.entries(TOLERANCES)) {
    it(`${file} writes onnxruntime's greedy text`, async () => {
      const got = await generateOn(loadHere, file);
      expectSameGeneration(got, await generateOn(loadOnOnnxRuntime, file), tolerance);
      expect((await loadTokenizer(SMOLLM)).decode(got.tokens)).toMatch(/Paris|Eiffel/);
    }, LIMIT_MS);
  }
});

// The file has accuracy_level 4, which the reference does not use. That moves the logits of onnxruntime's own CPU provider by 2% to 6%,
// and the second token wins by 0.2%. So rounding may choose another text, and both are taken through the reference's.
describeOnGpu('SmolLM2-135M-Instruct with rounded activations', {}, () => {
  it('model_q4 gives onnxruntime\'s logits for each token of its text', async () => {
    const wanted = await generateOn(loadOnOnnxRuntime, 'model_q4');
    expectSameLogits(await generateOn(loadHere, 'model_q4', wanted.tokens), wanted, 5e-2);
  }, LIMIT_MS);
});
