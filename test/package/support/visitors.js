/** Browsers with WebGPU and without, which can reach only this machine. */
import {once} from 'node:events';
import {readFile} from 'node:fs/promises';
import {createServer} from 'node:http';
import {extname, join} from 'node:path';
import {chromium} from 'playwright-core';
import {CHROMIUM_FLAGS, findChromium} from '../../../scripts/chromium.js';

/** A page of this host is no secure context, so neither it nor its workers have `navigator.gpu`. */
const INSECURE_HOST = 'insecure.test';
const ONLY_HERE = [`--host-resolver-rules=MAP ${INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`, '--no-proxy-server'];
const WITH_NO_ADAPTER =
    [...CHROMIUM_FLAGS.filter(flag => !/webgpu|vulkan|angle/i.test(flag)), '--disable-gpu', '--disable-software-rasterizer'];

const TYPES = {'.html': 'text/html', '.js': 'text/javascript', '.mjs': 'text/javascript', '.wasm': 'application/wasm'};

/** esbuild's server would refuse the insecure host's name. */
const serverOf = folder => createServer(({url}, response) => {
  const path = join(folder, new URL(url, 'http://127.0.0.1').pathname.replace(/\/$/, '/index.html'));
  const headers = {'content-type': TYPES[extname(path)] ?? 'application/octet-stream', 'access-control-allow-origin': '*'};
  readFile(path).then(
      file => response.writeHead(200, {...headers, 'content-length': file.length}).end(file), () => response.writeHead(404, headers).end());
});

export async function startVisitors() {
  const [withGpu, withNoAdapter] = await Promise.all([CHROMIUM_FLAGS, WITH_NO_ADAPTER].map(flags =>
    chromium.launch({executablePath: findChromium(), args: [...flags, ...ONLY_HERE]})));
  const visitors = {
    'WebGPU': [withGpu, '127.0.0.1'], 'no adapter': [withNoAdapter, '127.0.0.1'], 'no navigator.gpu': [withNoAdapter, INSECURE_HOST],
  };
  const servers = [];
  return {
    /** Gives the port. */
    async serve(folder) {
      const server = serverOf(folder).listen(0, '127.0.0.1');
      servers.push(server);
      await once(server, 'listening');
      return server.address().port;
    },

    /** Gives what the page passes to `report`, and the URLs that it and its workers asked for. */
    async visit(visitor, port, path = '') {
      const [browser, host] = visitors[visitor];
      const page = await browser.newPage();
      const fetched = [];
      page.context().on('request', request => fetched.push(request.url()));
      try {
        const findings = await new Promise((resolve, reject) => {
          page.on('pageerror', reject).on('crash', () => reject(new Error('The page crashed.')));
          page.on('response', response => response.status() >= 400 && /script|document/.test(response.request().resourceType()) &&
              reject(new Error(`${response.url()} has the status ${response.status()}.`)));
          page.exposeFunction('report', resolve).then(() => page.goto(`http://${host}:${port}/${path}`, {timeout: 0})).catch(reject);
        });
        return {...findings, fetched};
      } finally {
        await page.close();
      }
    },
    close: () => Promise.all([withGpu.close(), withNoAdapter.close(), ...servers.map(server => server.close())]),
  };
}
