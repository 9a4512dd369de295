/** Runs each model through transformers.js on each engine, in a Chromium of its own, and checks the results against each other. */
import {existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync} from 'node:fs';
import {basename, dirname, join, sep} from 'node:path';
import {openBrowserSession} from '../driver/browser_session.js';
import {CURRENT} from '../driver/options.js';
import {BUDGET_SPENT, failureOf, withinBudget} from '../driver/time_limit.js';
import {ONNXRUNTIME_FILES, OURS, REFERENCE} from '../onnx/names.js';

export const LIBRARY_FILE = 'transformers.mjs';

function describeModel(argument) {
  const [, folder, dtype = 'fp32'] = /^(.*?)(?::(\w+))?$/.exec(argument);
  if (!existsSync(join(folder, 'config.json'))) throw new Error(`${folder} is no model's folder: it has no config.json.`);
  const {architectures = []} = JSON.parse(readFileSync(join(folder, 'config.json'), 'utf8'));
  const isDecoder = architectures.some(name => /CausalLM|LMHead/.test(name));
  const files = readdirSync(folder, {recursive: true}).filter(file => statSync(join(folder, file)).isFile());
  return {
    name: `${basename(folder)} ${dtype}`, dtype, tolerance: /16|8/.test(dtype) ? 0.05 : 0.001,
    task: isDecoder ? 'text-generation' : 'feature-extraction', rows: isDecoder ? ['generation', 'sampling'] : ['texts', 'batches'],
    files: files.map(file => [`models/model/${file.replaceAll(sep, '/')}`, join(folder, file)]),
  };
}

/** The largest difference as a share of the largest value. Logits count up to the first step at which the engines chose apart. */
function differenceOf(ours, reference) {
  const firstApart = ours.tokens?.findIndex((token, i) => token !== reference.tokens[i]) ?? -1;
  const [a, b] = [ours, reference].map(({samples}) => (firstApart < 0 ? samples : samples.slice(0, firstApart + 1)).flat());
  if (a.length !== b.length || a.length === 0 || ![...a, ...b].every(Number.isFinite)) return {difference: Infinity};
  const largest = values => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const sameTokens = ours.tokens && `${firstApart < 0 ? ours.tokens.length : firstApart} of ${ours.tokens.length}`;
  return {difference: largest(a.map((value, i) => value - b[i])) / largest(b), sameTokens};
}

function compared(model, ours, reference) {
  if (ours.failure !== undefined || reference.failure !== undefined) return {};
  const {difference, sameTokens} = differenceOf(ours, reference);
  const failure = difference <= model.tolerance ? undefined : `differs by more than ${model.tolerance}`;
  return {speedUp: reference.ms / ours.ms, difference, sameTokens, failure};
}

const rounded = (_, value) => typeof value === 'number' ? Number(value.toPrecision(4)) : value;

export async function race(folder, options) {
  const begin = performance.now();
  const models = options.models.map(describeModel);
  const report = {settings: options.settings, results: []};
  if (options.json !== undefined) mkdirSync(dirname(options.json), {recursive: true});

  const attempt = async (worker, task, taskOptions) => {
    const leftMs = begin + options.budgetMs - performance.now();
    if (worker.failure !== undefined || leftMs <= 0) return {failure: worker.failure ?? BUDGET_SPENT};
    try {
      return await withinBudget(leftMs, options.timeoutMs, worker.session.call(task, taskOptions));
    } catch (error) {
      // One that hangs would disturb the others.
      await worker.session.close();
      return {failure: worker.failure = failureOf(error)};
    }
  };
  const record = (model, row, engine, result) => {
    const shown = {...result, samples: undefined, tokens: undefined};
    report.results.push({model: model.name, row, engine, ...shown});
    if (result.failure !== undefined) process.exitCode = 1;
    if (options.json !== undefined) writeFileSync(options.json, JSON.stringify(report, rounded, 2));
    const seconds = ((performance.now() - begin) / 1000).toFixed(0);
    console.log(`[${seconds} s] ${model.name}, ${row}, on ${engine}: ${JSON.stringify(shown, rounded)}`);
  };
  const start = async (model, engine) => {
    const files = [...[LIBRARY_FILE, ...Object.values(ONNXRUNTIME_FILES)].map(name => [name, join(folder, name)]), ...model.files];
    const worker = {session: openBrowserSession(folder, CURRENT, {software: options.software, files})};
    const {adapter} = await attempt(worker, 'start', {engine, library: LIBRARY_FILE, task: model.task, dtype: model.dtype});
    report.adapter ??= adapter;
    return worker;
  };

  // Starting takes longer than a row, so all start together. They are idle before any is timed.
  const pairs = await Promise.all(models.map(model => Promise.all([start(model, REFERENCE), start(model, OURS)])));
  for (const [i, model] of models.entries()) {
    const [theirs, ours] = pairs[i];
    for (const row of model.rows) {
      const reference = await attempt(theirs, row, options.settings);
      record(model, row, REFERENCE, reference);
      const result = await attempt(ours, row, options.settings);
      record(model, row, OURS, {...result, ...compared(model, result, reference)});
    }
    record(model, 'adapter', OURS, await attempt(ours, 'adapter', options.settings));
  }
  await Promise.all(pairs.flat().filter(worker => worker.failure === undefined).map(({session}) => session.close()));
}
