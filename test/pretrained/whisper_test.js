import {readFileSync} from 'node:fs';
import {describeOnGpu} from '../support/backends.js';
import {loadHere, loadOnOnnxRuntime, loadTokenizer, outputOf, withModel} from './engines.js';
import {pathOf, WHISPER} from './files.js';
import {expectSameGeneration, generate} from './generation.js';
import {relativeDifference} from './similarity.js';

const PROMPT = '<|startoftranscript|><|en|><|transcribe|><|notimestamps|>';
const MOST_TOKENS = 20;
const LIMIT_MS = 1800000;

async function transcribe(load, tokenizer) {
  const bytes = new Uint8Array(readFileSync(pathOf(WHISPER, 'speech_features.f32')));
  const features = {values: new Float32Array(bytes.buffer), shape: [1, 80, 3000]};
  const states = await withModel(load, pathOf(WHISPER, 'onnx/encoder_model.onnx'), model =>
    outputOf(model, {input_features: features}, 'last_hidden_state'));
  const options = {most: MOST_TOKENS, end: tokenizer.eos_token_id, constants: {encoder_hidden_states: states}};
  const generated = await withModel(load, pathOf(WHISPER, 'onnx/decoder_model_merged.onnx'), model =>
    generate(model, tokenizer.encode(PROMPT, {add_special_tokens: false}), options));
  return {states, ...generated};
}

describeOnGpu('whisper-tiny', {}, () => {
  it('transcribes espeak-ng through its merged decoder, as onnxruntime does', async () => {
    const tokenizer = await loadTokenizer(WHISPER);
    const [got, wanted] = [await transcribe(loadHere, tokenizer), await transcribe(loadOnOnnxRuntime, tokenizer)];
    expect(relativeDifference(got.states.values, wanted.states.values)).toBeLessThan(1e-3);
    expectSameGeneration(got, wanted, 1e-3);
    expect(tokenizer.decode(got.tokens, {skip_special_tokens: true}).trim()).toBe('Hello, how are you today?');
  }, LIMIT_MS);
});
