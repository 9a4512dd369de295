import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {onPage, textOf} from './browser.js';
import {file} from './model_files.js';

/** Keeps the camera's tracks where the test can see them. */
function noteTracks() {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async constraints => {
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
    await page.click('#use-camera');
    assert.match(await textOf(page, '#live-error'), /camera was refused/);
    await page.setInputFiles('#use-picture', file('notes.png', 'text'));
    assert.match(await textOf(page, '#live-error'), /notes.png is not a picture/);
    assert.equal(await textOf(page, '#live-toggle'), 'Run');
  }));
});
