import assert from 'node:assert/strict';
import {mkdirSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {describe, it} from 'node:test';
import {ROOT} from '../../scripts/bundle.js';
import {onPage, reportOf, textOf} from './browser.js';
import {dynamicGraphJson, file, graphJson, layersJson, noisyGraphJson, onnxBytes, weights} from './model_files.js';

const MARKUP = '<img src=x>';

async function race(page) {
  await page.getByText('Race this model').click();
  const [row] = (await reportOf(page, '#own')).rows;
  return {...row, checks: [row.custom, row.stock, row.webgl].map(({check, failure}) => check ?? failure)};
}

async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle(list => {
    const transfer = new DataTransfer();
    for (const [name, bytes] of list) transfer.items.add(new File([Uint8Array.from(bytes)], name));
    return transfer;
  }, files.map(({name, buffer}) => [name, [...buffer]]));
  await page.dispatchEvent('#drop', 'drop', {dataTransfer});
}

describe('a model of the user\'s', () => {
  it('may be ONNX with external data and a free size, and its names stay text', () => onPage(async page => {
    await drop(page, [weights('weights.data'), file(`${MARKUP}.onnx`, onnxBytes(MARKUP))]);
    for (const [shape, cause] of [['2, 4', /must fit \[\?, 3]/], ['1.5, 3', /whole numbers/], ['99999999999, 3', /more than/]]) {
      await page.getByLabel('Shape').fill(shape);
      await page.getByText('Race this model').click();
      assert.match(await textOf(page, '#own-error'), cause);
    }
    await page.getByLabel('Shape').fill('5 x 3');
    const {checks, inputs, custom} = await race(page);
    assert.deepEqual([checks, inputs[0].shape, custom.capturedMs > 0], [['passed', 'passed', 'passed'], [5, 3], true]);
    assert.equal(await textOf(page, '#own caption'), `${MARKUP}.onnx`);
    assert.equal(await page.locator('img').count(), 0);
  }));

  it('may be a layers model in a folder, and has no mark when it was not compared', () => onPage(async page => {
    const folder = join(ROOT, 'build/test/layers_model');
    mkdirSync(folder, {recursive: true});
    for (const {name, buffer} of [file('model.json', layersJson()), weights('weights.bin'), file('labels.json', '[]')]) {
      writeFileSync(join(folder, name), buffer);
    }
    await page.setInputFiles('#own-folder', folder);
    await page.uncheck('#own-check');
    assert.deepEqual((await race(page)).checks, ['none', 'none', 'none']);
    assert.equal(await page.locator('.check.passed').count(), 0);
  }));

  it('may be a graph that runs only asynchronously', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('model.json', dynamicGraphJson()), weights('weights.bin')]);
    const {checks, custom} = await race(page);
    assert.deepEqual(checks, ['passed', 'passed', 'passed']);
    assert.match(custom.captureFailure, /executeAsync/);
  }));

  it('is in no ratio where it differs from the cpu backend', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('noisy.json', noisyGraphJson()), weights('weights.bin')]);
    const {checks, custom} = await race(page);
    assert.deepEqual(checks, ['differs', 'differs', 'differs']);
    assert.match(custom.captureFailure, /capture/);
    assert.equal(await page.locator('.bar, .means li, .check.passed').count(), 0);
  }));

  it('is refused with the cause when its files are bad', () => onPage(async page => {
    for (const [files, cause] of [
      [[file(`${MARKUP}.txt`, 'text')], /no .onnx or .json file among: <img src=x>.txt/],
      [[file('a.onnx', 'a'), file('b.onnx', 'b')], /one model at a time/],
      [[file('model.json', '{"model')], /model.json is not JSON/],
      [[file('package.json', '{}')], /package.json is not a TF.js model/],
      [[file('model.json', graphJson())], /weights.bin is missing/],
      [[file('model.json', graphJson()), file('weights.bin', 'short')], /weights.bin have 5 bytes, and the model declares 24/],
      [[file('a.onnx', onnxBytes())], /weights.data.*it is missing/],
      [[file('a.onnx', onnxBytes('x', MARKUP))], /<img src=x>/],
    ]) {
      await page.setInputFiles('#own-files', files);
      assert.match(await textOf(page, '#own-error'), cause);
    }
    assert.equal(await page.locator('img').count(), 0);
  }));
});
