/** npm run test:quick: the checks that find most faults soonest, for use between edits. `npm test` runs them all. */
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {text} from 'node:stream/consumers';
import {ROOT} from './bundle.js';

const inNode = (suite, ...options) => ['scripts/run_suite.js', 'node', suite, ...options];

/** The lists run side by side, and the jobs of each in order. */
const LISTS = [
  {
    'the specs that need no GPU, and those of the backend, fusion and capture':
        inNode('own', '--files', 'test/unit/|gpu/(backend|fusion|capture)_test', '--grep', '^(?!.*default limits)'),
    'lint': ['node_modules/eslint/bin/eslint.js', '--cache', '--cache-location', 'build/eslint_cache', '.'],
  },
  {
    'type check': ['node_modules/typescript/bin/tsc', '--noEmit', '--emitDeclarationOnly', 'false'],
    'the fuzzer\'s first seeds': inNode('own', '--files', 'gpu/fuzz_test', '--grep', '^the fuzzer passes .* --seed [1-6]$'),
  },
];

async function run(name, args) {
  const start = Date.now();
  const child = spawn(process.execPath, args, {cwd: ROOT});
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const counts = stdout.match(/^\d+ passed.*/m)?.[0].replace(/^/, '\n    ') ?? '';
  console.log(`${status === 0 ? 'passed' : `${stdout}${stderr}\nFAILED`}: ${name} (${Math.round((Date.now() - start) / 1000)} s)${counts}`);
  if (status !== 0) process.exitCode = 1;
}

await Promise.all(LISTS.map(async jobs => {
  for (const [name, args] of Object.entries(jobs)) await run(name, args);
}));
