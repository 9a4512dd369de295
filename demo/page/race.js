/**
 * Measures entries on each backend in turn. An entry has the `row` that the report describes it by, `reference(signal)`, which
 * may give nothing, and `measure(options, signal)`.
 */
import {hasWebGpu} from './adapter.js';
import {contendersOf, whyUnavailable} from './contenders.js';

function whyRowIsSkipped({needsFeature}, adapter) {
  if (needsFeature === undefined) return undefined;
  if (!hasWebGpu(adapter)) return 'no WebGPU';
  return adapter.features.includes(needsFeature) ? undefined : `this GPU has no ${needsFeature}`;
}

/** Fills in `report.rows`. `onStep(text, fraction, row)` comes before each step. It rejects only when `signal` aborts. */
export async function race(entries, report, signal, onStep) {
  const {adapter, budgetMs} = report;
  const asFailure = error => {
    signal.throwIfAborted();
    return {failure: error.message};
  };
  const total = report.rows.flatMap(contendersOf).length;
  let done = 0;
  for (const [i, entry] of entries.entries()) {
    const row = report.rows[i];
    const step = text => onStep(`${row.name}: ${text}`, done / total, row);
    const running = [];
    for (const contender of contendersOf(row)) {
      const skipped = whyRowIsSkipped(row, adapter) ?? whyUnavailable(contender, adapter);
      if (skipped === undefined) running.push(contender);
      else row[contender.key] = {skipped};
    }
    done += contendersOf(row).length - running.length;
    step('working out the right answer on the CPU');
    if (running.length === 0) continue;
    const {reference, failure} = await entry.reference(signal).then(reference => ({reference}), asFailure);
    if (failure !== undefined) row.referenceFailure = failure;
    for (const {key, backend, label} of running) {
      step(label);
      if (failure !== undefined && !entry.runsUnchecked) row[key] = {failure: 'not run, with no right answer to check it by'};
      else row[key] = await entry.measure({key, backend, budgetMs, reference}, signal).catch(asFailure);
      done++;
    }
  }
}
