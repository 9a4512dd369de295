/** Runs a race and shows it: progress, a way to stop, the charts and the download. */
import {softwareWarning} from './adapter.js';
import {CONTENDERS} from './contenders.js';
import {byId, element} from './dom.js';
import {counted} from './format.js';
import {takeGpuTurn} from './gpu_turn.js';
import {groupView} from './group_view.js';
import {race} from './race.js';

function download(report) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], {type: 'application/json'}));
  element('a', {href, download: 'tfjs-race.json'}).click();
  URL.revokeObjectURL(href);
}

function outcome({rows, isComplete}) {
  const results = rows.flatMap(row => CONTENDERS.flatMap(({key}) => row[key] ?? []));
  const tally = {checked: 'passed', 'not checked': 'none', 'differing': 'differs', 'failed': undefined};
  const parts = Object.entries(tally).flatMap(([word, check]) => {
    const count = results.filter(result => result.check === check).length;
    return count === 0 ? [] : `${count} ${word}`;
  });
  const detail = parts.length > 0 ? `: ${parts.join(', ')}` : '';
  return `${isComplete ? 'Finished' : 'Stopped'} with ${counted(results.length, 'result')}${detail}.`;
}

export async function showRace(container, entries, adapter) {
  const turn = takeGpuTurn();
  const report = {
    date: new Date().toISOString(), userAgent: navigator.userAgent, adapter, budgetMs: Number(byId('budget').value), isComplete: false,
    rows: entries.map(({row}) => ({...row})),
  };
  const groups = new Map([...Map.groupBy(report.rows, row => row.group)].map(([group, rows]) => [group, groupView(rows)]));
  const draw = (row, absence) => groups.get(row.group).update(row, absence);
  const status = element('p', {role: 'status'});
  const progress = element('progress', {value: 0, ariaLabel: 'Progress of the race'});
  // One button, so that the keyboard's focus stays when the race ends.
  const button = element('button', {onclick: () => turn.abort()}, 'Stop');
  const warning = softwareWarning(adapter);
  const bar = element('div', {className: 'card progress running'},
      element('div', {}, status, progress, warning !== undefined && element('small', {}, warning)), button);
  container.replaceChildren(bar, ...[...groups.values()].map(({node}) => node));
  container.scrollIntoView();
  button.focus();

  let shown;
  try {
    await race(entries, report, turn.signal, (text, fraction, row) => {
      status.textContent = text;
      progress.value = fraction;
      if (shown !== undefined && shown !== row) draw(shown, 'waiting');
      draw(shown = row, 'waiting');
    });
    report.isComplete = true;
    progress.value = 1;
  } catch (error) {
    if (!turn.signal.aborted) throw error;
  }
  for (const row of report.rows) draw(row, 'not run');
  bar.classList.remove('running');
  status.textContent = outcome(report);
  Object.assign(button, {textContent: 'Download JSON', onclick: () => download(report)});
}
