/** The race of a model that the user brings. */
import {byId, element} from './dom.js';
import {watchForFiles} from './file_drop.js';
import {takeGpuTurn} from './gpu_turn.js';
import {inputFields} from './input_fields.js';
import {showRace} from './race_view.js';
import {inNewWorker} from './workers.js';

function entryOf({name, format}, files, inputs, isChecked) {
  return {
    row: {group: `${format} model`, name, inputs, checkedAgainst: isChecked ? 'every output of the cpu backend' : undefined},
    runsUnchecked: true,
    reference: async signal => isChecked ? inNewWorker('own.ownModelReference', {files, inputs}, signal) : undefined,
    measure: (options, signal) => inNewWorker('own.measureOwnModel', {files, inputs, ...options}, signal),
  };
}

function offerRace(model, files, adapter) {
  const fields = model.inputs.map(inputFields);
  byId('own-status').replaceChildren(element('b', {}, model.name), ` is ${model.format === 'ONNX' ? 'an' : 'a'} ${model.format} model.`);
  byId('own-inputs').replaceChildren(...fields.map(({node}) => node));
  byId('own-form').hidden = false;
  byId('own-form').onsubmit = event => {
    event.preventDefault();
    byId('own-error').textContent = '';
    try {
      showRace(byId('own-results'), [entryOf(model, files, fields.map(({read}) => read()), byId('own-check').checked)], adapter);
    } catch (error) {
      byId('own-error').textContent = error.message;
    }
  };
}

export function setUpOwnModel(adapter) {
  watchForFiles(async files => {
    const {signal} = takeGpuTurn();
    byId('own-form').hidden = true;
    byId('own-results').replaceChildren();
    byId('own-error').textContent = '';
    const reading = document.createTextNode('Reading the model…');
    byId('own-status').replaceChildren(reading);
    try {
      offerRace(await inNewWorker('own.inspectOwnModel', {files}, signal), files, adapter);
    } catch (error) {
      reading.remove();
      if (!signal.aborted) byId('own-error').textContent = error.message;
    }
  });
}
