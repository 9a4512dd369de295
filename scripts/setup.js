/**
 * Installs what is missing: the npm packages, and Chromium where it is needed. Tests always need it (--browser);
 * anything else needs it only for its software adapter, on a machine with no GPU.
 */
import {spawnSync} from 'node:child_process';
import {existsSync, statSync} from 'node:fs';
import {fileURLToPath} from 'node:url';
import {findChromium} from './chromium.js';

const root = new URL('..', import.meta.url);
const INSTALL_CHROMIUM = 'apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium';
const HAS_ADAPTER = `const {create} = await import('webgpu');
const gpu = create([]);
process.exit(await gpu.requestAdapter() === null ? 1 : 0);`;

function run(command) {
  console.log(`> ${command}`);
  const env = {...process.env, DEBIAN_FRONTEND: 'noninteractive'};
  if (spawnSync(command, {cwd: root, shell: true, stdio: 'inherit', env}).status !== 0) process.exit(1);
}

function packagesAreCurrent() {
  const installed = new URL('node_modules/.package-lock.json', root);
  return existsSync(installed) && statSync(installed).mtimeMs >= statSync(new URL('package-lock.json', root)).mtimeMs;
}

function hasAdapter() {
  return spawnSync(process.execPath, ['--input-type=module', '-e', HAS_ADAPTER], {cwd: fileURLToPath(root)}).status === 0;
}

if (!packagesAreCurrent()) run('npm ci --no-audit --no-fund');
if (findChromium() === undefined && (process.argv.includes('--browser') || !hasAdapter())) {
  if (process.getuid?.() !== 0) {
    console.error(`Chromium is missing. Set CHROME_BIN to one, or on Debian install it with:\n  sudo sh -c '${INSTALL_CHROMIUM}'`);
    process.exit(1);
  }
  run(INSTALL_CHROMIUM);
}
