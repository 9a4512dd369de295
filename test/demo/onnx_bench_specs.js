/** Uses the folder that `npm run bench:onnx -- --write` makes. Its version `spoiled` is the real `/ort`, wrong from its fifth call on. */
import assert from 'node:assert/strict';
import {spawnSync} from 'node:child_process';
import {cpSync, mkdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {before, describe, it} from 'node:test';
import {create, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {ROOT} from '../../scripts/bundle.js';

const FOLDER = join(ROOT, 'build/test/onnx_bench');
const SPOILING = `import {InferenceSession} from ${JSON.stringify(join(ROOT, 'src/ort/index.ts'))};
const {run} = InferenceSession.prototype;
let calls = 0;
InferenceSession.prototype.run = async function(...args) {
  const outputs = await run.apply(this, args);
  if (++calls >= 5) outputs.y.data[0] += 0.1;
  return outputs;
};`;
const WORKLOADS = {
  sized: {table: 'sizes', calls: [3, 7, 5].map(length => ({x: {shape: [1, length]}}))},
  heavy: {table: 'heavy', calls: [{x: {shape: [4, 8]}}]},
  broken: {table: 'chat', prompts: [3, 4]},
};

const node = (...args) => spawnSync(process.execPath, args, {cwd: FOLDER, encoding: 'utf8'});
const bench = (...args) => node('kit/bench.cjs', ...args);
const readJson = path => JSON.parse(readFileSync(join(FOLDER, path), 'utf8'));

function sigmoidModel() {
  const dim = ['rows', 'columns'].map(value => ({value: {case: 'dimParam', value}}));
  const type = {value: {case: 'tensorType', value: {elemType: Code.FLOAT, shape: {dim}}}};
  const sigmoid = {opType: 'Sigmoid', input: ['x'], output: ['y']};
  const graph = {name: 'g', node: [sigmoid], input: [{name: 'x', type}], output: [{name: 'y', type}]};
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 17n}], graph}));
}

describe('the ONNX race from cold', () => {
  before(() => {
    rmSync(FOLDER, {recursive: true, force: true});
    for (const entry of ['index', 'node', 'node/onnx', 'onnx/index', 'ort/index']) {
      const path = join(FOLDER, 'tree/src', `${entry}.ts`);
      mkdirSync(join(path, '..'), {recursive: true});
      const real = `export * from ${JSON.stringify(join(ROOT, 'src', `${entry}.ts`))};`;
      writeFileSync(path, entry === 'ort/index' ? real + SPOILING : real);
    }
    for (const [name, workload] of Object.entries(WORKLOADS)) {
      writeFileSync(join(FOLDER, `${name}.onnx`), sigmoidModel());
      writeFileSync(join(FOLDER, `${name}.calls.json`), JSON.stringify(workload));
    }
    const {status, stderr} = node(join(ROOT, 'bench/onnx/main.js'), '--write', 'kit', '--source', 'spoiled=tree');
    assert.equal(status, 0, stderr);
  });

  it('times, counts and profiles a list of calls, and fails a result that goes wrong late', () => {
    const {status, stdout, stderr} = bench('--browser', '--software', '--matrices', 'hidden', '--warm-up', '0', '--timing', '0', '--calls',
        '--json', 'results.json', '--cpu-profile', 'profiles', 'sized.onnx', 'heavy.onnx');
    assert.equal(status, 1, stderr);
    const [sized, heavy] = readJson('results.json').rows.map(row => row.results);
    for (const {ort, ours, spoiled} of [sized, heavy]) {
      for (const result of [ort, ours]) {
        assert.ok(result.failure === undefined && result.coldMs > result.firstMs && result.shaders > 0 && result.peakBytes > 0, stderr);
      }
      assert.ok(ours.difference < 1e-5);
      assert.match(spoiled.failure, /^differs by more than/);
    }
    assert.ok(sized.spoiled.differences['first pass'] < 1e-5);
    assert.deepEqual(Object.values(sized.ours.times).map(times => times.length), [3, 3, 3, 3]);
    assert.equal(sized.ours.newWorstMs, Math.max(...sized.ours.times['first pass'].slice(1)));
    for (const text of ['sized on ours, fourth pass: ', '| Sizes that change |', '| Heavy work, on spoiled |']) {
      assert.ok(stdout.includes(text), stdout);
    }
    assert.ok(readJson('profiles/ours-sized-first-pass.cpuprofile').samples.length > 0);
  });

  it('takes a model for the reference of its float16 twin, whichever is named first', () => {
    for (const suffix of ['.onnx', '.calls.json']) cpSync(join(FOLDER, `heavy${suffix}`), join(FOLDER, `heavy_fp16${suffix}`));
    const {status, stderr} = bench('--browser', '--software', '--matrices', 'hidden', '--warm-up', '0', '--timing', '0', '--only', 'ort',
        '--json', 'twins.json', 'heavy_fp16.onnx', 'heavy.onnx');
    assert.equal(status, 0, stderr);
    const {results} = readJson('twins.json').rows.find(({name}) => name === 'heavy_fp16');
    assert.equal(results.ort.note, 'its result for heavy is the reference');
  });

  it('names what is wrong with an option or a list', () => {
    for (const [args, message] of [
      [['sized.onnx'], /only with --browser/],
      [['--browser', '--matrices', 'on', 'sized.onnx'], /--matrices takes some of/],
      [['--browser', '--only', 'nobody', 'sized.onnx'], /--only takes some of .*spoiled/],
      [['--browser', 'broken.onnx'], /broken.calls.json is no list of calls: it has no tokens/],
    ]) {
      const {status, stderr} = bench(...args);
      assert.equal(status, 2);
      assert.match(stderr, message);
    }
  });
});
