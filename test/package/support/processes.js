/** Runs the commands that a user would. */
import {spawnSync} from 'node:child_process';

const CALM_POLLING = new URL('../../support/calm_polling.js', import.meta.url).href;
/** Without what `npm test` and `node --test` tell their children, which would lead npm back to the checkout. */
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) =>
  !/^(npm_(package|lifecycle|config_local_prefix)|INIT_CWD|NODE_TEST_CONTEXT)/.test(name)));

/** Returns what it prints, and throws if it fails. */
export function run(cwd, command, ...args) {
  const {status, stdout, stderr, error} = spawnSync(command, args, {cwd, env, encoding: 'utf8', timeout: 900000});
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} failed: ${error?.message ?? ''}\n${stdout}${stderr}`);
  return stdout.trim();
}

export const node = (cwd, ...args) => run(cwd, process.execPath, '--import', CALM_POLLING, ...args);

export const lastLineAsJson = output => JSON.parse(output.split('\n').at(-1));
