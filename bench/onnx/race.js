/** Runs each model on each engine, in a browser or process that has run nothing else, and checks it against onnxruntime. */
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {basename, dirname, join} from 'node:path';
import {openBrowserSession} from '../driver/browser_session.js';
import {openNodeSession} from '../driver/node_session.js';
import {CURRENT} from '../driver/options.js';
import {fileName, writeProfile} from '../driver/profiles.js';
import {BUDGET_SPENT, failureOf, withinBudget} from '../driver/time_limit.js';
import {describeModel} from './model_argument.js';
import {captures, ENGINES, isOurs, ONNXRUNTIME_FILES, REFERENCE, USUAL_ENGINES} from './names.js';
import {formatCalls, formatProfiles, formatReport, formatResult} from './report.js';
import {differencesOf, hasNaN} from './samples.js';

/** Another source tree is an engine of its own name. */
function chooseEngines(folder, only) {
  const sources = JSON.parse(readFileSync(join(folder, 'versions.json'), 'utf8')).filter(name => name !== CURRENT);
  const [all, names] = [[...ENGINES, ...sources], only ?? [...USUAL_ENGINES, ...sources]];
  const unknown = names.find(name => !all.includes(name));
  if (unknown !== undefined) throw new Error(`--only takes some of ${all.join(',')}, not "${unknown}".`);
  return all.filter(name => names.includes(name));
}

/** A model with a list of calls has a row for each choice of `--matrices`. */
function rowsOf(model, {browser, matrices}) {
  if (model.workload === undefined) return [model];
  if (!browser) throw new Error(`${model.name} has a list of calls, which is raced only with --browser.`);
  return matrices.map(choice => ({...model, offersMatrices: choice === 'offered'}));
}

const titleOf = ({name, offersMatrices}) => offersMatrices ? `${name} with matrices` : name;

/** A session, and where it finds each of the model's files by name. */
function openSession(folder, {model, engine}, {browser, software, cpuProfiles}) {
  const [{paths}, version] = [model, ENGINES.includes(engine) ? CURRENT : engine];
  const names = paths.map(path => basename(path));
  if (!browser) return {session: openNodeSession(folder, version), files: names.map((name, i) => [name, paths[i]])};
  const served = Object.values(ONNXRUNTIME_FILES).map(name => [name, join(folder, name)]);
  served.push(...paths.map((path, i) => [`model/${i}`, path]));
  const onProfile = cpuProfiles !== undefined && isOurs(engine) ?
    (title, profile) => writeProfile(join(cpuProfiles, fileName(title)), profile) : undefined;
  return {
    session: openBrowserSession(folder, version, {software, onProfile, files: served}), files: names.map((name, i) => [name, `model/${i}`]),
    profileTitle: onProfile && `${engine} ${titleOf(model)}`,
  };
}

const largestOf = differences => Math.max(...Object.values(differences));

const isHalfOf = (model, wide) => model.name === `${wide.name}_fp16`;

/** A model needs its reference's result, and a shell's `*` puts it first in some locales. */
function withReferencesFirst(models) {
  const early = models.filter((model, i) => models.slice(i).some(wide => isHalfOf(model, wide)));
  return [...models.filter(model => !early.includes(model)), ...early];
}

/** onnxruntime rounds a float16 model's sums, or overflows. So its result for the model in float32 is the reference, if there is one. */
function keepAsReference(model, samples, models) {
  const wide = models.find(each => isHalfOf(model, each) && each.samples !== undefined);
  model.samples = wide?.samples ?? (hasNaN(samples) ? undefined : samples);
  if (hasNaN(samples)) return {note: `it gives NaN${wide === undefined ? ', so nothing is checked' : ''}`};
  if (wide === undefined) return {};
  const difference = largestOf(differencesOf(samples, wide.samples));
  model.tolerance = Math.max(model.tolerance, difference);
  return {difference, note: `its result for ${wide.name} is the reference`};
}

/** Replaces a result's samples by their difference from the reference's. */
function checked(model, engine, {samples, ...result}, models) {
  if (samples === undefined) return result;
  if (engine === REFERENCE) return {...result, ...keepAsReference(model, samples, models)};
  if (model.samples === undefined) return result;
  const differences = differencesOf(samples, model.samples);
  const difference = largestOf(differences);
  const failure = difference <= model.tolerance ? undefined : `differs by more than ${model.tolerance}`;
  return {...result, difference, differences, failure};
}

/** Starting takes longer than a row, so several sessions start together. They are idle before any is timed. */
async function runBatch(folder, jobs, options, {deadline, onResult}) {
  const attempt = async (session, task, taskOptions) =>
    withinBudget(deadline - performance.now(), options.timeoutMs, session.call(task, taskOptions))
        .catch(error => ({failure: failureOf(error)}));
  const started = await Promise.all(jobs.map(async job => {
    const {session, files, profileTitle} = openSession(folder, job, options);
    const {workload, offersMatrices} = job.model;
    const start =
        await attempt(session, 'start', {engine: job.engine, files, workload, offersMatrices, profileTitle, flags: options.flags});
    // One that hangs would disturb the others.
    if (start.failure !== undefined) await session.close();
    return {...job, session, start};
  }));
  const measure = async ({model, session, start}) => {
    if (start.failure !== undefined) return start;
    const result = await attempt(session, 'measure', {...options.settings, shapes: model.shapes});
    await session.close();
    return {...start, ...result};
  };
  const running = options.overlaps ? started.map(measure) : [];
  for (const [i, job] of started.entries()) onResult(job.model, job.engine, await (running[i] ?? measure(job)));
}

export async function race(folder, options) {
  const begin = performance.now();
  const deadline = begin + options.budgetMs;
  const engines = chooseEngines(folder, options.only);
  const models = withReferencesFirst(options.models.map(argument => describeModel(argument, options.tolerance)))
      .flatMap(model => rowsOf(model, options));
  const rows = models.map(model => {
    const {workload, offersMatrices, fileBytes} = model;
    return {name: titleOf(model), table: workload?.table, offersMatrices, fileBytes, results: {}};
  });
  const report = {adapter: null, settings: options.settings, overlaps: options.overlaps, rows};
  if (options.json !== undefined) mkdirSync(dirname(options.json), {recursive: true});

  const onResult = (model, engine, {adapter, version, ...unchecked}) => {
    const result = rows[models.indexOf(model)].results[engine] = checked(model, engine, unchecked, models);
    report.adapter ??= adapter;
    report.onnxruntime ??= version;
    if (isOurs(engine) && result.failure !== undefined) process.exitCode = 1;
    if (options.json !== undefined) writeFileSync(options.json, JSON.stringify(report, null, 2));
    if (Object.values(result).every(value => value === undefined)) return;
    const title = `${titleOf(model)} on ${engine}`;
    console.error(`[${((performance.now() - begin) / 1000).toFixed(0)} s] ${title}: ${formatResult(result, model.workload?.table)}`);
    if (result.profiles !== undefined) console.log(formatProfiles(title, result.profiles));
    if (options.printsCalls && result.times !== undefined) console.log(formatCalls(title, result.times));
  };
  const jobs = models.flatMap(model =>
    engines.filter(engine => model.workload === undefined || !captures(engine)).map(engine => ({model, engine})));
  while (jobs.length > 0 && performance.now() < deadline) {
    await runBatch(folder, jobs.splice(0, options.atOnce), options, {deadline, onResult});
  }
  for (const {model, engine} of jobs) onResult(model, engine, {failure: BUDGET_SPENT});
  console.log(formatReport(report));
}
