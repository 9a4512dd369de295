/** Prints the results, as Markdown. */
import {isOurs, OURS, REFERENCE} from './names.js';

const figure = value => Number.isFinite(value) ? String(Number(value.toPrecision(3))) : '';
const times = ratio => Number.isFinite(ratio) ? `${figure(ratio)}x` : '';
const MOST_CHARACTERS_OF_NOTE = 300;

const FRAME_TIMES = {'Frame': 'ms', 'First frame': 'firstMs', 'Load': 'loadMs'};
const DECODER_TIMES = {
  'First prompt': 'firstPromptMs', 'Prompt': 'promptMs', 'Token, first text': 'firstTextMs', 'Its mean': 'firstTextMeanMs',
  'Token, second text': 'secondTextMs', 'Late token': 'lateMs', 'Load': 'loadMs',
};

const ratioOf = ({results}, key, theirs = REFERENCE) => results[theirs]?.[key] / results[OURS]?.[key];

function timeColumns(keysByTitle) {
  return Object.entries(keysByTitle).map(([title, key]) => [title, row => {
    const pair = [REFERENCE, OURS].map(engine => figure(row.results[engine]?.[key]));
    if (pair.every(Boolean)) return `${pair.join(', ')} (${times(ratioOf(row, key))})`;
    return pair.some(Boolean) ? pair.map(text => text || '-').join(', ') : '';
  }]);
}

function differenceCell({results}) {
  const measured = Object.entries(results).filter(([engine, {loadMs}]) => isOurs(engine) && loadMs !== undefined);
  if (measured.length === 0) return '';
  const differences = measured.map(([, {difference}]) => difference);
  return differences.includes(undefined) ? 'not checked' : Math.max(...differences).toExponential(0);
}

const FRAME_COLUMNS = [
  ...timeColumns(FRAME_TIMES),
  ['Graph capture', row => figure(row.results['ort-capture']?.ms)],
  ['Here, with `capture`', row => figure(row.results['ours-capture']?.ms)],
  ['Difference', differenceCell],
];
const DECODER_COLUMNS = [
  ...timeColumns(DECODER_TIMES),
  ['Late over early', ({results}) => times(results[OURS]?.lateMs / results[OURS]?.secondTextMs)],
  ['GPU memory over file', ({results, fileBytes}) => times((results[OURS]?.gpuBytes - results[OURS]?.cacheBytes) / fileBytes)],
  ['Difference', differenceCell],
];

function table(heading, rows, allColumns) {
  const columns = [[heading, row => row.name], ...allColumns].filter(([, cell]) => rows.some(row => cell(row) !== ''));
  const lines = [columns.map(([title]) => title), columns.map(() => '---'), ...rows.map(row => columns.map(([, cell]) => cell(row)))];
  return rows.length === 0 ? '' : lines.map(cells => `| ${cells.join(' | ')} |`).join('\n');
}

function means(rows) {
  const parts = [...Object.entries(FRAME_TIMES), ['Frame against graph capture', 'ms', 'ort-capture']].flatMap(([title, ...which]) => {
    const logs = rows.map(row => Math.log(ratioOf(row, ...which))).filter(Number.isFinite);
    return logs.length > 1 ? [`${title} ${times(Math.exp(logs.reduce((a, b) => a + b) / logs.length))}`] : [];
  });
  return parts.length === 0 ? '' : `Geometric means: ${parts.join(', ').toLowerCase()}`;
}

const noteOf = ({failure, note}) => [failure && `FAILED: ${failure}`, note].filter(Boolean).join('; ').slice(0, MOST_CHARACTERS_OF_NOTE);

export function formatResult(result) {
  const figures = Object.entries({...FRAME_TIMES, ...DECODER_TIMES}).filter(([, key]) => result[key] !== undefined)
      .map(([title, key]) => `${title.toLowerCase()} ${figure(result[key])}`);
  const difference = 'difference' in result && `difference ${result.difference.toExponential(0)}`;
  return [...figures, difference, noteOf(result)].filter(Boolean).join('; ');
}

/** Dispatches of one shader with the same workgroups share a line, and the slowest come first. */
export function formatProfiles(name, profiles) {
  return Object.entries(profiles).map(([part, dispatches]) => {
    const kinds = new Map();
    for (const {ops, shader, workgroups, gpuMs} of dispatches) {
      const title = `${ops.join('+')} [${workgroups}] #${shader}`;
      const {count = 0, ms = 0} = kinds.get(title) ?? {};
      kinds.set(title, {count: count + 1, ms: ms + gpuMs});
    }
    const lines = [...kinds].sort(([, a], [, b]) => b.ms - a.ms)
        .map(([title, {count, ms}]) => `${ms.toFixed(3).padStart(9)} ms = ${count} x ${figure(ms / count * 1000)} µs ${title}`);
    const total = dispatches.reduce((sum, {gpuMs}) => sum + gpuMs, 0);
    return [`${name}, ${part}: ${dispatches.length} dispatches, ${figure(total)} ms on the GPU`, ...lines].join('\n');
  }).join('\n');
}

export function formatReport({adapter, onnxruntime, rows}) {
  const isDecoder = ({results}) => Object.values(results).some(result => 'promptMs' in result);
  const others = rows.filter(row => !isDecoder(row));
  const notes = rows.flatMap(({name, results}) => Object.entries(results)
      .filter(([, result]) => noteOf(result) !== '').map(([engine, result]) => `${name} on ${engine}: ${noteOf(result)}`));
  return [
    `Adapter: ${adapter?.name ?? 'not known'}. Times are in ms: onnxruntime-web${onnxruntime ? ` ${onnxruntime}` : ''}, then this backend.`,
    adapter?.isSoftware && 'This is a software adapter: these times say nothing about a GPU.',
    table('Model', others, FRAME_COLUMNS), means(others), table('Decoder', rows.filter(isDecoder), DECODER_COLUMNS), notes.join('\n'),
  ].filter(Boolean).join('\n\n');
}
