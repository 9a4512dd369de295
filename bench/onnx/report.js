/** Prints the results, as Markdown. */
import {geometricMean} from '../timing.js';
import {ENGINES, isOurs, OURS, REFERENCE} from './names.js';

const figure = value => Number.isFinite(value) ? String(Number(value.toPrecision(3))) : '';
const times = ratio => Number.isFinite(ratio) ? `${figure(ratio)}x` : '';
const MOST_CHARACTERS_OF_NOTE = 300;

const FRAME_TIMES = {'Frame': 'ms', 'First frame': 'firstMs', 'Load': 'loadMs'};
const DECODER_TIMES = {
  'First prompt': 'firstPromptMs', 'Prompt': 'promptMs', 'Token, first text': 'firstTextMs', 'Its mean': 'firstTextMeanMs',
  'Token, second text': 'secondTextMs', 'Late token': 'lateMs', 'Load': 'loadMs',
};

const REPEAT_TIMES = {'Calls 2 to 11': 'earlyCallsMs', 'The last ten': 'lastCallsMs', 'The worst': 'worstCallMs'};

/** The tables of the models that have a list of calls. */
const COLD_TIMES = {
  sizes: {
    'Load and first call': 'coldMs', 'New size, mean': 'newMeanMs', 'Median': 'newMs', 'Worst': 'newWorstMs',
    'The same sizes again': 'againMs', 'The fourth time': 'fourthMs',
  },
  chat: {
    'Load and first prompt': 'coldMs', 'Mean token, first answer': 'firstAnswerMs', 'Second prompt': 'secondPromptMs',
    'Median token, second answer': 'secondAnswerMs', 'First long prompt': 'firstLongMs', 'Its repeat': 'longMs',
    'Later prompt of a new length': 'newMs', ...REPEAT_TIMES,
  },
  heavy: {'Warm call': 'warmMs', 'First call': 'firstMs', 'Load and first call': 'coldMs', ...REPEAT_TIMES},
};
const COLD_HEADINGS = {sizes: 'Sizes that change', chat: 'A chat', heavy: 'Heavy work'};

const ratioOf = ({results}, key, theirs = REFERENCE) => results[theirs]?.[key] / results[OURS]?.[key];

function pairCell({results}, valueOf) {
  const pair = [REFERENCE, OURS].map(engine => figure(valueOf(results[engine] ?? {})));
  return pair.some(Boolean) ? pair.map(text => text || '-').join(', ') : '';
}

function timeColumns(keysByTitle) {
  return Object.entries(keysByTitle).map(([title, key]) => [title, row => {
    const ratio = times(ratioOf(row, key));
    return pairCell(row, result => result[key]) + (ratio && ` (${ratio})`);
  }]);
}

function differenceCell({results}) {
  const measured = ENGINES.filter(isOurs).map(engine => results[engine]).filter(result => result?.loadMs !== undefined);
  if (measured.length === 0) return '';
  const differences = measured.map(({difference}) => difference);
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

const COLD_COLUMNS = [
  ['First long over repeat', ({results}) => figure(results[OURS]?.firstLongMs / results[OURS]?.longMs)],
  ['New over repeated', ({results}) => figure(results[OURS]?.newMs / results[OURS]?.repeatedMs)],
  ['Shaders', row => pairCell(row, ({shaders}) => shaders)],
  ['After the first call', row => pairCell(row, ({shaders, earlyShaders}) => shaders - earlyShaders)],
  ['Peak MiB', row => pairCell(row, ({peakBytes}) => peakBytes / 2 ** 20)],
  ['Difference', differenceCell],
];

function table(heading, rows, allColumns) {
  const columns = [[heading, row => row.name], ...allColumns].filter(([, cell]) => rows.some(row => cell(row) !== ''));
  const lines = [columns.map(([title]) => title), columns.map(() => '---'), ...rows.map(row => columns.map(([, cell]) => cell(row)))];
  return rows.length === 0 ? '' : lines.map(cells => `| ${cells.join(' | ')} |`).join('\n');
}

/** Each of `ratios` is a title, a key, and the engine to compare with if that is not the reference. */
function means(rows, ratios) {
  const parts = ratios.flatMap(([title, ...which]) => {
    const known = rows.map(row => ratioOf(row, ...which)).filter(Number.isFinite);
    return known.length > 1 ? [`${title} ${times(geometricMean(known))}`] : [];
  });
  return parts.length === 0 ? '' : `Geometric means: ${parts.join('; ').toLowerCase()}`;
}

const noteOf = ({failure, note}) => [failure && `FAILED: ${failure}`, note].filter(Boolean).join('; ').slice(0, MOST_CHARACTERS_OF_NOTE);

export function formatResult(result, coldTable) {
  const figures = Object.entries(COLD_TIMES[coldTable] ?? {...FRAME_TIMES, ...DECODER_TIMES})
      .filter(([, key]) => result[key] !== undefined).map(([title, key]) => `${title.toLowerCase()} ${figure(result[key])}`);
  const difference = 'difference' in result && `difference ${result.difference.toExponential(0)}`;
  return [...figures, difference, noteOf(result)].filter(Boolean).join('; ');
}

export function formatCalls(name, timesByPart) {
  return Object.entries(timesByPart).map(([part, calls]) => `${name}, ${part}: ${calls.map(figure).join(' ')}`).join('\n');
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

function tablesOf(rows, suffix) {
  const isDecoder = ({results}) => Object.values(results).some(result => 'promptMs' in result);
  const frames = rows.filter(row => row.table === undefined && !isDecoder(row));
  return [
    table(`Model${suffix}`, frames, FRAME_COLUMNS),
    means(frames, [...Object.entries(FRAME_TIMES), ['Frame against graph capture', 'ms', 'ort-capture']]),
    table(`Decoder${suffix}`, rows.filter(isDecoder), DECODER_COLUMNS),
    ...Object.entries(COLD_TIMES).flatMap(([name, keysByTitle]) => [false, true].flatMap(offered => {
      const chosen = rows.filter(row => row.table === name && row.offersMatrices === offered);
      return [
        table(COLD_HEADINGS[name] + suffix, chosen, [...timeColumns(keysByTitle), ...COLD_COLUMNS]),
        means(chosen, Object.entries(keysByTitle)),
      ];
    })),
  ];
}

/** Another source tree gets the same tables, in which it stands for this backend. */
function tablesOfSource(rows, source) {
  const swapped = rows.map(row => ({...row, results: {[REFERENCE]: row.results[REFERENCE] ?? {}, [OURS]: row.results[source] ?? {}}}));
  return tablesOf(swapped, `, on ${source}`);
}

export function formatReport({adapter, onnxruntime, overlaps, rows}) {
  const sources = [...new Set(rows.flatMap(({results}) => Object.keys(results)))].filter(engine => !ENGINES.includes(engine));
  const notes = rows.flatMap(({name, results}) => Object.entries(results)
      .filter(([, result]) => noteOf(result) !== '').map(([engine, result]) => `${name} on ${engine}: ${noteOf(result)}`));
  return [
    `Adapter: ${adapter?.name ?? 'not known'}. Times are in ms: onnxruntime-web${onnxruntime ? ` ${onnxruntime}` : ''}, then this backend.`,
    adapter?.isSoftware && 'This is a software adapter: these times say nothing about a GPU.',
    overlaps && 'Rows ran at the same time, and disturbed each other.',
    ...sources.flatMap(source => tablesOfSource(rows, source)), ...tablesOf(rows, ''), notes.join('\n'),
  ].filter(Boolean).join('\n\n');
}
