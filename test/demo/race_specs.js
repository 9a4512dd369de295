import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {onPage, reportOf, textOf} from './browser.js';
import {graphJson, weights} from './model_files.js';

const SMALL_ROW = 'sweep/matmul 37x41x43';

async function startRace(page, ids) {
  await page.getByRole('button', {name: 'None'}).click();
  await page.click('#picked');
  for (const id of ids) await page.check(`[value="${id}"]`);
  await page.getByText('Start the race').press('Enter');
}

/** A real model takes minutes on a software adapter. Each worker that loads the stand-in gets the next of `weightFiles`. */
async function standInFor(name, page, weightFiles) {
  await page.context().route(`**/${name}.json`, route => route.fulfill({body: graphJson()}));
  await page.context().route('**/weights.bin', route => route.fulfill({body: weightFiles.shift()}));
}

const RIGHT = weights('', 1).buffer;
const WRONG = weights('', 9).buffer;

const lineOf = (page, row, backend) => page.getByRole('table', {name: row}).getByRole('row', {name: backend});

/** Runs first in a worker. It takes the GPU away once a row has passed its check and is being timed. */
function loseGpuWhileTiming() {
  const {GPUAdapter, WebGL2RenderingContext: {prototype: gl}} = globalThis;
  const {requestDevice} = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function(descriptor) {
    const device = await requestDevice.call(this, descriptor);
    const wait = device.queue.onSubmittedWorkDone.bind(device.queue);
    device.queue.onSubmittedWorkDone = () => wait().then(() => device.destroy());
    return device;
  };
  gl.deleteSync = function() {
    this.getExtension('WEBGL_lose_context')?.loseContext();
  };
}

describe('the race', () => {
  it('times and checks a model and an operator on every backend, and draws what it reports', () => onPage(async page => {
    assert.match(await textOf(page, '#adapter-name'), /swiftshader/i);
    assert.match(await textOf(page, '#notice'), /software adapter.*say nothing/);
    await standInFor('blazeface', page, [RIGHT, RIGHT, RIGHT, RIGHT]);
    await startRace(page, ['models/blazeface', SMALL_ROW]);
    const {rows, isComplete, adapter} = await reportOf(page, '#race');
    assert.ok(isComplete && adapter.isSoftware);
    assert.deepEqual(rows.map(({name}) => name), ['blazeface', 'matmul 37x41x43']);
    for (const result of rows.flatMap(({custom, stock, webgl}) => [custom, stock, webgl])) {
      assert.ok(result.check === 'passed' && result.error < 1e-3 && result.ms > 0, JSON.stringify(result));
    }
    const [{custom, stock, webgl}] = rows;
    assert.ok([custom.firstMs, stock.firstMs, webgl.firstMs, custom.capturedMs, custom.acceleratedMs].every(ms => ms > 0));
    const shownRatio = parseFloat(await lineOf(page, 'blazeface', 'This backend').locator('b').textContent());
    assert.ok(Math.abs(shownRatio / (stock.ms / custom.ms) - 1) < 0.06, `${shownRatio} is not ${stock.ms} / ${custom.ms}`);
    assert.equal(await page.locator('.check.passed').count(), 8);
    assert.equal(await page.locator('.bar').count(), 8);
    assert.equal(await page.locator('#race progress').evaluate(bar => bar.value), 1);
  }));

  it('shows why a backend failed or was wrong, gives it no mark, and goes on', () => onPage(async page => {
    // The cpu backend asks first, and then each contender.
    await standInFor('facemesh', page, [RIGHT, WRONG, '', RIGHT]);
    await startRace(page, ['models/facemesh']);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    assert.match(await lineOf(page, 'facemesh', 'This backend').textContent(), /wrong result, off by/);
    assert.deepEqual([Object.keys(custom), Object.keys(stock), webgl.check], [['failure'], ['failure'], 'passed']);
    assert.equal(await page.locator('.check.passed').count(), 1);
    assert.equal(await page.locator('.means li').count(), 0);
  }));

  it('reports no time from a GPU that was lost', () => onPage(async page => {
    const body = `(${loseGpuWhileTiming})(); importScripts('worker.js?whole');`;
    await page.context().route('**/worker.js', route => route.fulfill({contentType: 'text/javascript', body}));
    await startRace(page, [SMALL_ROW]);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    for (const result of [custom, stock, webgl]) assert.match(result.failure ?? JSON.stringify(result), /lost/);
  }));

  it('stops when asked, and ends its worker', () => onPage(async page => {
    await page.context().route('**/selfie.json', () => {});
    const asked = page.context().waitForEvent('request', request => request.url().endsWith('selfie.json'));
    await startRace(page, ['models/selfie', SMALL_ROW]);
    await asked;
    await Promise.all([page.workers().at(-1).waitForEvent('close'), page.keyboard.press('Enter')]);
    assert.equal((await reportOf(page, '#race')).isComplete, false);
    assert.equal(await page.getByText('not run').count(), 6);
  }));

  it('says why there is no WebGPU, and runs WebGL alone', () => onPage(async page => {
    assert.match(await textOf(page, '#notice'), /WebGPU is not available. This browser does not have it/);
    await startRace(page, [SMALL_ROW]);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    assert.deepEqual([custom, stock, webgl.check], [{skipped: 'no WebGPU'}, {skipped: 'no WebGPU'}, 'passed']);
    assert.equal(await textOf(page, '#race [role=status]'), 'Finished with 3 results: 1 checked, 2 skipped.');
    assert.ok(await page.getByRole('radio', {name: 'WebGL'}).isChecked());
  }, page => page.addInitScript(() => delete Navigator.prototype.gpu)));

  it('tells a missing adapter from a missing API', () => onPage(async page => {
    assert.match(await textOf(page, '#notice'), /offers no adapter/);
  }, page => page.addInitScript(() => navigator.gpu.requestAdapter = async () => null)));
});
