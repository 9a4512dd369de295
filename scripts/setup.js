/**
 * Installs what is missing: the npm packages, and Chromium where it is needed. Tests (--browser) need it and ONNX's
 * test data; anything else needs it only for its software adapter, on a machine with no GPU.
 */
import {spawnSync} from 'node:child_process';
import {existsSync, renameSync, rmSync, statSync} from 'node:fs';
import {fileURLToPath} from 'node:url';
import {findChromium} from './chromium.js';
import {ONNX_NODE_TESTS, ONNX_PACKAGES} from './onnx_tests.js';

const root = new URL('..', import.meta.url);
const HAS_ADAPTER = `const {create} = await import('webgpu');
const gpu = create([]);
process.exit(await gpu.requestAdapter() === null ? 1 : 0);`;

function run(command, variables = {}) {
  console.log(`> ${command}`);
  const env = {...process.env, DEBIAN_FRONTEND: 'noninteractive', ...variables};
  if (spawnSync(command, {cwd: root, shell: true, stdio: 'inherit', env}).status !== 0) process.exit(1);
}

function installFromDebian(name, alternative) {
  const command = `apt-get update -qq && apt-get install -y -qq --no-install-recommends ${name}`;
  if (process.getuid?.() === 0) return run(command);
  console.error(`${name} is missing. ${alternative}, or on Debian install it with:\n  sudo sh -c '${command}'`);
  process.exit(1);
}

function packagesAreCurrent() {
  const installed = new URL('node_modules/.package-lock.json', root);
  return existsSync(installed) && statSync(installed).mtimeMs >= statSync(new URL('package-lock.json', root)).mtimeMs;
}

function hasAdapter() {
  return spawnSync(process.execPath, ['--input-type=module', '-e', HAS_ADAPTER], {cwd: fileURLToPath(root)}).status === 0;
}

/** The folder gets its name only when it is complete. */
function writeOnnxTests() {
  const [packages, unfinished] = ['build/onnx-python', `${ONNX_NODE_TESTS}.unfinished`];
  rmSync(new URL(unfinished, root), {recursive: true, force: true});
  run(`python3 -m pip install --quiet --upgrade --target ${packages} ${ONNX_PACKAGES.join(' ')}`);
  run(`python3 scripts/write_onnx_tests.py ${unfinished}`, {PYTHONPATH: packages});
  renameSync(new URL(unfinished, root), new URL(ONNX_NODE_TESTS, root));
  rmSync(new URL(packages, root), {recursive: true});
}

if (!packagesAreCurrent()) run('npm ci --no-audit --no-fund');
const isForTests = process.argv.includes('--browser');
if (findChromium() === undefined && (isForTests || !hasAdapter())) installFromDebian('chromium', 'Set CHROME_BIN to a Chromium');
if (isForTests && process.env.ONNX_TEST_DATA === undefined && !existsSync('/usr/share/libonnx-testdata')) {
  installFromDebian('libonnx-testdata', 'Set ONNX_TEST_DATA to the folder onnx/backend/test/data of ONNX 1.12');
}
if (isForTests && !existsSync(new URL(ONNX_NODE_TESTS, root))) writeOnnxTests();
