/**
 * Installs what is missing: the npm packages, and Chromium where it is needed. Tests (--browser) need it and ONNX's
 * test data; anything else needs it only for its software adapter, on a machine with no GPU.
 */
import {spawnSync} from 'node:child_process';
import {existsSync, statSync} from 'node:fs';
import {fileURLToPath} from 'node:url';
import {findChromium} from './chromium.js';

const root = new URL('..', import.meta.url);
const HAS_ADAPTER = `const {create} = await import('webgpu');
const gpu = create([]);
process.exit(await gpu.requestAdapter() === null ? 1 : 0);`;

function run(command) {
  console.log(`> ${command}`);
  const env = {...process.env, DEBIAN_FRONTEND: 'noninteractive'};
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

if (!packagesAreCurrent()) run('npm ci --no-audit --no-fund');
const isForTests = process.argv.includes('--browser');
if (findChromium() === undefined && (isForTests || !hasAdapter())) installFromDebian('chromium', 'Set CHROME_BIN to a Chromium');
if (isForTests && process.env.ONNX_TEST_DATA === undefined && !existsSync('/usr/share/libonnx-testdata')) {
  installFromDebian('libonnx-testdata', 'Set ONNX_TEST_DATA to the folder onnx/backend/test/data of ONNX 1.12');
}
