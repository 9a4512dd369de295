/** What holds for the whole page: its controls, a reload, and files that do not arrive. */
import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {onPage, reportOf, textOf} from './browser.js';
import {COLD_ROW, raceStatus, SMALL_ROW, startRace, startStalledRace} from './racing.js';

function removeEveryGpu() {
  delete Navigator.prototype.gpu;
  const {getContext} = OffscreenCanvas.prototype;
  OffscreenCanvas.prototype.getContext = function(kind, options) {
    return kind === 'webgl2' ? null : getContext.call(this, kind, options);
  };
}

describe('the page', () => {
  it('offers nothing to start with neither WebGPU nor WebGL', () => onPage(async page => {
    assert.match(await textOf(page, '#notice'), /nothing can run/);
    await page.getByRole('button', {name: 'All', exact: true}).click();
    const enabled = await page.locator('button.primary:enabled, #use-camera:enabled, [type=radio]:enabled').allTextContents();
    assert.deepEqual(enabled, ['Run the self-test']);
  }, page => page.addInitScript(removeEveryGpu)));

  it('has one tab stop for all the rows, and arrow keys among them', () => onPage(async page => {
    await page.getByRole('button', {name: 'None'}).click();
    await page.click('#picked');
    for (const key of ['Tab', 'End', 'ArrowUp', 'Space']) await page.keyboard.press(key);
    assert.ok(await page.locator('#picker input').nth(-2).isChecked());
    for (const key of ['Shift+Tab', 'Shift+Tab']) await page.keyboard.press(key);
    assert.equal(await page.evaluate(() => document.activeElement.id), 'race-start');
  }));

  it('has rows from cold among the first choice, and keeps the visitor\'s own over a reload', () => onPage(async page => {
    const chosen = () => page.locator('#picker [value]:checked').evaluateAll(boxes => boxes.map(({value}) => value));
    assert.deepEqual((await chosen()).filter(id => id.startsWith('changing')), [COLD_ROW, 'changing sizes/prompt length']);
    await page.getByRole('button', {name: 'None'}).click();
    await page.click('#picked');
    await page.check(`[value="${SMALL_ROW}"]`);
    await page.selectOption('#budget', 'Long');
    await page.check('#live-backends [value=stock]');
    await page.reload();
    await page.getByText('rows chosen').waitFor();
    assert.deepEqual([await chosen(), await page.inputValue('#budget')], [[SMALL_ROW], '3000']);
    assert.equal(await page.inputValue('#live-backends :checked'), 'stock');
  }));

  it('takes a double click on any Stop as one, and says what stopped a race', () => onPage(async page => {
    await page.context().route('**/movenet-lightning.json', () => {});
    await page.evaluate(() => URL.createObjectURL = () => String(globalThis.hasDownloaded = true));
    await startStalledRace(page);
    await page.locator('#race').getByText('Stop').dblclick({delay: 50});
    assert.equal(await raceStatus(page), 'Stopped with 0 results.');
    assert.equal(await page.evaluate(() => globalThis.hasDownloaded), undefined);

    await startStalledRace(page);
    await page.dblclick('#live-toggle', {delay: 50});
    assert.equal(await raceStatus(page), 'Stopped for the pose view with 0 results.');
    assert.equal(await textOf(page, '#live-toggle'), 'Stop');
    await page.dblclick('#live-toggle', {delay: 50});
    assert.equal(await textOf(page, '#live-toggle'), 'Run');
  }));

  it('names a file that does not arrive, and can be tried again', () => onPage(async page => {
    assert.match(await textOf(page, '#live-error'), /figure.jpg could not be downloaded: the server answered 503/);
    await page.context().unrouteAll();
    await page.context().route(/(movenet-lightning|selfie)\.bin/, route => route.abort());
    await page.click('#live-toggle');
    await page.locator('#live-error').getByText(/movenet-lightning.bin could not be downloaded/).waitFor();
    assert.equal(await textOf(page, '#live-toggle'), 'Run');
    await startRace(page, ['models/selfie']);
    assert.match((await reportOf(page, '#race')).rows[0].referenceFailure, /selfie.bin could not be downloaded.*Check the connection/);
  }, page => page.context().route('**/figure.jpg', route => route.fulfill({status: 503}))));
});
