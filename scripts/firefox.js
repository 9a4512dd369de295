/** Finds Firefox and a software adapter for it, and lets karma start them. */
import {existsSync, readdirSync, writeFileSync} from 'node:fs';
import {delimiter, join} from 'node:path';
import {ROOT} from './bundle.js';

const DRIVERS = '/usr/share/vulkan/icd.d';

const PREFERENCES = {
  'dom.webgpu.enabled': true,
  'gfx.webgpu.ignore-blocklist': true,
  'dom.max_script_run_time': 0,
  'media.autoplay.default': 0,
  // The specs need only 127.0.0.1.
  'network.dns.disabled': true,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'app.normandy.enabled': false,
  'app.update.enabled': false,
  'browser.aboutwelcome.enabled': false,
  'browser.newtabpage.enabled': false,
  'browser.preonboarding.enabled': false,
  'browser.shell.checkDefaultBrowser': false,
  'browser.startup.homepage_override.mstone': 'ignore',
  'datareporting.policy.dataSubmissionEnabled': false,
  'dom.push.connection.enabled': false,
  'media.gmp-manager.updateEnabled': false,
};

/** The settings that keep a page from reading its own canvases exactly: one adds noise, and the other hides them. */
export const PRIVACY_SETTINGS = {
  noise: {
    'privacy.fingerprintingProtection': true,
    'privacy.fingerprintingProtection.overrides': '+CanvasRandomization,-EfficientCanvasRandomization',
  },
  hidden: {'privacy.resistFingerprinting': true},
};

/** Undefined if there is none. Where FIREFOX_BIN is set, it has to be there. */
function findFirefox() {
  const {FIREFOX_BIN, PATH = ''} = process.env;
  if (FIREFOX_BIN !== undefined && !existsSync(FIREFOX_BIN)) throw new Error(`FIREFOX_BIN is set, but ${FIREFOX_BIN} is missing.`);
  // conda's bin/firefox is a script, and ending it would leave the browser running.
  const places = [join(ROOT, 'build/firefox/bin/FirefoxApp'), ...PATH.split(delimiter), '/Applications/Firefox.app/Contents/MacOS'];
  return FIREFOX_BIN ?? places.map(folder => join(folder, 'firefox')).find(path => existsSync(path));
}

function findLavapipe() {
  return existsSync(DRIVERS) ? readdirSync(DRIVERS).find(name => name.startsWith('lvp_icd')) : undefined;
}

/** On Linux, Firefox may have no adapter but lavapipe. */
export function expectsFirefox() {
  const hasAdapter = process.platform !== 'linux' || findLavapipe() !== undefined;
  return findFirefox() !== undefined && (hasAdapter || process.env.FIREFOX_BIN !== undefined);
}

/** A launcher for karma. It runs on the system's lavapipe if there is one, and else on the GPU. */
export function FirefoxLauncher(baseBrowserDecorator, args) {
  baseBrowserDecorator(this);
  this.name = 'Firefox';
  this.ENV_CMD = 'FIREFOX_BIN';
  this._start = url => {
    const preferences = Object.entries({...PREFERENCES, ...PRIVACY_SETTINGS[args.privacy]});
    writeFileSync(join(this._tempDir, 'user.js'), preferences.map(pair => `user_pref(${JSON.stringify(pair).slice(1, -1)});\n`).join(''));
    const lavapipe = findLavapipe();
    // The specs spend their time compiling, not running.
    if (lavapipe !== undefined) Object.assign(process.env, {VK_ICD_FILENAMES: join(DRIVERS, lavapipe), GALLIVM_PERF: 'nopt'});
    this._execCommand(findFirefox(), ['--headless', '--no-remote', '--profile', this._tempDir, url]);
  };
}
