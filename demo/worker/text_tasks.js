/** Runs the text pipeline of transformers.js, as it is published, on one engine. */
import {OURS_KEY, TRANSFORMERS_FILE} from '../text_names.js';
import {withGpuUse} from './evidence.js';
import {hubFetch} from './text/hub_fetch.js';
import {dropFromCache} from './text/model_cache.js';

/** Enough for each engine to compile its shaders, for the prompt and for single tokens. */
const WARM_UP_TOKENS = 12;

async function loadLibrary({engine, hub}, fetch) {
  if (engine === OURS_KEY) globalThis[Symbol.for('onnxruntime')] = await import('tfjs-backend-webgpu-custom/ort');
  const url = new URL(TRANSFORMERS_FILE, location).href;
  const library = await import(url).catch(error => {
    throw new Error(`${url} could not be loaded (${error.message}). Check the connection, and try again.`);
  });
  Object.assign(library.env, {allowLocalModels: false, remoteHost: hub, fetch});
  // onnxruntime then takes its WebAssembly from beside its script, and not from a CDN.
  library.env.backends.onnx.wasm.wasmPaths = undefined;
  return library;
}

/** `files` gets the names of the files that the library reads. */
function loadPipeline({pipeline}, {engine, model, dtype}, files, tell) {
  let toldPercent;
  const onProgress = ({status, file, loaded, total}) => {
    if (status === 'initiate') files.add(file);
    const percent = Math.floor(loaded / total * 100);
    if (status !== 'progress_total' || percent === toldPercent) return;
    toldPercent = percent;
    tell(loaded < total ? {stage: 'fetching', loadedBytes: loaded, totalBytes: total} : {stage: 'preparing'});
  };
  // The library knows no devices of an engine that it is given.
  return pipeline('text-generation', model, {dtype, device: engine === OURS_KEY ? 'auto' : 'webgpu', progress_callback: onProgress});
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

async function write(library, pipe, {prompt, mostTokens}, tell) {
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

/** `tell` gets the fields of the answer that have changed. `isLastChance` says that no other engine has answered, or will. */
export async function answer(question, tell) {
  const hub = hubFetch(question);
  const library = await loadLibrary(question, hub.fetch);
  const suspects = new Set();
  try {
    const pipe = await Promise.race([hub.failure, loadPipeline(library, question, suspects, tell)]);
    // Weights that load are too large to download again on a guess.
    suspects.clear();
    await write(library, pipe, question, tell);
  } catch (error) {
    if (error.isOfHub) tell({isHubAtFault: true});
    // A browser that forbids the cache has nothing in it to drop.
    else if (question.isLastChance) await dropFromCache(library.env, question, suspects).then(() => tell({isDropped: true}), console.warn);
    throw error;
  }
}
