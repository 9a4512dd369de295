/** A race's results in words. */
import {softwareWarning} from './adapter.js';
import {contendersOf} from './contenders.js';
import {counted, formatMs, formatRatio, shortened} from './format.js';
import {baselineOf, linesOf, speedUp} from './ratios.js';

const CHECK_WORDS = {passed: 'checked', none: 'not checked', zeros: 'all zero', differs: 'differing'};

export function outcome({rows}, ending) {
  const results = rows.flatMap(row => contendersOf(row).flatMap(({key}) => row[key] ?? []));
  const words = results.map(({check, skipped}) => CHECK_WORDS[check] ?? (skipped === undefined ? 'failed' : 'skipped'));
  const parts = [...Object.values(CHECK_WORDS), 'failed', 'skipped'].filter(word => words.includes(word))
      .map(word => `${words.filter(each => each === word).length} ${word}`);
  return `${ending} with ${counted(results.length, 'result')}${parts.length > 0 ? `: ${parts.join(', ')}` : ''}.`;
}

export const laterCalls = ({laterMeanMs, laterWorstMs}) =>
  `later calls ${formatMs(laterMeanMs)} on average, the slowest ${formatMs(laterWorstMs)}`;

function resultWords(row, {key, result}) {
  if (result === undefined) return 'not run';
  if (result.skipped !== undefined) return `skipped, ${result.skipped}`;
  if (result.failure !== undefined) return `failed, ${shortened(result.failure).replace(/\s+/g, ' ')}`;
  const baseline = baselineOf(row);
  const ratio = key === baseline.key ? undefined : speedUp(row, key, baseline.key);
  return [
    `${row.isFromCold ? 'mean call from cold ' : ''}${formatMs(result.ms)}`,
    ratio !== undefined && `${formatRatio(ratio)} the speed of ${baseline.label}`,
    result.firstMs !== undefined && `first ${row.isFromCold ? 'call' : 'frame'} ${formatMs(result.firstMs)}`,
    row.isFromCold && laterCalls(result),
    result.usedGpu === false && 'did not use the GPU',
    CHECK_WORDS[result.check],
  ].filter(Boolean).join('; ');
}

export function formatRace({date, userAgent, adapter, rows}, status) {
  return [
    `Race of tfjs-backend-webgpu-custom, ${date}`,
    `Adapter: ${adapter.name ?? `none. ${adapter.missing}`}`,
    `WebGL renderer: ${adapter.webgl?.name ?? 'none'}`,
    `Browser: ${userAgent}`,
    [status, softwareWarning(adapter)].filter(Boolean).join(' '),
    ...rows.flatMap(row => ['', `${row.group}: ${row.name}`, ...linesOf(row).map(line => `  ${line.label}: ${resultWords(row, line)}`)]),
  ].join('\n');
}
