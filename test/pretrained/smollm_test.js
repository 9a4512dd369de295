import {describeOnGpu} from '../support/backends.js';
import {EXACT_PRODUCTS, loadHere, loadOnOnnxRuntime, loadTokenizer, withModel} from './engines.js';
import {pathOf, SMOLLM} from './files.js';
import {expectSameGeneration, generate} from './generation.js';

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

function itWritesTheSame(file, tolerance) {
  it(`${file} writes onnxruntime's greedy text`, async () => {
    const tokenizer = await loadTokenizer(SMOLLM);
    const on = load => withModel(load, pathOf(SMOLLM, `onnx/${file}.onnx`), model =>
      generate(model, tokenizer.encode(PROMPT), {most: TOKENS}));
    const [got, wanted] = [await on(loadHere), await on(loadOnOnnxRuntime)];
    expectSameGeneration(got, wanted, tolerance);
    expect(tokenizer.decode(got.tokens)).toMatch(/Paris|Eiffel/);
  }, LIMIT_MS);
}

describeOnGpu('SmolLM2-135M-Instruct', EXACT_PRODUCTS, () => {
  for (const [file, tolerance] of Object.entries(TOLERANCES)) itWritesTheSame(file, tolerance);
});

// The file has accuracy_level 4, which the reference does not use.
describeOnGpu('SmolLM2-135M-Instruct with rounded activations', {}, () => itWritesTheSame('model_q4', 5e-2));
