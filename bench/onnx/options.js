/** The command line. */
import {availableParallelism} from 'node:os';
import {BROWSER_OPTIONS, numberIn, parseOrExplain, usageOf} from '../driver/command_line.js';
import {ENGINES, USUAL_ENGINES} from './names.js';

const MATRIX_CHOICES = ['hidden', 'offered'];

const OPTIONS = {
  ...BROWSER_OPTIONS,
  'only': ['ENGINES', `some of ${ENGINES.join(',')} and the names of --source (default ${USUAL_ENGINES.join(',')} and those)`],
  'matrices': ['CHOICES', 'whether a list of calls runs with subgroup matrices hidden, offered, or both', MATRIX_CHOICES.join(',')],
  'warm-up': ['MS', 'how long a frame is repeated before it is timed', '700'],
  'timing': ['MS', 'how long it is timed', '500'],
  'prompt': ['TOKENS', 'the length of a decoder\'s prompt', '128'],
  'tokens': ['TOKENS', 'how many follow it, one at a time', '128'],
  'late': ['TOKENS', 'also time tokens after this many others, or 0 for none', '4000'],
  'check-late': [null, 'run those on onnxruntime too, and compare'],
  'repeat': ['CALLS', 'for heavy work and chats: only make the call, or the long prompt, this many times', '0'],
  'flags': ['JSON', 'TF.js flags for this backend, such as {"WEBGPU_CUSTOM_GPU_FAMILY": "adreno"}', '{}'],
  'tolerance': ['SHARE', 'the difference that fails a row (default 0.001, or 0.05 if the file\'s name says 16-bit floats or 8 bits)'],
  'timeout': ['SECONDS', 'give an engine up on a model after this long', '600'],
  'budget': ['SECONDS', 'end the whole race after this long', '86400'],
  'at-once': ['COUNT', 'how many browsers or processes start together, to then run one by one', `${Math.ceil(availableParallelism() / 2)}`],
  'overlap': [null, 'those that start together also run together, which is quick and disturbs their times'],
  'json': ['FILE', 'also write the results to this file, as they come'],
  'profile': [null, 'also print the GPU time of this backend\'s dispatches'],
  'calls': [null, 'also print the time of every call of a list'],
  'cpu-profile': ['FOLDER', 'write a CPU profile of each part of a list of calls on this backend; this slows them'],
  'help': [null, 'print this'],
};
const CHECKOUT_OPTIONS = {
  source: ['NAME=FOLDER', 'also race the backend of another source tree; may be repeated'],
  write: ['FOLDER', 'run nothing, and write a folder that runs on another machine'],
};

export function readOptions({isInCheckout}) {
  const known = {...isInCheckout && CHECKOUT_OPTIONS, ...OPTIONS};
  const command = isInCheckout ? 'npm run bench:onnx --' : 'node bench.cjs';
  const usage = usageOf(`${command} [OPTIONS] MODEL.onnx[:1x128|:NAME=1x128,NAME=1]...`, known, 24);
  const {values, positionals} = parseOrExplain(known, usage, {allowPositionals: true, repeated: 'source'});
  if (positionals.length === 0 && values.write === undefined) throw new Error(`Name a model.\n${usage}`);
  const number = (name, least) => numberIn(values, name, least, {isWhole: false});
  const count = (name, least) => numberIn(values, name, least);
  const matrices = values.matrices.split(',');
  const unknown = matrices.find(name => !MATRIX_CHOICES.includes(name));
  if (unknown !== undefined) throw new Error(`--matrices takes some of ${MATRIX_CHOICES.join(',')}, not "${unknown}".`);
  return {
    models: positionals, only: values.only?.split(','), sources: values.source ?? [], matrices,
    flags: JSON.parse(values.flags), overlaps: values.overlap, printsCalls: values.calls, cpuProfiles: values['cpu-profile'],
    browser: values.browser, software: values.software, json: values.json, write: values.write,
    tolerance: values.tolerance && number('tolerance', 0), atOnce: count('at-once', 1),
    timeoutMs: number('timeout', 1) * 1000, budgetMs: number('budget', 1) * 1000,
    settings: {
      warmUpMs: number('warm-up', 0), timingMs: number('timing', 0), isProfiled: values.profile, checksLate: values['check-late'],
      promptLength: count('prompt', 1), tokenCount: count('tokens', 1), lateLength: count('late', 0), repeats: count('repeat', 0),
    },
  };
}
