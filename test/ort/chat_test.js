/** The chat example in Node, on the built package, with a tiny model in a folder and on a mock of Hugging Face. */
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import {once} from 'node:events';
import {existsSync, readFileSync, rmSync} from 'node:fs';
import {createServer} from 'node:http';
import {createRequire} from 'node:module';
import {join} from 'node:path';
import {after, before, describe, it} from 'node:test';
import {ROOT} from '../../scripts/bundle.js';
import {writeTinyModels} from './site.js';

const FOLDER = join(ROOT, 'build/ort_chat');
const MODEL = 'tiny/grouped';
const SAID = ['red sun rain', 'blue moon'];
const TOKENS = 4;

/** On onnxruntime-web's wasm, and with no cache from one turn to the next. */
async function wantedAnswers() {
  const ort = globalThis[Symbol.for('onnxruntime')] = createRequire(import.meta.url)('onnxruntime-web');
  const {env, pipeline} = await import('@huggingface/transformers');
  Object.assign(ort.env.wasm, {numThreads: 1, wasmPaths: undefined});
  env.allowRemoteModels = false;
  const pipe = await pipeline('text-generation', join(FOLDER, 'hub', MODEL), {device: 'auto'});
  let messages = [];
  for (const content of SAID) [{generated_text: messages}] = await pipe([...messages, {role: 'user', content}], {max_new_tokens: TOKENS});
  return messages.filter(({role}) => role === 'assistant').map(({content}) => content.trim());
}

describe('the chat', () => {
  let wanted, address;
  const hub = createServer(({url}, response) => {
    const path = join(FOLDER, 'hub', url.replace('/resolve/main', ''));
    if (!existsSync(path)) return response.writeHead(404).end();
    const bytes = readFileSync(path);
    response.writeHead(200, {'Content-Length': bytes.length}).end(bytes);
  });
  const chat = (...args) => new Promise(resolve => {
    const command = [join(ROOT, 'examples/chat/main.js'), '--dtype=fp32', `--tokens=${TOKENS}`, ...args];
    const env = {...process.env, HF_ENDPOINT: address, INIT_CWD: FOLDER};
    execFile(process.execPath, command, {cwd: FOLDER, env}, (error, stdout, stderr) => resolve({status: error?.code ?? 0, stdout, stderr}))
        .stdin.on('error', () => {}).end(`${SAID.join('\n')}\n`);
  });
  const answersIn = ({status, stdout, stderr}) => {
    assert.equal(status, 0, stderr);
    return [...stdout.matchAll(/^> (.*)\n+\[4 tokens, the first after [\d.]+ s, then [\d.]+ tokens a second\]/gm)].map(([, text]) => text);
  };
  const assertFails = ({status, stderr}, pattern) =>
    assert(status === 1 && pattern.test(stderr) && !/^ +at .*\.m?js/m.test(stderr), stderr);

  before(async () => {
    rmSync(FOLDER, {recursive: true, force: true});
    await writeTinyModels(join(FOLDER, 'hub'));
    wanted = await wantedAnswers();
    await once(hub.listen(0, '127.0.0.1'), 'listening');
    address = `http://127.0.0.1:${hub.address().port}`;
  });
  after(() => hub.close());

  it('answers from a folder', async () => assert.deepEqual(answersIn(await chat(`hub/${MODEL}`)), wanted));

  it('downloads with a progress bar, and answers', async () => {
    const result = await chat(MODEL);
    assert.deepEqual(answersIn(result), wanted);
    assert.match(result.stderr, /\[#{30}\] 100% of/);
  });

  it('says what it could not get', async () => {
    assertFails(await chat('tiny/composed', '--dtype=q4'), /Cannot get tiny\/composed from http:\/\/127.*model_q4\.onnx/);
    assertFails(await chat('hub'), /hub has no config.json/);
    await new Promise(resolve => hub.close(resolve));
    assertFails(await chat(), /Cannot get HuggingFaceTB\/SmolLM2-135M-Instruct from .*ECONNREFUSED/);
  });
});
