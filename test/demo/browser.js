/** Builds the page under a sub-path, serves it, and opens it in headless Chromium. */
import assert from 'node:assert/strict';
import {readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {after, before} from 'node:test';
import {chromium} from 'playwright-core';
import {ROOT} from '../../scripts/bundle.js';
import {CHROMIUM_FLAGS, findChromium} from '../../scripts/chromium.js';
import {buildSite, serveFolder} from '../../scripts/demo_site.js';

const FOLDER = join(ROOT, 'build/test/site');
const SUB_PATH = 'some/where/';
const FIVE_MINUTES = 300000;
const FLAGS = ['--use-fake-device-for-media-stream', '--deny-permission-prompts'];
/** Painting the page through a software adapter is slow. But with these flags a WebGPU canvas reads as zeros. */
const QUICK_PAINTING = ['--disable-gpu-compositing', '--disable-gpu-rasterization', '--disable-accelerated-2d-canvas'];

let server;
/** By whether WebGPU canvases work in them. */
const contexts = new Map();

async function launch(hasGpuCanvas) {
  const args = [...CHROMIUM_FLAGS, ...FLAGS, ...hasGpuCanvas ? [] : QUICK_PAINTING];
  const browser = await chromium.launch({executablePath: findChromium(), args});
  const context = await browser.newContext({viewport: {width: 320, height: 640}});
  context.setDefaultTimeout(FIVE_MINUTES);
  // This keeps the window open: a new one for each spec costs seconds.
  await context.newPage();
  return context;
}

before(async () => {
  await buildSite(join(FOLDER, SUB_PATH));
  // No spec can then reach the real hub.
  const index = join(FOLDER, SUB_PATH, 'index.html');
  writeFileSync(index, readFileSync(index, 'utf8').replace(/(name="model-hub" content=")[^"]*/, '$1no-hub/'));
  server = await serveFolder(FOLDER);
});

after(() => Promise.all([...[...contexts.values()].map(context => context.browser().close()), server?.close()]));

/**
 * Runs `body` on a new page, and fails on any uncaught error, or request outside the site and `otherSite`.
 * `prepare` gets the page before it loads.
 */
export async function onPage(body, prepare, {hasGpuCanvas = false, otherSite} = {}) {
  if (!contexts.has(hasGpuCanvas)) contexts.set(hasGpuCanvas, await launch(hasGpuCanvas));
  const context = contexts.get(hasGpuCanvas);
  const site = server.url + SUB_PATH;
  const page = await context.newPage();
  const faults = [];
  const isAllowed = url => [site, otherSite ?? site].some(start => url.startsWith(start));
  page.on('request', request => isAllowed(request.url()) || faults.push(`a request for ${request.url()}`));
  page.on('pageerror', error => faults.push(error.message));
  try {
    await prepare?.(page);
    await page.goto(site);
    await page.getByText('rows chosen').waitFor();
    await page.selectOption('#budget', 'Brief');
    await body(page);
    assert.deepEqual(faults, []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0, 'the page is wider than a phone');
  } finally {
    await page.close();
    await Promise.all([context.unrouteAll(), context.clearPermissions()]);
  }
}

/** Waits for the race in a section to end, and gives the JSON that it offers. */
export async function reportOf(page, section) {
  const [download] = await Promise.all([page.waitForEvent('download'), page.locator(section).getByText('Download JSON').click()]);
  return JSON.parse(readFileSync(await download.path(), 'utf8'));
}

/** Waits until an element has some text, and gives it. */
export function textOf(page, selector) {
  return page.locator(`${selector}:not(:empty)`).textContent();
}
