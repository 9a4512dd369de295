import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {formatMs} from '../../demo/page/format.js';
import {onPage, reportOf, textOf} from './browser.js';
import {graphJson, weights} from './model_files.js';
import {COLD_ROW, lineOf, raceStatus, RIGHT, runInWorkers, SMALL_ROW, standInFor, startRace, startStalledRace} from './racing.js';

const WRONG = weights('', 9).buffer;

/** Its output is a constant of the graph, so no backend has anything to compute. */
function constantGraphJson() {
  const json = JSON.parse(graphJson());
  json.modelTopology.node.at(-1).op = 'Identity';
  json.modelTopology.node.at(-1).input = ['w', '^x'];
  return JSON.stringify(json);
}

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
      assert.ok(result.check === 'passed' && result.error < 1e-3 && result.ms > 0 && result.usedGpu, JSON.stringify(result));
    }
    const [{custom, stock, webgl}] = rows;
    assert.ok([custom.firstMs, stock.firstMs, webgl.firstMs, custom.capturedMs, custom.acceleratedMs].every(ms => ms > 0));
    const shownRatio = parseFloat(await lineOf(page, 'blazeface', 'This backend').locator('b').textContent());
    assert.ok(Math.abs(shownRatio / (stock.ms / custom.ms) - 1) < 0.06, `${shownRatio} is not ${stock.ms} / ${custom.ms}`);
    assert.equal(await page.locator('.check.passed').count(), 8);
    assert.equal(await page.locator('.bar').count(), 8);
    assert.equal(await page.locator('#race progress').evaluate(bar => bar.value), 1);
    assert.match(await page.locator('.means').first().textContent(), /× stock’s speed, with accelerate/);
    assert.equal(await lineOf(page, 'blazeface', 'With accelerate').locator('.bar').count(), 1);

    const longestBar = await page.locator('.bar').evaluateAll(bars => Math.max(...bars.map(bar => bar.offsetWidth)));
    assert.ok(longestBar > 180, `the longest bar has ${longestBar} px`);
    const shown = await page.textContent('#race-results');
    await page.reload();
    assert.equal(await textOf(page, '#race-results'), shown);
    assert.deepEqual((await reportOf(page, '#race')).rows, rows);
  }));

  it('times an ONNX model from cold at a new size each call, against onnxruntime-web, and copies that', () => onPage(async page => {
    await startRace(page, [COLD_ROW]);
    const [{custom, onnxruntime}] = (await reportOf(page, '#race')).rows;
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await page.getByText('Copy the results').click();
    assert.equal(await textOf(page, '#race .copied [role=status]'), 'Copied.');
    const copied = (await page.evaluate(() => navigator.clipboard.readText())).split('\n');
    assert.match(copied[1], /^Adapter: .*swiftshader/i);
    for (const [label, result] of [['This backend', custom], ['onnxruntime-web', onnxruntime]]) {
      const {check, error, usedGpu, lengths, times, newMeanMs, firstMs, laterWorstMs} = result;
      assert.ok(check === 'passed' && error < 1e-3 && usedGpu, JSON.stringify(result));
      assert.equal(new Set(lengths).size, times.length);
      const total = times.reduce((a, b) => a + b);
      assert.deepEqual([newMeanMs, firstMs, laterWorstMs], [total / times.length, times[0], Math.max(...times.slice(1))]);
      assert.deepEqual(await lineOf(page, 'text encoder', label).locator('.time').allTextContents(), [newMeanMs, firstMs].map(formatMs));
      const line = copied.find(each => each.startsWith(`  ${label}: `));
      assert.ok(line.includes(`mean call from cold ${formatMs(newMeanMs)};`) && line.includes(`slowest ${formatMs(laterWorstMs)};`), line);
    }
    const shownRatio = parseFloat(await page.locator('.means li', {hasText: 'from cold'}).textContent());
    assert.ok(Math.abs(shownRatio / (onnxruntime.newMeanMs / custom.newMeanMs) - 1) < 0.06);
  }));

  it('gives no ratio to work that was not on the GPU, and no mark to outputs that are all zero', () => onPage(async page => {
    await standInFor('blazeface', page, Array(4).fill(Buffer.alloc(RIGHT.length)), constantGraphJson());
    await startRace(page, ['models/blazeface']);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    for (const {usedGpu, check} of [custom, stock, webgl]) assert.deepEqual([usedGpu, check], [false, 'zeros']);
    for (const backend of ['This backend', 'Stock WebGPU', 'WebGL']) {
      assert.match(await lineOf(page, 'blazeface', backend).textContent(), /did not use the GPU.*all zero/);
    }
    assert.match(await page.textContent('#race .chart'), /proves nothing/);
    assert.equal(await page.locator('.means li, .speed b, .check.passed').count(), 0);
  }));

  it('skips mixed precision where there is no f16, and states each group\'s tolerance', () => onPage(async page => {
    await startRace(page, ['mixed precision/matmul 4096³', 'mixed precision in every product/blazeface']);
    const {rows} = await reportOf(page, '#race');
    for (const row of rows) assert.deepEqual([row.custom, row.stock, row.webgl], Array(3).fill({skipped: 'this GPU has no shader-f16'}));
    assert.deepEqual(rows.map(({tolerance}) => tolerance), [1e-3, 0.1]);
    const captions = await page.locator('.group > .about').allTextContents();
    assert.deepEqual(captions.map(caption => caption.match(/run in float32.* within (.*%)/)[1]), ['0.1%', '10%']);
    assert.equal(await page.locator('.bar, .means li, .check').count(), 0);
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
    await runInWorkers(page, `(${loseGpuWhileTiming})()`);
    await startRace(page, [SMALL_ROW]);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    for (const result of [custom, stock, webgl]) assert.match(result.failure ?? JSON.stringify(result), /lost/);
  }));

  it('stops when asked, and ends its worker', () => onPage(async page => {
    await startStalledRace(page, [SMALL_ROW]);
    await Promise.all([page.workers().at(-1).waitForEvent('close'), page.keyboard.press('Enter')]);
    assert.equal((await reportOf(page, '#race')).isComplete, false);
    assert.equal(await page.getByText('not run').count(), 6);
  }));

  it('says why there is no WebGPU, and runs WebGL alone', () => onPage(async page => {
    assert.match(await textOf(page, '#notice'), /WebGPU is not available. This browser does not have it/);
    await startRace(page, [SMALL_ROW]);
    const [{custom, stock, webgl}] = (await reportOf(page, '#race')).rows;
    assert.deepEqual([custom, stock, webgl.check], [{skipped: 'no WebGPU'}, {skipped: 'no WebGPU'}, 'passed']);
    assert.equal(await raceStatus(page), 'Finished with 3 results: 1 checked, 2 skipped.');
    assert.ok(await page.getByRole('radio', {name: 'WebGL'}).isChecked());
  }, page => page.addInitScript(() => delete Navigator.prototype.gpu)));

  it('tells a missing adapter from a missing API', () => onPage(async page => {
    assert.match(await textOf(page, '#notice'), /offers no adapter/);
  }, page => page.addInitScript(() => navigator.gpu.requestAdapter = async () => null)));
});
