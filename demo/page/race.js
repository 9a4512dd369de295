/**
 * Measures entries on each backend in turn. An entry has the `row` that the report describes it by, `reference(signal)`, which
 * may give nothing, and `measure(options, signal)`.
 */
import {hasWebGpu} from './adapter.js';
import {CONTENDERS} from './contenders.js';

/** Fills in `report.rows`. `onStep(text, fraction, row)` comes before each step. It rejects only when `signal` aborts. */
export async function race(entries, report, signal, onStep) {
  const asFailure = error => {
    signal.throwIfAborted();
    return {failure: error.message};
  };
  let done = 0;
  for (const [i, entry] of entries.entries()) {
    const row = report.rows[i];
    const step = text => onStep(`${row.name}: ${text}`, done / entries.length / CONTENDERS.length, row);
    step('working out the right answer on the CPU');
    const {reference, failure} = await entry.reference(signal).then(reference => ({reference}), asFailure);
    if (failure !== undefined) row.referenceFailure = failure;
    for (const {key, backend, label, needsWebGpu} of CONTENDERS) {
      step(label);
      if (needsWebGpu && !hasWebGpu(report.adapter)) row[key] = {failure: 'no WebGPU'};
      else if (failure !== undefined && !entry.runsUnchecked) row[key] = {failure: 'not run, with no right answer to check it by'};
      else row[key] = await entry.measure({backend, budgetMs: report.budgetMs, reference}, signal).catch(asFailure);
      done++;
    }
  }
}
