/** The command line. */
import {availableParallelism} from 'node:os';
import {parseArgs} from 'node:util';
import {ENGINES} from './names.js';

/** Each has the name of its value, if it takes one, its help, and its default. */
const OPTIONS = {
  'browser': [null, 'run in headless Chromium (CHROME_BIN, or an installed one), not in Node'],
  'software': [null, 'with --browser, use Chromium\'s software adapter, as a machine with no GPU must'],
  'only': ['ENGINES', `some of ${ENGINES.join(',')}`, ENGINES.slice(0, 3).join(',')],
  'warm-up': ['MS', 'how long a frame is repeated before it is timed', '700'],
  'timing': ['MS', 'how long it is timed', '500'],
  'prompt': ['TOKENS', 'the length of a decoder\'s prompt', '128'],
  'tokens': ['TOKENS', 'how many follow it, one at a time', '128'],
  'late': ['TOKENS', 'also time tokens after this many others, or 0 for none', '4000'],
  'check-late': [null, 'run those on onnxruntime too, and compare'],
  'tolerance': ['SHARE', 'the difference that fails a row (default 0.001, or 0.05 if the file\'s name says 16-bit floats or 8 bits)'],
  'timeout': ['SECONDS', 'give an engine up on a model after this long', '600'],
  'budget': ['SECONDS', 'end the whole race after this long', '86400'],
  'at-once': ['COUNT', 'how many browsers or processes start together, to then run one by one', `${Math.ceil(availableParallelism() / 2)}`],
  'json': ['FILE', 'also write the results to this file, as they come'],
  'profile': [null, 'also print the GPU time of this backend\'s dispatches'],
  'help': [null, 'print this'],
};
const CHECKOUT_OPTIONS = {write: ['FOLDER', 'run nothing, and write a folder that runs on another machine']};

function parse(isInCheckout) {
  const known = Object.entries({...isInCheckout && CHECKOUT_OPTIONS, ...OPTIONS});
  const usage = [
    `${isInCheckout ? 'npm run bench:onnx --' : 'node bench.cjs'} [OPTIONS] MODEL.onnx[:1x128|:NAME=1x128,NAME=1]...`,
    ...known.map(([name, [value, help, usual]]) => `  --${name} ${value ?? ''}`.padEnd(22) + help + (usual ? ` (default ${usual})` : '')),
  ].join('\n');
  const types = known.map(([name, [value, , usual]]) =>
    [name, {type: value === null ? 'boolean' : 'string', ...usual && {default: usual}}]);
  let parsed;
  try {
    parsed = parseArgs({options: Object.fromEntries(types), allowPositionals: true});
  } catch (error) {
    throw new Error(`${error.message}\n${usage}`);
  }
  if (parsed.values.help) {
    console.log(usage);
    process.exit(0);
  }
  if (parsed.positionals.length === 0 && parsed.values.write === undefined) throw new Error(`Name a model.\n${usage}`);
  return parsed;
}

export function readOptions({isInCheckout}) {
  const {values, positionals} = parse(isInCheckout);
  const number = (name, least, isWhole = false) => {
    const value = Number(values[name]);
    if (value >= least && value < 2e6 && (!isWhole || Number.isInteger(value))) return value;
    throw new Error(`--${name} takes a ${isWhole ? 'whole ' : ''}number from ${least} and below 2,000,000, not ${values[name]}.`);
  };
  const names = values.only.split(',');
  const unknown = names.find(name => !ENGINES.includes(name));
  if (unknown !== undefined) throw new Error(`--only takes some of ${ENGINES.join(',')}, not "${unknown}".`);
  return {
    models: positionals, engines: ENGINES.filter(name => names.includes(name)),
    browser: values.browser, software: values.software, json: values.json, write: values.write,
    tolerance: values.tolerance && number('tolerance', 0), atOnce: number('at-once', 1, true),
    timeoutMs: number('timeout', 1) * 1000, budgetMs: number('budget', 1) * 1000,
    settings: {
      warmUpMs: number('warm-up', 0), timingMs: number('timing', 0), isProfiled: values.profile, checksLate: values['check-late'],
      promptLength: number('prompt', 1, true), tokenCount: number('tokens', 1, true), lateLength: number('late', 0, true),
    },
  };
}
