/** Runs each model on each engine, in a browser or process that has run nothing else, and checks it against onnxruntime. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {basename, dirname, join} from 'node:path';
import {openBrowserSession} from '../driver/browser_session.js';
import {openNodeSession} from '../driver/node_session.js';
import {CURRENT} from '../driver/options.js';
import {BUDGET_SPENT, failureOf, withinBudget} from '../driver/time_limit.js';
import {describeModel} from './model_argument.js';
import {isOurs, ONNXRUNTIME_FILES, REFERENCE} from './names.js';
import {formatProfiles, formatReport, formatResult} from './report.js';
import {differencesOf} from './samples.js';

/** A session, and where it finds each of the model's files by name. */
function openSession(folder, {paths}, {browser, software}) {
  const names = paths.map(path => basename(path));
  if (!browser) return {session: openNodeSession(folder, CURRENT), files: names.map((name, i) => [name, paths[i]])};
  const served = Object.values(ONNXRUNTIME_FILES).map(name => [name, join(folder, name)]);
  served.push(...paths.map((path, i) => [`model/${i}`, path]));
  return {session: openBrowserSession(folder, CURRENT, {software, files: served}), files: names.map((name, i) => [name, `model/${i}`])};
}

/** Replaces a result's samples by their difference from the reference's. */
function checked(model, engine, {samples, ...result}) {
  if (samples === undefined) return result;
  if (engine === REFERENCE) model.samples = samples;
  if (engine === REFERENCE || model.samples === undefined) return result;
  const differences = differencesOf(samples, model.samples);
  const difference = Math.max(...Object.values(differences));
  const failure = difference <= model.tolerance ? undefined : `differs by more than ${model.tolerance}`;
  return {...result, difference, differences, failure};
}

/** Starting takes longer than a row, so several sessions start together. They are idle before any is timed. */
async function runBatch(folder, jobs, options, {deadline, onResult}) {
  const attempt = async (session, task, taskOptions) =>
    withinBudget(deadline - performance.now(), options.timeoutMs, session.call(task, taskOptions))
        .catch(error => ({failure: failureOf(error)}));
  const started = await Promise.all(jobs.map(async job => {
    const {session, files} = openSession(folder, job.model, options);
    const start = await attempt(session, 'start', {engine: job.engine, files});
    // One that hangs would disturb the others.
    if (start.failure !== undefined) await session.close();
    return {...job, session, start};
  }));
  for (const {model, engine, session, start} of started) {
    if (start.failure !== undefined) {
      onResult(model, engine, start);
      continue;
    }
    onResult(model, engine, {...start, ...await attempt(session, 'measure', {...options.settings, shapes: model.shapes})});
    await session.close();
  }
}

export async function race(folder, options) {
  const begin = performance.now();
  const deadline = begin + options.budgetMs;
  const models = options.models.map(argument => describeModel(argument, options.tolerance));
  const report = {adapter: null, settings: options.settings, rows: models.map(({name, fileBytes}) => ({name, fileBytes, results: {}}))};
  if (options.json !== undefined) mkdirSync(dirname(options.json), {recursive: true});

  const onResult = (model, engine, {adapter, version, ...unchecked}) => {
    const result = report.rows[models.indexOf(model)].results[engine] = checked(model, engine, unchecked);
    report.adapter ??= adapter;
    report.onnxruntime ??= version;
    if (isOurs(engine) && result.failure !== undefined) process.exitCode = 1;
    if (options.json !== undefined) writeFileSync(options.json, JSON.stringify(report, null, 2));
    if (Object.values(result).every(value => value === undefined)) return;
    console.error(`[${((performance.now() - begin) / 1000).toFixed(0)} s] ${model.name} on ${engine}: ${formatResult(result)}`);
    if (result.profiles !== undefined) console.log(formatProfiles(`${model.name} on ${engine}`, result.profiles));
  };
  const jobs = models.flatMap(model => options.engines.map(engine => ({model, engine})));
  while (jobs.length > 0 && performance.now() < deadline) {
    await runBatch(folder, jobs.splice(0, options.atOnce), options, {deadline, onResult});
  }
  for (const {model, engine} of jobs) onResult(model, engine, {failure: BUDGET_SPENT});
  console.log(formatReport(report));
}
