import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {onPage, textOf} from './browser.js';
import {file} from './model_files.js';
import {raceStatus, runInWorkers, startStalledRace} from './racing.js';

/** Keeps the camera's tracks where the test can see them, and lets it delay the permission. */
function noteTracks() {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async constraints => {
    await globalThis.permission;
    const stream = await open(constraints);
    globalThis.tracks = stream.getTracks();
    return stream;
  };
}

/** How many pixels of the stage have the colour of the skeleton's bones. */
function bonePixels() {
  const stage = document.getElementById('stage');
  const pixels = new Uint32Array(stage.getContext('2d').getImageData(0, 0, stage.width, stage.height).data.buffer);
  return pixels.filter(pixel => pixel === 0xffbfd42d).length;
}

/** Runs first in a worker. MoveNet takes seconds on a software adapter, so this finds every joint on the diagonal at once. */
function standInForPose() {
  const joints = Array.from({length: 17}, (_, i) => [i / 17, i / 17, 1]).flat();
  addEventListener('message', event => {
    if (!event.data.task.startsWith('pose.')) return;
    event.stopImmediatePropagation();
    postMessage({value: {joints, ms: 1}});
  });
}

async function dropTransparentPicture(page, selector) {
  const dataTransfer = await page.evaluateHandle(async () => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([await new OffscreenCanvas(8, 8).getContext('2d').canvas.convertToBlob()], 'a.png', {type: 'image/png'}));
    return transfer;
  });
  await page.dispatchEvent(selector, 'drop', {dataTransfer});
}

const cornerOfStage = () => [...document.getElementById('stage').getContext('2d').getImageData(700, 20, 1, 1).data];

describe('the live view', () => {
  it('draws the sample\'s skeleton, goes on to the camera, and lets it go when stopped', () => onPage(async page => {
    assert.equal(await page.evaluate(bonePixels), 0);
    await page.click('#live-toggle');
    await page.getByText(/^1[5-7] of 17 joints/).waitFor();
    assert.ok(await page.evaluate(bonePixels) > 2000);
    await page.context().grantPermissions(['camera']);
    await page.click('#use-camera');
    // The fake camera shows no person.
    await page.getByText(/^\d of 17 joints/).waitFor();
    assert.match(await textOf(page, '#live-backends label:has(:checked) b'), /^[\d.]+ [µm]?s$/);

    await Promise.all([page.workers().at(-1).waitForEvent('close'), page.getByRole('radio', {name: 'WebGL'}).check()]);
    assert.equal(await page.evaluate(() => globalThis.tracks[0].readyState), 'live');
    await page.click('#live-toggle');
    assert.equal(await page.evaluate(() => globalThis.tracks[0].readyState), 'ended');
  }, page => page.addInitScript(noteTracks)));

  it('says that the camera was refused, or that a file is no picture', () => onPage(async page => {
    await page.locator('#use-camera').evaluate(button => button.scrollIntoView(false));
    await page.click('#use-camera');
    assert.match(await textOf(page, '#live-error'), /camera was refused/);
    const {y, height} = await page.locator('#live-error').boundingBox();
    assert.ok(y >= 0 && y + height <= page.viewportSize().height, 'the refusal is off screen');
    await page.setInputFiles('#use-picture', file('notes.png', 'text'));
    assert.match(await textOf(page, '#live-error'), /notes.png is not a picture/);
    assert.equal(await textOf(page, '#live-toggle'), 'Run');
  }));

  it('finds the pose of a dropped picture, on white, once the race has ended', () => onPage(async page => {
    await runInWorkers(page, `(${standInForPose})()`);
    const stalled = await startStalledRace(page);
    await dropTransparentPicture(page, '#stage');
    assert.match(await textOf(page, '#live-status'), /follows when the race ends/);
    assert.deepEqual(await page.evaluate(cornerOfStage), [255, 255, 255, 255]);
    await stalled.abort();
    await page.getByText(/^17 of 17 joints/).waitFor();
    assert.match(await raceStatus(page), /^Finished/);
    assert.equal(await page.textContent('#own-error'), '');
  }));

  it('lets a race go on when the camera is allowed late, and stops when the camera does', () => onPage(async page => {
    await runInWorkers(page, `(${standInForPose})()`);
    await page.context().grantPermissions(['camera']);
    await page.evaluate(() => void (globalThis.permission = new Promise(resolve => globalThis.allow = resolve)));
    await page.click('#use-camera');
    await startStalledRace(page);
    await page.evaluate(() => globalThis.allow());
    assert.match(await textOf(page, '#live-status'), /would slow the race/);
    assert.equal(await page.evaluate(() => globalThis.tracks[0].readyState), 'ended');
    await page.locator('#race').getByText('Stop').click();

    await page.click('#use-camera');
    await page.getByText(/^17 of 17 joints/).waitFor();
    await page.evaluate(() => globalThis.tracks[0].stop());
    assert.match(await textOf(page, '#live-error'), /camera stopped/);
    assert.deepEqual([await page.textContent('#live-toggle'), await page.textContent('#live-status')], ['Run', '']);
  }, page => page.addInitScript(noteTracks)));
});
