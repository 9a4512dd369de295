/**
 * Runs Node on Mesa's Vulkan driver for a GPU that is not there: shaders compile for real, and nothing executes.
 * `node scripts/mesa.js` unpacks Mesa from Debian 13's backports, with its own glibc, and installs nothing on the system.
 */
import {execFileSync, spawnSync} from 'node:child_process';
import {existsSync, mkdirSync, readdirSync, realpathSync, renameSync, rmSync, writeFileSync} from 'node:fs';
import {userInfo} from 'node:os';
import {join} from 'node:path';
import {fileURLToPath} from 'node:url';
import {ROOT} from './bundle.js';

export const MESA_PREFIX = process.env.MESA_PREFIX ?? join(ROOT, 'build/mesa');
const LIBRARIES = join(MESA_PREFIX, 'usr/lib/x86_64-linux-gnu');
/** It is written last. */
const READY = join(MESA_PREFIX, 'ready');
const PACKAGES = ['mesa-vulkan-drivers', 'mesa-drm-shim', 'libvulkan-dev', 'libdrm-dev', 'libstdc++6'];

/**
 * By family. A shim stands in for the kernel's driver. `spills` and `instructions` name figures of the compiler's, and `others` those
 * that tell how many threads can run at once, or how long they take.
 */
export const ABSENT_GPUS = {
  intel: {
    name: 'Iris Xe', driver: 'intel', shim: 'intel', env: {},
    spills: 'Spills', instructions: 'Instructions', others: ['Max live registers'],
  },
  apple: {
    name: 'Apple M1', driver: 'asahi', shim: 'asahi', env: {},
    spills: 'Spills', instructions: 'Instructions', others: ['Threads'],
  },
  adreno: {
    name: 'Adreno 740', driver: 'freedreno', shim: 'freedreno', env: {FD_GPU_ID: '740'},
    spills: 'STP Count', instructions: 'Instruction Count', others: ['Max Waves Per Core'],
  },
  amd: {
    name: 'Radeon 680M', driver: 'radeon', shim: 'amdgpu', env: {AMDGPU_GPU_ID: 'rembrandt'},
    spills: 'Spilled VGPRs', instructions: 'Instructions', others: ['Subgroups per SIMD'],
  },
};

/** Where MESA_PREFIX is set, it has to be there. */
export const expectsMesa = () => process.env.MESA_PREFIX !== undefined || existsSync(READY);

/** The figures of each pipeline that the script creates replace the file `env.SHADER_FIGURES`, as JSON. Throws if the script fails. */
export function runOnAbsentGpu({driver, shim, env: ofGpu}, args, env) {
  if (!existsSync(READY)) throw new Error(`${MESA_PREFIX} has no Mesa. Run: node scripts/mesa.js`);
  const manifest = join(MESA_PREFIX, `${driver}.json`);
  const ICD = {library_path: join(LIBRARIES, `libvulkan_${driver}.so`), api_version: '1.4.0'};
  writeFileSync(manifest, JSON.stringify({file_format_version: '1.0.1', ICD}));
  const preload = join(LIBRARIES, `lib${shim}_noop_drm_shim.so`);
  const {status, signal, stdout, stderr} = spawnSync(
      join(LIBRARIES, 'ld-linux-x86-64.so.2'), ['--library-path', LIBRARIES, '--preload', preload, process.execPath, ...args], {
        cwd: ROOT, encoding: 'utf8', maxBuffer: 2 ** 28,
        env: {
          ...process.env, ...ofGpu, ...env, VK_DRIVER_FILES: manifest, REAL_LOADER: join(LIBRARIES, 'real_loader.so'),
          MESA_SHADER_CACHE_DISABLE: 'true', XDG_RUNTIME_DIR: MESA_PREFIX,
        },
      });
  if (status !== 0) throw new Error(`Node ended with ${status ?? signal} on Mesa's ${driver} driver:\n${stdout}${stderr}`);
  return stdout;
}

/** apt gets lists and a cache of its own, and an empty status, so that it downloads every library that Mesa needs. */
function download(folder) {
  for (const path of ['lists/partial', 'archives/partial', 'none']) mkdirSync(join(folder, path), {recursive: true});
  const mirrors = execFileSync('apt-get', ['indextargets', '--no-release-info', '--format', '$(REPO_URI)'], {encoding: 'utf8'});
  const mirror = mirrors.split('\n').find(uri => /\/debian\/?$/.test(uri)) ?? 'http://deb.debian.org/debian';
  const source = suite => `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${suite} main\n`;
  writeFileSync(join(folder, 'sources.list'), source('trixie') + source('trixie-backports'));
  writeFileSync(join(folder, 'status'), '');
  const paths = {
    'Etc::SourceList': 'sources.list', 'Etc::SourceParts': 'none', 'State::Lists': 'lists', 'State::status': 'status', 'Cache': '',
  };
  const options = [
    '-qq', '-oDebug::NoLocking=1', `-oAPT::Sandbox::User=${userInfo().username}`,
    ...Object.entries(paths).map(([name, path]) => `-oDir::${name}=${join(folder, path)}`),
  ];
  const apt = (...args) => execFileSync('apt-get', [...options, ...args], {stdio: 'inherit'});
  apt('update');
  apt('install', '-y', '--download-only', '--no-install-recommends', '-t', 'trixie-backports', ...PACKAGES);
  return readdirSync(join(folder, 'archives')).filter(name => name.endsWith('.deb')).map(name => join(folder, 'archives', name));
}

function install() {
  const downloads = join(MESA_PREFIX, 'apt');
  for (const file of download(downloads)) execFileSync('dpkg', ['-x', file, MESA_PREFIX], {stdio: 'inherit'});
  rmSync(downloads, {recursive: true});
  // Dawn looks for the Vulkan loader beside the executable, which is that folder's ld.so.
  const loader = join(LIBRARIES, 'libvulkan.so.1');
  renameSync(realpathSync(loader), join(LIBRARIES, 'real_loader.so'));
  rmSync(loader);
  const headers = join(MESA_PREFIX, 'usr/include');
  const compile = (source, library) => execFileSync('gcc', [
    '-O1', '-shared', '-fPIC', '-Wl,-Bsymbolic', '-idirafter', headers, `-I${headers}/libdrm`,
    '-o', library, join(ROOT, 'scripts/mesa', source),
  ], {stdio: 'inherit'});
  compile('reporting_loader.c', loader);
  compile('intel_shim.c', join(LIBRARIES, 'libintel_noop_drm_shim.so'));
  writeFileSync(READY, '');
}

if (process.argv[1] === fileURLToPath(import.meta.url) && !existsSync(READY)) install();
