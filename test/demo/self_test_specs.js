import assert from 'node:assert/strict';
import {describe, it} from 'node:test';
import {differenceOf} from '../../demo/worker/self_test/difference.js';
import {onPage, textOf} from './browser.js';
import {runInWorkers} from './racing.js';

async function selfTestReport(page) {
  await page.getByRole('button', {name: 'Run the self-test'}).click();
  await page.locator('#self-test-outcome').waitFor();
  return textOf(page, '#self-test-report');
}

/** Runs first in a worker. It leaves the self-test only the named checks, because all of them take long on a software adapter. */
function keepChecks(names) {
  const post = postMessage;
  globalThis.postMessage = message => {
    const groups = message.value?.groups?.map(group => ({...group, checks: group.checks.filter(name => names.includes(name))}));
    post(groups ? {value: {...message.value, groups: groups.filter(({checks}) => checks.length > 0)}} : message);
  };
}

/** Runs first in a worker. The custom program comes out 1% too large, no shader with atomics compiles, and WGSL has no features. */
function spoilDriver() {
  const {prototype} = globalThis.GPUDevice;
  const {createShaderModule} = prototype;
  prototype.createShaderModule = function({code}) {
    const spoiled = code.replace('* uniforms.factor', '* uniforms.factor * 1.01');
    return createShaderModule.call(this, {code: code.includes('atomic<') ? `<b>${code}` : spoiled});
  };
  Object.defineProperty(navigator.gpu, 'wgslLanguageFeatures', {value: new Set()});
}

describe('the self-test', () => {
  it('passes every path that the device has, says which it lacks, and copies its report', () => onPage(async page => {
    const report = await selfTestReport(page);
    for (const group of ['programs', 'subgroups', 'synchronous reads', 'pixels', 'capture']) {
      assert.match(report, new RegExp(`^${group}: \\d+ passed$`, 'm'));
    }
    assert.match(report, /^f16: not run \(the device lacks shader-f16\)\nsubgroup matrices: not run \(the device lacks/m);
    assert.match(report, /^Browser: .*Chrome.*\nAdapter: .*swiftshader/mi);
    assert.match(await textOf(page, '#self-test-status'), /^Finished: \d+ passed, 4 not run\.$/);
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await page.getByText('Copy the report').click();
    assert.equal(await textOf(page, '#self-test-copied'), 'Copied.');
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), report);
  }, undefined, {hasGpuCanvas: true}));

  it('reports a wrong value and a refused shader, goes on, and passes no path that fell back', () => onPage(async page => {
    await runInWorkers(page, `(${keepChecks})(['scatters', 'multinomial', 'a custom program', 'scans'])`, `(${spoilDriver})()`);
    const report = await selfTestReport(page);
    assert.match(report, /^programs: 2 failed, 2 passed\n {2}FAILED scatters: \S/m);
    assert.match(report, /FAILED a custom program: \d+ of 315 values are wrong in output 0: element \d+ is \S+, and \S+ on the cpu/);
    assert.match(report, /^subgroups: not run \(the backend does not use this path/m);
    assert.equal(await textOf(page, '#self-test-status.error'), 'Finished: 2 failed, 2 passed, 1 not run.');

    await page.context().route('**/worker.js', () => {}, {times: 1});
    await Promise.all([page.waitForRequest('**/worker.js'), page.click('#self-test-toggle')]);
    await page.reload();
    await page.getByText('rows chosen').waitFor();
    assert.equal(await textOf(page, '#self-test-status'), 'Ready.', 'a reload brought back the run before');
  }));

  it('counts what a stop left out as not run', () => onPage(async page => {
    const report = selfTestReport(page);
    await page.getByText('Checking programs').waitFor();
    await page.click('#self-test-toggle');
    assert.match(await report, /stopped after[^]*^capture: not run \(the test was stopped\)/m);
  }));

  it('passes nothing without WebGPU', () => onPage(async page => {
    assert.match(await selfTestReport(page), /^Result: \d+ not run,[^]*^programs: not run \(there is no WebGPU\)/m);
  }, page => page.addInitScript(() => delete Navigator.prototype.gpu)));

  it('lets no NaN, infinity, integer or shape pass for another', () => {
    const result = (values, dtype = 'float32') => [{shape: [values.length], dtype, values}];
    assert.equal(differenceOf(result([NaN, Infinity, 1.00001]), result([NaN, Infinity, 1]), 1e-4), undefined);
    for (const [got, wanted, dtype] of [
      [[NaN], [1]], [[1], [NaN]], [[Infinity, 2], [Infinity, 1]], [[3e38], [Infinity]], [[1e6 + 1], [1e6], 'int32'], [[1, 1], [1]],
    ]) assert.match(differenceOf(result(got, dtype), result(wanted, dtype), 1e-4), /cpu backend/);
  });
});
