/** Loads Dawn and finds an adapter: a GPU if there is one, or else an installed Chromium's SwiftShader. */
import {existsSync, realpathSync} from 'node:fs';
import {delimiter, dirname, join} from 'node:path';
import {backend_util} from '@tensorflow/tfjs-core';
import {flag} from '../flags';

/** Dawn rounds timestamps to 0.1 ms against timing attacks from web pages, which a local script has no need of. */
const DISABLED = 'disable-dawn-features=timestamp_quantization';
/** SwiftShader takes seconds to compile its own unrolled zeroing of a few KiB of workgroup memory. */
const DISABLED_ON_SWIFTSHADER = `${DISABLED},use_vulkan_zero_initialize_workgroup_memory_extension`;
/** Dawn counts subgroup matrices as an unsafe API, and by default hides f16 on NVIDIA's Vulkan driver. */
const ENABLED_FOR_F16 = 'enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia';
const SWIFTSHADER_MANIFEST = 'vk_swiftshader_icd.json';
const BROWSER_COMMANDS = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const BROWSER_FOLDERS = ['/usr/lib/chromium', '/usr/lib64/chromium-browser', '/usr/lib/chromium-browser', '/opt/google/chrome'];
const BINARY_NEEDS: Partial<Record<NodeJS.Platform, string>> = {
  linux: 'glibc 2.34 and the libstdc++ of GCC 12, or later',
  darwin: 'macOS 15 at the least (it declares 26)',
  win32: 'the Visual C++ runtime',
};

/** By their toggles. Dawn crashes if an instance is collected while its devices live. */
const instances = new Map<string, GPU>();
let usesSwiftShader = false;

/** TF.js prints an error's stack and not its `cause`, so the message has to hold the cause. */
function failToLoad(cause: Error): never {
  if (/Cannot find (package|module) 'webgpu'/.test(cause.message)) {
    throw new Error('In Node this backend needs Dawn. Install it with: npm install webgpu@0.6', {cause});
  }
  const needs = BINARY_NEEDS[process.platform] ?? 'Linux, macOS or Windows';
  throw new Error(`The package webgpu is installed, but Dawn's binary did not load. It needs x64 or arm64, and ${needs}. ` +
      `On this ${process.platform}-${process.arch} the cause was: ${cause.message}`, {cause});
}

async function loadDawn(): Promise<(options: string[]) => GPU> {
  const dawn = await import('webgpu').catch(failToLoad);
  // Core tests `instanceof GPUBuffer`.
  Object.assign(globalThis, dawn.globals);
  return dawn.create;
}

function findSwiftShader(): string|undefined {
  const searchPath = process.env.PATH?.split(delimiter) ?? [];
  const browsers = [process.env.CHROME_BIN ?? '', ...searchPath.flatMap(folder => BROWSER_COMMANDS.map(name => join(folder, name)))];
  const folders = [...browsers.filter(path => existsSync(path)).map(path => dirname(realpathSync(path))), ...BROWSER_FOLDERS];
  return folders.map(folder => join(folder, SWIFTSHADER_MANIFEST)).find(path => existsSync(path));
}

/** Debian's Chromium brings a Vulkan loader of its own, and the system often has none. */
function preloadVulkanLoader(folder: string): void {
  const RTLD_NOW = 2;
  const RTLD_NODELETE = 0x1000;
  try {
    process.dlopen({exports: {}}, join(folder, 'libvulkan.so.1'), RTLD_NOW | RTLD_NODELETE);
  } catch {
    // It is no Node addon, so this always throws; the library stays loaded, and Dawn finds it by name.
  }
}

async function instanceForFlags(): Promise<GPU> {
  const toggles = [usesSwiftShader ? DISABLED_ON_SWIFTSHADER : DISABLED];
  if (flag('WEBGPU_CUSTOM_MIXED_PRECISION') || (flag('WEBGPU_CUSTOM_SUBGROUP_MATRIX') && !usesSwiftShader)) toggles.push(ENABLED_FOR_F16);
  const create = await loadDawn();
  const instance = instances.get(toggles.join()) ?? create(toggles);
  instances.set(toggles.join(), instance);
  return instance;
}

export async function requestDawnAdapter(options: GPURequestAdapterOptions): Promise<GPUAdapter> {
  const request = async (): Promise<GPUAdapter|null> => (await instanceForFlags()).requestAdapter(options);
  let adapter = await request();
  const swiftShader = adapter === null ? findSwiftShader() : undefined;
  if (swiftShader !== undefined) {
    process.env.VK_DRIVER_FILES = process.env.VK_ICD_FILENAMES = swiftShader;
    preloadVulkanLoader(dirname(swiftShader));
    usesSwiftShader = true;
    adapter = await request();
  }
  if (adapter === null) {
    throw new Error('Dawn found no GPU, and no Chromium whose software adapter it could use. Install a GPU driver, or Chromium.');
  }
  if (adapter.info.isFallbackAdapter) {
    backend_util.warn(`webgpu-custom found no GPU and runs on a software adapter (${adapter.info.device}), which is slow.`);
  }
  return adapter;
}

/** A device of the application's comes from its own instance, and may be the first that is seen here. */
export async function dawnLanguageFeatures(): Promise<ReadonlySet<string>> {
  return (await instanceForFlags()).wgslLanguageFeatures;
}
