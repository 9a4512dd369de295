/** Finds the Deno of a conda prefix, and runs it on lavapipe. */
import {spawnSync} from 'node:child_process';
import {existsSync} from 'node:fs';
import {join} from 'node:path';
import {ROOT} from './bundle.js';
import {lavapipeEnvironment} from './lavapipe.js';

const DENO = join(process.env.DENO_PREFIX ?? join(ROOT, 'build/deno'), 'bin/deno');

/** Where DENO_PREFIX is set, it has to be there. */
export const expectsDeno = () => process.env.DENO_PREFIX !== undefined || (existsSync(DENO) && lavapipeEnvironment() !== undefined);

/** Returns what the script prints, and throws if it fails. */
export function runDeno(args, input) {
  const lavapipe = lavapipeEnvironment();
  if (!existsSync(DENO)) throw new Error(`${DENO} is missing; see docs/development.md.`);
  if (lavapipe === undefined) throw new Error('Deno needs lavapipe for an adapter; see docs/development.md.');
  const env = {...process.env, ...lavapipe, NO_COLOR: '1', DENO_NO_UPDATE_CHECK: '1', DENO_NO_PACKAGE_JSON: '1'};
  const {status, stdout, stderr, error} =
      spawnSync(DENO, ['run', '--no-config', '--no-remote', ...args], {cwd: ROOT, env, input, encoding: 'utf8', maxBuffer: 2 ** 30});
  if (status !== 0) throw new Error(`Deno failed: ${error?.message ?? ''}\n${stdout}${stderr}`);
  return stdout;
}
