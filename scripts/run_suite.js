/**
 * Runs one suite: node scripts/run_suite.js node|browser|firefox core|own [--grep NAMES] [--files FILES] [--flags JSON]
 * `browser` is Chromium. With --privacy noise|hidden, Firefox protects its canvases.
 * With --bundle NAME it only writes build/test/NAME, which runs on any machine with Node and `webgpu`.
 */
import {spawnSync} from 'node:child_process';
import {rmSync} from 'node:fs';
import {join} from 'node:path';
import {parseArgs} from 'node:util';
import {ROOT} from './bundle.js';
import {PRIVACY_SETTINGS} from './firefox.js';
import {bundleSuite} from './suites.js';

const text = {type: 'string'};
const {values, positionals: [platform, suite]} =
    parseArgs({allowPositionals: true, options: {grep: text, files: text, flags: text, bundle: text, privacy: text}});
const knowsPrivacy = values.privacy === undefined || (platform === 'firefox' && Object.hasOwn(PRIVACY_SETTINGS, values.privacy));
const suites = ['core', 'own', ...platform === 'node' ? ['pretrained'] : []];
if (!['node', 'browser', 'firefox'].includes(platform) || !suites.includes(suite) || !knowsPrivacy) {
  console.error('usage: run_suite.js node|browser|firefox core|own [--grep NAMES] [--files FILES] [--flags JSON] [--bundle NAME]');
  console.error('       run_suite.js firefox own --privacy noise|hidden ...');
  console.error('       run_suite.js node pretrained ...');
  process.exit(2);
}
const flags = JSON.parse(values.flags ?? '{"WEBGPU_CPU_FORWARD": false}');
const file = await bundleSuite(platform, suite, {...values, flags, name: values.bundle});
if (values.bundle === undefined) {
  // The specs make much short-lived garbage.
  const inNode = ['--enable-source-maps', '--max-semi-space-size=64', file];
  const args = platform === 'node' ? inNode : [join(ROOT, 'node_modules/karma/bin/karma'), 'start', 'karma.conf.js'];
  const env = {...process.env, KARMA_BUNDLE: file, KARMA_BROWSER: platform, KARMA_PRIVACY: values.privacy};
  const {status} = spawnSync(process.execPath, args, {cwd: ROOT, stdio: 'inherit', env});
  for (const path of [file, `${file}.map`]) rmSync(path);
  process.exit(status ?? 1);
}
