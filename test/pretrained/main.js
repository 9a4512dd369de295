/** npm run test:pretrained: the specs of this folder, which its arguments narrow. With none, the libraries in Chromium follow. */
import {spawnSync} from 'node:child_process';
import {ROOT} from '../../scripts/bundle.js';

const IN_CHROMIUM = ['pretrained', 'pretrained_packages'].map(name => ['--test-reporter=spec', `test/ort/${name}_test.js`]);
const given = process.argv.slice(2);
const commands = [
  ['scripts/run_suite.js', 'node', 'pretrained', '--flags', '{}', ...given],
  ...given.length === 0 ? [['scripts/build.js'], ...IN_CHROMIUM] : [],
];
for (const args of commands) {
  if (spawnSync(process.execPath, args, {cwd: ROOT, stdio: 'inherit'}).status !== 0) process.exitCode = 1;
}
