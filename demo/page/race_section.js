/** The race of the benchmark's own rows. */
import {canRace} from './adapter.js';
import {byId} from './dom.js';
import {keep, kept} from './kept.js';
import {showRace} from './race_view.js';
import {showRowPicker} from './row_picker.js';
import {inNewWorker} from './workers.js';

const references = new Map();

function entryOf({id, referenceId, ...row}) {
  return {
    row,
    async reference(signal) {
      if (referenceId !== undefined && !references.has(referenceId)) {
        references.set(referenceId, await inNewWorker('rows.rowReference', {id}, signal));
      }
      return references.get(referenceId);
    },
    measure: (options, signal) => inNewWorker('rows.measureRow', {id, ...options}, signal),
  };
}

export async function setUpRace(adapter) {
  const budget = byId('budget');
  budget.value = kept(budget.id) ?? budget.value;
  budget.onchange = () => keep(budget.id, budget.value);
  const rows = await inNewWorker('rows.listRows').catch(error => {
    byId('picked').textContent = 'The rows did not load.';
    throw error;
  });
  // What most people run comes first: models, and calls at new sizes.
  const rankOf = ({group, isFromCold}) => group === 'models' ? 0 : isFromCold ? 1 : 2;
  rows.sort((a, b) => rankOf(a) - rankOf(b));
  const chosenRows = showRowPicker(rows, count => byId('race-start').disabled = count === 0 || !canRace(adapter));
  byId('race-form').onsubmit = event => {
    event.preventDefault();
    byId('race-form').querySelector('details').open = false;
    showRace(byId('race-results'), chosenRows().map(entryOf), adapter);
  };
}
