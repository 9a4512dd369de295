/** The command line. */
import {numberIn, parseOptions, usageOf} from '../driver/command_line.js';

const OPTIONS = {
  'software': [null, 'use Chromium\'s software adapter, as a machine with no GPU must'],
  'texts': ['COUNT', 'how many texts a pass embeds', '48'],
  'words': ['COUNT', 'the most words of a text; a prompt has a quarter of them', '120'],
  'tokens': ['COUNT', 'how many tokens are generated', '64'],
  'warm-up': ['MS', 'how long other work is repeated before it is timed', '700'],
  'passes': ['COUNT', 'how many passes over texts come before those that are timed', '10'],
  'timing': ['MS', 'how long it is timed', '500'],
  'timeout': ['SECONDS', 'give a row up after this long', '600'],
  'budget': ['SECONDS', 'end the whole race after this long', '86400'],
  'json': ['FILE', 'also write the results to this file, as they come'],
  'help': [null, 'print this'],
};
const CHECKOUT_OPTIONS = {write: ['FOLDER', 'run nothing, and write a folder that runs on another machine']};

export function readOptions({isInCheckout}) {
  const known = {...isInCheckout && CHECKOUT_OPTIONS, ...OPTIONS};
  const usage = usageOf(`${isInCheckout ? 'npm run bench:transformers --' : 'node bench.cjs'} [OPTIONS] MODEL_FOLDER[:DTYPE]...`, known);
  const {values, positionals} = parseOptions(known, usage, {allowPositionals: true});
  if (positionals.length === 0 && values.write === undefined) throw new Error(`Name a model's folder.\n${usage}`);
  const number = (name, least) => numberIn(values, name, least);
  return {
    models: positionals, software: values.software, json: values.json, write: values.write,
    timeoutMs: number('timeout', 1) * 1000, budgetMs: number('budget', 1) * 1000,
    settings: {
      textCount: number('texts', 1), mostWords: number('words', 4), tokenCount: number('tokens', 2),
      warmUpMs: number('warm-up', 0), warmUpPasses: number('passes', 0), timingMs: number('timing', 0),
    },
  };
}
