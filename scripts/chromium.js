/** Finds an installed Chromium or Chrome, and says how to start it with software WebGPU. */
import {existsSync} from 'node:fs';
import {delimiter, join} from 'node:path';

const COMMANDS = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const APPLICATIONS = [
  '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome',
  '/Applications/Chromium.app/Contents/MacOS/Chromium',
  'C:\\Program Files\\Google\\Chrome\\Application\\chrome.exe',
];

export const CHROMIUM_FLAGS = [
  '--headless=new', '--enable-unsafe-webgpu', '--use-webgpu-adapter=swiftshader',
  // Without the Vulkan flags a WebGPU canvas reads as zeros, and the device is lost.
  '--enable-features=Vulkan', '--use-vulkan=swiftshader', '--use-angle=swiftshader',
  // SwiftShader takes seconds to compile its own zeroing of workgroup memory.
  '--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension',
  '--autoplay-policy=no-user-gesture-required', '--disable-dev-shm-usage', '--disable-background-networking',
  '--disable-component-update', '--disable-sync', '--disable-quic', ...process.getuid?.() === 0 ? ['--no-sandbox'] : [],
];

export function findChromium() {
  const onPath = (process.env.PATH ?? '').split(delimiter).flatMap(folder => COMMANDS.map(name => join(folder, name)));
  return [process.env.CHROME_BIN ?? '', ...onPath, ...APPLICATIONS].find(path => existsSync(path));
}
