/** Starts races of the page's own rows. */
import {graphJson, weights} from './model_files.js';

export const SMALL_ROW = 'sweep/matmul 37x41x43';
export const COLD_ROW = 'changing sizes in ONNX/text encoder, a new length each call';
export const RIGHT = weights('', 1).buffer;

export async function startRace(page, ids) {
  await page.getByRole('button', {name: 'None'}).click();
  await page.click('#picked');
  for (const id of ids) await page.check(`[value="${id}"]`);
  await page.getByText('Start the race').press('Enter');
}

/** A real model takes minutes on a software adapter. Each worker that loads the stand-in gets the next of `weightFiles`. */
export async function standInFor(name, page, weightFiles, json = graphJson()) {
  await page.context().route(`**/${name}.json`, route => route.fulfill({body: json}));
  await page.context().route('**/weights.bin', route => route.fulfill({body: weightFiles.shift()}));
}

/** The race waits for a model that does not arrive, and this gives the route of that request. */
export async function startStalledRace(page, laterIds = []) {
  const stalled = new Promise(resolve => page.context().route('**/selfie.json', resolve));
  await startRace(page, ['models/selfie', ...laterIds]);
  return stalled;
}

export const raceStatus = page => page.textContent('#race [role=status]');
export const lineOf = (page, row, backend) => page.getByRole('table', {name: row}).getByRole('row', {name: backend});

/** Runs `code` first in every later worker. */
export function runInWorkers(page, ...code) {
  const body = `${code.join(';')}; importScripts('worker.js?whole');`;
  return page.context().route('**/worker.js', route => route.fulfill({contentType: 'text/javascript', body}));
}
