import assert from 'node:assert/strict';
import {after, before, beforeEach, describe, it} from 'node:test';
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

/** Gives the first engine's state, once both are done. */
async function stateAfterAsking(page, model) {
  await ask(page, model);
  await textOf(page, '#text-status');
  return textOf(page, '.answer.custom .state');
}

const WEIGHTS = 'onnx/model_q4.onnx';
const refusing = status => response => response.writeHead(status).end();
/** The browser's own cache may keep this too. */
const sending = change => (response, body) => response.setHeader('Cache-Control', 'max-age=3600').end(change(body));
const withNoLength = (response, body) => response.write(body.subarray(0, 1000), () => response.end());

const cachedFiles = (page, model) => page.evaluate(async folder => {
  const requests = await (await caches.open('transformers-cache')).keys();
  return requests.flatMap(({url}) => url.split(folder).slice(1));
}, `/${model}/resolve/main/`);

/** Runs in a worker, where 30 s then pass in 3. */
function hurryLongTimers() {
  const {setTimeout} = globalThis;
  globalThis.setTimeout = (work, ms, ...args) => setTimeout(work, ms === 30000 ? 3000 : ms, ...args);
}

describe('the text view', () => {
  before(async () => hub = await serveHub());
  beforeEach(() => Object.assign(hub, {interrupt: undefined, faults: {}, ignoresRanges: false}));
  after(() => hub.close());

  it('loads nothing until asked, streams one download on both engines, and keeps the answers as text', () => {
    const requested = [];
    return onPage(async page => {
      assert.deepEqual(requested.filter(url => /transformers|\/ort[.-]|\.onnx|models\//.test(url)), []);
      await page.locator('meta[name=model-hub]').evaluate((meta, url) => meta.content = url, hub.url);
      await page.fill('#text-prompt', '<b>Who</b> goes?');
      await page.selectOption('#text-length', '16');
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
      await page.fill('#text-prompt', 'Never asked');
      assert.equal(await textOf(page, '#text-asked'), 'Answers to <b>Who</b> goes?');
      await page.reload();
      assert.equal(await textOf(page, '#text-status'), status);
      assert.deepEqual(await page.locator('.written').allTextContents(), written);
      const fields = await Promise.all(['prompt', 'model', 'length'].map(id => page.inputValue(`#text-${id}`)));
      assert.deepEqual(fields, ['<b>Who</b> goes?', TINY_MODEL, '16']);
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

  it('tells a hub that refuses from a model that lacks a file', () => withHub(async page => {
    for (const [i, [faults, cause]] of [
      [{'tokenizer.json': refusing(404), 'tokenizer_config.json': refusing(404)}, /has no tokenizer.* 404 for .*tokenizer_config.json/],
      [{'tokenizer.json': refusing(404)}, /has no tokenizer.* 404 for .*tokenizer.json/],
      [{'config.json': refusing(403)}, /is forbidden. The model may be gated.* 403/],
      [{[WEIGHTS]: refusing(403)}, /is forbidden. The model may be gated.* 403/],
      [{'config.json': refusing(429)}, /too many requests/],
      [{'generation_config.json': refusing(503)}, /a fault of its own.* 503/],
    ].entries()) {
      hub.faults = faults;
      assert.match(await stateAfterAsking(page, `tiny/refused${i}`), cause);
      assert.match(await textOf(page, '.answer.onnxruntime .state'), /^Not asked/);
    }
  }));

  it('gives up on a hub that falls silent, before a file or within one', () => withHub(async page => {
    page.on('worker', worker => worker.evaluate(hurryLongTimers));
    hub.faults = {'config.json': () => {}};
    assert.match(await stateAfterAsking(page, 'tiny/silent'), /did not answer for 30 s, when asked for .*config.json/);
    Object.assign(hub, {faults: {}, interrupt: () => {}});
    assert.match(await stateAfterAsking(page, 'tiny/silent'), /did not answer for 30 s/);
  }));

  it('keeps no bad download that came with status 200, so that asking again works', () => withHub(async page => {
    for (const [name, fault, cause] of [
      ['config.json', sending(() => '<!DOCTYPE html><p>Log in to this network'), /bad .*config.json: the file is an HTML page/],
      [WEIGHTS, sending(() => 'version https://git-lfs.github.com/spec/v1'), /bad .*q4.onnx: the file is a Git LFS pointer/],
      [WEIGHTS, withNoLength, /bad .*q4.onnx: the file ends after 1000 of its \d+ bytes/],
      // Only an engine can tell that this is wrong.
      [WEIGHTS, sending(body => Buffer.alloc(body.length, 0xff)), /truncated, damaged or not ONNX.*asking again fetches the files anew/s],
      ['tokenizer.json', sending(body => body.subarray(0, 50)), /bad .*tokenizer.json: the file is not JSON, or is cut short/],
    ]) {
      hub.faults = {[name]: fault};
      assert.match(await stateAfterAsking(page, 'tiny/spoiled') + await textOf(page, '#text-status'), cause);
      assert.ok(!(await cachedFiles(page, 'tiny/spoiled')).includes(name), `${name} is in the cache`);
    }
    hub.faults = {};
    await ask(page, 'tiny/spoiled');
    assert.match(await textOf(page, '#text-status'), /Both chose the same tokens/);
    assert.ok((await cachedFiles(page, 'tiny/spoiled')).includes(WEIGHTS));
  }));

  it('keeps no JSON that stands in for a file of settings', () => withHub(async page => {
    for (const [i, [name, body, cause]] of [
      ['tokenizer_config.json', '{"error": "Busy"}', /bad .*tokenizer_config.json: the file is a server’s error, "Busy"/],
      ['generation_config.json', 'null', /bad .*generation_config.json: the file is not a JSON object/],
    ].entries()) {
      hub.faults = {[name]: sending(() => body)};
      assert.match(await stateAfterAsking(page, `tiny/busy${i}`), cause);
      assert.ok(!(await cachedFiles(page, `tiny/busy${i}`)).includes(name), `${name} is in the cache`);
    }
  }));

  it('keeps no short download from a mirror that ignores ranges', () => withHub(async page => {
    hub.ignoresRanges = true;
    hub.faults = {[WEIGHTS]: withNoLength};
    assert.match(await stateAfterAsking(page, 'tiny/mirrored'), /bad .*q4.onnx: the file ends after 1000 of its \d+ bytes/);
    assert.ok(!(await cachedFiles(page, 'tiny/mirrored')).includes(WEIGHTS));
  }));

  it('brings back the last question after a reload, and no earlier answer', () => withHub(async page => {
    await stateAfterAsking(page, 'nobody/nothing');
    const isAsked = new Promise(resolve => hub.faults = {'config.json': resolve});
    await page.fill('#text-prompt', 'And then?');
    await ask(page, 'tiny/later');
    await isAsked;
    await page.reload();
    assert.match(await textOf(page, '#text-status'), /^tiny\/later, q4. Stopped/);
    assert.deepEqual(await page.locator('#text-asked, .answer .state').allTextContents(), ['Answers to And then?', 'Stopped', 'Stopped']);
  }));
});
