/** Prints the results as a table for each group of rows and each version of the backend. */
import {geometricMean} from '../timing.js';
import {CURRENT} from './options.js';

const figure = value => value === undefined ? '' : String(Number(value.toPrecision(3)));
const times = (slow, fast) => slow === undefined || fast === undefined ? '' : `${figure(slow / fast)}x`;
const megabytes = bytes => figure(bytes === undefined ? undefined : bytes / 2 ** 20);

const COLUMNS = {
  'stock ms': ({stock}) => figure(stock.ms),
  'ours ms': ({custom}) => figure(custom.ms),
  'faster': ({stock, custom}) => times(stock.ms, custom.ms),
  'TFLOP/s': ({flops, custom}) => flops && custom.ms ? figure(flops / custom.ms / 1e9) : '',
  'error': ({showsError, custom}) => showsError ? custom.error?.toExponential(1) ?? '' : '',
  'captured ms': ({custom}) => figure(custom.capturedMs),
  'captured': ({stock, custom}) => times(stock.ms, custom.capturedMs),
  'accelerated ms': ({custom}) => figure(custom.acceleratedMs),
  'accelerated': ({stock, custom}) => times(stock.ms, custom.acceleratedMs),
  'stock new ms': ({stock}) => figure(stock.newMs),
  'ours new ms': ({custom}) => figure(custom.newMs),
  'new': ({stock, custom}) => times(stock.newMs, custom.newMs),
  'stock new mean': ({stock}) => figure(stock.newMeanMs),
  'ours new mean': ({custom}) => figure(custom.newMeanMs),
  'late shaders': ({custom}) => String(custom.lateShaders ?? ''),
  'stock first ms': ({stock}) => figure(stock.firstMs),
  'ours first ms': ({custom}) => figure(custom.firstMs),
  'stock MiB': ({stock}) => megabytes(stock.peakBytes),
  'ours MiB': ({custom}) => megabytes(custom.peakBytes),
  'note': ({stock, custom}) => [custom.failure, stock.failure && `stock: ${stock.failure}`].filter(Boolean).join('; '),
};

/** Which of stock's times is set against which of ours. */
const MEANS = {
  'faster': ['ms', 'ms'], 'captured': ['ms', 'capturedMs'], 'accelerated': ['ms', 'acceleratedMs'],
  'new sizes': ['newMs', 'newMs'], 'first frame': ['firstMs', 'firstMs'],
};
const COMPARED = {
  'steady': 'ms', 'captured': 'capturedMs', 'accelerated': 'acceleratedMs',
  'new sizes': 'newMs', 'new mean': 'newMeanMs', 'first frame': 'firstMs',
};

function table(heading, rows, cellsByTitle) {
  const columns = [[heading, row => row.name], ...Object.entries(cellsByTitle)]
      .map(([title, cell]) => [title, ...rows.map(cell)]).filter(cells => cells.slice(1).some(Boolean));
  const padded = columns.map((cells, i) => {
    const width = Math.max(...cells.map(cell => cell.length));
    return cells.map(cell => i === 0 || cells[0] === 'note' ? cell.padEnd(width) : cell.padStart(width));
  });
  return padded[0].map((_, line) => padded.map(cells => cells[line]).join('  ').trimEnd()).join('\n');
}

/** `ratios` has a function of a row for each title. */
function means(rows, ratios) {
  const parts = ratios.flatMap(([title, ratioOf]) => {
    const known = rows.map(ratioOf).filter(Number.isFinite);
    return known.length > 1 ? [`${title} ${figure(geometricMean(known))}x`] : [];
  });
  return parts.length === 0 ? '' : `\ngeometric mean: ${parts.join(', ')}`;
}

function againstStock(heading, rows, version) {
  const paired = rows.map(row => ({...row, custom: row.results[version] ?? {}, stock: row.results.stock ?? {}}));
  const ratios = Object.entries(MEANS).map(([title, [slow, fast]]) => [title, ({stock, custom}) => stock[slow] / custom[fast]]);
  return table(heading, paired, COLUMNS) + means(paired, ratios);
}

function againstVersion(group, rows, version) {
  const ratios = Object.entries(COMPARED).map(([title, key]) => [title, ({results}) => results[version][key] / results[CURRENT][key]]);
  const cells = ratios.map(([title, ratioOf]) => [title, row => Number.isFinite(ratioOf(row)) ? `${figure(ratioOf(row))}x` : '']);
  return table(`${group}: speed of ${CURRENT} over ${version}`, rows, Object.fromEntries(cells)) + means(rows, ratios);
}

export function formatReport({adapter, contenders, rows}) {
  const others = contenders.filter(name => name !== 'stock' && name !== CURRENT);
  const hasCurrent = contenders.includes(CURRENT);
  const sections = [...new Set(rows.map(row => row.group))].flatMap(group => {
    const inGroup = rows.filter(row => row.group === group);
    return [
      ...hasCurrent || others.length === 0 ? [againstStock(group, inGroup, CURRENT)] : [],
      ...others.map(version => againstStock(`${group}: ${version}`, inGroup, version)),
      ...hasCurrent ? others.map(version => againstVersion(group, inGroup, version)) : [],
    ];
  });
  const warning = adapter?.isSoftware ? '\nThis is a software adapter: these times say nothing about a GPU.' : '';
  return [`Adapter: ${adapter?.name ?? 'not known'}${warning}`, ...sections].join('\n\n');
}
