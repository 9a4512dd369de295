/** Starts headless Chromium and speaks the DevTools protocol to it over a pipe, so that a GPU host needs no package for it. */
import {spawn} from 'node:child_process';
import {mkdtempSync} from 'node:fs';
import {rm} from 'node:fs/promises';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {CHROMIUM_FLAGS} from '../../scripts/chromium.js';
import {COLD_ENVIRONMENT} from './node_session.js';

const GPU_FLAGS = [
  '--headless=new', '--disable-dev-shm-usage', '--disable-background-networking',
  '--disable-component-update', '--disable-sync', '--disable-quic', '--enable-unsafe-webgpu', '--ignore-gpu-blocklist',
  '--enable-dawn-features=allow_unsafe_apis,disable_adapter_blocklist,vulkan_enable_f16_on_nvidia',
  ...process.platform === 'linux' ? ['--use-angle=vulkan', '--enable-features=Vulkan', '--disable-vulkan-surface'] : [],
  ...process.getuid?.() === 0 ? ['--no-sandbox'] : [],
];
const CLOSING_MS = 3000;

/** Each message is JSON, and ends with a zero byte. */
function readMessages(stream, onMessage) {
  let unfinished = '';
  stream.setEncoding('utf8').on('data', chunk => {
    const parts = chunk.split('\0');
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop();
    for (const part of parts) onMessage(JSON.parse(part));
  });
}

/** Gives `send(method, params, sessionId)` and `close()`. The profile is new, so no shader is cached. */
export function startChromium(executable, {software}, onEvent) {
  const profile = mkdtempSync(join(tmpdir(), 'bench-chromium-'));
  const flags = [...software ? CHROMIUM_FLAGS : GPU_FLAGS, '--remote-debugging-pipe', '--no-first-run', `--user-data-dir=${profile}`];
  const child = spawn(executable, [...flags, 'about:blank'], {env: COLD_ENVIRONMENT, stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe']});
  const [, , stderr, requests, answers] = child.stdio;
  let log = '';
  stderr.on('data', chunk => log = (log + chunk).slice(-400));
  // A broken pipe shows as the exit.
  for (const pipe of [requests, answers]) pipe.on('error', () => {});
  const ended = new Promise(resolve => child.on('exit', resolve).on('error', resolve))
      .then(cause => ({error: {message: `Chromium ended early (${cause}): ${log.replace(/\s+/g, ' ')}`}}));

  const waiting = new Map();
  let lastId = 0;
  readMessages(answers, message => message.id === undefined ? onEvent(message) : waiting.get(message.id)(message));
  async function send(method, params, sessionId) {
    const id = ++lastId;
    requests.write(`${JSON.stringify({id, method, params, sessionId})}\0`);
    const {result, error} = await Promise.race([new Promise(resolve => waiting.set(id, resolve)), ended]);
    waiting.delete(id);
    if (error !== undefined) throw new Error(error.message);
    return result;
  }

  async function close() {
    const timer = setTimeout(() => child.kill('SIGKILL'), CLOSING_MS);
    send('Browser.close').catch(() => {});
    await ended;
    clearTimeout(timer);
    for (const pipe of [stderr, requests, answers]) pipe.destroy();
    // Its other processes may still be writing there, which is no reason to lose a race.
    await rm(profile, {recursive: true, force: true, maxRetries: 5}).catch(error => console.warn(error.message));
  }
  return {send, close};
}
