/** Runs a race and shows it: progress, a way to stop, the charts, and the report to download or copy. */
import {softwareWarning} from './adapter.js';
import {copyReport} from './copy.js';
import {byId, element} from './dom.js';
import {runningTurn, stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {groupView} from './group_view.js';
import {forget, keep, kept} from './kept.js';
import {race} from './race.js';
import {formatRace, outcome} from './race_report.js';

function download(report) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], {type: 'application/json'}));
  element('a', {href, download: 'tfjs-race.json'}).click();
  URL.revokeObjectURL(href);
}

/** The report is shown once it is copied, under `bar`. */
function copyButton(bar, text) {
  const [report, copied] = [element('pre', {className: 'report'}, text), element('p', {role: 'status'})];
  const card = element('div', {className: 'card copied'}, copied, report);
  const onclick = () => {
    bar.after(card);
    copyReport(report, copied);
  };
  return element('button', {onclick}, 'Copy the results');
}

function reportView(container, report) {
  const groups = new Map([...Map.groupBy(report.rows, row => row.group)].map(([group, rows]) => [group, groupView(rows)]));
  const draw = (row, absence) => groups.get(row.group).update(row, absence);
  const status = element('p', {role: 'status'});
  const progress = element('progress', {value: 0, ariaLabel: 'Progress of the race'});
  // One button, so that the keyboard's focus stays when the race ends.
  const button = element('button', {}, 'Stop');
  const warning = softwareWarning(report.adapter);
  const bar = element('div', {className: 'card progress running'},
      element('div', {}, status, progress, warning !== undefined && element('small', {}, warning)), button);
  container.replaceChildren(bar, ...[...groups.values()].map(({node}) => node));
  const end = ending => {
    for (const row of report.rows) draw(row, 'not run');
    if (report.isComplete) progress.value = 1;
    bar.classList.remove('running');
    status.textContent = outcome(report, report.isComplete ? 'Finished' : ending);
    Object.assign(button, {textContent: 'Download JSON', onclick: () => download(report)});
    bar.append(copyButton(bar, formatRace(report, status.textContent)));
  };
  return {status, progress, button, draw, end};
}

export async function showRace(container, entries, adapter) {
  const turn = takeGpuTurn('the race');
  const report = {
    date: new Date().toISOString(), userAgent: navigator.userAgent, adapter, budgetMs: Number(byId('budget').value), isComplete: false,
    rows: entries.map(({row}) => ({...row})),
  };
  const {status, progress, button, draw, end} = reportView(container, report);
  button.onclick = () => turn.abort();
  container.scrollIntoView();
  button.focus();

  let shown;
  try {
    await race(entries, report, turn.signal, (text, fraction, row) => {
      status.textContent = text;
      progress.value = fraction;
      if (shown !== undefined && shown !== row) draw(shown, 'waiting');
      draw(shown = row, 'waiting');
      keep(container.id, report);
    });
    report.isComplete = true;
    keep(container.id, report);
  } catch (error) {
    if (!turn.signal.aborted) throw error;
  } finally {
    turn.abort();
  }
  end(stoppedWords(turn));
}

/** Shows the race that `container` had before a reload. */
export function showKeptRace(container) {
  const report = kept(container.id);
  if (report !== undefined) reportView(container, report).end('Stopped');
}

/** Stops the race in `container`, and leaves nothing of it for a reload to bring back. */
export function clearRace(container) {
  if (container.querySelector('.running') !== null) runningTurn()?.abort();
  container.replaceChildren();
  forget(container.id);
}
