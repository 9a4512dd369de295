/** Uses the folder that `npm run bench -- --write` makes. Its version `spoiled` is the real backend with wrong products. */
import assert from 'node:assert/strict';
import {spawnSync} from 'node:child_process';
import {mkdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {before, describe, it} from 'node:test';
import {ROOT} from '../../scripts/bundle.js';

const FOLDER = join(ROOT, 'build/test/bench');
const ROW = ['--filter', 'matmul 37x41x43'];
const ROW_FILES = 'sweep-matmul-37x41x43';

const spoiledEntry = entry => `import {getKernel, unregisterKernel, registerKernel, abs} from '@tensorflow/tfjs-core';
export * from ${JSON.stringify(join(ROOT, 'src', entry))};
const kernel = getKernel('BatchMatMul', 'webgpu-custom');
unregisterKernel('BatchMatMul', 'webgpu-custom');
registerKernel({...kernel, kernelFunc: call => kernel.kernelFunc({...call, inputs: {...call.inputs, a: abs(call.inputs.a)}})});`;

const node = (...args) => spawnSync(process.execPath, args, {cwd: FOLDER, encoding: 'utf8'});
const bench = (...args) => node('kit/bench.cjs', ...args);
const read = path => readFileSync(join(FOLDER, path), 'utf8');

describe('the benchmark', () => {
  before(() => {
    rmSync(FOLDER, {recursive: true, force: true});
    mkdirSync(join(FOLDER, 'tree/src'), {recursive: true});
    for (const entry of ['index.ts', 'node.ts']) writeFileSync(join(FOLDER, 'tree/src', entry), spoiledEntry(entry));
    const {status, stderr} = node(join(ROOT, 'bench/main.js'), '--write', 'kit', '--source', 'spoiled=tree', ...ROW);
    assert.equal(status, 0, stderr);
  });

  for (const [platform, ...options] of [['Node'], ['Chromium', '--browser', '--software']]) {
    it(`times and profiles right results in ${platform}, and fails a wrong one`, () => {
      const {status, stderr} = bench(...ROW, ...options, '--budget', '50', '--json', `${platform}.json`, '--profile', platform);
      assert.equal(status, 1, stderr);
      const {current, stock, spoiled} = JSON.parse(read(`${platform}.json`)).rows[0].results;
      assert.ok(current.ms > 0 && stock.ms > 0, stderr);
      assert.match(spoiled.failure, /^wrong result/);
      assert.ok(JSON.parse(read(`${platform}/current-${ROW_FILES}-steady.cpuprofile`)).samples.length > 0);
    });
  }

  it('saves WGSL and dispatch lists in which two versions differ', () => {
    assert.equal(bench(...ROW, '--dispatches', 'lists').status, 0);
    const dispatchesOf = version => read(`lists/${version}/${ROW_FILES}/dispatches.txt`).match(/^\d+\.wgsl +workgroups \d+x\d+x\d+/gm);
    const shaderOf = version => read(`lists/${version}/${ROW_FILES}/001.wgsl`);
    assert.equal(dispatchesOf('current').length, 1);
    assert.match(shaderOf('current'), /@compute/);
    assert.notEqual(shaderOf('spoiled'), shaderOf('current'));
  });

  it('names a bad option', () => {
    for (const [args, message] of [[['--only', 'nobody'], /--only takes some of/], [['--budget', 'x'], /--budget takes a number/]]) {
      const {status, stderr} = bench(...args);
      assert.equal(status, 2);
      assert.match(stderr, message);
    }
  });
});
