/** npm run chat [-- MODEL]: talks to a small language model, through transformers.js on this engine. */
import {existsSync} from 'node:fs';
import {basename, dirname, resolve} from 'node:path';
import {createInterface} from 'node:readline';
import {parseArgs} from 'node:util';
import * as ort from 'tfjs-backend-webgpu-custom/ort';
import {Conversation} from './conversation.js';
import {progressBar} from './progress_bar.js';

const USUAL_MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const DOWNLOADS = 'build/downloads';
const USAGE = `npm run chat -- [MODEL] [--dtype q4] [--tokens 256]
MODEL is a folder with config.json, tokenizer.json and onnx/, or such a repository of Hugging Face (default ${USUAL_MODEL}).
--dtype chooses among its ONNX files, and --tokens limits an answer.`;

function readOptions() {
  const options = {dtype: {type: 'string', default: 'q4'}, tokens: {type: 'string', default: '256'}, help: {type: 'boolean'}};
  const {values, positionals: [model = USUAL_MODEL, ...others]} = parseArgs({options, allowPositionals: true});
  if (others.length > 0) throw new Error(`Name one model.\n${USAGE}`);
  if (!/^[1-9]\d*$/.test(values.tokens)) throw new Error(`--tokens must be a positive integer, not ${values.tokens}.`);
  return {...values, model, tokens: Number(values.tokens)};
}

/** Returns the name by which transformers.js finds the model, and what to say if that fails. */
function locate(env, model) {
  // npm runs scripts in the project's folder, wherever the user is.
  const folder = resolve(process.env.INIT_CWD ?? '.', model);
  if (existsSync(folder)) {
    if (!existsSync(resolve(folder, 'config.json'))) throw new Error(`${folder} has no config.json.\n${USAGE}`);
    Object.assign(env, {localModelPath: dirname(folder), allowRemoteModels: false, useFSCache: false});
    return {name: folder, failure: `Cannot load the model in ${basename(folder)}`};
  }
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(model)) throw new Error(`${model} is neither a folder nor a name such as ${USUAL_MODEL}.`);
  Object.assign(env, {remoteHost: process.env.HF_ENDPOINT ?? env.remoteHost, allowLocalModels: false, cacheDir: DOWNLOADS});
  return {name: model, failure: `Cannot get ${model} from ${env.remoteHost}`, advice: 'Check the name and the network, or name a folder.'};
}

async function load({env, pipeline}, {model, dtype}) {
  const {name, failure, advice = ''} = locate(env, model);
  const bar = progressBar(model);
  try {
    const progress_callback = ({status, loaded, total}) => status === 'progress_total' && bar.show(loaded, total);
    return await pipeline('text-generation', name, {device: 'auto', dtype, progress_callback});
  } catch (error) {
    // These two are the engine's, so the files did arrive.
    if (/^Cannot (create the session|load the ONNX model)/.test(error.message)) throw error;
    throw new Error(`${failure}: ${error.message}${error.cause?.message ? ` (${error.cause.message})` : ''}\n${advice}`.trim());
  } finally {
    bar.end();
  }
}

async function main() {
  const options = readOptions();
  if (options.help) return console.log(USAGE);
  globalThis[Symbol.for('onnxruntime')] = ort;
  ort.env.addNumLogitsToKeep = true;
  const transformers = await import('@huggingface/transformers');
  const conversation = new Conversation(transformers, await load(transformers, options));
  console.log('Say something. Ctrl-D ends the chat.');
  const lines = createInterface({input: process.stdin, output: process.stdout});
  lines.on('SIGINT', () => process.exit(130));
  const ask = () => process.stdout.write('> ');
  ask();
  for await (const line of lines) {
    if (line.trim() !== '') {
      const {tokens, firstSeconds, perSecond} = await conversation.answer(line, options.tokens, text => process.stdout.write(text));
      const rate = tokens > 1 ? `, then ${perSecond.toFixed(1)} tokens a second` : '';
      console.log(`\n[${tokens} tokens, the first after ${firstSeconds.toFixed(2)} s${rate}]`);
    }
    ask();
  }
  console.log();
}

main().catch(error => {
  console.error(error.message);
  // Other downloads may still be running.
  process.exit(1);
});
