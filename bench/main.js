/**
 * Races this backend against stock. Each backend runs in processes of its own, so that neither warms the
 * JavaScript engine or the shader cache for the other.
 */
import {fork} from 'node:child_process';
import {createHash} from 'node:crypto';
import {existsSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {parseArgs} from 'node:util';
import * as tf from '@tensorflow/tfjs-core';
import {loadModel} from '../test/support/models.js';
import {CUSTOM, startEngine, STOCK} from './engines.js';
import {formatReport} from './report.js';
import {idOf, ROWS} from './rows/index.js';

const REFERENCES = 'build/references';
const USAGE = `npm run bench -- [--filter REGEX] [--json FILE] [--budget MS] [--no-stock] [--references-only]
  --filter           only rows whose "group/name" matches
  --json             also write the results to this file
  --budget           about how long an operator row is timed (default 1000), half of it to warm up; models take twice that
  --no-stock         time only this backend
  --references-only  only compute the cpu backend's results, which are kept in ${REFERENCES}`;

const referencePath = row => `${REFERENCES}/${createHash('sha1').update(row.referenceId ?? idOf(row)).digest('hex').slice(0, 12)}.json`;

function progress(text) {
  process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${text}` : text && `${text}\n`);
}

async function computeReferences(rows) {
  mkdirSync(REFERENCES, {recursive: true});
  for (const row of rows.filter(each => each.reference !== undefined && !existsSync(referencePath(each)))) {
    progress(`computing the right answer on the cpu backend, once: ${row.name}`);
    await tf.setBackend('cpu');
    writeFileSync(referencePath(row), JSON.stringify(await row.reference({loadModel})));
  }
}

async function work({backend, ids, budgetMs, flags}) {
  const engine = await startEngine(backend, flags);
  for (const row of ROWS.filter(each => ids.includes(idOf(each)))) {
    const reference = row.reference && JSON.parse(readFileSync(referencePath(row), 'utf8'));
    const result = await row.measure(engine, {budgetMs, reference, loadModel})
        .catch(error => ({failure: error.message.split('\n')[0]}));
    await new Promise(resolve => process.send({id: idOf(row), result, adapter: engine.adapter}, resolve));
  }
  process.exit(0);
}

function runWorker(job, onResult) {
  // First frames are timed with the NVIDIA driver's shader cache off.
  const child = fork(process.argv[1], ['--worker', JSON.stringify(job)], {env: {...process.env, __GL_SHADER_DISK_CACHE: '0'}});
  child.on('message', onResult);
  return new Promise(resolve => child.on('exit', resolve));
}

async function race(rows, backends, budgetMs) {
  const ended = {failure: 'the process ended early'};
  const report = {adapter: null, rows: rows.map(({group, name, targetMs, flops, showsError}) =>
    ({group, name, targetMs, flops, showsError, custom: ended, stock: backends.includes(STOCK) ? ended : {}}))};
  const batches = [rows.filter(row => !row.needsOwnProcess), ...rows.filter(row => row.needsOwnProcess).map(row => [row])];
  let done = 0;
  for (const batch of batches.filter(each => each.length > 0)) {
    for (const backend of backends) {
      await runWorker({backend, ids: batch.map(idOf), budgetMs, flags: batch[0].flags}, ({id, result, adapter}) => {
        report.adapter = adapter;
        report.rows.find(row => idOf(row) === id)[backend === STOCK ? 'stock' : 'custom'] = result;
        progress(`[${++done}/${rows.length * backends.length}] ${backend}: ${id}`);
      });
    }
  }
  progress('');
  return report;
}

async function main() {
  const [text, toggle] = [{type: 'string'}, {type: 'boolean'}];
  const {values} = parseArgs({options: {
    'filter': text, 'json': text, 'budget': text, 'worker': text, 'no-stock': toggle, 'references-only': toggle, 'help': toggle,
  }});
  if (values.help) return console.log(USAGE);
  if (values.worker !== undefined) return work(JSON.parse(values.worker));
  const rows = ROWS.filter(row => new RegExp(values.filter ?? '', 'i').test(idOf(row)));
  if (rows.length === 0) throw new Error(`No row matches ${values.filter}. The rows are:\n${ROWS.map(idOf).join('\n')}`);
  const budgetMs = Number(values.budget ?? 1000);
  if (!(budgetMs > 0)) throw new Error(`--budget takes milliseconds, not ${values.budget}.`);
  await computeReferences(rows);
  if (values['references-only']) return;
  const report = await race(rows, values['no-stock'] ? [CUSTOM] : [CUSTOM, STOCK], budgetMs);
  console.log(formatReport(report));
  if (values.json !== undefined) writeFileSync(values.json, JSON.stringify(report, null, 2));
  if (report.rows.some(row => row.custom.failure !== undefined)) process.exitCode = 1;
}

main().catch(error => {
  console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n${USAGE}` : error.message);
  process.exit(2);
});
