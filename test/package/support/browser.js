/** Opens pages of a folder in headless Chromium, with software WebGPU. */
import {context} from 'esbuild';
import {chromium} from 'playwright-core';
import {CHROMIUM_FLAGS, findChromium} from '../../../scripts/chromium.js';

const TROUBLE = /already (been set|registered)|Invalid \w+|validat/i;

/** `evaluate(path, fn, argument)` runs `fn` in a new page. An uncaught error, a GPU error or a second tfjs-core fails it. */
export async function startBrowser(folder, trouble = TROUBLE) {
  const server = await context({logLevel: 'silent'});
  const {port} = await server.serve({servedir: folder, host: '127.0.0.1', port: 0});
  const browser = await chromium.launch({executablePath: findChromium(), args: CHROMIUM_FLAGS});
  return {
    async evaluate(path, fn, argument) {
      const page = await browser.newPage();
      const errors = [];
      page.on('pageerror', error => errors.push(error.stack));
      page.on('console', message => trouble.test(message.text()) && errors.push(message.text()));
      try {
        await page.goto(`http://127.0.0.1:${port}/${path}`, {timeout: 0});
        const result = await page.evaluate(fn, argument).catch(error => errors.push(error.message));
        if (errors.length > 0) throw new Error(errors.join('\n'));
        return result;
      } finally {
        await page.close();
      }
    },
    close: () => Promise.all([browser.close(), server.dispose()]),
  };
}
