/** Runs a race and shows it: progress, a way to stop, the charts and the download. */
import {softwareWarning} from './adapter.js';
import {contendersOf} from './contenders.js';
import {byId, element} from './dom.js';
import {counted} from './format.js';
import {stoppedWords, takeGpuTurn} from './gpu_turn.js';
import {groupView} from './group_view.js';
import {keep, kept} from './kept.js';
import {race} from './race.js';

const CHECK_WORDS = {passed: 'checked', none: 'not checked', zeros: 'all zero', differs: 'differing'};

function download(report) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], {type: 'application/json'}));
  element('a', {href, download: 'tfjs-race.json'}).click();
  URL.revokeObjectURL(href);
}

function outcome({rows}, ending) {
  const results = rows.flatMap(row => contendersOf(row).flatMap(({key}) => row[key] ?? []));
  const words = results.map(({check, skipped}) => CHECK_WORDS[check] ?? (skipped === undefined ? 'failed' : 'skipped'));
  const parts = [...Object.values(CHECK_WORDS), 'failed', 'skipped'].filter(word => words.includes(word))
      .map(word => `${words.filter(each => each === word).length} ${word}`);
  return `${ending} with ${counted(results.length, 'result')}${parts.length > 0 ? `: ${parts.join(', ')}` : ''}.`;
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
