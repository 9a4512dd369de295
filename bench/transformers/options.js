/** The command line. */
import {parseArgs} from 'node:util';

/** Each has the name of its value, if it takes one, its help, and its default. */
const OPTIONS = {
  'software': [null, 'use Chromium\'s software adapter, as a machine with no GPU must'],
  'texts': ['COUNT', 'how many texts a pass embeds', '48'],
  'words': ['COUNT', 'the most words of a text; a prompt has a quarter of them', '120'],
  'tokens': ['COUNT', 'how many tokens are generated', '64'],
  'warm-up': ['MS', 'how long work is repeated before it is timed', '700'],
  'timing': ['MS', 'how long it is timed', '500'],
  'timeout': ['SECONDS', 'give a row up after this long', '600'],
  'budget': ['SECONDS', 'end the whole race after this long', '86400'],
  'json': ['FILE', 'also write the results to this file, as they come'],
  'help': [null, 'print this'],
};
const CHECKOUT_OPTIONS = {write: ['FOLDER', 'run nothing, and write a folder that runs on another machine']};

export function readOptions({isInCheckout}) {
  const known = Object.entries({...isInCheckout && CHECKOUT_OPTIONS, ...OPTIONS});
  const usage = [
    `${isInCheckout ? 'npm run bench:transformers --' : 'node bench.cjs'} [OPTIONS] MODEL_FOLDER[:DTYPE]...`,
    ...known.map(([name, [value, help, usual]]) => `  --${name} ${value ?? ''}`.padEnd(22) + help + (usual ? ` (default ${usual})` : '')),
  ].join('\n');
  const types = known.map(([name, [value, , usual]]) =>
    [name, {type: value === null ? 'boolean' : 'string', ...usual && {default: usual}}]);
  const {values, positionals} = parseArgs({options: Object.fromEntries(types), allowPositionals: true});
  if (values.help) {
    console.log(usage);
    process.exit(0);
  }
  if (positionals.length === 0 && values.write === undefined) throw new Error(`Name a model's folder.\n${usage}`);
  const number = (name, least) => {
    const value = Number(values[name]);
    if (Number.isInteger(value) && value >= least && value < 2e6) return value;
    throw new Error(`--${name} takes a whole number from ${least} and below 2,000,000, not ${values[name]}.`);
  };
  return {
    models: positionals, software: values.software, json: values.json, write: values.write,
    timeoutMs: number('timeout', 1) * 1000, budgetMs: number('budget', 1) * 1000,
    settings: {
      textCount: number('texts', 1), mostWords: number('words', 4), tokenCount: number('tokens', 2),
      warmUpMs: number('warm-up', 0), timingMs: number('timing', 0),
    },
  };
}
