/** The race of a model that the user brings. */
import {byId, element, showError} from './dom.js';
import {watchForFiles} from './file_drop.js';
import {runningTurn} from './gpu_turn.js';
import {inputFields} from './input_fields.js';
import {showRace} from './race_view.js';
import {inNewWorker} from './workers.js';

const TFJS_CONTENDERS = ['accelerated', 'custom', 'stock', 'webgl'];
const ONNX_CONTENDERS = ['custom', 'onnxruntime', 'stock', 'webgl'];

function entryOf({model, files, format, tolerance}, inputs, isChecked) {
  return {
    row: {
      group: `${format} model`, name: model.path, inputs, contenders: format === 'ONNX' ? ONNX_CONTENDERS : TFJS_CONTENDERS,
      checkedAgainst: isChecked ? 'every output of the cpu backend' : undefined, tolerance,
    },
    runsUnchecked: true,
    reference: async signal => isChecked ? inNewWorker('own.ownModelReference', {model, files, inputs}, signal) : undefined,
    measure: (options, signal) => inNewWorker('own.measureOwnModel', {model, files, inputs, ...options}, signal),
  };
}

function offerRace(inspected, adapter) {
  const {model, format, inputs, remarks} = inspected;
  const fields = inputs.map(input => inputFields(input, inputs));
  byId('own-status').replaceChildren(
      element('b', {}, model.path), [` is ${format === 'ONNX' ? 'an' : 'a'} ${format} model.`, ...remarks].join(' '));
  byId('own-inputs').replaceChildren(...fields.map(({node}) => node));
  byId('own-form').hidden = false;
  byId('own-form').onsubmit = event => {
    event.preventDefault();
    byId('own-error').textContent = '';
    try {
      showRace(byId('own-results'), [entryOf(inspected, fields.map(({read}) => read()), byId('own-check').checked)], adapter);
    } catch (error) {
      showError(byId('own-error'), error.message);
    }
  };
}

export function setUpOwnModel(adapter) {
  /** The files of a choice that had a problem, which the next choice may complete. */
  let earlier = [];
  let lastRead;

  function offerChoices({files, choices}) {
    const choose = path => read(files.filter(each => each.path === path || !choices.includes(each.path)));
    byId('own-status').replaceChildren(
        element('span', {className: 'controls choices'}, choices.map(path => element('button', {onclick: () => choose(path)}, path))));
  }

  async function read(chosen) {
    lastRead?.abort();
    const {signal} = lastRead = new AbortController();
    // Reading needs no GPU, so only the race of the model before this one stops.
    if (byId('own-results').querySelector('.running') !== null) runningTurn()?.abort();
    byId('own-form').hidden = true;
    byId('own-results').replaceChildren();
    byId('own-error').textContent = '';
    const reading = document.createTextNode('Reading the model…');
    byId('own-status').replaceChildren(reading);
    try {
      const inspected = await inNewWorker('own.inspectOwnModel', {files: await chosen, earlier}, signal);
      earlier = inspected.problem === undefined || inspected.choices !== undefined ? [] : inspected.files;
      if (inspected.choices !== undefined) offerChoices(inspected);
      if (inspected.inputs !== undefined) offerRace(inspected, adapter);
      if (inspected.problem !== undefined) showError(byId('own-error'), inspected.problem);
    } catch (error) {
      if (!signal.aborted) showError(byId('own-error'), error.message);
    }
    reading.remove();
  }

  watchForFiles(read);
}
