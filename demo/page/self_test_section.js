/** The self-test's button, progress and report. */
import {copyReport} from './copy.js';
import {byId} from './dom.js';
import {stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {forget, keep, kept} from './kept.js';
import {runSelfTest} from './self_test.js';
import {formatSelfTest, tally} from './self_test_report.js';
import {inNewWorker} from './workers.js';

const KEPT_AS = 'self-test';

function showOutcome({status, progress, hasFailed, report}) {
  byId('self-test-status').textContent = status;
  byId('self-test-status').classList.toggle('error', hasFailed);
  byId('self-test-progress').value = progress;
  byId('self-test-report').textContent = report;
  byId('self-test-outcome').hidden = false;
}

async function showSelfTest(adapter, turn) {
  const {signal} = turn;
  const start = performance.now();
  const {versions, groups: listed} = await inNewWorker('selfTest.listChecks', undefined, signal);
  const groups = listed.map(group => ({...group, checks: group.checks.map(name => ({name}))}));
  const checks = groups.flatMap(group => group.checks);
  try {
    await runSelfTest(groups, adapter, signal, (group, check) => {
      byId('self-test-status').textContent = `Checking ${group.name}: ${check.name}`;
      byId('self-test-progress').value = checks.indexOf(check) / checks.length;
    });
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  const isComplete = !signal.aborted;
  const seconds = (performance.now() - start) / 1000;
  const outcome = {
    status: `${isComplete ? 'Finished' : stoppedWords(turn)}: ${tally(checks)}.`,
    progress: checks.filter(({status}) => status !== undefined).length / checks.length,
    hasFailed: checks.some(({status}) => status === 'failed'),
    report: formatSelfTest({versions, adapter, groups, isComplete, seconds}),
  };
  keep(KEPT_AS, outcome);
  showOutcome(outcome);
}

export function setUpSelfTest(adapter) {
  const [button, status] = [byId('self-test-toggle'), byId('self-test-status')];
  const label = button.textContent;
  let turn;
  button.onclick = async () => {
    if (turn !== undefined) return turn.abort();
    turn = takeGpuTurn('the self-test');
    button.textContent = 'Stop';
    Object.assign(status, {textContent: 'Starting…', className: ''});
    byId('self-test-outcome').hidden = true;
    forget(KEPT_AS);
    byId('self-test-copied').textContent = '';
    await showSelfTest(adapter, turn).catch(error => {
      status.textContent = turn.signal.aborted ? `${stoppedWords(turn)}.` : `The self-test did not run: ${error.message}`;
    });
    turn.abort();
    turn = undefined;
    button.textContent = label;
  };
  button.disabled = false;
  byId('self-test-copy').onclick = () => copyReport(byId('self-test-report'), byId('self-test-copied'));
  const earlier = kept(KEPT_AS);
  if (earlier !== undefined) showOutcome(earlier);
}
