import assert from 'node:assert/strict';
import {after, before, describe, it} from 'node:test';
import {onPage, textOf} from './browser.js';
import {serveHub, TINY_MODEL, WORDS} from './mock_hub.js';

let hub;

const withHub = body => onPage(async page => {
  await page.locator('meta[name=model-hub]').evaluate((meta, url) => meta.content = url, hub.url);
  await body(page);
}, undefined, {otherSite: hub.url});

async function ask(page, model) {
  await page.fill('#text-model', model);
  await page.click('#text-toggle');
}

describe('the text view', () => {
  before(async () => hub = await serveHub());
  after(() => hub.close());

  it('loads nothing until asked, streams one download on both engines, and keeps the answers as text', () => {
    const requested = [];
    return onPage(async page => {
      assert.deepEqual(requested.filter(url => /transformers|\/ort[.-]|\.onnx|models\//.test(url)), []);
      await page.locator('meta[name=model-hub]').evaluate((meta, url) => meta.content = url, hub.url);
      await ask(page, hub.url + TINY_MODEL);
      const status = await textOf(page, '#text-status');
      const written = Array(2).fill(WORDS.slice(2, -1).join(' '));
      assert.deepEqual(await page.locator('.written').allTextContents(), written, await page.textContent('#text-answers'));
      assert.equal(await page.locator('.written *').count(), 0);
      assert.match(status, /× onnxruntime-web’s speed. Both chose the same tokens. WebGPU runs on a software adapter/);
      for (const state of await page.locator('.answer .state').allTextContents()) assert.match(state, /^6 tokens, the first after/);
      const [own, other] = (await page.locator('.rate b').allTextContents()).map(rate => Number(rate.replace(',', '')));
      assert.ok(Math.abs(parseFloat(status.match(/at (.*)×/)[1]) / (own / other) - 1) < 0.07, `${status} ${own} ${other}`);
      assert.equal(hub.downloads.length, 1);
      assert.equal(requested.filter(url => url.endsWith('.wasm')).length, 1, 'only onnxruntime-web needs its WebAssembly');
      await page.reload();
      assert.equal(await textOf(page, '#text-status'), status);
      assert.deepEqual(await page.locator('.written').allTextContents(), written);
    }, page => page.on('request', request => requested.push(request.url())), {otherSite: hub.url});
  });

  it('shows a download\'s progress, and Stop ends the download', () => withHub(async page => {
    const closed = new Promise(resolve => hub.interrupt = response => response.on('close', resolve));
    await ask(page, 'tiny/slow');
    await page.waitForFunction(() => document.querySelector('.answer progress').value > 0.4);
    assert.match(await textOf(page, '.answer.custom .state'), /^Fetching the model: [\d.]+ KiB of [\d.]+ KiB$/);
    await page.click('#text-toggle');
    await closed;
    assert.match(await textOf(page, '#text-status'), /Stopped\./);
    assert.deepEqual(await page.locator('.answer .state').allTextContents(), ['Stopped', 'Stopped']);
  }));

  it('names the cause when a model cannot be had', () => withHub(async page => {
    await ask(page, 'no name');
    assert.match(await textOf(page, '#text-error'), /"no name" is not/);
    hub.interrupt = response => response.socket.end();
    for (const [model, dtype, cause] of [
      ['nobody/nothing', 'q4', /nobody\/nothing is not a public model/],
      [TINY_MODEL, 'fp32', /has no ONNX file of the weights fp32/],
      ['tiny/cut', 'q4', /download of tiny\/cut broke off/],
    ]) {
      await page.selectOption('#text-dtype', dtype);
      await ask(page, model);
      assert.match(await textOf(page, '#text-status'), /no comparison/);
      assert.match(await textOf(page, '.answer.custom .state'), cause);
    }
  }));
});
