/** npm test: lint, the type check, the build, every suite in Node, Chromium and Firefox, and the package's tests. */
import {spawn} from 'node:child_process';
import {rmSync} from 'node:fs';
import {availableParallelism} from 'node:os';
import {join} from 'node:path';
import {ROOT} from './bundle.js';
import {expectsDeno} from './deno.js';
import {expectsFirefox, PRIVACY_SETTINGS} from './firefox.js';
import {lavapipeEnvironment} from './lavapipe.js';
import {expectsMesa} from './mesa.js';

const suite = (platform, name, ...more) => ['scripts/run_suite.js', platform, name, ...more];
const onPackage = name => ['--test-reporter=spec', `test/package/${name}_test.js`];
const BOTH_FLAG_SETS = ['--flags', JSON.stringify([{WEBGPU_CPU_FORWARD: false}, {}])];

const lavapipe = lavapipeEnvironment();
const ON_LAVAPIPE = 'f16, subgroups and subgroup matrices on lavapipe';
const OPTIONAL_PATHS = suite(
    'node', 'own', '--files', 'gpu/(mixed_precision|subgroup|reduction|scan)_test|onnx/matri(ces|x_attention)_test',
    '--grep', '^(?!.*default limits)');

const SHADERS = join(ROOT, 'build/shaders');
const WITH_NAGA = 'every shader of those runs with naga';

const REGISTERS = 'the registers of default shaders on other GPUs';

const IN_BROWSERS = ['--files', 'browser/|backend_test|capture_test|device_loss'];
const ATTENTION = ['--files', 'gpu/attention', '--grep', '^attention (equals|on heads in place is)'];
/** One spec among them compares with onnxruntime, which it loads from Node. */
const IN_BYTES = ['--files', 'onnx/(rounded_|byte_storage)', '--grep', '^(?!.*has the error of rounding)'];
const hasFirefox = expectsFirefox();
const WITH_PRIVACY = Object.fromEntries(Object.keys(PRIVACY_SETTINGS).map(setting =>
  [`Firefox's setting for canvases: ${setting}`, suite('firefox', 'own', '--files', 'canvas_noise', '--privacy', setting)]));

/** Longest first. */
const JOBS = {
  'our specs in Node': suite('node', 'own', '--files', 'test/(?!onnx/|gpu/fuzz_test)'),
  'the fuzzer\'s first seeds': suite('node', 'own', '--files', 'gpu/fuzz_test'),
  'ONNX': suite('node', 'own', '--files', 'test/onnx/'),
  'core\'s suite in Chromium, shaders only and default flags': suite('browser', 'core', ...BOTH_FLAG_SETS),
  ...hasFirefox && {'core\'s suite in Firefox, shaders only': suite('firefox', 'core')},
  'core\'s suite in Node, shaders only and default flags': suite('node', 'core', ...BOTH_FLAG_SETS),
  'other people\'s libraries in Chromium': ['--test-reporter=spec', 'test/libraries/libraries_test.js'],
  'libraries of onnxruntime-web through the plugin': ['--test-reporter=spec', 'test/ort/packages_test.js'],
  'transformers.js and vad-web in Chromium': ['--test-reporter=spec', 'test/ort/libraries_test.js'],
  '/ort\'s fallback in Chromium, with WebGPU and without': ['--test-reporter=spec', 'test/ort/fallback_test.js'],
  'the package, installed outside the checkout': onPackage('install'),
  'applications of four bundlers, with WebGPU and without': onPackage('bundlers'),
  'our specs in Chromium': suite('browser', 'own', ...IN_BROWSERS),
  ...hasFirefox && {'our specs in Firefox': suite('firefox', 'own', ...IN_BROWSERS), ...WITH_PRIVACY},
  ...hasFirefox && {'attention in Firefox': suite('firefox', 'own', ...ATTENTION)},
  ...hasFirefox && {'activations in bytes in Firefox': suite('firefox', 'own', ...IN_BYTES)},
  'the benchmark page in Chromium': ['test/demo/main.js'],
  ...lavapipe && {[ON_LAVAPIPE]: OPTIONAL_PATHS},
  ...expectsMesa() && {[REGISTERS]: ['test/registers/main.js']},
  'the examples of other libraries': onPackage('examples'),
  'the manual\'s samples': onPackage('samples'),
  'the chat': ['--test-reporter=spec', 'test/ort/chat_test.js'],
  'lint': ['node_modules/eslint/bin/eslint.js', '.'],
  'type check': ['node_modules/typescript/bin/tsc', '--noEmit', '--emitDeclarationOnly', 'false'],
};

function run(name, args) {
  const start = Date.now();
  console.log(`started: ${name}`);
  const env = {...process.env, SHADER_FOLDER: SHADERS, ...name === ON_LAVAPIPE && {...lavapipe, REQUIRE_EVERY_PATH: '1'}};
  const child = spawn(process.execPath, args, {cwd: ROOT, env});
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', chunk => output += chunk);
  return new Promise(resolve => child.on('close', status => {
    // What another adapter lacks, lavapipe runs.
    const showsGaps = lavapipe === undefined || args[1] === 'firefox';
    const isNews = line => /\d+ passed|Executed \d+|ℹ pass|gzipped/.test(line) || (showsGaps && line.startsWith('not run:'));
    const summary = output.split('\n').filter(isNews).map(line => `\n    ${line}`).join('');
    console.log(`${status === 0 ? 'passed' : `${output}\nFAILED`}: ${name} (${Math.round((Date.now() - start) / 1000)} s)${summary}`);
    resolve(status === 0);
  }));
}

rmSync(SHADERS, {recursive: true, force: true});
const waiting = Object.entries(JOBS);
// First, because several jobs use it.
const failed = await run('build', ['scripts/build.js']) ? [] : ['build'];
// A job often waits on another thread or process, so two cores have room for three.
await Promise.all(Array.from({length: Math.max(3, availableParallelism() >> 1)}, async () => {
  for (let job = waiting.shift(); job !== undefined; job = waiting.shift()) {
    if (!await run(...job)) failed.push(job[0]);
  }
}));
if (expectsDeno() && !await run(WITH_NAGA, ['scripts/naga.js', SHADERS])) failed.push(WITH_NAGA);
const notRun = Object.entries({
  ...!expectsDeno() && {[WITH_NAGA]: 'which needs Deno and lavapipe; see docs/development.md'},
  ...lavapipe === undefined && {[ON_LAVAPIPE]: 'which is not installed; see docs/development.md'},
  ...!expectsMesa() && {[REGISTERS]: 'which need Mesa\'s compilers; see docs/development.md'},
  ...!hasFirefox && {'the suites in Firefox': 'which need it and on Linux lavapipe; see docs/development.md'},
});
for (const [name, reason] of notRun) console.log(`not run: ${name}, ${reason}`);
if (failed.length > 0) console.log(`Failed: ${failed.join('; ')}`);
else if (notRun.length > 0) console.log(`All that ran passed. Not run: ${notRun.map(([name]) => name).join('; ')}.`);
else console.log('Everything passed, but for any spec that a "not run:" line above names.');
process.exit(failed.length === 0 ? 0 : 1);
