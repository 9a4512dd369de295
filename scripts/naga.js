/**
 * node scripts/naga.js FOLDER: checks the shaders that test runs left there with naga, the WGSL compiler of Firefox and Deno.
 * Then it runs the backend in Deno, to see that it sends naga nothing that naga does not implement.
 */
import {readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {bundle} from './bundle.js';
import {runDeno} from './deno.js';

/** Dawn accepts this, and so does WGSL. If naga does one day, the check needs another proof that it can fail. */
const KNOWN_REJECT = 'alias Out = i32;\nfn one() -> Out { return 1; }\nfn pair(i: i32) -> array<i32, 2> { return array(one(), i); }';
const SUBGROUPS = /^enable subgroups;/m;
const SUBGROUP_MATRICES = /^enable chromium_experimental_subgroup_matrix;/m;
const LACKS_SUBGROUPS = /requires capability Capabilities\(SUBGROUP\)/;
const MOST_ERRORS_SHOWN = 10;

const [folder] = process.argv.slice(2);
if (folder === undefined) throw new Error('usage: naga.js FOLDER');
const all = readdirSync(folder).map(name => join(folder, name)).map(path => ({path, code: readFileSync(path, 'utf8')}));
const shaders = all.filter(({code}) => !SUBGROUP_MATRICES.test(code));
if (shaders.length === 0) throw new Error(`${folder} has no shaders.`);

// naga knows the subgroup functions but not their directive. Without it, it parses and types the shader, and then
// validates it up to the first of them, which Deno's devices do not allow.
const codes = [KNOWN_REJECT, ...shaders.map(({code}) => code.replace(SUBGROUPS, ''))];
const {features, errors: [knownError, ...errors]} = JSON.parse(runDeno(['scripts/naga_validator.js'], JSON.stringify(codes)));
if (!/Function .* 'pair' is invalid/.test(knownError)) throw new Error(`naga did not reject the shader that it is known to: ${knownError}`);
if (features.some(name => name.includes('subgroup'))) throw new Error('Deno now offers subgroups, so check those shaders whole.');

const results = shaders.map((shader, i) => ({...shader, error: errors[i]})).filter(({error}) => error !== null);
const rejected = results.filter(({code, error}) => !(SUBGROUPS.test(code) && LACKS_SUBGROUPS.test(error)));
for (const {path, error} of rejected.slice(0, MOST_ERRORS_SHOWN)) console.log(`FAILED ${path}\n${error.replace(/(.{200}).+/g, '$1...')}`);
console.log(`${shaders.length - results.length} passed, ${rejected.length} failed, ${results.length - rejected.length} with subgroups ` +
    `checked in part, ${all.length - shaders.length} with subgroup matrices not checked`);
if (rejected.length > 0) process.exit(1);

const script = await bundle('import \'./test/support/in_deno.js\';', 'test/in_deno.cjs', 'node');
console.log(runDeno(['--allow-read', '--allow-env', script]).trim());
