/** Runs the chosen rows on each contender. Each has processes of its own, so that none warms the JIT or a shader cache for another. */
import {mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {CUSTOM, STOCK} from '../backend_names.js';
import {openBrowserSession} from './browser_session.js';
import {inNode, openNodeSession} from './node_session.js';
import {CURRENT} from './options.js';
import {fileName, writeProfile} from './profiles.js';
import {progress} from './progress.js';
import {ensureReferences, readReference} from './references.js';
import {formatReport} from './report.js';
import {within} from './time_limit.js';

export async function chooseRows(folder, filter) {
  const all = await inNode(folder, 'list');
  const rows = all.filter(({id}) => filter.test(id));
  if (rows.length === 0) throw new Error(`No row matches ${filter.source}. The rows are:\n${all.map(({id}) => id).join('\n')}`);
  return rows;
}

function chooseContenders(folder, options) {
  const all = [...JSON.parse(readFileSync(join(folder, 'versions.json'), 'utf8')), 'stock'];
  const names = options.only?.split(',') ?? all;
  const unknown = names.find(name => !all.includes(name));
  if (unknown !== undefined) throw new Error(`--only takes some of ${all.join(',')}, not "${unknown}".`);
  const chosen = all.filter(name => names.includes(name) && !(name === 'stock' && (options['no-stock'] || options.dispatches)));
  if (chosen.length === 0) throw new Error('These options leave no backend to run.');
  return chosen;
}

/** Runs `task` for each row, and gives its value or `{failure}` to `onResult`. After a failure the next row gets a new session. */
async function runBatch({folder, options, task, argumentsOf, onResult}, contender, rows) {
  const open = options.browser ? openBrowserSession : openNodeSession;
  const [version, backend] = contender === 'stock' ? [CURRENT, STOCK] : [contender, CUSTOM];
  const onProfile = options.profile &&
      ((title, profile) => writeProfile(join(options.profile, fileName(`${contender} ${title}`)), profile));
  let session;
  for (const row of rows) {
    session ??= open(folder, version, {onProfile, software: options.software});
    const call = session.call(task, {id: row.id, backend, ...argumentsOf(row)});
    const result = await within(options.timeoutMs, call, `not done after ${options.timeoutMs / 1000} s`)
        .catch(error => ({failure: error.message.split('\n')[0]}));
    if (result.failure !== undefined) {
      await session.close();
      session = undefined;
      if (contender !== 'stock') process.exitCode = 1;
    }
    onResult(contender, row, result);
  }
  await session?.close();
}

async function runAll(job, contenders, rows) {
  const batches = [rows.filter(row => !row.needsOwnProcess), ...rows.filter(row => row.needsOwnProcess).map(row => [row])];
  let done = 0;
  const onResult = (contender, row, result) => {
    job.onResult(contender, row, result);
    const outcome = result.failure ?? (result.ms && `${result.ms.toPrecision(3)} ms`) ?? 'saved';
    progress(`[${++done}/${rows.length * contenders.length}] ${contender}: ${row.id}: ${outcome}`);
  };
  for (const batch of batches) {
    for (const contender of contenders) await runBatch({...job, onResult}, contender, batch);
  }
  progress('');
}

async function measure(folder, store, options, contenders, rows) {
  await ensureReferences(folder, store, rows);
  const report = {
    adapter: null, contenders,
    rows: rows.map(({group, name, flops, showsError}) => ({group, name, flops, showsError, results: {}})),
  };
  const save = () => options.json !== undefined && writeFileSync(options.json, JSON.stringify(report, null, 2));
  if (options.json !== undefined) mkdirSync(dirname(options.json), {recursive: true});
  await runAll({
    folder, options, task: 'measure',
    argumentsOf: row => ({budgetMs: options.budgetMs, reference: readReference(store, row), isProfiled: options.profile !== undefined}),
    onResult(contender, row, {adapter, ...result}) {
      report.adapter ??= adapter;
      report.rows[rows.indexOf(row)].results[contender] = result;
      save();
    },
  }, contenders, rows);
  console.log(formatReport(report));
}

async function saveDispatches(folder, options, contenders, rows) {
  const onResult = (contender, row, {failure, files}) => {
    if (failure !== undefined) return console.error(`${contender}: ${row.id} failed: ${failure}`);
    const target = join(options.dispatches, contender, fileName(row.id));
    mkdirSync(target, {recursive: true});
    // An earlier run may have had more shaders.
    for (const name of readdirSync(target).filter(each => /^\d+\.wgsl$/.test(each))) rmSync(join(target, name));
    for (const [name, text] of Object.entries(files)) writeFileSync(join(target, name), text);
  };
  await runAll({folder, options, task: 'record', argumentsOf: () => ({}), onResult}, contenders, rows);
  console.log(`The WGSL and dispatch lists are in ${contenders.map(name => join(options.dispatches, name)).join(' and ')}`);
}

/** `folder` has the bundles and models, and `store` the references. */
export async function race(folder, store, options) {
  const contenders = chooseContenders(folder, options);
  const rows = await chooseRows(folder, options.filter);
  if (options.list) return console.log(rows.map(({id}) => id).join('\n'));
  if (options['references-only']) return ensureReferences(folder, store, rows, {anew: true});
  if (options.dispatches !== undefined) return saveDispatches(folder, options, contenders, rows);
  return measure(folder, store, options, contenders, rows);
}
