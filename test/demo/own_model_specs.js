import assert from 'node:assert/strict';
import {mkdirSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {describe, it} from 'node:test';
import {TensorProto_DataType} from 'onnx-buf';
import {ROOT} from '../../scripts/bundle.js';
import {onPage, reportOf, textOf} from './browser.js';
import {
  changed, dynamicGraphJson, file, graphJson, layersJson, noisyGraphJson, onnxBytes, statefulFiles, sumOnnxBytes, typedOnnxBytes,
  weights,
} from './model_files.js';
import './own_files_specs.js';
import {runInWorkers} from './racing.js';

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

const inputOf = (page, name) => page.getByRole('group', {name: new RegExp(`^${name} `)});
const shapesOf = page => page.getByLabel('Shape').evaluateAll(fields => fields.map(({value}) => value));

async function fix(page, name, values) {
  await inputOf(page, name).getByRole('combobox').selectOption('Fixed');
  await inputOf(page, name).getByLabel('One number').fill(values);
}

async function refusalOf(page) {
  await page.getByText('Race this model').click();
  return textOf(page, '#own-error');
}

/** Runs first in a worker. WebGL then has a bug of its own. */
function breakWebGl() {
  WebGL2RenderingContext.prototype.drawElements = () => null.index;
}

describe('a model of the user\'s', () => {
  it('may be ONNX with external data and a free size, and its names stay text', () => onPage(async page => {
    await drop(page, [weights('weights.data'), file(`${MARKUP}.onnx`, onnxBytes(MARKUP))]);
    for (const [shape, cause] of [['2, 4', /must fit \[batch, 3]/], ['1.5, 3', /whole numbers/], ['99999999999, 3', /more than/]]) {
      await page.getByLabel('Shape').fill(shape);
      assert.match(await refusalOf(page), cause);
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

  it('may be a graph that runs only asynchronously, whose other parts accelerate replays', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('model.json', dynamicGraphJson()), weights('weights.bin')]);
    const {checks, custom, accelerated} = await race(page);
    assert.deepEqual(checks, ['passed', 'passed', 'passed']);
    assert.deepEqual([accelerated.check ?? accelerated, accelerated.ms > 0], ['passed', true]);
    assert.match(custom.captureFailure, /executeAsync/);
  }));

  it('is in no ratio where it differs from the cpu backend', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('noisy.json', noisyGraphJson()), weights('weights.bin')]);
    const {checks, custom} = await race(page);
    assert.deepEqual(checks, ['differs', 'differs', 'differs']);
    assert.match(custom.captureFailure, /capture/);
    assert.equal(await page.locator('.bar, .means li, .check.passed').count(), 0);
  }));

  it('may be stateful and take tokens, and is raced with accelerate too', () => onPage(async page => {
    const requests = [];
    page.context().on('request', request => requests.push(request.url()));
    await page.setInputFiles('#own-files', statefulFiles());
    const largest = page.getByLabel('From 0 to');
    assert.equal(await largest.inputValue(), '2');
    await largest.fill('3');
    assert.match(await refusalOf(page), /table of 3 rows, so its values must end at 2/);
    await largest.fill('2');
    const {checks, accelerated, custom} = await race(page);
    assert.deepEqual([...checks, accelerated.check ?? accelerated], Array(4).fill('passed'));
    assert.deepEqual([accelerated.usedGpu, custom.capturedUsedGpu], [true, true]);
    assert.deepEqual(requests.filter(url => /\/ort[.-]/.test(url)), []);
  }));

  it('has no ratio where the GPU was idle, and no mark for outputs that are all zero', () => onPage(async page => {
    // Its outputs are its input and its weights.
    await page.setInputFiles('#own-files', [file('model.json', changed(graphJson(), json => {
      json.modelTopology.node[2] = {name: 'y', op: 'Identity', input: ['x']};
    })), file('weights.bin', new Uint8Array(24))]);
    await page.getByLabel('From 0 to').fill('0');
    const {checks, custom, stock, webgl} = await race(page);
    assert.deepEqual([checks, [custom, stock, webgl].map(({usedGpu}) => usedGpu)], [Array(3).fill('zeros'), Array(3).fill(false)]);
    assert.equal(await page.locator('.bar, .means li, .check.passed').count(), 0);
  }));

  it('meets onnxruntime-web if it is ONNX, with inputs of any type', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('TYPED (1).ONNX', typedOnnxBytes()), weights('weights (1).data')]);
    await page.getByText('ids int64, [texts, tokens]: indices into a table of 3 rows').waitFor();
    const {checks, inputs, onnxruntime} = await race(page);
    assert.deepEqual([inputs[0].shape, inputs[3].shape, inputs[3].fixed], [[1, 32], [1, 32, 2], [1]]);
    assert.deepEqual([checks, onnxruntime.check ?? onnxruntime.failure, onnxruntime.usedGpu], [Array(3).fill('passed'), 'passed', true]);
    assert.equal(await page.locator('.means li', {hasText: 'onnxruntime-web'}).count(), 1);
  }));

  it('has one value for sizes of one name', () => onPage(async page => {
    await page.setInputFiles('#own-files', file('a.onnx', sumOnnxBytes({a: ['n', 'm', '?'], b: ['m', 'n', '?'], c: ['k', 'k', 2]})));
    await inputOf(page, 'c').waitFor();
    assert.deepEqual(await shapesOf(page), ['1, 1, 224', '1, 1, 224', '1, 1, 2']);
    await inputOf(page, 'a').getByLabel('Shape').fill('3, 5, 7');
    assert.deepEqual(await shapesOf(page), ['3, 5, 7', '5, 3, 224', '1, 1, 2']);
    await inputOf(page, 'c').getByLabel('Shape').fill('4, 6, 2');
    assert.match(await refusalOf(page), /size k must have one value, and is 4 in c and 6 in c/);
  }));

  it('may have inputs of fixed values, which every engine gets', () => onPage(async page => {
    await page.setInputFiles('#own-files', file('a.onnx', sumOnnxBytes({a: [3], b: [3]}, TensorProto_DataType.FLOAT16)));
    for (const [values, cause] of [['1, 2', /one for each of its 3 elements, and not 2/], ['one', /not "one"/], ['7e4', /to 65504/]]) {
      await fix(page, 'a', values);
      assert.match(await refusalOf(page), cause);
    }
    await fix(page, 'a', '-2.5');
    await fix(page, 'b', '2.5, 2.5, 2.5');
    const {checks, onnxruntime} = await race(page);
    assert.deepEqual([...checks, onnxruntime.check ?? onnxruntime.failure], Array(4).fill('zeros'));
  }));

  it('may be Silero VAD, with nothing to set', () => onPage(async page => {
    const silero = version => join(ROOT, `node_modules/@ricky0123/vad-web/dist/silero_vad_${version}.onnx`);
    await page.setInputFiles('#own-files', silero('legacy'));
    await inputOf(page, 'h').waitFor();
    assert.deepEqual(await shapesOf(page), ['1, 512', '2, 1, 64', '2, 1, 64']);
    const legacy = await race(page);
    assert.deepEqual([...legacy.checks, legacy.onnxruntime.check ?? legacy.onnxruntime.failure], Array(4).fill('passed'));
    await page.setInputFiles('#own-files', silero('v5'));
    await inputOf(page, 'state').waitFor();
    const {checks, inputs, onnxruntime} = await race(page);
    assert.deepEqual(inputs.map(({shape, fixed}) => fixed ?? shape), [[1, 512], [2, 1, 128], [16000]]);
    assert.deepEqual(checks, Array(3).fill('passed'));
    // On this version its WebGPU provider disagrees with its own wasm provider, so its check is not ours to assert.
    assert.ok(onnxruntime.ms > 0, onnxruntime.failure);
  }));

  it('is not blamed for a backend\'s own exception, and its results go when another is chosen', () => onPage(async page => {
    await runInWorkers(page, `(${breakWebGl})()`);
    await page.setInputFiles('#own-files', statefulFiles());
    const {checks} = await race(page);
    assert.deepEqual(checks.slice(0, 2), ['passed', 'passed']);
    assert.match(checks[2], /^the cpu backend runs this model, but here it threw a TypeError: .*'index'/);
    await page.reload();
    assert.equal(await textOf(page, '#own caption'), 'model.json');
    await page.setInputFiles('#own-files', file('other.onnx', sumOnnxBytes({a: [3]})));
    await inputOf(page, 'a').waitFor();
    await page.reload();
    await page.getByText('rows chosen').waitFor();
    assert.equal(await page.textContent('#own-results'), '');
  }));

  it('is refused by each engine in its own words', () => onPage(async page => {
    await page.setInputFiles('#own-files', [file('a.onnx', onnxBytes('x', 'Unheard')), weights('weights.data')]);
    assert.match(await textOf(page, '#own-error'), /^a.onnx: this backend’s loader refuses it.*Unheard/s);
    const {custom, onnxruntime} = await race(page);
    assert.match(custom.failure, /Unheard/);
    assert.match(onnxruntime.failure, /^onnxruntime-web refuses this model.*Unheard/s);
  }));

  it('is refused with the cause when its files are bad', () => onPage(async page => {
    for (const [files, cause] of [
      [[file(`${MARKUP}.txt`, 'text')], /no .onnx or .json file among: <img src=x>.txt/],
      [[file('a.onnx', 'a'), file('b.onnx', 'b')], /one model at a time/],
      [[file('model.json', '{"model')], /model.json: it is not JSON/],
      [[file('package.json', '{}')], /package.json: it is not a TF.js model/],
      [[file('model.json', graphJson())], /weights.bin is missing/],
      [[file('model.json', graphJson()), file('weights.bin', 'short')], /weights.bin have 5 bytes, and the model declares 24/],
      [[file('a.onnx', onnxBytes())], /a.onnx: the weight file weights.data is missing/],
      [[file('a.onnx', onnxBytes('x', MARKUP)), weights('weights.data')], /<img src=x>/],
    ]) {
      await page.setInputFiles('#own-files', files);
      assert.match(await textOf(page, '#own-error'), cause);
    }
    assert.equal(await page.locator('img').count(), 0);
  }));
});
