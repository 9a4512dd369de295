/** The command line. */
import {BROWSER_OPTIONS, parseOrExplain, usageOf} from './command_line.js';

/** The name of this checkout's backend, beside those of `--source`. */
export const CURRENT = 'current';

const OPTIONS = {
  'filter': ['REGEX', 'only rows whose "group/name" matches'],
  'list': [null, 'only list the rows'],
  ...BROWSER_OPTIONS,
  'no-stock': [null, 'leave stock out'],
  'only': ['NAMES', `run only these, with commas between: stock, ${CURRENT}, and the names of --source`],
  'budget': ['MS', 'how long a model is warmed up, and an operator warmed up and timed (default 1000)'],
  'timeout': ['SECONDS', 'give a row up after this long (default 1800)'],
  'json': ['FILE', 'also write the results to this file, after every row'],
  'profile': ['FOLDER', 'write a CPU profile of each timed part of each row; this slows the rows'],
  'dispatches': ['FOLDER', 'time nothing, and write the WGSL and dispatch lists of each row'],
  'references-only': [null, 'only compute the cpu backend\'s results, anew'],
  'help': [null, 'print this'],
};
const CHECKOUT_OPTIONS = {
  source: ['NAME=FOLDER', 'also race the backend of another source tree; may be repeated'],
  write: ['FOLDER', 'run nothing, and write a folder that runs on another machine, with references for the chosen rows'],
};

function positive(name, text) {
  if (!(Number(text) > 0 && Number(text) < 2e6)) throw new Error(`--${name} takes a number above 0 and below 2,000,000, not ${text}.`);
  return Number(text);
}

export function readOptions({isInCheckout}) {
  const known = {...isInCheckout && CHECKOUT_OPTIONS, ...OPTIONS};
  const usage = usageOf(isInCheckout ? 'npm run bench -- [OPTIONS]' : 'node bench.cjs [OPTIONS]', known, 24);
  const {values} = parseOrExplain(known, usage, {repeated: 'source'});
  return {
    source: [], ...values, filter: new RegExp(values.filter ?? '', 'i'),
    budgetMs: positive('budget', values.budget ?? 1000), timeoutMs: positive('timeout', values.timeout ?? 1800) * 1000,
  };
}
