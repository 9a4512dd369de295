/** What the tests ask of transformers.js, in a window or a worker. Each case gives plain data. */
import {fetched} from './local_fetch.js';

export const TEXTS = ['Hello.', 'Good morning!'];

/** Calls of TF.js's kernels, and reads of the session's backend, so far. */
export function counters({handler}) {
  const counts = {kernels: 0, reads: 0};
  const backend = (handler.current ?? handler).engine?.backend;
  if (backend === undefined) return {counts, settle: () => {}};
  const count = (object, method, name, matters = () => true) => {
    const original = object[method].bind(object);
    object[method] = (...args) => {
      if (matters(...args)) counts[name]++;
      return original(...args);
    };
  };
  count(globalThis._tfengine, 'runKernel', 'kernels');
  for (const method of ['read', 'readSync']) count(backend, method, 'reads', ({dtype}) => dtype === 'float32');
  return {counts, settle: () => backend.checkCompileCompletionAsync()};
}

const noting = logits => (_, scores) => {
  logits.push(...scores.data.subarray(0, 64));
  return scores;
};

const CASES = {
  'feature-extraction': async pipe => [...(await pipe(TEXTS, {pooling: 'mean', normalize: true})).data],

  'text-classification': pipe => pipe('What a lovely day.', {top_k: null}),

  'image-classification'(pipe) {
    // ResNet's repository gives this as a bare number, which transformers.js refuses.
    pipe.processor.image_processor.size = {shortest_edge: 224};
    return pipe(new URL('picture.jpg', location).href);
  },

  async 'automatic-speech-recognition'(pipe) {
    const samples = new Float32Array(await (await fetch('models/openai/whisper-tiny/speech_samples.f32')).arrayBuffer());
    return pipe(samples, {language: 'en', max_new_tokens: 10});
  },

  async 'text2text-generation'(pipe, _, {content, tokens}) {
    const {counts} = counters(pipe.model.sessions.decoder_model_merged);
    const logits = [];
    const [{generated_text: text}] = await pipe(content, {max_new_tokens: tokens, logits_processor: [noting(logits)]});
    return {text, logits, reads: counts.reads};
  },

  async 'text-generation'(pipe, {TextStreamer}, {content, tokens, rounds = 1}) {
    const {counts, settle} = counters(pipe.model.sessions.model);
    let result;
    for (let round = 0; round < rounds; round++) {
      const [pieces, steps, logits] = [[], [], []];
      Object.assign(counts, {kernels: 0, reads: 0});
      const streamer = new TextStreamer(pipe.tokenizer, {
        skip_prompt: true, callback_function: text => pieces.push(text),
        token_callback_function() {
          steps.push({...counts});
          Object.assign(counts, {kernels: 0, reads: 0});
        },
      });
      const [{generated_text: messages}] =
          await pipe([{role: 'user', content}], {max_new_tokens: tokens, streamer, logits_processor: [noting(logits)]});
      await settle();
      result = {text: messages[1].content, pieces, steps, logits};
    }
    return result;
  },
};

export async function runPipeline(transformers, {task, model, options, ...rest}) {
  const pipe = await transformers.pipeline(task, model, options);
  const result = await CASES[task](pipe, transformers, rest);
  await pipe.dispose();
  return {result, fetched, tensorsLeft: globalThis._tfengine?.state.numTensors};
}

/** Answers one message if this is a worker. */
export function serve(run) {
  if (typeof document !== 'undefined') return;
  onmessage = ({data}) => run(data).then(value => postMessage({value}), error => postMessage({failure: error.message}));
  postMessage({});
}
