/** The `fetch` that transformers.js is given. The library caches whatever comes with status 200, and would wait for ever. */
import {fetchNamed} from '../../../bench/fetch_file.js';
import {refuseStandIn} from '../../../src/onnx/file/decode.ts';

const PATIENCE_S = 30;
const RETRY = 'Check the connection, and try again.';

/** The library can do without any other file. */
function whyNeeded(file, {model, dtype}) {
  if (file === 'config.json') return `${model} is not a public model, or is not one for transformers.js`;
  if (/^tokenizer(_config)?\.json$/.test(file)) return `${model} has no tokenizer that transformers.js can read`;
  if (file.endsWith('.onnx')) return `${model} has no ONNX file of the weights ${dtype}`;
  return file.includes('.onnx_data') ? `${model} lacks a part of its weights` : undefined;
}

function whyRefused(status, file, question) {
  const {model} = question;
  if (status === 404) return whyNeeded(file, question);
  // Hugging Face answers so for a name that does not exist, too.
  if (status === 401) return `${model} is not a public model. The name may be wrong, or the model may need a login`;
  if (status === 403) return `Access to ${model} is forbidden. The model may be gated, or this network may block the hub`;
  if (status === 429) return 'The hub has had too many requests from here. Try again in a few minutes';
  return status >= 500 ? 'The hub has a fault of its own. Try again later' : `${model} could not be downloaded`;
}

function inTime(promise, url) {
  let timer;
  const silence = new Promise((_, reject) => timer = setTimeout(
      () => reject(new Error(`The hub did not answer for ${PATIENCE_S} s, when asked for ${url}. ${RETRY}`)), PATIENCE_S * 1000));
  return Promise.race([promise, silence]).finally(() => clearTimeout(timer));
}

async function checkJson(pieces) {
  const json = await new Response(new Blob(pieces)).json().catch(() => Promise.reject(new Error('the file is not JSON, or is cut short')));
  if (json?.constructor !== Object) throw new Error('the file is not a JSON object');
  // The library would take this for a file of settings that sets nothing.
  if ('error' in json) throw new Error(`the file is a server’s error, ${JSON.stringify(json.error)}`);
}

/** `add` takes each piece of a file. It and `end` throw if the file cannot be the right one. */
function fileCheck(file, fullSizes) {
  const jsonPieces = [];
  let size = 0;
  return {
    add(piece) {
      if (size === 0) refuseStandIn(piece);
      if (file.endsWith('.json')) jsonPieces.push(piece);
      size += piece.length;
    },
    async end() {
      if (size === 0) throw new Error('the file is empty');
      const fullSize = fullSizes.get(file);
      // The library would fill the rest with zeros.
      if (size < fullSize) throw new Error(`the file ends after ${size} of its ${fullSize} bytes`);
      if (jsonPieces.length > 0) await checkJson(jsonPieces);
    },
  };
}

/** A bad file's stream fails before it ends, so that it never reaches the cache. */
function checkedBody(response, url, check, {model}, fail) {
  const reader = response.body.getReader();
  const brokeOff = error => Promise.reject(new Error(`The download of ${model} broke off (${error.message}). ${RETRY}`));
  async function pass(stream) {
    const {done, value} = await inTime(reader.read().catch(brokeOff), url);
    try {
      await (done ? check.end() : check.add(value));
    } catch (error) {
      throw new Error(`The hub sent a bad ${url}: ${error.message}. It was not kept, so asking again downloads it anew.`);
    }
    return done ? stream.close() : stream.enqueue(value);
  }
  return new ReadableStream({pull: stream => pass(stream).catch(fail)});
}

/** Gives `fetch`, and `failure`, which rejects with the first fault of the hub: the library would pass over some. */
export function hubFetch(question) {
  const fullSizes = new Map();
  let reject;
  const failure = new Promise((_, rejectFailure) => reject = rejectFailure);
  const fail = error => {
    reject(Object.assign(error, {isOfHub: true}));
    throw error;
  };
  async function download(url, options) {
    const file = url.split('/resolve/main/').at(-1);
    // The library has a cache of its own, and the browser's would bring a bad file back.
    const response = await inTime(fetchNamed(url, {...options, cache: 'no-store'}), url);
    const {ok, status, headers} = response;
    const refusal = ok ? undefined : whyRefused(status, file, question);
    if (refusal !== undefined) throw new Error(`${refusal}. The hub answered ${status} for ${url}.`);
    // The library asks for one byte of a file, to learn its size. A mirror may answer with all of it.
    const isProbe = options.headers.has('Range');
    if (ok && isProbe) fullSizes.set(file, Number(headers.get('Content-Range')?.split('/')[1] ?? headers.get('Content-Length')));
    if (status !== 200 || isProbe) return response;
    return new Response(checkedBody(response, url, fileCheck(file, fullSizes), question, fail), {headers});
  }
  return {failure, fetch: (url, options) => download(url, options).catch(fail)};
}
