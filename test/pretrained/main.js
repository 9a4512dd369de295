/** npm run test:pretrained: the specs of this folder, which its arguments narrow. With none, the pipelines of transformers.js follow. */
import {spawnSync} from 'node:child_process';
import {ROOT} from '../../scripts/bundle.js';

const given = process.argv.slice(2);
const commands = [
  ['scripts/run_suite.js', 'node', 'pretrained', '--flags', '{}', ...given],
  ...given.length === 0 ? [['scripts/build.js'], ['--test-reporter=spec', 'test/ort/pretrained_test.js']] : [],
];
for (const args of commands) {
  if (spawnSync(process.execPath, args, {cwd: ROOT, stdio: 'inherit'}).status !== 0) process.exitCode = 1;
}
