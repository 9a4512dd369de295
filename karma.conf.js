/** Runs a bundled suite in a headless browser, Chromium unless scripts/run_suite.js asks for Firefox. It also names the bundle. */
import {basename} from 'node:path';
import {CHROMIUM_FLAGS, findChromium} from './scripts/chromium.js';
import {bundle} from './scripts/bundle.js';
import {FirefoxLauncher} from './scripts/firefox.js';
import {saveShader, SHADER_FOLDER} from './scripts/shader_folder.js';
import {bundleSuite} from './scripts/suites.js';

const TEN_MINUTES = 600000;
/** Chromium's clock then has steps of 5 µs. Core's spec of `nextFrame` wants time to pass, and a frame can come within the usual 100. */
const ISOLATION = [['Cross-Origin-Opener-Policy', 'same-origin'], ['Cross-Origin-Embedder-Policy', 'require-corp']]
    .map(([name, value]) => ({match: '.*', name, value}));

function NewsReporter() {
  this.onBrowserInfo = (browser, {shader, notRun}) => {
    if (shader !== undefined) saveShader(shader);
    if (notRun !== undefined) console.log(`\nnot run: ${notRun}`);
  };
}

export default async function configure(config) {
  process.env.CHROME_BIN = findChromium() ?? '';
  const isFirefox = process.env.KARMA_BROWSER === 'firefox';
  const privacy = process.env.KARMA_PRIVACY;
  const specs = process.env.KARMA_BUNDLE ?? await bundleSuite('browser', 'core', {flags: {WEBGPU_CPU_FORWARD: false}, name: 'core'});
  const workers = await Promise.all(['worker.js', 'pixels_worker.js'].map(file =>
    bundle(`import './test/support/${file}';`, `test/${file}`, 'browser')));
  const served = pattern => ({pattern, included: false, watched: false});
  config.set({
    frameworks: ['jasmine'],
    files: [{pattern: specs, watched: false}, ...workers.map(served), served('node_modules/@tensorflow/tfjs-core/dist/tf-core.min.js'),
      served('node_modules/@tensorflow/tfjs-backend-cpu/dist/tf-backend-cpu.min.js')],
    customHeaders: [
      // A worker takes its policy from its own script's response.
      {match: '/worker\\.js', name: 'Content-Security-Policy', value: 'default-src \'none\''},
      ...!isFirefox && basename(specs).startsWith('core') ? ISOLATION : [],
    ],
    listenAddress: '127.0.0.1',
    hostname: '127.0.0.1',
    browsers: ['WebGPU'],
    customLaunchers: {
      WebGPU: isFirefox ? {base: 'Firefox', privacy} : {base: 'Chrome', flags: [...CHROMIUM_FLAGS, '--js-flags=--expose-gc']},
    },
    client: {jasmine: {random: false}, collectsShaders: SHADER_FOLDER !== undefined && !isFirefox, privacy},
    plugins: [
      'karma-jasmine', 'karma-chrome-launcher', {'launcher:Firefox': ['type', FirefoxLauncher], 'reporter:news': ['type', NewsReporter]},
    ],
    reporters: ['dots', 'news'],
    captureTimeout: TEN_MINUTES,
    singleRun: true,
    browserNoActivityTimeout: TEN_MINUTES,
    browserDisconnectTimeout: TEN_MINUTES,
    pingTimeout: TEN_MINUTES,
  });
}
