/** A row's results: a table with a bar for each backend's speed. */
import {element} from './dom.js';
import {formatMs, formatRatio, shortened} from './format.js';
import {laterCalls} from './race_report.js';
import {baselineOf, counts, linesOf, speedUp} from './ratios.js';

function checkCell({check, error}) {
  if (check === 'none') return element('td', {className: 'check'}, 'not checked');
  if (check === 'zeros') return element('td', {className: 'check'}, 'all zero');
  const difference = Number.isFinite(error) ? error.toExponential(1) : 'NaN or size';
  if (check === 'differs') return element('td', {className: 'check differs'}, `✗ off by ${difference}`);
  return element('td', {className: 'check passed', title: `Largest relative error: ${difference}`},
      '✓ ', element('span', {className: 'wide'}, 'checked'));
}

function barCell(row, key, result, fastestMs) {
  if (!counts(result)) return element('td', {className: 'no-speed'}, result.usedGpu === false && 'did not use the GPU');
  const bar = element('span', {className: `bar ${key}`});
  bar.style.setProperty('--share', fastestMs / result.ms);
  const ratio = speedUp(row, key, baselineOf(row).key);
  return element('td', {className: 'speed'}, bar, ratio !== undefined && element('b', {}, formatRatio(ratio)));
}

/** `absence` is what to say of a backend with no result yet. */
export function rowChart(row, absence) {
  const lines = linesOf(row);
  const fastestMs = Math.min(...lines.filter(({result}) => counts(result)).map(({result}) => result.ms));
  const hasFirst = lines.some(({result}) => result?.firstMs !== undefined);
  const titles = Object.entries({
    backend: 'Backend', speed: 'Speed', time: row.isFromCold ? 'Mean call' : 'Time',
    ...hasFirst && {first: row.isFromCold ? 'First call' : 'First frame'}, result: 'Result',
  });
  const cells = ({key, result}) => {
    const note = (className, text) => [element('td', {className: `note ${className}`, colSpan: titles.length - 1}, text)];
    if (result === undefined) return note('absent', absence);
    if (result.skipped !== undefined) return note('absent', `skipped: ${result.skipped}`);
    if (result.failure !== undefined) return note('failure', `✗ ${shortened(result.failure)}`);
    const time = ms => element('td', {className: 'time'}, ms === undefined ? '' : formatMs(ms));
    return [barCell(row, key, result, fastestMs), time(result.ms), hasFirst && time(result.firstMs), checkCell(result)];
  };
  const laterLine = ({result}) => result?.laterMeanMs !== undefined && element('tr', {className: 'later'},
      element('td'), element('td', {className: 'note', colSpan: titles.length - 1}, laterCalls(result)));
  return element('article', {className: 'card chart'},
      element('table', {},
          element('caption', {}, row.name),
          element('thead', {}, element('tr', {}, titles.map(([className, title]) => element('th', {scope: 'col', className}, title)))),
          element('tbody', {}, lines.flatMap(line =>
            [element('tr', {}, element('th', {scope: 'row'}, line.label), cells(line)), laterLine(line)]))),
      lines.some(({result}) => result?.check === 'zeros') &&
          element('p', {className: 'about'}, 'The right outputs are all zero, so agreeing with them proves nothing.'),
      row.referenceFailure !== undefined &&
          element('p', {className: 'error'}, `The CPU gave no answer to check by: ${shortened(row.referenceFailure)}`));
}
