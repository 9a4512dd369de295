/** node scripts/run.js SCRIPT [ARGS...]: bundles a script into build/ and runs it. With --no-run it only bundles. */
import {spawnSync} from 'node:child_process';
import {resolve} from 'node:path';
import {bundle} from './bundle.js';

const [script, ...args] = process.argv.slice(2);
const name = script.replace(/\.js$/, '').split(/[\\/]/).slice(-2).join('_');
const file = await bundle(`import ${JSON.stringify(resolve(script))};`, `${name}.cjs`, 'node');
if (args.includes('--no-run')) console.log(file);
else process.exit(spawnSync(process.execPath, [file, ...args], {stdio: 'inherit'}).status ?? 1);
