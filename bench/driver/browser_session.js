/** A session like that of node_session.js, in a Chromium of its own. */
import {once} from 'node:events';
import {createReadStream, readdirSync, statSync} from 'node:fs';
import {createServer} from 'node:http';
import {extname, join} from 'node:path';
import {pipeline} from 'node:stream';
import {findChromium} from '../../scripts/chromium.js';
import {startChromium} from './devtools.js';
import {within} from './time_limit.js';

/** An isolated page's clock has steps of 5 µs, not 100. */
const ISOLATION = {'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp'};
const SAMPLING_MICROSECONDS = 200;
/** With the flags for a GPU and none to use, Chromium never finishes loading a page. */
const OPENING_MS = 60000;
const NOT_OPENED = 'Chromium did not open the page. With no GPU, add --software';
const TYPES = {'.js': 'text/javascript', '.mjs': 'text/javascript', '.wasm': 'application/wasm'};
const CHUNK_BYTES = 2 ** 22;

const modelFiles = folder => readdirSync(join(folder, 'models')).map(name => [`models/${name}`, join(folder, 'models', name)]);

function sendFile(response, path) {
  const headers = {'Content-Type': TYPES[extname(path)] ?? 'application/octet-stream', 'Content-Length': statSync(path).size};
  // Chromium would write each model to its cache while rows are timed.
  response.writeHead(200, {...ISOLATION, ...headers, 'Cache-Control': 'no-store'});
  pipeline(createReadStream(path, {highWaterMark: CHUNK_BYTES}), response, () => {});
}

/** On loopback only, and only the page, its script and `others`, which are pairs of an address and a path. */
async function serve(folder, version, others) {
  const script = `versions/${version}.js`;
  const page = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><script src="${script}"></script>`;
  const files = new Map([[script, join(folder, script)], ...others]);
  const server = createServer(({url}, response) => {
    const path = url.slice(1);
    if (path === '') response.writeHead(200, {...ISOLATION, 'Content-Type': 'text/html'}).end(page);
    else if (files.has(path)) sendFile(response, files.get(path));
    else response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

export function openBrowserSession(folder, version, {onProfile, software, files = modelFiles(folder)}) {
  const executable = findChromium();
  if (executable === undefined) throw new Error('--browser needs Chromium or Chrome. Install one, or set CHROME_BIN to it.');
  const listeners = {'Profiler.consoleProfileFinished': ({title, profile}) => onProfile(title, profile)};
  const event = name => new Promise(resolve => listeners[name] = resolve);
  const crashed = event('Inspector.targetCrashed').then(() => ({exceptionDetails: {text: 'the page crashed'}}));
  const browser = startChromium(executable, {software}, ({method, params}) => listeners[method]?.(params));
  const serving = serve(folder, version, files);

  async function openPage() {
    const {targetId} = await browser.send('Target.createTarget', {url: 'about:blank'});
    const {sessionId} = await browser.send('Target.attachToTarget', {targetId, flatten: true});
    const send = (method, params) => browser.send(method, params, sessionId);
    await send('Page.enable');
    await Promise.all([event('Page.loadEventFired'), send('Page.navigate', {url: `http://127.0.0.1:${(await serving).address().port}/`})]);
    if (onProfile !== undefined) {
      await send('Profiler.enable');
      await send('Profiler.setSamplingInterval', {interval: SAMPLING_MICROSECONDS});
    }
    return send;
  }

  let opening;
  return {
    async call(task, options) {
      const send = await (opening ??= within(OPENING_MS, openPage(), NOT_OPENED));
      const expression = `benchTasks[${JSON.stringify(task)}](${JSON.stringify(options)})`;
      const {result, exceptionDetails: thrown} =
          await Promise.race([send('Runtime.evaluate', {expression, awaitPromise: true, returnByValue: true}), crashed]);
      if (thrown !== undefined) throw new Error((thrown.exception?.description ?? thrown.text).replace(/^Error: /, ''));
      return result.value;
    },
    async close() {
      await browser.close();
      (await serving).close().closeAllConnections();
    },
  };
}
