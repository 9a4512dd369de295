/** npm run fuzz: runs seeded cases until a count or a time is reached. It exits with 1 if any failed. */
import {parseArgs} from 'node:util';
import * as tf from '@tensorflow/tfjs-core';
import '../support/calm_polling.js';
import 'tfjs-backend-webgpu-custom/node';
import {DEFAULT_OPTIONS, fuzz, generate, KINDS as TFJS_KINDS} from './fuzz.js';
import {ONNX_KINDS} from './onnx/kinds.js';

const KINDS = {...TFJS_KINDS, ...ONNX_KINDS};
const USAGE = `npm run fuzz -- [options]
  --seed N            the first seed (default 1)
  --count N           how many seeds (default 100, or no limit with --seconds)
  --seconds N         start no seed after this time
  --kind NAME         only ${Object.keys(KINDS).join(' or ')} (default: all, for each seed)
  --max-elements N    the largest tensor, from 1000 (default ${DEFAULT_OPTIONS.maxElements}). It changes what a seed makes
  --shrink-seconds N  the time for shrinking each failure (default ${DEFAULT_OPTIONS.shrinkSeconds})
  --flags JSON        flags for the backend's start, such as '{"WEBGPU_CUSTOM_DEFAULT_LIMITS": true}'
  --keep-going        do not stop at the first failure
  --print             print each case before it runs`;
const PROGRESS_MS = 20000;

function readOptions() {
  const typed = (type, names) => Object.fromEntries(names.map(name => [name, {type}]));
  const {values} = parseArgs({options: {
    ...typed('string', ['seed', 'count', 'seconds', 'kind', 'max-elements', 'shrink-seconds', 'flags']),
    ...typed('boolean', ['keep-going', 'print', 'help']),
  }});
  const whole = (name, least, otherwise) => {
    if (values[name] === undefined) return otherwise;
    const isValid = /^\d+$/.test(values[name]) && values[name] >= least;
    if (!isValid) throw new Error(`--${name} takes a whole number from ${least}, not ${values[name]}.`);
    return Number(values[name]);
  };
  const kinds = Object.keys(KINDS).filter(name => name === (values.kind ?? name));
  if (kinds.length === 0) throw new Error(`--kind takes ${Object.keys(KINDS).join(' or ')}, not ${values.kind}.`);
  return {
    ...values,
    kinds,
    flags: JSON.parse(values.flags ?? '{}'),
    seed: whole('seed', 0, 1),
    count: whole('count', 1, values.seconds === undefined ? 100 : Infinity),
    seconds: whole('seconds', 1, Infinity),
    maxElements: whole('max-elements', 1000, DEFAULT_OPTIONS.maxElements),
    shrinkSeconds: whole('shrink-seconds', 0, DEFAULT_OPTIONS.shrinkSeconds),
  };
}

async function main() {
  const options = readOptions();
  if (options.help) return console.log(USAGE);
  for (const [name, value] of Object.entries({PROD: true, ...options.flags})) tf.env().set(name, value);
  const start = Date.now();
  let [seed, passed, failed, lastProgress] = [options.seed, 0, 0, start];
  const printProgress = () =>
    console.log(`seeds ${options.seed} to ${seed - 1}: ${passed} passed, ${failed} failed, ${Math.round((Date.now() - start) / 1000)} s`);
  const goesOn = () => Date.now() - start < options.seconds * 1000 && (failed === 0 || options['keep-going']);
  while (seed < options.seed + options.count && goesOn()) {
    if (Date.now() - lastProgress > PROGRESS_MS) {
      printProgress();
      lastProgress = Date.now();
    }
    for (const name of options.kinds) {
      const kind = KINDS[name];
      if (options.print) console.log(`\n--kind ${name} --seed ${seed}\n${kind.print(await generate(kind, seed, options))}`);
      const failure = await fuzz(kind, seed, options);
      if (failure === null) passed++;
      else failed++;
      if (failure !== null) console.log(`\nFAILED --kind ${name} --seed ${seed} --count 1\n${failure.report}\n`);
    }
    seed++;
  }
  printProgress();
  process.exitCode = failed === 0 ? 0 : 1;
}

main().catch(error => {
  console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n${USAGE}` : error);
  process.exit(2);
});
