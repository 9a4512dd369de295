/** @xenova/transformers 2 as it is. Each case gives plain data. */
import {counters, TEXTS} from './pipelines.js';
import {env, pipeline} from '@xenova/transformers';

env.backends.onnx.wasm.wasmPaths = new URL('wasm/xenova/', location).href;
Object.assign(env, {useBrowserCache: false, allowLocalModels: false});

/** Notes the logits of each call of the decoder, and the reads that all of them took. */
async function generate(pipe, input, options) {
  const {model} = pipe;
  const {counts} = counters(model.decoder_merged_session ?? model.session);
  const [forward, logits] = [model.forward.bind(model), []];
  let [calls, caches] = [0, null];
  model.forward = async inputs => {
    const outputs = await forward(inputs);
    logits.push(...outputs.logits.data.subarray(0, 64));
    [calls, caches] = [calls + 1, outputs.past_key_values];
    return outputs;
  };
  const output = await pipe(input, options);
  const {reads} = counts;
  return {output, logits, calls, reads, cache: Object.values(caches)[0].mul(2).tolist().flat(3)};
}

const CASES = {
  'feature-extraction': async pipe => [...(await pipe(TEXTS, {pooling: 'mean', normalize: true})).data],
  'text-generation': generate,
  'text2text-generation': generate,
  'automatic-speech-recognition': (pipe, samples, options) => generate(pipe, Float32Array.from(samples), options),
};

export async function run({task, model, loading, input, options}) {
  const pipe = await pipeline(task, model, {quantized: false, ...loading});
  const result = await CASES[task](pipe, input, options);
  await pipe.dispose();
  return result;
}
