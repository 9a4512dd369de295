/** What the tests ask of transformers.js, in a window or a worker. Each case gives plain data. */
const HUB = /^https:\/\/huggingface\.co\/(.+?)\/resolve\/main\//;
export const fetched = [];

const fetchFromSite = fetch;
/** The test's site stands in for Hugging Face, and no other host is asked. */
globalThis.fetch = (address, options) => {
  const url = new URL(String(address).replace(HUB, '/models/$1/'), location);
  fetched.push(url.pathname);
  return url.origin === location.origin ? fetchFromSite(url, options) : Promise.reject(new Error(`${url} is not on the test's site`));
};

export const TEXTS = ['Hello.', 'Good morning!'];

/** Calls of TF.js's kernels, and reads of the session's backend, so far. */
function counters(session) {
  const counts = {kernels: 0, reads: 0};
  const backend = session.handler.engine?.backend;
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
      const note = (_, scores) => {
        logits.push(...scores.data.subarray(0, 64));
        return scores;
      };
      const [{generated_text: messages}] =
          await pipe([{role: 'user', content}], {max_new_tokens: tokens, streamer, logits_processor: [note]});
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
