/** Runs the text pipeline of transformers.js, as it is published, on one engine. */
import {fetchNamed} from '../../bench/fetch_file.js';
import {OURS_KEY, TRANSFORMERS_FILE} from '../text_names.js';
import {withGpuUse} from './evidence.js';

/** Enough for each engine to compile its shaders, for the prompt and for single tokens. */
const WARM_UP_TOKENS = 12;

async function loadLibrary(engine, hub) {
  if (engine === OURS_KEY) globalThis[Symbol.for('onnxruntime')] = await import('tfjs-backend-webgpu-custom/ort');
  const url = new URL(TRANSFORMERS_FILE, location).href;
  const library = await import(url).catch(error => {
    throw new Error(`${url} could not be loaded (${error.message}). Check the connection, and try again.`);
  });
  Object.assign(library.env, {allowLocalModels: false, remoteHost: hub, fetch: fetchNamed});
  // onnxruntime then takes its WebAssembly from beside its script, and not from a CDN.
  library.env.backends.onnx.wasm.wasmPaths = undefined;
  return library;
}

/** The library names only the address of a file that is missing, and nothing of one that stops arriving. */
function explained(error, {model, dtype}) {
  if (error.name === 'TypeError' && /network|input stream|load failed/i.test(error.message)) {
    return new Error(`The download of ${model} broke off (${error.message}). Check the connection, and try again.`);
  }
  if (error.name !== 'ModelFileNotFoundError') return error;
  const hint = error.message.includes('.onnx') ? `has no ONNX file of the weights ${dtype}` : 'is not a public model';
  return new Error(`${model} ${hint}. ${error.message}`);
}

function loadPipeline({pipeline}, question, tell) {
  const {engine, model, dtype} = question;
  let toldPercent;
  const onProgress = ({status, loaded, total}) => {
    const percent = Math.floor(loaded / total * 100);
    if (status !== 'progress_total' || percent === toldPercent) return;
    toldPercent = percent;
    tell(loaded < total ? {stage: 'fetching', loadedBytes: loaded, totalBytes: total} : {stage: 'preparing'});
  };
  // The library knows no devices of an engine that it is given.
  return pipeline('text-generation', model, {dtype, device: engine === OURS_KEY ? 'auto' : 'webgpu', progress_callback: onProgress})
      .catch(error => Promise.reject(explained(error, question)));
}

async function streamAnswer({TextStreamer}, generate, tokenizer, tell) {
  const tokens = [];
  let text = '';
  let firstAt;
  const start = performance.now();
  await generate(new TextStreamer(tokenizer, {
    skip_prompt: true,
    callback_function: piece => tell({text: text += piece}),
    token_callback_function([token]) {
      const now = performance.now();
      firstAt ??= now;
      tell({stage: 'writing', tokenCount: tokens.push(Number(token)), firstTokenMs: firstAt - start, laterTokensMs: now - firstAt});
    },
  }));
  return tokens;
}

/** `tell` gets the fields of the answer that have changed. */
export async function answer(question, tell) {
  const {engine, hub, prompt, mostTokens} = question;
  const library = await loadLibrary(engine, hub);
  const pipe = await loadPipeline(library, question, tell);
  const input = pipe.tokenizer.chat_template == null ? prompt : [{role: 'user', content: prompt}];
  // The likeliest token is always taken, so that the engines' answers can be compared.
  const generate = (count, streamer) => pipe(input, {max_new_tokens: count, do_sample: false, streamer});
  let warmUpStep = 0;
  const countStep = () => tell({stage: 'warming', warmUpShare: warmUpStep++ / WARM_UP_TOKENS});
  await generate(WARM_UP_TOKENS, {put: countStep, end() {}});
  const {value: tokens, usedGpu} =
      await withGpuUse(() => streamAnswer(library, streamer => generate(mostTokens, streamer), pipe.tokenizer, tell));
  tell({tokens, usedGpu});
}
