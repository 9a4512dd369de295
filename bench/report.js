/** Prints the results as a table for each group of rows. */
import {geometricMean} from './timing.js';

const figure = value => value === undefined ? '' : String(Number(value.toPrecision(3)));
const times = (slow, fast) => slow === undefined || fast === undefined ? '' : `${figure(slow / fast)}x`;
const megabytes = bytes => figure(bytes === undefined ? undefined : bytes / 2 ** 20);

const COLUMNS = {
  'stock ms': ({stock}) => figure(stock.ms),
  'ours ms': ({custom}) => figure(custom.ms),
  'faster': ({stock, custom}) => times(stock.ms, custom.ms),
  'H100 target': ({targetMs}) => figure(targetMs),
  'TFLOP/s': ({flops, custom}) => flops && custom.ms ? figure(flops / custom.ms / 1e9) : '',
  'error': ({showsError, custom}) => showsError ? custom.error?.toExponential(1) ?? '' : '',
  'captured ms': ({custom}) => figure(custom.capturedMs),
  'captured': ({stock, custom}) => times(stock.ms, custom.capturedMs),
  'stock first ms': ({stock}) => figure(stock.firstMs),
  'ours first ms': ({custom}) => figure(custom.firstMs),
  'stock MiB': ({stock}) => megabytes(stock.peakBytes),
  'ours MiB': ({custom}) => megabytes(custom.peakBytes),
  'note': ({stock, custom}) => [custom.failure, stock.failure && `stock: ${stock.failure}`].filter(Boolean).join('; '),
};

const MEANS = {'faster': ['ms', 'ms'], 'captured': ['ms', 'capturedMs'], 'first frame': ['firstMs', 'firstMs']};

function table(group, rows) {
  const columns = [[group, row => row.name], ...Object.entries(COLUMNS)]
      .map(([title, cell]) => [title, ...rows.map(cell)]).filter(cells => cells.slice(1).some(Boolean));
  const padded = columns.map((cells, i) => {
    const width = Math.max(...cells.map(cell => cell.length));
    return cells.map(cell => i === 0 || cells[0] === 'note' ? cell.padEnd(width) : cell.padStart(width));
  });
  return padded[0].map((_, line) => padded.map(cells => cells[line]).join('  ').trimEnd()).join('\n');
}

function means(rows) {
  return Object.entries(MEANS).flatMap(([title, [slow, fast]]) => {
    const ratios = rows.map(({stock, custom}) => stock[slow] / custom[fast]).filter(Number.isFinite);
    return ratios.length > 1 ? [`${title} ${figure(geometricMean(ratios))}x`] : [];
  }).join(', ');
}

export function formatReport({adapter, rows}) {
  const sections = [...new Set(rows.map(row => row.group))].map(group => {
    const inGroup = rows.filter(row => row.group === group);
    const summary = means(inGroup);
    return table(group, inGroup) + (summary && `\ngeometric mean: ${summary}`);
  });
  const warning = adapter?.isSoftware ? '\nThis is a software adapter: these times say nothing about a GPU.' : '';
  return [`Adapter: ${adapter?.name}${warning}`, ...sections].join('\n\n');
}
